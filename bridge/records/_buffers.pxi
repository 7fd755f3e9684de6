# The checked reader and the growing writer. Other code gets its pointers from `take` and `room`.

cdef struct Reader:
    const uint8_t* at
    Py_ssize_t left
    # Set for good by a read that does not fit. Such a read gives NULL or 0, so callers may test late.
    bint failed


cdef inline Reader reader_of(const void* data, Py_ssize_t size) noexcept:
    return Reader(<const uint8_t*>data, size, False)


cdef inline const uint8_t* take(Reader* reader, Py_ssize_t size) noexcept:
    if size < 0 or size > reader.left:
        reader.failed = True
        reader.left = 0
        return NULL
    reader.at += size
    reader.left -= size
    return reader.at - size


cdef inline bint finished(const Reader* reader) noexcept:
    return reader.left == 0 and not reader.failed


cdef inline uint8_t read_u8(Reader* reader) noexcept:
    cdef const uint8_t* at = take(reader, 1)
    return at[0] if at else 0


cdef inline uint16_t read_u16(Reader* reader) noexcept:
    cdef const uint8_t* at = take(reader, 2)
    return at[0] << 8 | at[1] if at else 0


cdef inline uint32_t read_u32(Reader* reader) noexcept:
    cdef const uint8_t* at = take(reader, 4)
    return <uint32_t>at[0] << 24 | <uint32_t>at[1] << 16 | <uint32_t>at[2] << 8 | at[3] if at else 0


cdef inline uint64_t read_u64(Reader* reader) noexcept:
    cdef uint64_t high = read_u32(reader)
    return high << 32 | read_u32(reader)


cdef inline bint accept(Reader* reader, char letter) noexcept:
    """Takes the next byte only if it is `letter`."""
    return reader.left > 0 and reader.at[0] == <uint8_t>letter and take(reader, 1) != NULL


cdef inline void expect(Reader* reader, char letter) noexcept:
    if not accept(reader, letter):
        reader.failed = True


cdef inline Py_ssize_t digits_ahead(const Reader* reader) noexcept:
    cdef Py_ssize_t count = 0
    while count < reader.left and c'0' <= reader.at[count] <= c'9':
        count += 1
    return count


cdef inline uint64_t read_digits(Reader* reader, Py_ssize_t count) noexcept:
    """A number of exactly `count` decimal digits, at most 19."""
    cdef uint64_t number = 0
    cdef uint8_t digit
    for _ in range(count):
        digit = read_u8(reader) - c'0'
        if digit > 9:
            reader.failed = True
            return 0
        number = number * 10 + digit
    return number


cdef enum:
    KEPT_CAPACITY = 256 * 1024
    # A writer always has this many bytes of its own past its end.
    SLACK = 32


# `bridge.records.templates.steps.Format`
cdef enum Format:
    AVRO, JSON, PLAIN, FORMATS


cdef struct Writer:
    uint8_t* data
    Py_ssize_t size
    Py_ssize_t capacity
    # How the functions of _formats.pxi write a value.
    Format format


cdef int grow(Writer* writer, Py_ssize_t extra) except -1:
    cdef Py_ssize_t needed = writer.size + extra
    cdef Py_ssize_t capacity = needed + needed // 8 + 1024
    cdef void* data = realloc(writer.data, capacity)
    if data == NULL:
        raise MemoryError()
    writer.data = <uint8_t*>data
    writer.capacity = capacity
    return 0


cdef inline void release(Writer* writer) noexcept:
    free(writer.data)
    writer[0] = Writer(NULL, 0, 0, AVRO)


cdef inline uint8_t* room(Writer* writer, Py_ssize_t size) except NULL:
    """Appends `size` bytes for the caller to fill. The pointer holds until the next write."""
    if size + SLACK > writer.capacity - writer.size:
        grow(writer, size)
    writer.size += size
    return writer.data + writer.size - size


cdef inline bytes contents(const Writer* writer):
    return PyBytes_FromStringAndSize(<const char*>writer.data, writer.size)


cdef inline int put_byte(Writer* writer, uint8_t byte) except -1:
    room(writer, 1)[0] = byte
    return 0


cdef inline int put_raw(Writer* writer, const void* data, Py_ssize_t size) except -1:
    memcpy(room(writer, size), data, size)
    return 0


cdef inline int put_padded(Writer* writer, const void* data, Py_ssize_t size) except -1:
    """For data that SLACK more bytes follow. A copy of a fixed size needs no call."""
    cdef uint8_t* at = room(writer, size)
    if size <= SLACK:
        memcpy(at, data, SLACK)
    else:
        memcpy(at, data, size)
    return 0


cdef inline int put_encoded(Writer* writer, bytes encoded) except -1:
    return put_raw(writer, <const char*>encoded, len(encoded))


cdef inline int put_long(Writer* writer, int64_t number) except -1:
    """Avro's int and long: zigzag, seven bits to a byte."""
    cdef uint64_t bits = (<uint64_t>number << 1) ^ <uint64_t>(number >> 63)
    cdef uint8_t* at = room(writer, 10)
    cdef int used = 0
    while bits > 0x7F:
        at[used] = <uint8_t>(bits | 0x80)
        bits >>= 7
        used += 1
    at[used] = <uint8_t>bits
    writer.size -= 9 - used
    return 0


cdef inline int put_sized(Writer* writer, const void* data, Py_ssize_t size) except -1:
    put_long(writer, size)
    return put_raw(writer, data, size)


cdef inline int count_digits(uint64_t number) noexcept:
    cdef int count = 1
    while number >= 10000:
        number //= 10000
        count += 4
    return count + (number >= 10) + (number >= 100) + (number >= 1000)


cdef inline int put_digits(Writer* writer, uint64_t number, int count) except -1:
    """The last `count` decimal digits, padded with zeros."""
    cdef uint8_t* at = room(writer, count)
    cdef uint32_t pair
    while count > 1:
        count -= 2
        pair = number % 100
        number //= 100
        at[count], at[count + 1] = c'0' + pair // 10, c'0' + pair % 10
    if count:
        at[0] = c'0' + number % 10
    return 0
