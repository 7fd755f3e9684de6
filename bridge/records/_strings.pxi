# Text, uuid and bytea.


cdef inline void skip_ascii(Reader* text) noexcept:
    cdef uint64_t words[4]
    while text.left >= 32:
        memcpy(words, text.at, 32)
        if (words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080ULL:
            break
        take(text, 32)
    while text.left >= 8:
        memcpy(words, text.at, 8)
        if words[0] & 0x8080808080808080ULL:
            break
        take(text, 8)
    while text.left and text.at[0] < 0x80:
        take(text, 1)


cdef inline bint skip_utf8_sequence(Reader* text) noexcept:
    """Table 3-7 of the Unicode standard: no overlong form, no surrogate, nothing past U+10FFFF."""
    cdef uint8_t lead = read_u8(text)
    cdef uint8_t second = read_u8(text)
    cdef uint8_t low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    cdef uint8_t high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not (0xC2 <= lead <= 0xF4 and low <= second <= high):
        return False
    if lead >= 0xE0 and read_u8(text) & 0xC0 != 0x80:
        return False
    return lead < 0xF0 or read_u8(text) & 0xC0 == 0x80


cdef inline bint convert_text(Writer* out, Reader* value, bint utf8) except -1:
    cdef Reader rest = value[0]
    skip_ascii(&rest)
    while rest.left:
        if rest.at[0] < 0x80:
            skip_ascii(&rest)
        elif not (utf8 and skip_utf8_sequence(&rest)):
            return False
    return put_string(out, value.at, value.left) == 0


cdef inline bint convert_uuid(Writer* out, Reader* value) except -1:
    cdef const uint8_t* raw = take(value, 16)
    cdef int index
    if not finished(value):
        return False
    cdef Py_ssize_t start = open_string(out)
    cdef uint8_t* at = room(out, 36)
    for index in range(16):
        if index in (4, 6, 8, 10):
            at[0] = c'-'
            at += 1
        at[0] = HEX_DIGITS[raw[index] >> 4]
        at[1] = HEX_DIGITS[raw[index] & 15]
        at += 2
    return close_string(out, start) == 0


cdef inline uint8_t read_hex_digit(Reader* value) noexcept:
    cdef uint8_t letter = read_u8(value)
    # No branches: on random bytes, digit or letter cannot be predicted.
    value.failed |= (<uint8_t>(letter - c'0') > 9) & (<uint8_t>(letter - c'a') > 5)
    return (letter & 15) + 9 * (letter >> 6)


cdef bytes parse_bytea(Reader* value):
    expect(value, c'\\')
    expect(value, c'x')
    cdef Py_ssize_t index, size = value.left // 2
    cdef bytes raw = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t* at = <uint8_t*><char*>raw
    cdef uint8_t high
    for index in range(size):
        high = read_hex_digit(value)
        at[index] = high << 4 | read_hex_digit(value)
    return raw


cdef bint convert_bytea(Writer* out, Reader* value, bint binary, Conversion conversion) except -1:
    cdef Reader raw = value[0]
    cdef bytes parsed
    cdef Py_ssize_t start
    if not binary:
        parsed = parse_bytea(value)
        if not finished(value):
            return False
        raw = reader_of(<const char*>parsed, len(parsed))
    if conversion == BYTEA:
        return put_bytes(out, raw.at, raw.left) == 0
    if conversion != HEX:
        return put_base64(out, raw.at, raw.left, BASE64_DIGITS if conversion == BASE64 else URL_SAFE_DIGITS) == 0
    start = open_string(out)
    put_hex_digits(out, raw.at, raw.left)
    return close_string(out, start) == 0
