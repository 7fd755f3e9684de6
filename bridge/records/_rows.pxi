# From the cells of a row to its image and its key: the counterpart of rows.py.

# `bridge.records.types.codec.Fast`, as constants that C can switch on.
cdef enum Conversion:
    NONE, BOOL, INT2, INT4, INT8, OID, FLOAT4, FLOAT8, TEXT, TEXT_IF_TEXT, JSONB, UUID, BYTEA, DECIMAL
    NUMERIC_TEXT, DATE, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS, TIMESTAMPTZ_MICROS
    TIMESTAMPTZ_ISO

cdef enum:
    # PostgreSQL's MaxTupleAttributeNumber.
    MAX_CELLS = 1664


cdef struct Cell:
    # As on the wire: n, u, t or b.
    uint8_t kind
    int32_t size
    const uint8_t* data


cdef struct Row:
    int width
    bint has_unchanged
    Cell cells[MAX_CELLS]


cdef struct Column:
    int position
    Conversion conversion
    int precision
    int scale
    # Union branches, or -1.
    int null_index
    int value_index
    int key_value_index


cdef inline bint read_tuple(Reader* frame, Row* row, bint pglogical) noexcept:
    cdef Cell* cell
    cdef int index
    if pglogical:
        expect(frame, c'T')
    row.width = read_u16(frame)
    row.has_unchanged = False
    if row.width > MAX_CELLS:
        return False
    for index in range(row.width):
        cell = &row.cells[index]
        cell.kind = read_u8(frame)
        if cell.kind == c't' or cell.kind == c'b':
            cell.size = <int32_t>read_u32(frame)
            if pglogical and cell.kind == c't':
                cell.size = cell.size - 1 if cell.size > 0 else -1
                cell.data = take(frame, cell.size)
                expect(frame, 0)
            else:
                cell.data = take(frame, cell.size)
        elif cell.kind == c'u':
            row.has_unchanged = True
        elif cell.kind != c'n':
            return False
    return not frame.failed


cdef inline bint has_data(const Cell* cell) noexcept:
    return cell.kind == c't' or cell.kind == c'b'


cdef inline bint same_cell(const Cell* one, const Cell* other) noexcept:
    if one.kind != other.kind:
        return False
    return not has_data(one) or (one.size == other.size and memcmp(one.data, other.data, one.size) == 0)


cdef object datum_of(const Cell* cell):
    return Datum(cell.kind == c'b', PyBytes_FromStringAndSize(<const char*>cell.data, cell.size))


cdef inline bint convert(Writer* out, const Column* column, const Cell* cell, bint utf8) except -1:
    """Writes an ordinary value. After False, the caller takes back whatever was written."""
    cdef Reader reader = reader_of(cell.data, cell.size)
    cdef Reader* value = &reader
    cdef bint binary = cell.kind == c'b'
    cdef Conversion conversion = column.conversion
    if conversion == TEXT:
        return convert_text(out, value, utf8)
    elif conversion == TEXT_IF_TEXT:
        return not binary and convert_text(out, value, utf8)
    elif conversion == JSONB:
        return (not binary or accept(value, 1)) and convert_text(out, value, utf8)
    elif conversion == UUID:
        return convert_uuid(out, value) if binary else convert_text(out, value, utf8)
    elif conversion == NUMERIC_TEXT:
        return convert_numeric_to_text(out, value) if binary else convert_text(out, value, utf8)
    elif conversion == BYTEA:
        return put_sized(out, value.at, value.left) == 0 if binary else convert_hex(out, value)
    elif conversion == BOOL:
        return convert_bool(out, value, binary)
    elif conversion == INT2:
        return convert_integer(out, value, binary, INT16_MIN, INT16_MAX)
    elif conversion == INT4:
        return convert_integer(out, value, binary, INT32_MIN, INT32_MAX)
    elif conversion == INT8:
        return convert_integer(out, value, binary, INT64_MIN, INT64_MAX)
    elif conversion == OID:
        return convert_integer(out, value, binary, 0, UINT32_MAX)
    elif conversion == FLOAT4:
        return convert_float(out, value, binary, 4)
    elif conversion == FLOAT8:
        return convert_float(out, value, binary, 8)
    elif conversion == DECIMAL:
        return convert_decimal(out, value, binary, column.precision, column.scale)
    elif conversion == DATE:
        return put_count(out, value, read_date(value, binary), 1)
    elif conversion == TIME_MICROS:
        return put_count(out, value, read_time(value, binary), 1)
    elif conversion == TIME_MILLIS:
        return put_count(out, value, read_time(value, binary), 1000)
    elif conversion == TIMESTAMP_MICROS:
        return put_count(out, value, read_timestamp(value, binary, False), 1)
    elif conversion == TIMESTAMP_MILLIS:
        return put_count(out, value, read_timestamp(value, binary, False), 1000)
    elif conversion == TIMESTAMPTZ_MICROS:
        return put_count(out, value, read_timestamp(value, binary, True), 1)
    elif conversion == TIMESTAMPTZ_ISO:
        return convert_timestamp_to_iso(out, value, binary, column.scale)
    return False


cdef inline int index_or_none(object index) except -2:
    return -1 if index is None else index


cdef bytes encoded_strings(tuple texts):
    cdef Writer writer = Writer(NULL, 0, 0)
    try:
        for text in texts:
            put_string(&writer, text)
        return contents(&writer)
    finally:
        release(&writer)


@cython.final
cdef class Plan:
    """A RowPlan as C arrays. Its methods raise ValueError for a row that only the twin can explain."""

    # The published columns, then the message key's, then the identity's; `fields` runs alongside.
    cdef Column* columns
    cdef tuple fields
    cdef int key_start, identity_start, end
    cdef int width
    cdef uint32_t partitions
    cdef int64_t largest_record
    cdef bint utf8
    cdef object table
    cdef str topic
    cdef bytes key_header, value_header, copy_kinds
    # Stretches of the source block that never change.
    cdef bytes version_to_name, database, schema_and_table

    def __cinit__(self, plan):
        cdef int index
        self.fields = plan.fields + plan.key_fields + plan.identity_fields
        self.key_start = len(plan.fields)
        self.identity_start = self.key_start + len(plan.key_fields)
        self.end = len(self.fields)
        self.columns = <Column*>malloc((self.end + 1) * sizeof(Column))
        if self.columns == NULL:
            raise MemoryError()
        for index, field in enumerate(self.fields):
            codec = field.codec
            self.columns[index] = Column(
                field.position,
                <Conversion><int>codec.fast,
                codec.precision,
                codec.scale,
                index_or_none(codec.null_index),
                index_or_none(codec.value_index),
                index_or_none(codec.key_value_index),
            )
        self.width = len(plan.wire_columns)
        self.partitions = plan.partitions
        self.utf8 = codecs.lookup(plan.options.encoding).name == "utf-8"
        self.table = plan.table
        self.topic = plan.topic
        self.key_header = plan.key_header
        self.value_header = plan.value_header
        self.copy_kinds = b"".join([b"b" if binary else b"t" for binary in plan.copy_formats])
        self.version_to_name = encoded_strings((__version__, CONNECTOR, plan.options.name))
        self.database = encoded_strings((plan.options.database,))
        self.schema_and_table = encoded_strings(tuple(plan.table))

    def __dealloc__(self):
        free(self.columns)

    cdef bint read_copy_row(self, Reader* payload, Row* row) noexcept:
        cdef const uint8_t* kinds = self.copy_kinds
        cdef Cell* cell
        cdef int index
        row.width = read_u16(payload)
        row.has_unchanged = False
        if row.width != self.width or row.width > MAX_CELLS:
            return False
        for index in range(row.width):
            cell = &row.cells[index]
            cell.size = <int32_t>read_u32(payload)
            if cell.size == -1:
                cell.kind = c'n'
            else:
                cell.kind = kinds[index]
                cell.data = take(payload, cell.size)
        return finished(payload)

    cdef bint identity_changed(self, const Row* old, const Row* new, bint key_only) noexcept:
        cdef int index, position
        for index in range(self.identity_start, self.end):
            position = self.columns[index].position
            if key_only and old.cells[position].kind == c'n':
                continue
            if not same_cell(&old.cells[position], &new.cells[position]):
                return True
        return False

    cdef object key_of(self, Writer* out, const Row* row):
        cdef const Column* column
        cdef const Cell* cell
        cdef Py_ssize_t start
        cdef int index
        if self.key_start == self.identity_start:
            return None
        out.size = 0
        put_encoded(out, self.key_header)
        for index in range(self.key_start, self.identity_start):
            column = &self.columns[index]
            cell = &row.cells[column.position]
            if not has_data(cell):
                raise ValueError("a key without a value")
            start = out.size
            put_branch(out, column.key_value_index)
            if not convert(out, column, cell, self.utf8):
                out.size = start
                field = self.fields[index]
                put_encoded(out, field.key_encoder.encode(field.key_value(datum_of(cell))))
        return contents(out)

    cdef dict put_image(self, Writer* out, const Row* row, bint key_only):
        """Writes `before` or `after`. Returns the overflow map, or None in place of an empty one."""
        cdef const Column* column
        cdef const Cell* cell
        cdef Py_ssize_t start
        cdef int index
        cdef dict overflow = None
        put_branch(out, row != NULL)
        for index in range(self.key_start if row else 0):
            column = &self.columns[index]
            cell = &row.cells[column.position]
            if has_data(cell):
                start = out.size
                put_branch(out, column.value_index)
                if not convert(out, column, cell, self.utf8):
                    out.size = start
                    if overflow is None:
                        overflow = {}
                    field = self.fields[index]
                    put_encoded(out, field.encoder.encode(field.value(datum_of(cell), overflow)))
            elif cell.kind == c'u':
                put_encoded(out, self.fields[index].encoded_placeholder)
            elif column.null_index >= 0:
                put_branch(out, column.null_index)
            elif key_only:
                put_encoded(out, self.fields[index].encoded_filler)
            else:
                raise ValueError("NULL in a required field")
        return overflow

    cdef int put_unchanged(self, Writer* out, const Row* row) except -1:
        cdef int index, count = 0
        if row and row.has_unchanged:
            for index in range(self.key_start):
                count += row.cells[self.columns[index].position].kind == c'u'
        if count:
            put_long(out, count)
            for index in range(self.key_start):
                if row.cells[self.columns[index].position].kind == c'u':
                    put_string(out, self.fields[index].column)
        return put_byte(out, 0)


cdef inline int put_overflow(Writer* out, dict overflow) except -1:
    if overflow:
        put_long(out, len(overflow))
        for column, text in overflow.items():
            put_string(out, column)
            put_string(out, text)
    return put_byte(out, 0)


cdef Plan compiled_plan(object route):
    """None for a route that only the twin can follow."""
    if len(route.outputs) != 1 or type(route.outputs[0].encoder) is not AvroEncoder:
        return None
    plan = route.outputs[0].encoder.plan
    if plan.compiled is None:
        plan.compiled = Plan(plan)
    cdef Plan compiled = plan.compiled
    compiled.largest_record = INT64_MAX if route.dead_letters_above is None else route.dead_letters_above
    return compiled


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
