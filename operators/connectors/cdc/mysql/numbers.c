/* The binlog's numbers, dates and times, as the server would print them. */
#include <math.h>
#include <mysql.h>

#include "operators/connectors/cdc/mysql/binlog.h"
#include "operators/connectors/jdbc/scalars.h"
#include "operators/expression/number.h"

#define DIGITS_PER_GROUP 9
/* A packed time has this many bits of microseconds. */
#define FRACTION_BITS 24
#define FRACTION_MASK ((1 << FRACTION_BITS) - 1)

/* Nine digits take four bytes, and those left over as few as they need. */
size_t decimal_digits_size(int digits)
{
    static const uint8_t LEFT_OVER_BYTES[DIGITS_PER_GROUP] = {0, 1, 1, 2, 2, 3, 3, 4, 4};
    return (size_t)digits / DIGITS_PER_GROUP * 4 + LEFT_OVER_BYTES[digits % DIGITS_PER_GROUP];
}

/* Of the group that follows the first `done` digits. Those left over come first and last. */
static int group_digits(int done, int whole, int precision)
{
    return done < whole ? (whole - done - 1) % DIGITS_PER_GROUP + 1
                        : MIN(precision - done, DIGITS_PER_GROUP);
}

static ALWAYS_INLINE uint64_t number_of(struct slice cell, bool is_big_endian)
{
    uint64_t number = 0;
    for (size_t i = 0; i < cell.size; i++)
        number = number << 8 | (uint8_t)cell.data[is_big_endian ? i : cell.size - 1 - i];
    return number;
}

static int64_t with_sign(uint64_t bits, size_t size)
{
    size_t spare_bits = 64 - 8 * MAX(size, 1);
    return (int64_t)(bits << spare_bits) >> spare_bits;
}

static char *write_digits(char *out, uint64_t number, int count)
{
    for (int i = count; i--; number /= 10)
        out[i] = (char)('0' + number % 10);
    return out + count;
}

/* The shortest digits, with an exponent only beyond fifteen places. */
char *cell_write_double(char *out, double value)
{
    if (signbit(value))
        *out++ = '-';
    if (value == 0 || !isfinite(value))
        return stpcpy(out, "0");
    struct scientific shortest = double_shortest(value);
    for (; shortest.digits % 10 == 0; shortest.digits /= 10)
        shortest.exponent++;
    char digits[NUMBER_TEXT_BYTES];
    int count = (int)(integer_write(digits, (int64_t)shortest.digits) - digits),
        point = count + shortest.exponent;
    bool is_plain = point > -15 && (point <= 15 || count > point);
    int whole = is_plain ? point : 1;
    for (int i = MIN(whole - 1, 0); i < MAX(count, whole); i++) {
        if (i == whole)
            *out++ = '.';
        *out++ = (char)(i >= 0 && i < count ? digits[i] : '0');
    }
    return is_plain ? out : integer_write(stpcpy(out, "e"), point - 1);
}

/* Big-endian groups, with the first bit turned over, and all bits if it is negative. */
char *cell_write_decimal(char *out, struct slice cell, int precision, int scale)
{
    char bytes[CELL_TEXT_BYTES / 2], digits[CELL_TEXT_BYTES] = {0}, *end = digits;
    if (!cell.size || cell.size > sizeof bytes || precision > CELL_TEXT_BYTES - 4 ||
        scale > precision)
        return out;
    bool is_negative = !(*cell.data & 0x80);
    for (size_t i = 0; i < cell.size; i++)
        bytes[i] = (char)(cell.data[i] ^ (i ? 0 : 0x80) ^ (is_negative ? 0xff : 0));
    struct cursor in = cursor_of((struct slice){bytes, cell.size});
    int whole = precision - scale;
    for (int done = 0, count; done < precision; done += count) {
        count = group_digits(done, whole, precision);
        end = write_digits(end, take_big(&in, decimal_digits_size(count)), count);
    }
    int zeros = (int)strspn(digits, "0"), first = MIN(zeros, whole);
    out = stpcpy(out, is_negative && zeros < precision ? "-" : "");
    out = first == whole ? stpcpy(out, "0") : mempcpy(out, digits + first, (size_t)(whole - first));
    return scale ? mempcpy(stpcpy(out, "."), digits + whole, (size_t)scale) : out;
}

static char *write_date(char *out, uint64_t year, uint64_t month, uint64_t day)
{
    out = stpcpy(write_digits(out, year, 4), "-");
    return write_digits(stpcpy(write_digits(out, month, 2), "-"), day, 2);
}

static char *write_fraction(char *out, uint64_t micros, int digits)
{
    return digits ? write_digits(stpcpy(out, "."), micros / WORD_POWERS[6 - digits], digits) : out;
}

/* Hours, then six bits each of minutes and seconds, then the fraction. */
char *cell_write_time(char *out, int64_t packed, int digits)
{
    uint64_t size = packed < 0 ? -(uint64_t)packed : (uint64_t)packed,
             clock = size >> FRACTION_BITS, hours = clock >> 12;
    out = write_digits(stpcpy(out, packed < 0 ? "-" : ""), hours, hours < 100 ? 2 : 3);
    out = write_digits(stpcpy(out, ":"), clock >> 6 & 63, 2);
    out = write_digits(stpcpy(out, ":"), clock & 63, 2);
    return write_fraction(out, size & FRACTION_MASK, digits);
}

/* The year times 13 plus the month, five bits of the day, and a time with five of hours. */
char *cell_write_datetime(char *out, int64_t packed, int digits)
{
    int time_bits = FRACTION_BITS + 17;
    uint64_t date = (uint64_t)packed >> time_bits;
    out = stpcpy(write_date(out, (date >> 5) / 13, (date >> 5) % 13, date & 31), " ");
    return cell_write_time(out, packed & ((INT64_C(1) << time_bits) - 1), digits);
}

/* The whole cell is one big-endian number, whose last bytes count hundredths, ten-thousandths or
 * millionths. But for a TIMESTAMP, its first bit is turned over. */
static int64_t pack_temporal(struct slice cell, struct cell_format format)
{
    int fraction_bits = (MIN(format.meta, 6) + 1) / 2 * 8;
    uint64_t stored = number_of(cell, true);
    int64_t number = (int64_t)(format.type == MYSQL_TYPE_TIMESTAMP2
                                   ? stored
                                   : stored - (UINT64_C(1) << (cell.size * 8 - 1)));
    uint64_t size = number < 0 ? -(uint64_t)number : (uint64_t)number;
    uint64_t micros =
        (size & ((UINT64_C(1) << fraction_bits) - 1)) * WORD_POWERS[6 - fraction_bits / 4];
    uint64_t packed = size >> fraction_bits << FRACTION_BITS | micros;
    return (int64_t)(number < 0 ? -packed : packed);
}

static char *write_temporal(char *out, struct slice cell, struct cell_format format)
{
    int digits = MIN(format.meta, 6);
    int64_t packed = pack_temporal(cell, format);
    if (format.type == MYSQL_TYPE_TIME2)
        return cell_write_time(out, packed, digits);
    if (format.type == MYSQL_TYPE_DATETIME2 || !packed)
        return cell_write_datetime(out, packed, digits);
    return write_fraction(moment_write(out, (struct moment){packed >> FRACTION_BITS}, ' ', 0),
                          packed & FRACTION_MASK, digits);
}

static char *write_unsigned(char *out, uint64_t number)
{
    return number <= INT64_MAX ? integer_write(out, (int64_t)number)
                               : decimal_write(out, (int128)number, 0);
}

char *cell_write_number(char *out, struct slice cell, struct cell_format format, bool is_unsigned)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number = {number_of(cell, format.type == MYSQL_TYPE_BIT)};
    switch (format.type) {
    case MYSQL_TYPE_FLOAT:
        return cell_write_double(out, number.narrow);
    case MYSQL_TYPE_DOUBLE:
        return cell_write_double(out, number.wide);
    case MYSQL_TYPE_NEWDECIMAL:
        return cell_write_decimal(out, cell, format.meta & 0xff, format.meta >> 8);
    case MYSQL_TYPE_YEAR:
        return write_digits(out, number.bits ? number.bits + 1900 : 0, 4);
    case MYSQL_TYPE_DATE:
        return write_date(out, number.bits >> 9, number.bits >> 5 & 15, number.bits & 31);
    case MYSQL_TYPE_TIME2:
    case MYSQL_TYPE_DATETIME2:
    case MYSQL_TYPE_TIMESTAMP2:
        return write_temporal(out, cell, format);
    default:
        if (is_unsigned || format.type == MYSQL_TYPE_BIT)
            return write_unsigned(out, number.bits);
        return integer_write(out, with_sign(number.bits, cell.size));
    }
}

static int64_t read_decimal(struct slice cell, int precision, int scale)
{
    uint64_t flip = *cell.data & 0x80 ? 0 : UINT64_MAX;
    uint64_t number = 0, sign_bit = 0x80;
    int whole = precision - scale;
    for (int done = 0, count; done < precision; done += count, sign_bit = 0) {
        count = group_digits(done, whole, precision);
        size_t size = decimal_digits_size(count);
        uint64_t group = number_of((struct slice){cell.data, size}, true) ^
                         sign_bit << 8 * (size - 1) ^ flip >> (64 - 8 * size);
        number = number * WORD_POWERS[count] + group;
        cell.data += size;
    }
    return (int64_t)(flip ? -number : number);
}

static bool read_moment(struct slice cell, struct cell_format format, const struct type *type,
                        const struct zone *zone, struct value *value)
{
    int64_t packed = pack_temporal(cell, format), whole = packed >> FRACTION_BITS;
    struct moment moment = {whole, (int32_t)((packed & FRACTION_MASK) * 1000)};
    if (format.type == MYSQL_TYPE_DATETIME2) {
        struct date date = {(int32_t)((whole >> 22) / 13), (int32_t)((whole >> 22) % 13),
                            (int32_t)(whole >> 17 & 31)};
        if (!date_is_valid(date))
            return false;
        moment.seconds = date_to_days(date) * SECONDS_PER_DAY + (whole >> 12 & 31) * 3600 +
                         (whole >> 6 & 63) * 60 + (whole & 63);
    }
    return packed > 0 &&
           jdbc_moment_read(moment, type,
                            (struct jdbc_clock){zone, format.type == MYSQL_TYPE_TIMESTAMP2}, value);
}

bool cell_read_number(struct slice cell, struct cell_format format, bool is_unsigned,
                      const struct type *type, const struct zone *zone, struct value *value)
{
    int precision = format.meta & 0xff, scale = format.meta >> 8;
    switch (format.type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_LONGLONG:
        value->i128 = is_unsigned ? (int64_t)number_of(cell, false)
                                  : with_sign(number_of(cell, false), cell.size);
        return type_is_integer(type) &&
               cell.size + is_unsigned <= 1U << (type->kind - TYPE_TINYINT);
    case MYSQL_TYPE_NEWDECIMAL:
        if (type->kind != TYPE_DECIMAL || type->scale != scale || type->precision < precision ||
            !precision || precision >= WORD_DIGITS)
            return false;
        value->i128 = read_decimal(cell, precision, scale);
        return true;
    case MYSQL_TYPE_DATETIME2:
    case MYSQL_TYPE_TIMESTAMP2:
        return type_is_timestamp(type) && read_moment(cell, format, type, zone, value);
    default:
        return false;
    }
}
