/* Scalar and table functions as expressions. */
#include "operators/expression/call.h"
#include "operators/plugin/call.h"
#include "operators/plugin/watchdog.h"

/* Returns false if a NULL among them means that there is no call. */
static bool gather_arguments(const struct plugin *plugin, const struct column *columns,
                             uint32_t row, struct weir_value *arguments)
{
    for (uint32_t i = 0; i < plugin->arguments->field_count; i++) {
        if (columns[i].nulls[row] && !(plugin->function.flags & WEIR_TAKES_NULLS))
            return false;
        arguments[i] =
            value_for_plugin(plugin->arguments->fields[i].type, column_get(&columns[i], row));
    }
    return true;
}

/* Returns whether the evaluation goes on. */
static bool report(struct eval *eval, const struct expr *expr, struct weir_call *call,
                   struct column *result)
{
    if (!call->is_bad_row) {
        eval->failed_row = eval->row;
        error_prefix(&call->error, "%s: ", expr->where);
        *eval->error = call->error;
        return false;
    }
    eval_fail(eval, expr, "%s", call->error.text);
    error_clear(&call->error);
    return eval_skip_failed(eval, result);
}

static bool scalar_call(struct weir_call *call, const struct plugin *plugin,
                        const struct weir_value *arguments, struct value *value)
{
    struct weir_value given = plugin->function.scalar(call, arguments);
    if (error_is_set(&call->error) ||
        !value_from_plugin(call, "its result", plugin->result, given, value))
        return false;
    if (type_layout(plugin->result) == LAYOUT_BYTES && !value->null)
        value->bytes = arena_copy_slice(call->scratch, value->bytes);
    return true;
}

static bool call_rows(struct eval *eval, const struct expr *expr, const struct column *columns,
                      struct column *result)
{
    const struct plugin *plugin = expr->data;
    struct weir_value *arguments = ARENA_NEW(eval->scratch, struct weir_value, expr->arg_count);
    struct weir_call call;
    call_init(&call, plugin->name, plugin->instance, eval->scratch);
    for (uint32_t row = 0; row < eval->batch->rows; row++) {
        struct value value = VALUE_NULL;
        if (eval_wants(eval, row) && gather_arguments(plugin, columns, row, arguments)) {
            eval->row = row;
            if (!(plugin->function.table ? table_call : scalar_call)(&call, plugin, arguments,
                                                                     &value)) {
                if (!report(eval, expr, &call, result))
                    return false;
                value = VALUE_NULL;
            }
        }
        column_set(result, row, value);
    }
    return true;
}

static bool evaluate(struct eval *eval, const struct expr *expr, const struct column *columns,
                     struct column *result)
{
    *result = column_new(eval->scratch, type_layout(expr->type), eval->batch->rows);
    const struct plugin *outer = watchdog_enter(expr->data);
    bool ok = call_rows(eval, expr, columns, result);
    watchdog_leave(outer);
    return ok;
}

static bool refuse_to_block(struct eval *eval, const struct expr *expr,
                            UNUSED const struct column *columns, UNUSED struct column *result)
{
    const struct plugin *plugin = expr->data;
    return error_set(eval->error, "%s: %s blocks, so it cannot be called here", expr->where,
                     plugin->name);
}

const struct plugin *plugin_blocking_in(const struct expr *expr)
{
    return expr->kind == EXPR_CALL && expr->function->column == refuse_to_block ? expr->data : NULL;
}

bool plugin_gives_rows_in(const struct expr *expr)
{
    for (uint32_t i = 0; i < expr->arg_count; i++) {
        if (plugin_gives_rows_in(expr->args[i]))
            return true;
    }
    return expr->kind == EXPR_CALL && expr->function->column == evaluate &&
           ((const struct plugin *)expr->data)->function.table;
}

static void close_shared(void *object)
{
    const struct plugin *plugin = object;
    if (plugin->function.close)
        plugin->function.close(plugin->instance);
}

/* An expression has no start of its own, so the function is opened when its first call is bound. */
static bool open_shared(struct arena *arena, struct plugin *plugin, struct error *error)
{
    struct weir_call call;
    call_init(&call, plugin->name, NULL, arena);
    if (!call_open(&call, &plugin->function))
        return error_set(error, "%s", call.error.text);
    plugin->is_open = true;
    plugin->instance = call.instance;
    arena_defer(arena, close_shared, plugin);
    return true;
}

const struct expr *plugin_call(struct arena *arena, struct plugin *plugin,
                               const struct expr *const *args, const char *where,
                               struct error *error)
{
    uint32_t flags = plugin->function.flags;
    if (!(flags & WEIR_BLOCKING) && !plugin->is_open && !open_shared(arena, plugin, error))
        return NULL;
    /* The planner neither moves nor repeats what is volatile, which suits a slow call too. */
    struct function function = {
        plugin->upper_name,
        .column = flags & WEIR_BLOCKING ? refuse_to_block : evaluate,
        .flags = FUNCTION_SEES_NULLS | FUNCTION_NULLABLE | FUNCTION_CAN_FAIL |
                 (flags & (WEIR_BLOCKING | WEIR_NONDETERMINISTIC) ? FUNCTION_VOLATILE : 0),
        .reads = ".*",
    };
    struct expr *call = call_new(arena, args, plugin->arguments->field_count, where);
    call->function = arena_copy(arena, &function, sizeof function);
    call->type = plugin->function.table ? type_array(arena, plugin->result) : plugin->result;
    call->data = plugin;
    return call;
}
