# From a row to the batches of each of its outputs: the counterpart of writer.py and batch.py.

# `bridge.records.templates.plans.Case`
cdef enum Case:
    CREATE, UPDATE, UPDATE_WITH_OLD_ROW, DELETE, DELETE_WITH_OLD_ROW, READ, CASES

cdef enum:
    # Each set of unchanged columns has templates of its own.
    MOST_VARIANTS = 256

cdef str OPERATIONS = "cudr"


@cython.final
cdef class Counter:
    """An entry of the tracker's `topic_orders`. The value is good while the transcoder lists it as loaded."""

    cdef str name
    cdef int64_t value
    cdef bint is_loaded


@cython.final
cdef class Tally:
    """Appends to a PartitionBatch, and keeps its counts in C until `settle`, after which `table` is None."""

    cdef object table, batch
    cdef list keys, values
    cdef Py_ssize_t operations[4]
    cdef Py_ssize_t size, largest

    def __cinit__(self, table, batch):
        self.table, self.batch, self.keys, self.values = table, batch, batch.keys, batch.values

    cdef inline int append(self, Record record) except -1:
        if record.headers is not None:
            self.batch.headers[len(self.keys)] = record.headers
        self.keys.append(record.key)
        self.values.append(record.value)
        self.size += record.size
        self.largest = max(self.largest, record.size)
        if record.operation >= 0:
            self.operations[record.operation] += 1
        record.key = record.value = record.headers = None
        return 0

    cdef int settle(self) except -1:
        cdef int operation
        self.batch.size += self.size
        self.batch.largest = max(self.batch.largest, self.largest)
        for operation in range(4):
            if self.operations[operation]:
                self.batch.count(OPERATIONS[operation], self.operations[operation])
        self.table = self.batch = self.keys = self.values = None
        return 0


@cython.final
cdef class Record:
    """A `RecordTemplate`, and the record that was last made of it, until that joins its batch."""

    # An index into OPERATIONS, or -1 for a tombstone.
    cdef int operation
    cdef Template key_template, value_template
    cdef list header_templates
    cdef bytes key, value
    cdef list headers
    cdef Py_ssize_t size

    def __cinit__(self, record, bint utf8):
        self.operation = OPERATIONS.index(record.operation) if record.operation else -1
        self.key_template = compiled_template(record.key, utf8)
        self.value_template = compiled_template(record.value, utf8)
        self.header_templates = [(name, compiled_template(value, utf8)) for name, value in record.headers]

    cdef inline int fill(self, Filler filler) except -1:
        cdef bytes value
        self.key, self.value = filler.fill(self.key_template), filler.fill(self.value_template)
        self.size = size_of(self.key) + size_of(self.value)
        if len(self.header_templates):
            self.headers = []
            for name, template in self.header_templates:
                value = filler.fill(template)
                self.headers.append((name, value))
                self.size += len(name) + size_of(value)
        return 0


@cython.final
cdef class Program:
    """A `Templates`. With `records` None, the case is the twin's."""

    cdef list records
    cdef Template checks
    cdef bint holds_overflow

    def __cinit__(self, templates, bint utf8):
        if templates is not None:
            self.records = [Record(record, utf8) for record in templates.records]
            self.checks, self.holds_overflow = compiled_template(templates.checks, utf8), templates.holds_overflow


@cython.final
cdef class Output:
    cdef object plan
    cdef bint utf8
    cdef tuple identity
    cdef str topic
    cdef uint32_t partitions
    # `total` is None for the lead output.
    cdef Counter total, collection
    # By partition. All outputs of one topic share the list.
    cdef list tallies
    # By case, with and without an origin; and by all of that, the marker and the unchanged cells.
    cdef list usual
    cdef dict variants
    cdef str marker
    # For the present row.
    cdef Program program

    cdef bint identity_changed(self, const Row* old, const Row* new, bint key_only) except -1:
        cdef int position
        for position in self.identity:
            if key_only and old.cells[position].kind == c'n':
                continue
            if not same_cell(&old.cells[position], &new.cells[position]):
                return True
        return False

    cdef inline Program program_for(self, Case case, str marker, Filler filler):
        cdef int index = 2 * <int>case + (filler.origin is not None)
        if case not in (DELETE, DELETE_WITH_OLD_ROW) and filler.new.has_unchanged:
            return self.variant(case, marker, filler.origin is not None, unchanged_positions(&filler.new))
        if case == READ and marker is not self.marker:
            self.marker, self.usual[2 * <int>READ], self.usual[2 * <int>READ + 1] = marker, None, None
        if self.usual[index] is None:
            self.usual[index] = self.variant(case, marker, filler.origin is not None, ())
        return <Program>self.usual[index]

    cdef Program variant(self, int case, str marker, bint has_origin, tuple unchanged):
        key = (case, marker, has_origin, unchanged)
        if key not in self.variants:
            if len(self.variants) >= MOST_VARIANTS:
                self.variants.clear()
            self.variants[key] = Program(self.plan.templates(*key), self.utf8)
        return self.variants[key]


@cython.final
cdef class Binding:
    """A route. `outputs` is None where the relation's rows are dropped."""

    cdef object table
    cdef list outputs
    cdef bytes copy_formats
    cdef int64_t largest_record
    # Whether an update that lacks a TOASTed value is the twin's.
    cdef bint needs_whole_rows


cdef tuple unchanged_positions(const Row* row):
    cdef int index
    return tuple([index for index in range(row.width) if row.cells[index].kind == c'u'])


cdef inline Py_ssize_t size_of(bytes data) noexcept:
    return 0 if data is None else len(data)


cdef inline uint32_t murmur2(bytes key) noexcept:
    cdef Reader reader = reader_of(<const char*>key, len(key))
    cdef uint32_t multiplier = 0x5BD1E995U
    cdef uint32_t state = 0x9747B28CU ^ <uint32_t>reader.left
    cdef uint32_t word
    cdef const uint8_t* at
    cdef int index
    while reader.left >= 4:
        at = take(&reader, 4)
        word = (at[0] | <uint32_t>at[1] << 8 | <uint32_t>at[2] << 16 | <uint32_t>at[3] << 24) * multiplier
        state = state * multiplier ^ (word ^ word >> 24) * multiplier
    if reader.left:
        for index in range(reader.left):
            state ^= <uint32_t>reader.at[index] << 8 * index
        state *= multiplier
    state = (state ^ state >> 13) * multiplier
    return state ^ state >> 15
