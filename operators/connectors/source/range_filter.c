#include "operators/connectors/source/range_filter.h"

#include "operators/connectors/common/table.h"
#include "operators/text/text.h"

/* Here a NULL expression rules nothing out. */
struct rewriting {
    struct expr_context context;
    struct column_list paths;
};

static const struct expr *call(const struct rewriting *self, const char *name, const struct expr *a,
                               const struct expr *b)
{
    return a && b ? expr_call(&self->context, name, (const struct expr *[]){a, b}, 2, NULL,
                              &(struct error){0})
                  : NULL;
}

static const struct expr *both(const struct rewriting *self, const struct expr *a,
                               const struct expr *b)
{
    return a && b ? call(self, "AND", a, b) : a ? a : b;
}

static bool keeps_order(struct arena *arena, const struct expr *cast)
{
    const struct type *from = cast->args[0]->type, *to = cast->type;
    const struct type *common = type_common(arena, from, to);
    return (from->kind == to->kind || (type_is_numeric(from) && type_is_numeric(to)) ||
            (from->kind == TYPE_DATE && to->kind == TYPE_TIMESTAMP)) &&
           common && type_equal(common, to);
}

/* That bound of a column, or of a cast that keeps its order. */
static const struct expr *bound_of(const struct rewriting *self, const struct expr *expr,
                                   enum bound bound)
{
    struct arena *arena = self->context.arena;
    if (expr_is_call(expr, "CAST") && keeps_order(arena, expr)) {
        const struct expr *inner = bound_of(self, expr->args[0], bound);
        return inner && bound <= BOUND_MOST
                   ? expr_cast(&self->context, inner, type_with_not_null(arena, expr->type, false),
                               CAST_EXPLICIT, NULL, &(struct error){0})
                   : inner;
    }
    uint32_t path =
        expr->kind == EXPR_COLUMN ? column_list_find(self->paths, expr->column) : NO_COLUMN;
    if (path == NO_COLUMN)
        return NULL;
    return expr_column(arena, path * BOUND_COUNT + bound,
                       bound <= BOUND_MOST ? type_with_not_null(arena, expr->type, false)
                                           : type_of(TYPE_BOOLEAN));
}

/* Whether some `low` may lie below some `high`, of which one is a literal. */
static const struct expr *may_be_below(const struct rewriting *self, const char *sign,
                                       const struct expr *low, const struct expr *high)
{
    if (low->kind != EXPR_LITERAL && high->kind != EXPR_LITERAL)
        return NULL;
    return both(self, bound_of(self, low->kind == EXPR_LITERAL ? high : low, BOUND_HAS_VALUE),
                low->kind == EXPR_LITERAL
                    ? call(self, sign, low, bound_of(self, high, BOUND_MOST))
                    : call(self, sign, bound_of(self, low, BOUND_LEAST), high));
}

static const struct expr *may_equal(const struct rewriting *self, const struct expr *a,
                                    const struct expr *b)
{
    return both(self, may_be_below(self, "<=", a, b), may_be_below(self, "<=", b, a));
}

static const struct expr *may_hold(const struct rewriting *self, const struct expr *condition);

static const struct expr *any_may_hold(const struct rewriting *self, const struct expr *condition)
{
    bool is_list = expr_is_call(condition, "IN");
    uint32_t count = condition->arg_count - is_list;
    const struct expr **parts = ARENA_NEW(self->context.arena, const struct expr *, count);
    for (uint32_t i = 0; i < count; i++) {
        parts[i] = is_list ? may_equal(self, condition->args[0], condition->args[i + 1])
                           : may_hold(self, condition->args[i]);
        if (!parts[i])
            return NULL;
    }
    return count == 1 ? parts[0]
                      : expr_call(&self->context, "OR", parts, count, NULL, &(struct error){0});
}

static const struct expr *may_hold(const struct rewriting *self, const struct expr *condition)
{
    const struct expr *const *args = condition->args, *all = NULL;
    if (expr_is_call(condition, "OR") || expr_is_call(condition, "IN"))
        return any_may_hold(self, condition);
    if (expr_is_call(condition, "="))
        return may_equal(self, args[0], args[1]);
    if (expr_is_call(condition, "<") || expr_is_call(condition, ">"))
        return may_be_below(self, "<", args[expr_is_call(condition, ">")],
                            args[expr_is_call(condition, "<")]);
    if (expr_is_call(condition, "<=") || expr_is_call(condition, ">="))
        return may_be_below(self, "<=", args[expr_is_call(condition, ">=")],
                            args[expr_is_call(condition, "<=")]);
    if (expr_is_call(condition, "IS NULL"))
        return bound_of(self, args[0], BOUND_HAS_NULL);
    if (expr_is_call(condition, "NOT") && expr_is_call(args[0], "IS NULL"))
        return bound_of(self, args[0]->args[0], BOUND_HAS_VALUE);
    for (uint32_t i = 0; expr_is_call(condition, "AND") && i < condition->arg_count; i++)
        all = both(self, all, may_hold(self, args[i]));
    return all;
}

const struct expr *range_filter_of(struct arena *arena, const struct scan_spec *scan,
                                   struct column_list paths, const struct zone *zone)
{
    /* A row that is filtered out still moves the watermark, and so decides which are late. */
    if (!scan->output.filter || scan->time_column != NO_COLUMN)
        return NULL;
    return may_hold(&(struct rewriting){{arena, zone}, paths},
                    expr_substitute(arena, scan->output.filter, scan->row.outputs));
}
