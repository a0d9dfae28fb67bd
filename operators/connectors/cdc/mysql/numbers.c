/* The binlog's numbers, dates and times, as the server would print them. */
#include <math.h>
#include <mysql.h>

#include "operators/connectors/cdc/mysql/binlog.h"
#include "operators/expression/number.h"

#define DIGITS_PER_GROUP 9
/* A packed time has this many bits of microseconds. */
#define FRACTION_BITS 24

/* Nine digits take four bytes, and those left over as few as they need. */
size_t decimal_digits_size(int digits)
{
    return (size_t)(digits / DIGITS_PER_GROUP * 4 +
                    "\0\1\1\2\2\3\3\4\4"[digits % DIGITS_PER_GROUP]);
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
        count = done < whole ? (whole - done - 1) % DIGITS_PER_GROUP + 1
                             : MIN(precision - done, DIGITS_PER_GROUP);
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
    return write_fraction(out, size & ((1 << FRACTION_BITS) - 1), digits);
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
static char *write_temporal(char *out, struct slice cell, struct cell_format format)
{
    int digits = MIN(format.meta, 6), fraction_bits = (digits + 1) / 2 * 8;
    struct cursor in = cursor_of(cell);
    uint64_t stored = take_big(&in, cell.size);
    int64_t number = (int64_t)(format.type == MYSQL_TYPE_TIMESTAMP2
                                   ? stored
                                   : stored - (UINT64_C(1) << (cell.size * 8 - 1)));
    uint64_t size = number < 0 ? -(uint64_t)number : (uint64_t)number;
    uint64_t micros =
        (size & ((UINT64_C(1) << fraction_bits) - 1)) * WORD_POWERS[6 - fraction_bits / 4];
    int64_t whole = (int64_t)(size >> fraction_bits),
            packed = (int64_t)((uint64_t)whole << FRACTION_BITS | micros);
    if (format.type == MYSQL_TYPE_TIME2)
        return cell_write_time(out, number < 0 ? -packed : packed, digits);
    if (format.type == MYSQL_TYPE_DATETIME2 || !whole)
        return cell_write_datetime(out, packed, digits);
    return write_fraction(moment_write(out, (struct moment){whole}, ' ', 0), micros, digits);
}

static char *write_unsigned(char *out, uint64_t number)
{
    return number <= INT64_MAX ? integer_write(out, (int64_t)number)
                               : decimal_write(out, (int128)number, 0);
}

char *cell_write_number(char *out, struct slice cell, struct cell_format format, bool is_unsigned)
{
    struct cursor in = cursor_of(cell);
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number = {format.type == MYSQL_TYPE_BIT ? take_big(&in, cell.size)
                                              : take_little(&in, MIN(cell.size, 8))};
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
        size_t spare_bits = 64 - 8 * MAX(cell.size, 1);
        return integer_write(out, (int64_t)(number.bits << spare_bits) >> spare_bits);
    }
}
