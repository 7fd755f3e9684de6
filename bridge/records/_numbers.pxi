# Integers, floats and numerics. Like every conversion, each returns True once it has written the
# value, and False unless the input is just as PostgreSQL writes an ordinary one.

cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, void* overflow_error) except? -1.0

cdef enum:
    NUMERIC_NEGATIVE = 0x4000
    NUMERIC_MAX_SCALE = 0x3FFF
    LONGEST_FLOAT_TEXT = 40


cdef inline uint64_t power_of_ten(int exponent) noexcept:
    cdef uint64_t power = 1
    for _ in range(exponent):
        power *= 10
    return power


cdef inline Py_ssize_t whole_digits_ahead(Reader* value) noexcept:
    """The length of an integer that has no needless leading zero."""
    cdef Py_ssize_t count = digits_ahead(value)
    if count == 0 or (count > 1 and value.at[0] == c'0'):
        value.failed = True
    return count


cdef inline bint convert_bool(Writer* out, Reader* value, bint binary) except -1:
    cdef uint8_t byte = read_u8(value)
    cdef bint truth = byte == (1 if binary else c't')
    put_boolean(out, truth)
    return finished(value) and (truth or byte == (0 if binary else c'f'))


cdef inline bint convert_integer(Writer* out, Reader* value, bint binary, int64_t low, int64_t high) except -1:
    """The bounds also tell the binary width, and whether it is signed."""
    cdef int64_t number
    cdef uint64_t magnitude
    cdef Py_ssize_t count
    cdef bint negative
    if not binary:
        negative = accept(value, c'-')
        count = whole_digits_ahead(value)
        if count > 19:
            return False
        magnitude = read_digits(value, count)
        if magnitude > <uint64_t>INT64_MAX or (negative and magnitude == 0):
            return False
        number = -<int64_t>magnitude if negative else <int64_t>magnitude
    elif high == INT64_MAX:
        number = <int64_t>read_u64(value)
    elif high == INT16_MAX:
        number = <int16_t>read_u16(value)
    elif low == 0:
        number = read_u32(value)
    else:
        number = <int32_t>read_u32(value)
    put_integer(out, number)
    return finished(value) and low <= number <= high


cdef bint convert_integer_to_text(Writer* out, Reader* value, bint binary) except -1:
    cdef Py_ssize_t start = open_string(out)
    cdef Format format = out.format
    out.format = PLAIN
    cdef bint is_ordinary = convert_integer(out, value, binary, INT64_MIN, INT64_MAX)
    out.format = format
    return is_ordinary and close_string(out, start) == 0


cdef bint parse_float(Reader* value, int width, uint64_t* bits) noexcept:
    cdef char text[LONGEST_FLOAT_TEXT + 1]
    cdef char* end
    cdef Py_ssize_t size = value.left
    cdef float single
    cdef double number
    cdef uint32_t single_bits
    if size > LONGEST_FLOAT_TEXT:
        return False
    memcpy(text, value.at, size)
    text[size] = 0
    # strtod alone would also take spaces, hex and words.
    accept(value, c'-')
    take(value, whole_digits_ahead(value))
    if accept(value, c'.'):
        take(value, digits_ahead(value) or -1)
    if accept(value, c'e'):
        if not accept(value, c'-'):
            expect(value, c'+')
        take(value, digits_ahead(value) or -1)
    if not finished(value):
        return False
    errno.errno = 0
    if width == 4:
        single = strtof(text, &end)
        memcpy(&single_bits, &single, 4)
        bits[0] = single_bits
    else:
        number = strtod(text, &end)
        memcpy(bits, &number, 8)
    # Under a locale with a decimal comma, it stops short.
    return errno.errno == 0 and end == text + size


cdef inline bint convert_float(Writer* out, Reader* value, bint binary, int width) except -1:
    cdef uint64_t bits = 0
    if binary:
        bits = read_u32(value) if width == 4 else read_u64(value)
    elif not parse_float(value, width, &bits):
        return False
    return finished(value) and put_float(out, bits, width)


cdef struct Numeric:
    # Digits of base 10,000 follow; the first counts 10,000 ** weight.
    int count
    int weight
    bint negative
    int scale
    # The decimal digits of the first and the value of the last, or 0 where there are none.
    int first_width
    int last


cdef inline bint read_numeric(Reader* value, Numeric* numeric) noexcept:
    """Reads the header of a finite binary numeric, and checks the digits without taking them."""
    cdef Reader digits
    cdef int sign, index, hidden
    numeric.count = read_u16(value)
    numeric.weight = <int16_t>read_u16(value)
    sign = read_u16(value)
    numeric.negative = sign == NUMERIC_NEGATIVE
    numeric.scale = read_u16(value)
    numeric.first_width = numeric.last = 0
    if value.failed or value.left != 2 * numeric.count or numeric.scale > NUMERIC_MAX_SCALE:
        return False
    if numeric.count == 0:
        return sign == 0 and numeric.weight == 0
    digits = value[0]
    for index in range(numeric.count):
        numeric.last = read_u16(&digits)
        if numeric.last > 9999 or (numeric.last == 0 and (index == 0 or index == numeric.count - 1)):
            return False
        if index == 0:
            numeric.first_width = count_digits(numeric.last)
    # Decimal places that the last digit has beyond the scale must be zeros.
    hidden = 4 * (numeric.count - 1 - numeric.weight) - numeric.scale
    if hidden > 3 or (hidden > 0 and numeric.last % power_of_ten(hidden)):
        return False
    return sign == 0 or numeric.negative


cdef inline bint convert_decimal(Writer* out, Reader* value, bint binary, int precision, int scale) except -1:
    # At most 38 digits pass the checks, and they fit in 127 bits.
    cdef uint128_t unscaled = 0
    cdef Numeric numeric
    cdef Py_ssize_t count
    cdef int shift, size, index
    cdef bint negative
    cdef uint8_t raw[16]
    if binary:
        if not read_numeric(value, &numeric) or numeric.scale != scale:
            return False
        negative = numeric.negative
        if numeric.count:
            if 4 * numeric.weight + numeric.first_width + scale > precision:
                return False
            for _ in range(numeric.count - 1):
                unscaled = unscaled * 10000 + read_u16(value)
            shift = scale - 4 * (numeric.count - 1 - numeric.weight)
            if shift < 0:
                unscaled = unscaled * power_of_ten(4 + shift) + read_u16(value) // power_of_ten(-shift)
            else:
                unscaled = unscaled * 10000 + read_u16(value)
                for _ in range(shift):
                    unscaled *= 10
    else:
        negative = accept(value, c'-')
        if not accept(value, c'0'):
            count = whole_digits_ahead(value)
            if count > precision - scale:
                return False
            for _ in range(count):
                unscaled = unscaled * 10 + read_digits(value, 1)
        if scale:
            expect(value, c'.')
        for _ in range(scale):
            unscaled = unscaled * 10 + read_digits(value, 1)
    if not finished(value) or (negative and unscaled == 0):
        return False
    size = 1
    while size < 16 and (unscaled - negative) >> (8 * size - 1):
        size += 1
    if negative:
        unscaled = ~unscaled + 1
    for index in range(size):
        raw[index] = <uint8_t>(unscaled >> 8 * (size - 1 - index))
    return put_bytes(out, raw, size) == 0


cdef bint convert_numeric_to_text(Writer* out, Reader* value, bint binary, int precision, int scale) except -1:
    """A precision of 0 and a scale of -1 allow any."""
    cdef Py_ssize_t start = open_string(out)
    cdef Py_ssize_t most_whole_digits = precision - scale if precision else INT32_MAX
    return put_any_numeric(out, value, binary, most_whole_digits, scale) and close_string(out, start) == 0


cdef inline bint put_any_numeric(
    Writer* out, Reader* value, bint binary, Py_ssize_t most_whole_digits, int scale
) except -1:
    if binary:
        return put_numeric(out, value, most_whole_digits, scale)
    return copy_numeric(out, value, most_whole_digits, scale)


cdef bint convert_numeric_to_double(Writer* out, Reader* value, bint binary) except -1:
    cdef Py_ssize_t start = out.size
    cdef uint64_t bits
    if not put_any_numeric(out, value, binary, INT32_MAX, -1):
        return False
    put_byte(out, 0)
    cdef double number = PyOS_string_to_double(<const char*>out.data + start, NULL, NULL)
    out.size = start
    if number == 0:
        number = 0
    memcpy(&bits, &number, 8)
    return put_float(out, bits, 8)


cdef bint copy_numeric(Writer* out, Reader* value, Py_ssize_t most_whole_digits, int scale) except -1:
    cdef Reader whole = value[0]
    cdef Py_ssize_t places = 0
    cdef bint negative = accept(value, c'-')
    cdef bint is_zero = accept(value, c'0')
    if not is_zero:
        if digits_ahead(value) > most_whole_digits:
            return False
        take(value, whole_digits_ahead(value))
    if accept(value, c'.'):
        places = digits_ahead(value)
        while accept(value, c'0'):
            pass
        is_zero &= value.left == 0
        take(value, digits_ahead(value) if places else -1)
    put_raw(out, whole.at, whole.left)
    return finished(value) and not (negative and is_zero) and (scale < 0 or places == scale)


cdef bint put_numeric(Writer* out, Reader* value, Py_ssize_t most_whole_digits, int scale) except -1:
    cdef Numeric numeric
    cdef int place, width, digit
    if not read_numeric(value, &numeric) or (scale >= 0 and numeric.scale != scale):
        return False
    cdef bint has_whole_part = numeric.count > 0 and numeric.weight >= 0
    if has_whole_part and 4 * numeric.weight + numeric.first_width > most_whole_digits:
        return False
    if numeric.negative:
        put_byte(out, c'-')
    if has_whole_part:
        put_digits(out, read_u16(value), numeric.first_width)
        for _ in range(numeric.weight):
            put_digits(out, read_u16(value) if value.left else 0, 4)
    else:
        put_byte(out, c'0')
    if numeric.scale:
        put_byte(out, c'.')
    for place in range(1, (numeric.scale + 3) // 4 + 1):
        digit = read_u16(value) if value.left and -place <= numeric.weight else 0
        width = min(4, numeric.scale - 4 * (place - 1))
        put_digits(out, digit // power_of_ten(4 - width), width)
    return finished(value)
