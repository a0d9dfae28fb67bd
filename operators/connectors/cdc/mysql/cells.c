/* The values of a row in the binlog, as the text that a SELECT gives for them. */
#include <arpa/inet.h>
#include <errno.h>
#include <iconv.h>
#include <mysql.h>

#include "operators/connectors/cdc/mysql/binlog.h"
#include "operators/text/ascii.h"
#include "operators/text/utf8.h"

/* Besides the library's enum_field_types. */
enum { TYPE_BLOB_COMPRESSED = 140, TYPE_VARCHAR_COMPRESSED = 141, TYPE_VECTOR = 242 };

#define NO_CONVERTER ((iconv_t)-1) // NOLINT(performance-no-int-to-ptr): iconv's own value

struct cell_reader {
    struct cell_format format;
    enum { AS_STORED, AS_PADDED, AS_UUID, AS_ADDRESS } spelling;
    bool is_unsigned, is_latin1;
    const struct type *declared;
    iconv_t converter;
    struct slice *labels;
    uint32_t label_count;
};

/* How the log stores each type. */
static const struct {
    const char *names;
    uint8_t type;
} TYPES[] = {
    {"tinyint", MYSQL_TYPE_TINY},
    {"smallint", MYSQL_TYPE_SHORT},
    {"mediumint", MYSQL_TYPE_INT24},
    {"int", MYSQL_TYPE_LONG},
    {"bigint", MYSQL_TYPE_LONGLONG},
    {"float", MYSQL_TYPE_FLOAT},
    {"double", MYSQL_TYPE_DOUBLE},
    {"decimal", MYSQL_TYPE_NEWDECIMAL},
    {"bit", MYSQL_TYPE_BIT},
    {"year", MYSQL_TYPE_YEAR},
    {"date", MYSQL_TYPE_DATE},
    {"time", MYSQL_TYPE_TIME2},
    {"datetime", MYSQL_TYPE_DATETIME2},
    {"timestamp", MYSQL_TYPE_TIMESTAMP2},
    {"char|binary|uuid|inet4|inet6", MYSQL_TYPE_STRING},
    {"varchar|varbinary", MYSQL_TYPE_VARCHAR},
    {"enum", MYSQL_TYPE_ENUM},
    {"set", MYSQL_TYPE_SET},
    {"json", MYSQL_TYPE_JSON},
    {"tinytext|text|mediumtext|longtext|tinyblob|blob|mediumblob|longblob", MYSQL_TYPE_BLOB},
    {"vector", TYPE_VECTOR},
    {MYSQL_BINARY_TYPES, MYSQL_TYPE_GEOMETRY},
};

static uint8_t type_of_column(const struct jdbc_column *column)
{
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        if (text_is_one_of(slice_of(column->type), TYPES[i].names))
            return TYPES[i].type;
    }
    return 0;
}

/* A CHAR's format holds its real type, with two bits of its length hidden in that. */
struct cell_format cell_format_take(struct cursor *meta, uint8_t type)
{
    switch (type) {
    case MYSQL_TYPE_STRING: {
        unsigned real = (unsigned)take_little(meta, 1), length = (unsigned)take_little(meta, 1);
        return (struct cell_format){(uint8_t)(real | 0x30),
                                    (uint16_t)(length | ((real & 0x30) ^ 0x30) << 4)};
    }
    case MYSQL_TYPE_VARCHAR:
    case TYPE_VARCHAR_COMPRESSED:
    case MYSQL_TYPE_BIT:
    case MYSQL_TYPE_NEWDECIMAL:
        return (struct cell_format){type, (uint16_t)take_little(meta, 2)};
    case MYSQL_TYPE_FLOAT:
    case MYSQL_TYPE_DOUBLE:
    case MYSQL_TYPE_BLOB:
    case TYPE_BLOB_COMPRESSED:
    case MYSQL_TYPE_JSON:
    case MYSQL_TYPE_GEOMETRY:
    case TYPE_VECTOR:
    case MYSQL_TYPE_TIME2:
    case MYSQL_TYPE_DATETIME2:
    case MYSQL_TYPE_TIMESTAMP2:
        return (struct cell_format){type, (uint16_t)take_little(meta, 1)};
    default:
        return (struct cell_format){type};
    }
}

struct slice cell_take(struct cursor *in, struct cell_format format)
{
    static const uint8_t SIZES[256] = {
        [MYSQL_TYPE_TINY] = 1,   [MYSQL_TYPE_SHORT] = 2,     [MYSQL_TYPE_INT24] = 3,
        [MYSQL_TYPE_LONG] = 4,   [MYSQL_TYPE_LONGLONG] = 8,  [MYSQL_TYPE_FLOAT] = 4,
        [MYSQL_TYPE_DOUBLE] = 8, [MYSQL_TYPE_YEAR] = 1,      [MYSQL_TYPE_DATE] = 3,
        [MYSQL_TYPE_TIME] = 3,   [MYSQL_TYPE_DATETIME] = 8,  [MYSQL_TYPE_TIMESTAMP] = 4,
        [MYSQL_TYPE_TIME2] = 3,  [MYSQL_TYPE_DATETIME2] = 5, [MYSQL_TYPE_TIMESTAMP2] = 4};
    int low = format.meta & 0xff, high = format.meta >> 8;
    switch (format.type) {
    case MYSQL_TYPE_STRING:
    case MYSQL_TYPE_VARCHAR:
    case TYPE_VARCHAR_COMPRESSED:
        return take_slice(in, high ? take_little(in, 2) : take_little(in, 1));
    case MYSQL_TYPE_BLOB:
    case TYPE_BLOB_COMPRESSED:
    case MYSQL_TYPE_JSON:
    case MYSQL_TYPE_GEOMETRY:
    case TYPE_VECTOR:
        return take_slice(in, take_little(in, (size_t)MIN(low, 4)));
    case MYSQL_TYPE_ENUM:
    case MYSQL_TYPE_SET:
        return take_slice(in, (size_t)MIN(low, 8));
    case MYSQL_TYPE_BIT:
        return take_slice(in, (size_t)MIN(high + (low > 0), 8));
    case MYSQL_TYPE_NEWDECIMAL:
        return take_slice(in, decimal_digits_size(MAX(low - high, 0)) + decimal_digits_size(high));
    case MYSQL_TYPE_TIME2:
    case MYSQL_TYPE_DATETIME2:
    case MYSQL_TYPE_TIMESTAMP2:
        return take_slice(in, SIZES[format.type] + (size_t)(MIN(low, 6) + 1) / 2);
    default:
        in->is_short |= !SIZES[format.type];
        return take_slice(in, SIZES[format.type]);
    }
}

static bool is_utf8(const char *charset)
{
    return !*charset || has_prefix(charset, "utf8") || strcmp(charset, "ascii") == 0;
}

/* The library's names for the wide ones would take this machine's order of bytes. */
static iconv_t open_converter(const char *charset)
{
    static const char *const WIDE[] = {"UCS-2BE", "UTF-16BE", "UTF-16LE", "UTF-32BE"};
    int wide = text_index_in(slice_of(charset), "ucs2|utf16|utf16le|utf32");
    const MARIADB_CHARSET_INFO *info = mariadb_get_charset_by_name(charset);
    const char *encoding = wide >= 0                        ? WIDE[wide]
                           : strcmp(charset, "latin1") == 0 ? "CP1252"
                           : info                           ? info->encoding
                                                            : NULL;
    return encoding && *encoding ? iconv_open("UTF-8", encoding) : NO_CONVERTER;
}

static void close_converter(void *converter)
{
    iconv_close(converter);
}

bool cell_check_column(const struct jdbc_column *column, struct error *error)
{
    iconv_t converter = is_utf8(column->charset) ? NULL : open_converter(column->charset);
    if (converter && converter != NO_CONVERTER)
        iconv_close(converter);
    if (converter == NO_CONVERTER)
        return error_set(error,
                         "column %s has the character set %s, which weir cannot read from the log; "
                         "convert it to utf8mb4",
                         column->quoted, column->charset);
    return (type_of_column(column) && !strstr(column->full_type, " /*")) ||
           error_set(error,
                     "column %s is %s, which weir cannot read from the log; leave it out of the "
                     "job, or give it a plain type",
                     column->quoted, column->full_type);
}

/* "enum('a','it''s')", where a backslash escapes too. */
static void read_labels(struct arena *arena, struct cell_reader *reader, const char *type)
{
    for (const char *at = strchr(type, '\''); at; at = strchr(at, '\'')) {
        struct bytes label = {0};
        for (at++; *at && (*at != '\'' || *++at == '\''); at++) {
            const char *escape = *at == '\\' && at[1] ? strchr("0nr", *++at) : NULL;
            bytes_append_char(&label, (char)(!escape          ? *at
                                             : *escape == 'n' ? '\n'
                                             : *escape == 'r' ? '\r'
                                                              : '\0'));
        }
        *ARENA_APPEND(arena, reader->labels, reader->label_count) = arena_take(arena, &label);
    }
}

struct cell_reader *cell_reader_new(struct arena *arena, const struct jdbc_column *column,
                                    struct cell_format format, const struct type *declared)
{
    bool is_decimal = format.type == MYSQL_TYPE_NEWDECIMAL;
    if (type_of_column(column) != format.type ||
        (is_decimal && format.meta >> 8 > (format.meta & 0xff)) ||
        (is_decimal &&
         strcmp(column->key_type,
                arena_printf(arena, "DECIMAL(%d,%d)", format.meta & 0xff, format.meta >> 8)) != 0))
        return NULL;
    struct cell_reader *reader = ARENA_NEW(arena, struct cell_reader, 1);
    int spelling = text_index_in(slice_of(column->type), "binary|uuid|inet4|inet6");
    *reader = (struct cell_reader){
        format, spelling < 0 ? AS_STORED : MIN(AS_PADDED + spelling, AS_ADDRESS),
        strstr(column->full_type, " unsigned"), strcmp(column->charset, "latin1") == 0, declared};
    if (format.type == MYSQL_TYPE_ENUM || format.type == MYSQL_TYPE_SET)
        read_labels(arena, reader, column->full_type);
    else if (!is_utf8(column->charset) &&
             (reader->converter = open_converter(column->charset)) != NO_CONVERTER)
        arena_defer(arena, close_converter, reader->converter);
    return reader->converter == NO_CONVERTER ? NULL : reader;
}

/* MySQL's latin1 has five more characters than its code page. Any other byte that is not text
 * stays, and makes the row a bad one. */
static struct slice convert(const struct cell_reader *reader, struct slice cell,
                            struct arena *arena)
{
    if (reader->is_latin1 && utf8_is_ascii(cell))
        return cell;
    size_t in_left = cell.size, out_left = cell.size * 4;
    char *in = (char *)cell.data, *text = arena_alloc(arena, out_left), *out = text;
    while (in_left && iconv(reader->converter, &in, &in_left, &out, &out_left) == (size_t)-1 &&
           errno != E2BIG) {
        *out++ = reader->is_latin1 ? '\xc2' : '\xff';
        *out++ = *in++;
        in_left--;
        out_left -= 2;
    }
    return slice_between(text, out);
}

/* The log leaves out the zeros at the end of a BINARY, as which MariaDB also keeps some of its
 * types. */
static struct slice string_text(const struct cell_reader *reader, struct slice cell,
                                struct arena *arena)
{
    if (reader->spelling == AS_STORED)
        return reader->converter ? convert(reader, cell, arena) : cell;
    size_t size = MAX(reader->format.meta, cell.size);
    char *padded = memcpy(arena_zalloc(arena, MAX(size, UUID_BYTES)), cell.data, cell.size);
    if (reader->spelling != AS_ADDRESS)
        return reader->spelling == AS_UUID ? uuid_spell(arena, padded)
                                           : (struct slice){padded, size};
    return slice_of(inet_ntop(size == 4 ? AF_INET : AF_INET6, padded,
                              arena_alloc(arena, INET6_ADDRSTRLEN), INET6_ADDRSTRLEN));
}

/* A number beyond the labels gives bytes that are no text. */
static struct slice label_text(const struct cell_reader *reader, struct slice cell,
                               struct arena *arena)
{
    static const struct slice UNKNOWN = {"\xff", 1};
    struct cursor in = cursor_of(cell);
    uint64_t number = take_little(&in, cell.size);
    if (reader->format.type == MYSQL_TYPE_ENUM)
        return !number                         ? slice_of("")
               : number <= reader->label_count ? reader->labels[number - 1]
                                               : UNKNOWN;
    struct bytes text = {0};
    for (; number; number &= number - 1) {
        uint32_t bit = (uint32_t)__builtin_ctzll(number);
        struct slice label = bit < reader->label_count ? reader->labels[bit] : UNKNOWN;
        bytes_append_text(&text, text.size ? "," : "");
        bytes_append(&text, label.data, label.size);
    }
    return arena_take(arena, &text);
}

bool cell_value(const struct cell_reader *reader, struct slice cell, const struct zone *zone,
                struct value *value)
{
    return reader->declared && cell_read_number(cell, reader->format, reader->is_unsigned,
                                                reader->declared, zone, value);
}

struct slice cell_text(struct cell_reader *reader, struct slice cell, struct arena *arena)
{
    switch (reader->format.type) {
    case MYSQL_TYPE_STRING:
    case MYSQL_TYPE_VARCHAR:
    case MYSQL_TYPE_BLOB:
    case MYSQL_TYPE_GEOMETRY:
    case TYPE_VECTOR:
        return string_text(reader, cell, arena);
    case MYSQL_TYPE_ENUM:
    case MYSQL_TYPE_SET:
        return label_text(reader, cell, arena);
    case MYSQL_TYPE_JSON: {
        struct bytes text = {0};
        cell_append_json(&text, cell);
        return arena_take(arena, &text);
    }
    default: {
        char *text = arena_alloc(arena, CELL_TEXT_BYTES);
        return slice_between(text,
                             cell_write_number(text, cell, reader->format, reader->is_unsigned));
    }
    }
}
