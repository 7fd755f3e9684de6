# Integers, floats and numerics. Like every conversion, each returns True once it has written the
# value, and False unless the input is just as PostgreSQL writes an ordinary one.

cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"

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
    put_byte(out, truth)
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
    put_long(out, number)
    return finished(value) and low <= number <= high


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
    cdef uint64_t exponent = 0x7F800000ULL if width == 4 else 0x7FF0000000000000ULL
    cdef uint8_t* at = room(out, width)
    cdef int index
    if binary:
        bits = read_u32(value) if width == 4 else read_u64(value)
    elif not parse_float(value, width, &bits):
        return False
    for index in range(width):
        at[index] = <uint8_t>(bits >> 8 * index)
    return finished(value) and bits & exponent != exponent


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
    cdef uint8_t* at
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
    put_long(out, size)
    at = room(out, size)
    for index in range(size):
        at[index] = <uint8_t>(unscaled >> 8 * (size - 1 - index))
    return True


cdef bint convert_numeric_to_text(Writer* out, Reader* value) except -1:
    cdef Numeric numeric
    cdef int place, width, digit
    if not read_numeric(value, &numeric):
        return False
    cdef bint has_whole_part = numeric.count > 0 and numeric.weight >= 0
    cdef int whole_width = 4 * numeric.weight + numeric.first_width if has_whole_part else 1
    put_long(out, numeric.negative + whole_width + (numeric.scale + 1 if numeric.scale else 0))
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
