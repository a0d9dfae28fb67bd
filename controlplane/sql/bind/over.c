/* Functions with OVER. Calls that have the same window share one relation. */
#include "controlplane/sql/bind/binder.h"

struct over_window {
    struct span span;
    struct expr_list partition, order;
    const struct order_item *directions;
    bool by_rows;
    int64_t preceding;
    struct bound_calls calls;
};

struct over_calls {
    const struct select *select;
    uint32_t count;
    struct over_window *windows;
};

bool function_needs_over(const char *name)
{
    return is_rank(name) || strcmp(name, "LAG") == 0;
}

struct over_calls *over_begin(struct binder *binder, const struct select *select)
{
    for (uint32_t i = 0; i < select->window_count; i++) {
        struct name name = select->windows[i].name;
        for (uint32_t j = 0; j < i; j++) {
            if (strcmp(select->windows[j].name.text, name.text) == 0)
                binder_fail(binder, name.span, "window '%s' is defined twice", name.text);
        }
    }
    struct over_calls overs = {select};
    return arena_copy(binder->arena, &overs, sizeof overs);
}

bool over_is_empty(const struct over_calls *overs)
{
    return overs->count == 0;
}

/* Fills in what a window takes from the one that it names, which is among the first `visible`. */
static struct window_clause resolve_window(struct binder *binder, const struct select *select,
                                           struct window_clause window, uint32_t visible)
{
    if (!window.base.text)
        return window;
    struct suggestion best = suggestion_for(window.base.text);
    for (uint32_t i = 0; i < visible; i++) {
        suggestion_offer(&best, select->windows[i].name.text);
        if (strcmp(select->windows[i].name.text, window.base.text) != 0)
            continue;
        struct window_clause base = resolve_window(binder, select, select->windows[i], i);
        if (window.partition.count || (window.order.count && base.order.count) ||
            (window.has_frame && base.has_frame))
            binder_fail(binder, window.span, "this cannot replace a part of window '%s'",
                        window.base.text);
        window.partition = base.partition;
        if (!window.order.count)
            window.order = base.order;
        if (!window.has_frame) {
            base.order = window.order;
            return base;
        }
        return window;
    }
    error_set(binder->error, "unknown window '%s'", window.base.text);
    binder_fail_suggesting(binder, window.base.span, &best);
}

static int64_t bind_preceding(struct binder *binder, const struct window_clause *window)
{
    if (!window->has_frame || window->unbounded)
        return FRAME_UNBOUNDED;
    const struct term *term = window->preceding;
    if (!term)
        return 0;
    int64_t preceding;
    if (window->by_rows) {
        const struct expr *rows = bind_constant(binder, "the start of a ROWS frame", term);
        if (rows->kind != EXPR_LITERAL || !type_is_integer(rows->type) || rows->literal.null ||
            rows->literal.i64 > INT32_MAX)
            binder_fail(binder, term->span, "ROWS takes a number of rows; an interval needs RANGE");
        preceding = rows->literal.i64;
    } else {
        preceding = bind_duration_ms(binder, "the start of a RANGE frame", term);
    }
    if (preceding < 0)
        binder_fail(binder, term->span, "PRECEDING cannot be negative");
    return preceding;
}

static struct over_window bind_over_window(struct binder *binder, const struct clause *clause,
                                           const struct select *select, const struct term *call)
{
    struct window_clause written =
        resolve_window(binder, select, *call->call.over, select->window_count);
    struct over_window window = {call->span, .directions = written.order.items,
                                 .by_rows = written.by_rows,
                                 .preceding = bind_preceding(binder, &written)};
    /* A rank does not depend on a frame. */
    if (is_rank(call->name.text)) {
        window.preceding = FRAME_UNBOUNDED;
        window.by_rows |= strcmp(call->name.text, "ROW_NUMBER") == 0;
    }
    for (uint32_t i = 0; i < written.partition.count + written.order.count; i++) {
        bool partitions = i < written.partition.count;
        const struct term *term = partitions
                                      ? written.partition.items[i]
                                      : written.order.items[i - written.partition.count].term;
        const struct expr *expr = binder_reuse(binder, bind_term(binder, clause, term));
        expr_list_add(binder, partitions ? &window.partition : &window.order,
                      grouping_rewrite(binder, clause->scope->grouping, expr));
    }
    return window;
}

static bool lists_equal(struct expr_list a, struct expr_list b)
{
    uint32_t i = 0;
    while (a.count == b.count && i < a.count && expr_equal(a.items[i], b.items[i]))
        i++;
    return a.count == b.count && i == a.count;
}

static bool windows_equal(const struct over_window *a, const struct over_window *b)
{
    if (a->by_rows != b->by_rows || a->preceding != b->preceding ||
        !lists_equal(a->partition, b->partition) || !lists_equal(a->order, b->order))
        return false;
    for (uint32_t i = 0; i < a->order.count; i++) {
        if (a->directions[i].descending != b->directions[i].descending ||
            a->directions[i].nulls_first != b->directions[i].nulls_first)
            return false;
    }
    return true;
}

const struct expr *bind_over(struct binder *binder, const struct clause *clause,
                             const struct term *term)
{
    struct over_calls *overs = clause->overs;
    const char *name = term->name.text;
    if (!overs)
        binder_fail(binder, term->span, "OVER is not allowed in %s%s", clause->name,
                    strcmp(clause->name, "WHERE") == 0 ? "; use QUALIFY or a subquery" : "");
    if (scalar_function_exists(name))
        binder_fail(binder, term->span, "%s is not an aggregate, so it takes no OVER", name);
    if (!aggregate_exists(name) && !is_rank(name))
        refuse_function(binder, term->name);

    struct clause inner = {"another OVER", clause->scope};
    struct over_window window = bind_over_window(binder, &inner, overs->select, term);
    uint32_t i = 0;
    while (i < overs->count && !windows_equal(&overs->windows[i], &window))
        i++;
    if (i == overs->count)
        *ARENA_APPEND(binder->arena, overs->windows, overs->count) = window;
    binder_check_depth(binder, overs->count, term->span);
    return calls_add(binder, &overs->windows[i].calls, bind_call(binder, &inner, term));
}

/* `pattern` has the partition, the order and the frame. */
static struct flow flow_over(struct binder *binder, struct flow flow, struct relation pattern,
                             struct bound_calls calls)
{
    pattern.calls = flow_prepare_calls(binder, &flow, calls, pattern.span);
    flow_add_correlation_keys(binder, &flow, &pattern.key, pattern.span);
    struct field *fields = ARENA_NEW(binder->arena, struct field, calls.count);
    uint32_t *ids = ARENA_NEW(binder->arena, uint32_t, calls.count);
    for (uint32_t i = 0; i < calls.count; i++) {
        fields[i] = (struct field){arena_printf(binder->arena, "$f%u", flow_width(&flow) + i),
                                   calls.items[i].call.type};
        ids[i] = calls.items[i].id;
    }
    return flow_extend(binder, pattern, flow, fields, ids, calls.count);
}

struct flow over_finish(struct binder *binder, const struct over_calls *overs, struct flow flow)
{
    if (overs->count > 1)
        flink_note(binder->script, overs->windows[1].span,
                   "in a Flink stream, all OVER windows of one SELECT must be the same");
    for (uint32_t index = 0; index < overs->count; index++) {
        const struct over_window *window = &overs->windows[index];
        struct column_list partition = {
            window->partition.count, flow_compute(binder, &flow, window->partition, window->span)};
        const uint32_t *columns = flow_compute(binder, &flow, window->order, window->span);
        struct sort_key *keys = ARENA_NEW(binder->arena, struct sort_key, window->order.count);
        for (uint32_t i = 0; i < window->order.count; i++)
            keys[i] = (struct sort_key){columns[i], window->directions[i].descending,
                                        window->directions[i].nulls_first};
        struct relation pattern = {
            &OVER_RELATION, .span = window->span, .key = partition,
            .over = {{window->order.count, keys}, window->by_rows, window->preceding}};
        flow = flow_over(binder, flow, pattern, window->calls);
    }
    return flow;
}

struct flow flow_limit_each(struct binder *binder, struct flow flow, struct sort_order order,
                            const struct query *query)
{
    struct span span = query->order_span;
    struct bound_calls calls = {0};
    const struct expr *rank = calls_add(
        binder, &calls, call_make(binder, "ROW_NUMBER", (struct expr_list){0}, false, span));
    struct relation pattern = {
        &OVER_RELATION, .span = span,
        .over = {.order = order, .by_rows = true, .preceding = FRAME_UNBOUNDED}};
    struct expr_list tests = {0};
    const struct expr *skipped = expr_integer(binder->arena, TYPE_BIGINT, query->offset);
    const struct expr *last =
        expr_integer(binder->arena, TYPE_BIGINT, query->offset + query->limit);
    if (query->offset)
        expr_list_add(binder, &tests, CALL(binder, span, ">", rank, skipped));
    if (query->limit >= 0)
        expr_list_add(binder, &tests, CALL(binder, span, "<=", rank, last));
    return flow_filter(binder, flow_over(binder, flow, pattern, calls), tests, span);
}
