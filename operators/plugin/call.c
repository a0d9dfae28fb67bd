#include "operators/plugin/call.h"

#include <inttypes.h>

#include "dataplane/log.h"
#include "dataplane/printf.h"
#include "operators/expression/kernel.h"
#include "operators/expression/number.h"
#include "operators/expression/value.h"
#include "operators/relational/evaluate.h"
#include "operators/text/utf8.h"

#define MESSAGE_BYTES 800
#define SHOWN_RECORD_BYTES 400
#define DECIMAL_DIGITS_LIMIT 18
/* The years 0000 to 9999. */
#define FIRST_DAY INT64_C(-719528)
#define END_DAY INT64_C(2932897)

void call_init(struct weir_call *call, const char *name, void *instance, struct arena *scratch)
{
    call->name = name;
    call->instance = instance;
    call->scratch = scratch;
    call->constants = NULL;
    call->process = NULL;
    call->rows = NULL;
    call->is_bad_row = false;
    error_clear(&call->error);
}

bool call_open(struct weir_call *call, const struct weir_function *function)
{
    if (function->open)
        call->instance = function->open(call);
    call->is_bad_row = false;
    return !error_is_set(&call->error);
}

static void fail(struct weir_call *call, enum error_kind kind, bool is_bad_row, const char *text)
{
    /* A failure of the job outranks one of the row. */
    if (error_is_set(&call->error) && (is_bad_row || !call->is_bad_row))
        return;
    error_clear(&call->error);
    error_set(&call->error, "%s: %s", call->name, text);
    call->error.kind = kind;
    call->is_bad_row = is_bad_row;
}

void weir_fail(struct weir_call *call, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    FORMAT_INTO(text, sizeof text, format);
    fail(call, ERROR_PERMANENT, true, text);
}

void weir_fail_job(struct weir_call *call, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    FORMAT_INTO(text, sizeof text, format);
    fail(call, ERROR_TRANSIENT, false, text);
}

void call_misuse(struct weir_call *call, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    FORMAT_INTO(text, sizeof text, format);
    fail(call, ERROR_PERMANENT, false, text);
}

void weir_log(struct weir_call *call, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    FORMAT_INTO(text, sizeof text, format);
    log_info("%s: %s", call->name, text);
}

void *weir_alloc(struct weir_call *call, size_t size)
{
    return arena_alloc(call->scratch, size);
}

void *weir_instance(struct weir_call *call)
{
    return call->instance;
}

const struct weir_value *weir_arguments(struct weir_call *call)
{
    if (!call->constants)
        call_misuse(call, "weir_arguments is only for process functions");
    return call->constants;
}

bool plugin_takes_type(const struct type *type)
{
    if (type->not_null || type->kind == TYPE_NULL || type_is_nested(type))
        return false;
    if (type_is_string(type) || type_is_binary(type))
        return type->precision == TYPE_UNLIMITED;
    if (type->kind == TYPE_DECIMAL)
        return type->precision <= DECIMAL_DIGITS_LIMIT;
    return type_layout(type) == LAYOUT_WORD;
}

static bool is_in_milliseconds(const struct type *type)
{
    return type_is_timestamp(type) && type->precision <= 3;
}

struct weir_value value_for_plugin(const struct type *type, struct value value)
{
    if (value.null)
        return (struct weir_value){.bytes = {NULL, 0}, .is_null = true};
    if (type_layout(type) == LAYOUT_BYTES)
        return (struct weir_value){
            .bytes = {value.bytes.size ? value.bytes.data : "", value.bytes.size}};
    /* This also copies a double, and the low half of a DECIMAL. */
    return (struct weir_value){.integer = is_in_milliseconds(type) ? floor_div(value.i64, 1000)
                                                                   : value.i64};
}

static bool is_in_range(const struct type *type, int64_t number)
{
    if (type_is_integer(type))
        return integer_wrap(type, number) == number;
    if (type->kind == TYPE_DECIMAL)
        return decimal_fits(number, type->precision);
    if (type->kind == TYPE_TIME)
        return number >= 0 && number < MILLIS_PER_DAY;
    if (type->kind == TYPE_INTERVAL_MONTHS)
        return number == (int32_t)number;
    if (type_is_timestamp(type))
        number =
            floor_div(number, is_in_milliseconds(type) ? MILLIS_PER_DAY : MILLIS_PER_DAY * 1000);
    else if (type->kind != TYPE_DATE)
        return true;
    return number >= FIRST_DAY && number < END_DAY;
}

static bool bytes_from_plugin(struct weir_call *call, const char *what, const struct type *type,
                              struct weir_bytes given, struct value *value)
{
    value->bytes = (struct slice){given.size ? given.data : "", given.size};
    if (!value->bytes.data)
        weir_fail(call, "%s has a size but no data", what);
    else if (given.size > ENTRY_VALUE_LIMIT_BYTES)
        weir_fail(call, "%s has %zu bytes, and the limit is 32 MB", what, given.size);
    else if (type_is_string(type) && utf8_find_invalid(value->bytes))
        weir_fail(call, "%s is not UTF-8; declare it as BYTES", what);
    else
        return true;
    return false;
}

bool value_from_plugin(struct weir_call *call, const char *what, const struct type *type,
                       struct weir_value given, struct value *value)
{
    *value = (struct value){.null = given.is_null};
    if (given.is_null)
        return true;
    if (type_layout(type) == LAYOUT_BYTES)
        return bytes_from_plugin(call, what, type, given.bytes, value);
    if (type_is_floating(type)) {
        value->f64 = type->kind == TYPE_FLOAT ? (float)given.real : given.real;
        return true;
    }
    int64_t number = given.integer;
    if (!is_in_range(type, number)) {
        weir_fail(call, "%s, %" PRId64 ", is out of range for %s", what, number,
                  type_name(call->scratch, type));
        return false;
    }
    if (type_is_timestamp(type)) {
        number *= is_in_milliseconds(type) ? 1000 : 1;
        number -= floor_mod(number, (int64_t)decimal_power_of_ten(6 - type->precision));
    }
    value->i128 = type->kind == TYPE_BOOLEAN ? number != 0 : number;
    return true;
}

bool call_report(struct weir_call *call, struct op *op, const struct plugin_use *use,
                 enum bad_rows policy, uint16_t group, const char *record)
{
    struct error *error = &call->error;
    if (!call->is_bad_row || policy == BAD_ROWS_FAIL) {
        struct slice shown = utf8_clip(slice_of(record), SHOWN_RECORD_BYTES);
        error_append(error, ", for %.*s%s", SLICE_ARGS(shown), record[shown.size] ? "..." : "");
    }
    if (call->is_bad_row) {
        reject_record(op, policy, group, op->node->name, use->where, error->text, slice_of(record));
    } else {
        error_prefix(error, "%s: ", use->where);
        operator_fail(op, error);
    }
    error_clear(error);
    return !operator_has_failed(op);
}
