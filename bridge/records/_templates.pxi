# Fills in the templates of bridge.records.templates. A row that only the twin can explain raises ValueError.

# `bridge.records.templates.slots.Source`
cdef enum Source:
    NOTHING, BEFORE, AFTER, BEFORE_OVERFLOW, OVERFLOW, LSN, SEQUENCE, EVENT_ID, TOTAL_ORDER, TOPIC_ORDER
    COMMIT_MS, COMMIT_US, COMMIT_NS, NOW_MS, NOW_US, NOW_NS, XID, COMMIT_LSN, TRANSACTION_ID, ORIGIN, ORIGIN_LSN
    # Only as a part of SEQUENCE.
    SEQUENCE_START
    SOURCES

cdef enum:
    NO_LSN = -1
    # Folding a template costs about as much as filling it, so a small transaction does without.
    FILLS_BEFORE_FOLDING = 4


cdef struct Transaction:
    int64_t commit_lsn
    int64_t commit_time
    int64_t xid


cdef struct Step:
    const char* literal
    Py_ssize_t literal_size
    Source source
    # The byte of an Avro union's branch, or -1.
    int branch
    Column column
    # In the template's `described` and `nulls`.
    Py_ssize_t index


@cython.final
cdef class Template:
    cdef Step* steps
    cdef Py_ssize_t count
    # The Python form of the steps, and all their literals with SLACK after the last.
    cdef tuple described, nulls
    cdef bytes literals
    cdef Format format
    cdef bint utf8
    # The whole result, if there is nothing to fill in.
    cdef bytes constant
    # How often it has been filled in that generation of the filler.
    cdef uint64_t generation
    cdef int fills
    # Fewer steps for the rest of that generation, whose literals also hold what its rows share.
    cdef Step* folded
    cdef Py_ssize_t folded_count
    cdef Writer folded_literals

    def __cinit__(self, template, bint utf8):
        cdef Py_ssize_t index
        self.described, self.format, self.utf8 = template.steps, <Format><int>template.format, utf8
        self.count = len(self.described)
        self.literals = b"".join([step.literal for step in self.described]) + bytes(<int>SLACK)
        cdef const char* literal = self.literals
        self.steps = new_steps(self.count)
        for index, step in enumerate(self.described):
            self.steps[index] = Step(
                literal,
                len(step.literal),
                <Source><int>step.source,
                -1 if step.branch is None else 2 * step.branch,
                Column(step.position, <Conversion><int>step.fast, step.precision, step.scale, step.zoned),
                index,
            )
            literal += self.steps[index].literal_size
        self.nulls = tuple([step.null for step in self.described])
        if self.steps[0].source == NOTHING:
            self.constant = self.described[0].literal

    def __dealloc__(self):
        free(self.steps)
        free(self.folded)
        release(&self.folded_literals)


cdef Step* new_steps(Py_ssize_t count) except NULL:
    cdef Step* steps = <Step*>malloc(count * sizeof(Step))
    if steps == NULL:
        raise MemoryError()
    return steps


cdef Template compiled_template(object template, bint utf8):
    return None if template is None else Template(template, utf8)


@cython.final
cdef class Filler:
    """Holds what a template can refer to: a change's rows, and its `Stamp`."""

    cdef Row old, new
    cdef Transaction at
    cdef int64_t previous_lsn, now_us, lsn, total_order, topic_order
    cdef object origin
    # For `after` and `before`: the texts that fields could not hold, or None.
    cdef dict overflow, before_overflow

    cdef Writer scratch
    # What all rows of a transaction share is written once for each format. A bit says that it has been.
    cdef Writer shared[<int>FORMATS][<int>SOURCES]
    cdef uint32_t written[<int>FORMATS]
    # Grows whenever any of that is forgotten.
    cdef uint64_t generation

    def __dealloc__(self):
        cdef int format, source
        release(&self.scratch)
        for format in range(<int>FORMATS):
            for source in range(<int>SOURCES):
                release(&self.shared[format][source])

    cdef inline void forget_shared(self) noexcept:
        memset(self.written, 0, sizeof(self.written))
        self.generation += 1

    cdef inline void forget_transaction(self) noexcept:
        cdef int format
        for format in range(<int>FORMATS):
            self.written[format] &= 1 << <int>NOW_MS | 1 << <int>NOW_US | 1 << <int>NOW_NS
        self.generation += 1

    cdef bytes fill(self, Template template):
        cdef Writer* out = &self.scratch
        if template is None:
            return None
        if template.constant is not None:
            return template.constant
        if template.generation != self.generation:
            template.generation, template.fills = self.generation, 0
        if template.fills < FILLS_BEFORE_FOLDING:
            template.fills += 1
            if template.fills == FILLS_BEFORE_FOLDING:
                self.fold(template)
        cdef bint is_folded = template.fills == FILLS_BEFORE_FOLDING
        cdef const Step* steps = template.folded if is_folded else template.steps
        cdef const Step* step
        cdef Py_ssize_t index
        out.size, out.format = 0, template.format
        for index in range(template.folded_count if is_folded else template.count):
            step = &steps[index]
            put_padded(out, step.literal, step.literal_size)
            if step.source == BEFORE or step.source == AFTER:
                self.put_cell(template, step)
            elif step.source >= COMMIT_MS:
                self.put_shared(out, step.source)
            elif step.source == SEQUENCE or step.source == EVENT_ID:
                self.put_stamp(out, step.source)
            elif step.source >= LSN:
                put_integer(out, self.number(step.source))
            elif step.source != NOTHING:
                texts = self.overflow if step.source == OVERFLOW else self.before_overflow
                put_encoded(out, template.described[step.index].write(texts) if texts else template.nulls[step.index])
        return contents(out)

    cdef int fold(self, Template template) except -1:
        cdef Writer* literals = &template.folded_literals
        cdef Py_ssize_t index, count = 0, start = 0
        cdef const Step* step
        # So that a failure leaves nothing half made in use.
        template.fills = 0
        if template.folded == NULL:
            template.folded = new_steps(template.count)
        literals.size, literals.format = 0, template.format
        for index in range(template.count):
            step = &template.steps[index]
            put_padded(literals, step.literal, step.literal_size)
            # The last step is never a shared one.
            if step.source >= COMMIT_MS:
                self.put_shared(literals, step.source)
            else:
                template.folded[count] = step[0]
                template.folded[count].literal_size = literals.size - start
                count, start = count + 1, literals.size
        # Only now have the literals stopped moving.
        start = 0
        for index in range(count):
            template.folded[index].literal = <const char*>literals.data + start
            start += template.folded[index].literal_size
        template.folded_count, template.fills = count, FILLS_BEFORE_FOLDING
        return 0

    cdef inline int put_cell(self, Template template, const Step* step) except -1:
        cdef Writer* out = &self.scratch
        cdef const Cell* cell = &(&self.new if step.source == AFTER else &self.old).cells[step.column.position]
        cdef Py_ssize_t start = out.size
        if not has_data(cell):
            return self.put_null(template, step, cell)
        if step.branch >= 0:
            put_byte(out, step.branch)
        if convert(out, &step.column, cell, template.utf8):
            return 0
        out.size = start
        return self.put_unusual(template, step, cell)

    cdef int put_null(self, Template template, const Step* step, const Cell* cell) except -1:
        null = template.nulls[step.index]
        if cell.kind != c'n' or null is None:
            raise ValueError("no value for a field that needs one")
        return put_encoded(&self.scratch, null)

    cdef int put_unusual(self, Template template, const Step* step, const Cell* cell) except -1:
        if self.overflow is None:
            self.overflow, self.before_overflow = {}, {}
        texts = self.overflow if step.source == AFTER else self.before_overflow
        return put_encoded(&self.scratch, template.described[step.index].write(datum_of(cell), texts))

    cdef inline int put_shared(self, Writer* out, Source source) except -1:
        cdef Format format = out.format
        cdef Writer* shared = &self.shared[<int>format][<int>source]
        if not self.written[<int>format] >> <int>source & 1:
            shared.size, shared.format = 0, format
            if source <= COMMIT_LSN:
                put_integer(shared, self.number(source))
            else:
                self.put_stamp(shared, source)
            self.written[<int>format] |= 1 << <int>source
        return put_padded(out, shared.data, shared.size)

    cdef int put_stamp(self, Writer* out, Source source) except -1:
        """With `number`, the counterpart of avro/envelope.py."""
        cdef Py_ssize_t start
        cdef bytes name
        if source == SEQUENCE:
            start = open_string(out)
            self.put_shared(out, SEQUENCE_START)
            put_quoted_lsn(out, self.lsn)
            put_byte(out, c']')
            return close_string(out, start)
        if source == SEQUENCE_START:
            put_byte(out, c'[')
            put_quoted_lsn(out, self.previous_lsn or NO_LSN)
            return put_byte(out, c',')
        if source == TRANSACTION_ID or source == EVENT_ID:
            start = open_string(out)
            put_decimal_integer(out, self.at.xid)
            put_byte(out, c':')
            put_decimal_integer(out, self.lsn if source == EVENT_ID else self.at.commit_lsn)
            return close_string(out, start)
        if source == ORIGIN:
            name = self.origin.name.encode()
            return put_string(out, <const char*>name, len(name))
        return put_integer(out, self.origin.lsn)

    cdef inline int64_t number(self, Source source) noexcept:
        cdef int64_t time = self.at.commit_time if source <= COMMIT_NS else self.now_us
        if source == LSN:
            return self.lsn
        elif source == TOTAL_ORDER:
            return self.total_order
        elif source == TOPIC_ORDER:
            return self.topic_order
        elif source in (COMMIT_MS, NOW_MS):
            return floor_divide(time, 1000)
        elif source in (COMMIT_US, NOW_US):
            return time
        elif source in (COMMIT_NS, NOW_NS):
            return time * 1000
        return self.at.xid if source == XID else self.at.commit_lsn


cdef inline int put_quoted_lsn(Writer* out, int64_t lsn) except -1:
    if lsn == NO_LSN:
        return put_raw(out, b"null", 4)
    put_inner_quote(out)
    put_decimal_integer(out, lsn)
    return put_inner_quote(out)
