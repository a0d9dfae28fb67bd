#include "operators/formats/codec/encoding.h"

bool encoder_plan(struct arena *arena, const struct format *format,
                  const struct format_request *request, struct encoder *encoder,
                  struct error *error)
{
    if (!format->plan_encoder)
        return error_set(
            error, "table '%s' has the format '%s', which can only be read; write '%s'",
            request->table, format->name, format->is_changelog ? "debezium-json" : "json");
    encoder->format = format;
    encoder->plan = format->plan_encoder(arena, request, error);
    struct bytes preamble = {0};
    if (encoder->plan && format->framing && format->framing->write_preamble)
        format->framing->write_preamble(encoder->plan, &preamble);
    encoder->preamble = arena_take(arena, &preamble);
    return encoder->plan;
}

bool encoder_write_message(const struct encoder *encoder, const struct batch *batch, uint32_t row,
                           struct bytes *out, struct error *error)
{
    size_t start = out->size;
    struct encode_cursor cursor = {out, QUICK_DAY_START, .error = error};
    bool has_record = encoder->format->encode(encoder->plan, batch, row, &cursor);
    out->size = has_record ? out->size : start;
    if (cursor.spare.data)
        bytes_free(&cursor.spare);
    return has_record;
}

void encoder_write_stream(const struct encoder *encoder, const struct batch *batch, uint32_t first,
                          uint32_t end, struct bytes *out)
{
    struct encode_cursor cursor = {out, QUICK_DAY_START};
    encoder->format->framing->write(encoder, batch, first, end, &cursor);
    bytes_free(&cursor.spare);
}

/* A point and three digits. */
static ALWAYS_INLINE void write_thousandths(char *out, uint32_t number)
{
    out[0] = '.';
    out[1] = (char)('0' + number / 100);
    out[2] = (char)('0' + number / 10 % 10);
    out[3] = (char)('0' + number % 10);
}

char *encode_double(char *out, double value)
{
    /* Most doubles in data have few decimals. If so few digits read back, they are the shortest. */
    if (!(value >= 1e-3 && value < 1e7))
        return double_write(out, value);
    int64_t thousandths = (int64_t)(value * 1000 + 0.25);
    if ((double)thousandths / 1000 != value)
        return double_write(out, value);
    uint32_t fraction = (uint32_t)(thousandths % 1000);
    out = integer_write(out, thousandths / 1000);
    write_thousandths(out, fraction);
    return out + 2 + (fraction % 100 != 0) + (fraction % 10 != 0);
}

char *encode_micros(char *out, const struct type *type, int64_t micros, struct scalar_style style,
                    struct quick_day *day)
{
    int64_t millis = floor_div(micros, 1000), days = floor_div(millis, MILLIS_PER_DAY);
    if (UNLIKELY(micros % 1000 ||
                 (days != day->days && date_write(out, days) != out + sizeof day->text)))
        return encode_scalar(out, type, (struct value){.i64 = micros}, style);
    if (UNLIKELY(days != day->days)) {
        memcpy(day->text, out, sizeof day->text);
        day->days = days;
    }
    out = mempcpy(out, day->text, sizeof day->text);
    *out++ = style.separator;
    uint32_t of_day = (uint32_t)(millis - days * MILLIS_PER_DAY), seconds = of_day / 1000;
    /* The hour, minute and second each get three bytes, and are split into digits together. */
    uint64_t parts =
        seconds / 3600 | (uint64_t)(seconds / 60 % 60) << 24 | (uint64_t)(seconds % 60) << 48;
    uint64_t tens = (parts * 103) >> 10 & 0x000F00000F00000F;
    uint64_t clock = (tens | (parts - tens * 10) << 8) + word_load("00:00:00");
    out = mempcpy(out, &clock, sizeof clock);
    uint32_t fraction = of_day % 1000;
    write_thousandths(out, fraction);
    out += 2 * (fraction != 0) + (fraction % 100 != 0) + (fraction % 10 != 0);
    *out = 'Z';
    return out + (type->kind == TYPE_TIMESTAMP_LTZ);
}

char *encode_scalar(char *out, const struct type *type, struct value value,
                    struct scalar_style style)
{
    switch (type->kind) {
    case TYPE_BOOLEAN:
        memcpy(out, value.i64 ? "true" : "false", 5);
        return out + (value.i64 ? 4 : 5);
    case TYPE_FLOAT:
        return float_write(out, value.f64);
    case TYPE_DOUBLE:
        return encode_double(out, value.f64);
    case TYPE_DECIMAL:
        return decimal_write_stripped(out, value.i128, type->scale, style.decimals_are_plain);
    case TYPE_DATE:
        return date_write(out, value.i64);
    case TYPE_TIME:
        return time_write(out, value.i64, -1);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMP_LTZ:
        out = moment_write(out, moment_of_value(type, value), style.separator, -1);
        *out = 'Z';
        return out + (type->kind == TYPE_TIMESTAMP_LTZ);
    default:
        return integer_write(out, value.i64);
    }
}
