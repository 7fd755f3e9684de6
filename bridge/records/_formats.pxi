# Integers, floats, strings and bytes in the writer's format: the counterpart of json/values.py and json/numbers.py.

cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"

cdef extern from "Python.h":
    char* PyOS_double_to_string(double value, char code, int precision, int flags, int* kind) except NULL

cdef const char* HEX_DIGITS = b"0123456789abcdef"
cdef const char* CAPITAL_HEX_DIGITS = b"0123456789ABCDEF"
cdef const char* BASE64_DIGITS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
cdef const char* URL_SAFE_DIGITS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


cdef inline int put_boolean(Writer* out, bint truth) except -1:
    if out.format == AVRO:
        return put_byte(out, truth)
    return put_raw(out, b"true", 4) if truth else put_raw(out, b"false", 5)


cdef int put_decimal_integer(Writer* out, int64_t number) except -1:
    cdef uint64_t magnitude = number
    if number < 0:
        put_byte(out, c'-')
        magnitude = ~magnitude + 1
    return put_digits(out, magnitude, count_digits(magnitude))


cdef inline int put_integer(Writer* out, int64_t number) except -1:
    return put_long(out, number) if out.format == AVRO else put_decimal_integer(out, number)


cdef inline Py_ssize_t open_string(Writer* out) except -1:
    """Starts a string that needs no escapes, and gives the argument for `close_string`."""
    if out.format != PLAIN:
        put_byte(out, c'"')
    return out.size


cdef int close_string(Writer* out, Py_ssize_t start) except -1:
    cdef Py_ssize_t size = out.size - start
    cdef uint8_t length[10]
    if out.format != AVRO:
        return put_byte(out, c'"') if out.format == JSON else 0
    # Avro's length takes the place of the quote.
    if size < 64:
        out.data[start - 1] = 2 * size
        return 0
    put_long(out, size)
    cdef Py_ssize_t width = out.size - start - size
    memcpy(length, out.data + start + size, width)
    memmove(out.data + start - 1 + width, out.data + start, size)
    memcpy(out.data + start - 1, length, width)
    out.size -= 1
    return 0


cdef inline int put_inner_quote(Writer* out) except -1:
    return put_raw(out, b'\\"', 2) if out.format == JSON else put_byte(out, c'"')


cdef inline void skip_unescaped(Reader* text) noexcept:
    """Up to a control character, a quote, a backslash, or a character of four bytes."""
    cdef uint64_t ones = 0x0101010101010101ULL
    cdef uint64_t word, quotes, slashes
    cdef uint8_t byte
    while text.left >= 8:
        memcpy(&word, text.at, 8)
        quotes, slashes = word ^ ones * 0x22, word ^ ones * 0x5C
        # Subtracting sets the high bit of a byte that was less than what is taken from it.
        if (
            (word - ones * 0x20 | quotes - ones | slashes - ones) & ~word | word & word << 1 & word << 2 & word << 3
        ) & ones * 0x80:
            break
        take(text, 8)
    while text.left:
        byte = text.at[0]
        if byte < 0x20 or byte == c'"' or byte == c'\\' or byte >= 0xF0:
            break
        take(text, 1)


cdef int put_code_unit(Writer* out, uint32_t unit) except -1:
    cdef uint8_t* at = room(out, 6)
    cdef int index
    at[0], at[1] = c'\\', c'u'
    for index in range(4):
        at[2 + index] = CAPITAL_HEX_DIGITS[unit >> 12 - 4 * index & 15]
    return 0


cdef int put_string(Writer* out, const void* data, Py_ssize_t size) except -1:
    """The text is valid UTF-8."""
    cdef Reader text = reader_of(data, size)
    cdef const uint8_t* run
    cdef uint8_t* at
    cdef uint32_t code
    if out.format != JSON:
        return put_sized(out, data, size) if out.format == AVRO else put_raw(out, data, size)
    put_byte(out, c'"')
    while True:
        run = text.at
        skip_unescaped(&text)
        put_raw(out, run, text.at - run)
        if not text.left:
            return put_byte(out, c'"')
        code = read_u8(&text)
        if code >= 0xF0:
            code &= 7
            for _ in range(3):
                code = code << 6 | read_u8(&text) & 0x3F
            put_code_unit(out, 0xD7C0 + (code >> 10))
            put_code_unit(out, 0xDC00 | code & 0x3FF)
        elif code < 0x20 and code not in (8, 9, 10, 12, 13):
            put_code_unit(out, code)
        else:
            at = room(out, 2)
            at[0] = c'\\'
            at[1] = code if code >= 0x20 else (<const uint8_t*>b"btn.fr")[code - 8]


cdef int put_base64(Writer* out, const uint8_t* data, Py_ssize_t size, const char* digits) except -1:
    cdef Reader raw = reader_of(data, size)
    cdef Py_ssize_t start = open_string(out)
    cdef Py_ssize_t count
    cdef uint32_t group
    cdef uint8_t* at
    while raw.left:
        count = min(raw.left, 3)
        data = take(&raw, count)
        group = data[0] << 16 | (data[1] << 8 if count > 1 else 0) | (data[2] if count > 2 else 0)
        at = room(out, 4)
        at[0], at[1] = digits[group >> 18], digits[group >> 12 & 63]
        at[2] = digits[group >> 6 & 63] if count > 1 else c'='
        at[3] = digits[group & 63] if count > 2 else c'='
    return close_string(out, start)


cdef int put_hex_digits(Writer* out, const uint8_t* data, Py_ssize_t size) except -1:
    cdef uint8_t* at = room(out, 2 * size)
    cdef Py_ssize_t index
    for index in range(size):
        at[2 * index], at[2 * index + 1] = HEX_DIGITS[data[index] >> 4], HEX_DIGITS[data[index] & 15]
    return 0


cdef inline int put_bytes(Writer* out, const uint8_t* data, Py_ssize_t size) except -1:
    return put_sized(out, data, size) if out.format == AVRO else put_base64(out, data, size, BASE64_DIGITS)


cdef inline bint put_float(Writer* out, uint64_t bits, int width) except -1:
    """Takes the bits of a float or a double. False for those that only Python can write."""
    cdef uint64_t exponent = 0x7F800000ULL if width == 4 else 0x7FF0000000000000ULL
    cdef uint32_t single_bits = <uint32_t>bits
    cdef uint8_t* at
    cdef int index
    cdef float single
    cdef double number
    if bits & exponent == exponent:
        return False
    if out.format == AVRO:
        at = room(out, width)
        for index in range(width):
            at[index] = <uint8_t>(bits >> 8 * index)
        return True
    if not bits & exponent:
        # Java has a rule of its own for the digits of the smallest numbers.
        return bits == 0 and put_raw(out, b"0.0", 3) == 0
    if width == 8:
        memcpy(&number, &bits, 8)
        if 1e-3 <= number < 1e7 or -1e7 < number <= -1e-3:
            return put_plain_double(out, bits) == 0
        return put_as_java(out, PyOS_double_to_string(number, c'r', 0, 0, NULL))
    memcpy(&single, &single_bits, 4)
    return put_shortest_single(out, single, bits & 0x7FFFFF == 0)


cdef int put_plain_double(Writer* out, uint64_t bits) except -1:
    """The shortest digits, by Steele and White's method, of a number that Java writes with no exponent."""
    # All amounts count halves of the last bit. In this range `places` is from 30 to 63.
    cdef int places = 1076 - (bits >> 52 & 0x7FF)
    cdef uint64_t number = (bits & 0xFFFFFFFFFFFFFULL | 1ULL << 52) << 1
    cdef uint128_t one = 1ULL << places
    cdef uint128_t rest = number & one - 1
    # What is nearer to the number than this reads back as the number.
    cdef uint128_t margin = 1
    cdef uint8_t digit
    if bits >> 63:
        put_byte(out, c'-')
    put_decimal_integer(out, number >> places)
    put_byte(out, c'.')
    while True:
        rest *= 10
        margin *= 10
        digit = <uint8_t>(rest >> places)
        rest &= one - 1
        if rest < margin or one - rest < margin:
            # To the nearer digit, or the even one.
            return put_byte(out, c'0' + digit + (2 * rest + (digit & 1) > one))
        put_byte(out, c'0' + digit)


cdef bint put_shortest_single(Writer* out, float single, bint is_power_of_two) except -1:
    """Any number of up to six digits survives as a float, so six is where the search starts."""
    cdef char* text
    cdef char* end
    cdef int digits
    for digits in range(6, 7 if is_power_of_two else 10):
        text = PyOS_double_to_string(single, c'e', digits - 1, 0, NULL)
        if strtof(text, &end) == single and end[0] == 0:
            return put_as_java(out, text)
        PyMem_Free(text)
    return False


cdef bint put_as_java(Writer* out, char* printed) except -1:
    """Lays out, and frees, what Python has printed for a number that is not zero."""
    cdef Reader text = reader_of(printed, strlen(printed))
    cdef char digits[24]
    cdef int count = 0, exponent, point
    cdef uint8_t letter
    cdef bint negative = accept(&text, c'-')
    exponent = digits_ahead(&text) - 1
    while text.left and count < 24:
        letter = read_u8(&text)
        if letter == c'e':
            exponent += atoi(<const char*>text.at)
            break
        if letter == c'0' and count == 0:
            exponent -= 1
        elif letter != c'.':
            digits[count] = letter
            count += 1
    PyMem_Free(printed)
    while count > 1 and digits[count - 1] == c'0':
        count -= 1

    cdef bint is_plain = -3 <= exponent < 7
    if negative:
        put_byte(out, c'-')
    if is_plain and exponent < 0:
        put_raw(out, b"0.00", 1 - exponent)
        return put_raw(out, digits, count) == 0
    point = exponent + 1 if is_plain else 1
    while count <= point:
        digits[count] = c'0'
        count += 1
    put_raw(out, digits, point)
    put_byte(out, c'.')
    put_raw(out, digits + point, count - point)
    if not is_plain:
        put_byte(out, c'E')
        put_decimal_integer(out, exponent)
    return True
