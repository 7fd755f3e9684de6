# The cells of a row, and the conversion of one cell.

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
    # Whether an ISO string ends in `Z`.
    bint zoned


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
        return convert_numeric_to_text(out, value, True, 0, -1) if binary else convert_text(out, value, utf8)
    elif conversion == DECIMAL_TEXT:
        return convert_numeric_to_text(out, value, binary, column.precision, column.scale)
    elif conversion == DECIMAL_NUMBER:
        return put_any_numeric(out, value, binary, column.precision - column.scale, column.scale)
    elif conversion == INT8_TEXT:
        return convert_integer_to_text(out, value, binary)
    elif conversion == NUMERIC_DOUBLE:
        return convert_numeric_to_double(out, value, binary)
    elif conversion in (BYTEA, BASE64, BASE64_URL_SAFE, HEX):
        return convert_bytea(out, value, binary, conversion)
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
    elif conversion == TIME_NANOS:
        return put_nanoseconds(out, value, read_time(value, binary))
    elif conversion == TIMESTAMP_NANOS:
        return put_nanoseconds(out, value, read_timestamp(value, binary, False))
    elif conversion in (DATE_ISO, TIME_ISO, TIMESTAMP_ISO, TIMESTAMPTZ_ISO):
        return convert_to_iso(out, value, binary, conversion, column.scale, column.zoned)
    return False


cdef bint read_copy_row(Reader* payload, Row* row, bytes formats) noexcept:
    """`formats` has the kind of each cell that is not NULL."""
    cdef const uint8_t* kinds = formats
    cdef Cell* cell
    cdef int index
    row.width = read_u16(payload)
    row.has_unchanged = False
    if row.width != len(formats) or row.width > MAX_CELLS:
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
