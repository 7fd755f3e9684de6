# Dates, times and timestamps of the years 1 to 9999, in the proleptic Gregorian calendar.

cdef int64_t DAY_US = 86_400_000_000
# These count days from 1970-01-01.
cdef int64_t POSTGRES_EPOCH_DAY = 10_957
cdef int64_t FIRST_DAY = -719_162
cdef int64_t LAST_DAY = 2_932_896
# Calendar sums start on 0000-03-01, so that a leap day is the last of its year.
cdef int64_t MARCH_EPOCH_DAY = -719_468


cdef inline int64_t floor_divide(int64_t number, int64_t divisor) noexcept:
    return number // divisor - (number % divisor < 0)


cdef inline int64_t days_before_year(int64_t year) noexcept:
    return 365 * year + year // 4 - year // 100 + year // 400


cdef inline int64_t days_before_month(int64_t months_since_march) noexcept:
    return (153 * months_since_march + 2) // 5


cdef inline int64_t day_number(int64_t year, int64_t month, int64_t day) noexcept:
    return MARCH_EPOCH_DAY + days_before_year(year - (month < 3)) + days_before_month((month + 9) % 12) + day - 1


cdef inline int64_t read_date(Reader* value, bint binary) noexcept:
    cdef int64_t year, month, day, number
    if binary:
        number = <int32_t>read_u32(value) + POSTGRES_EPOCH_DAY
        value.failed |= not FIRST_DAY <= number <= LAST_DAY
        return number
    year = read_digits(value, 4)
    expect(value, c'-')
    month = read_digits(value, 2)
    expect(value, c'-')
    day = read_digits(value, 2)
    number = day_number(year, month, day)
    if year < 1 or not 1 <= month <= 12 or day < 1 or number >= day_number(year, month + 1, 1):
        value.failed = True
    return number


cdef inline int64_t read_time(Reader* value, bint binary) noexcept:
    cdef int64_t hour, minute, second, micros = 0
    cdef Py_ssize_t count
    if binary:
        micros = <int64_t>read_u64(value)
        value.failed |= not 0 <= micros < DAY_US
        return micros
    hour = read_digits(value, 2)
    expect(value, c':')
    minute = read_digits(value, 2)
    expect(value, c':')
    second = read_digits(value, 2)
    if accept(value, c'.'):
        count = min(digits_ahead(value), 6)
        micros = read_digits(value, count) * power_of_ten(6 - count)
        value.failed |= count == 0
    value.failed |= hour > 23 or minute > 59 or second > 59
    return ((hour * 60 + minute) * 60 + second) * 1_000_000 + micros


cdef inline int64_t read_timestamp(Reader* value, bint binary, bint zoned) noexcept:
    cdef int64_t micros
    if binary:
        micros = <int64_t>read_u64(value)
        if not (FIRST_DAY - POSTGRES_EPOCH_DAY) * DAY_US <= micros < (LAST_DAY + 1 - POSTGRES_EPOCH_DAY) * DAY_US:
            value.failed = True
            return 0
        return micros + POSTGRES_EPOCH_DAY * DAY_US
    micros = read_date(value, False) * DAY_US
    expect(value, c' ')
    micros += read_time(value, False)
    if zoned:
        expect(value, c'+')
        expect(value, c'0')
        expect(value, c'0')
    return micros


cdef inline bint put_count(Writer* out, const Reader* value, int64_t number, int64_t unit) except -1:
    """Writes what was read from `value`, if that went well, in whole units."""
    return finished(value) and put_integer(out, number if unit == 1 else floor_divide(number, unit)) == 0


cdef inline bint put_nanoseconds(Writer* out, const Reader* value, int64_t micros) except -1:
    return -(INT64_MAX // 1000) <= micros <= INT64_MAX // 1000 and put_count(out, value, micros * 1000, 1)


cdef int put_date(Writer* out, int64_t day) except -1:
    day -= MARCH_EPOCH_DAY
    cdef int64_t year = day * 400 // 146_097 + 1
    while days_before_year(year) > day:
        year -= 1
    day -= days_before_year(year)
    cdef int64_t months_since_march = (5 * day + 2) // 153
    put_digits(out, year + (months_since_march >= 10), 4)
    put_byte(out, c'-')
    put_digits(out, (months_since_march + 2) % 12 + 1, 2)
    put_byte(out, c'-')
    return put_digits(out, day - days_before_month(months_since_march) + 1, 2)


cdef int put_clock(Writer* out, int64_t micros, int least_digits) except -1:
    cdef int64_t seconds = micros // 1_000_000
    cdef int64_t fraction = micros % 1_000_000
    cdef int digits = 6
    while digits > least_digits and fraction % 10 == 0:
        fraction //= 10
        digits -= 1
    put_digits(out, seconds // 3600, 2)
    put_byte(out, c':')
    put_digits(out, seconds // 60 % 60, 2)
    put_byte(out, c':')
    put_digits(out, seconds % 60, 2)
    if digits:
        put_byte(out, c'.')
        put_digits(out, fraction, digits)
    return 0


cdef bint convert_to_iso(
    Writer* out, Reader* value, bint binary, Conversion conversion, int least_digits, bint zoned
) except -1:
    cdef int64_t day = 0, micros = 0
    if conversion == DATE_ISO:
        day = read_date(value, binary)
    elif conversion == TIME_ISO:
        micros = read_time(value, binary)
    else:
        micros = read_timestamp(value, binary, conversion == TIMESTAMPTZ_ISO)
        day = floor_divide(micros, DAY_US)
        micros -= day * DAY_US
    if not finished(value) or not 0 <= least_digits <= 6:
        return False
    cdef Py_ssize_t start = open_string(out)
    if conversion != TIME_ISO:
        put_date(out, day)
    if conversion != DATE_ISO:
        if conversion != TIME_ISO:
            put_byte(out, c'T')
        put_clock(out, micros, least_digits)
    if zoned:
        put_byte(out, c'Z')
    return close_string(out, start) == 0
