/* GROUP BY. Grouping sets become a union of one aggregate for each set, over forks. */
#include "controlplane/sql/bind/binder.h"

#define MAX_SETS 4096
#define MAX_CUBE_ITEMS 12
#define WINDOW_COLUMNS 3

/* Each set lists indexes of keys. */
struct key_sets {
    uint32_t count;
    struct column_list *items;
};

struct grouping {
    struct scope input;
    const struct select *select;
    struct span span;
    uint32_t key_count;
    struct group_key *keys;
    struct key_sets sets;
    struct bound_calls calls;

    /* Calls of GROUPING. */
    uint32_t indicator_count;
    struct indicator {
        struct column_list keys;
        uint32_t id;
    } * indicators;

    const struct term *window;     /* GROUP BY TUMBLE(...); its three columns are the last keys */
    struct expr_list session_keys; /* the other keys, as computed for a session's partition */
};

bool window_has_aggregate(const struct window_clause *window)
{
    for (uint32_t i = 0; i < window->partition.count; i++) {
        if (term_has_aggregate(window->partition.items[i]))
            return true;
    }
    for (uint32_t i = 0; i < window->order.count; i++) {
        if (term_has_aggregate(window->order.items[i].term))
            return true;
    }
    return false;
}

bool term_has_aggregate(const struct term *term)
{
    if (term->kind == TERM_CALL && (term->call.over ? window_has_aggregate(term->call.over)
                                                    : aggregate_exists(term->name.text)))
        return true;
    for (uint32_t i = 0; i < term->args.count; i++) {
        if (term_has_aggregate(term->args.items[i]))
            return true;
    }
    return false;
}

/* Or key_count. */
static uint32_t find_key(const struct grouping *grouping, const struct expr *expr)
{
    uint32_t i = 0;
    while (i < grouping->key_count && !expr_equal(grouping->keys[i].expr, expr))
        i++;
    return i;
}

static uint32_t add_key(struct binder *binder, struct grouping *grouping, const struct expr *expr)
{
    uint32_t index = find_key(grouping, expr);
    if (index < grouping->key_count)
        return index;
    /* A plain column keeps its id, so that a subquery can read it on either side of GROUP BY. */
    bool is_plain = expr->kind == EXPR_COLUMN && flow_has_all(binder, &grouping->input.flow, expr);
    struct group_key key = {
        expr, is_plain ? expr : expr_column(binder->arena, binder_new_id(binder), expr->type)};
    *ARENA_APPEND(binder->arena, grouping->keys, grouping->key_count) = key;
    binder_check_columns(binder, grouping->key_count, grouping->span);
    return index;
}

static bool set_has(struct column_list set, uint32_t key)
{
    return column_list_find(set, key) != NO_COLUMN;
}

static struct column_list set_union(struct binder *binder, struct column_list a,
                                    struct column_list b)
{
    binder_spend(binder, (a.count + b.count) / 4 + 1);
    uint32_t *keys = ARENA_NEW(binder->arena, uint32_t, a.count + b.count), count = 0;
    for (; count < a.count; count++)
        keys[count] = a.indexes[count];
    for (uint32_t i = 0; i < b.count; i++) {
        if (!set_has(a, b.indexes[i]))
            keys[count++] = b.indexes[i];
    }
    return (struct column_list){count, keys};
}

static void sets_add(struct binder *binder, struct key_sets *sets, struct column_list set,
                     struct span span)
{
    if (sets->count == MAX_SETS)
        binder_fail(binder, span, "GROUP BY has more than %d grouping sets", MAX_SETS);
    *ARENA_APPEND(binder->arena, sets->items, sets->count) = set;
}

/* A position in the select list, or a name that only the select list has, stands for that item. */
static const struct term *selected_term(struct binder *binder, const struct grouping *grouping,
                                        const struct term *term)
{
    bool is_position = term->kind == TERM_LITERAL && term->type->kind == TYPE_INT;
    bool is_alias = term->kind == TERM_NAME && term->path.count == 1 &&
                    !scope_find(binder, &grouping->input, term->path.items[0]);
    if (is_position || is_alias)
        flink_note(binder->script, term->span,
                   "in Flink, GROUP BY takes no name or position of the select list");
    for (uint32_t i = 0; (is_position || is_alias) && i < grouping->select->item_count; i++) {
        const struct select_item *item = &grouping->select->items[i];
        if (is_position && item->term->kind == TERM_STAR)
            break;
        if (is_position ? term->value.i64 == i + 1 && !term_has_aggregate(item->term)
                        : item->alias.text && !strcmp(item->alias.text, term->path.items[0].text))
            return item->term;
    }
    return term;
}

/* A term, or a list of them in brackets. */
static struct column_list bind_set(struct binder *binder, struct grouping *grouping,
                                   const struct term *term)
{
    struct column_list set = {0};
    if (term_is_operator(term, "ROW")) {
        for (uint32_t i = 0; i < term->args.count; i++)
            set = set_union(binder, set, bind_set(binder, grouping, term->args.items[i]));
        return set;
    }
    struct clause clause = {"GROUP BY", &grouping->input};
    const struct expr *expr = bind_term(binder, &clause, selected_term(binder, grouping, term));
    uint32_t key = add_key(binder, grouping, expr);
    return set_union(binder, set, (struct column_list){1, &key});
}

static void add_rollup_or_cube(struct binder *binder, struct grouping *grouping,
                               const struct term *term, struct key_sets *sets)
{
    uint32_t count = term->args.count;
    bool is_cube = strcmp(term->name.text, "CUBE") == 0;
    if (is_cube && count > MAX_CUBE_ITEMS)
        binder_fail(binder, term->span, "CUBE takes at most %d items", MAX_CUBE_ITEMS);
    struct column_list *parts = ARENA_NEW(binder->arena, struct column_list, count);
    for (uint32_t i = 0; i < count; i++)
        parts[i] = bind_set(binder, grouping, term->args.items[i]);
    for (uint32_t choice = is_cube ? 1u << count : count + 1; choice--;) {
        struct column_list set = {0};
        for (uint32_t i = 0; i < count; i++) {
            if (is_cube ? choice >> i & 1 : i < choice)
                set = set_union(binder, set, parts[i]);
        }
        sets_add(binder, sets, set, term->span);
    }
}

static void add_sets(struct binder *binder, struct grouping *grouping, const struct term *term,
                     struct key_sets *sets)
{
    if (term->kind != TERM_GROUPING) {
        sets_add(binder, sets, bind_set(binder, grouping, term), term->span);
    } else if (strcmp(term->name.text, "SETS") != 0) {
        add_rollup_or_cube(binder, grouping, term, sets);
    } else {
        for (uint32_t i = 0; i < term->args.count; i++)
            add_sets(binder, grouping, term->args.items[i], sets);
    }
}

static void multiply_sets(struct binder *binder, struct grouping *grouping, struct key_sets factor)
{
    struct key_sets product = {0};
    for (uint32_t i = 0; i < grouping->sets.count; i++) {
        for (uint32_t j = 0; j < factor.count; j++)
            sets_add(binder, &product, set_union(binder, grouping->sets.items[i], factor.items[j]),
                     grouping->span);
    }
    grouping->sets = product;
}

/* If a name starts with that of a group window, returns the rest. */
static const char *after_window_name(const char *name, enum window_kind *kind)
{
    static const struct {
        const char *name;
        enum window_kind kind;
    } WINDOWS[] = {{"TUMBLE", WINDOW_TUMBLE}, {"HOP", WINDOW_HOP}, {"SESSION", WINDOW_SESSION}};
    for (size_t i = 0; i < COUNT_OF(WINDOWS); i++) {
        *kind = WINDOWS[i].kind;
        if (has_prefix(name, WINDOWS[i].name))
            return name + strlen(WINDOWS[i].name);
    }
    return NULL;
}

static bool is_group_window(const struct term *term, enum window_kind *kind)
{
    const char *rest = term->kind == TERM_CALL ? after_window_name(term->name.text, kind) : NULL;
    return rest && !*rest;
}

static void add_window(struct binder *binder, struct grouping *grouping)
{
    const struct term *term = grouping->window;
    struct window_arguments arguments = {0};
    is_group_window(term, &arguments.kind);
    bool hops = arguments.kind == WINDOW_HOP;
    uint32_t least = hops ? 3 : 2, most = least + (arguments.kind != WINDOW_SESSION);
    if (term->args.count < least || term->args.count > most)
        binder_fail(binder, term->span, "write %s(time column, %s)", term->name.text,
                    hops            ? "slide, size"
                    : most == least ? "gap"
                                    : "size");
    arguments.time = term->args.items[0];
    arguments.step = hops ? term->args.items[1] : NULL;
    arguments.size = term->args.items[least - 1];
    arguments.offset = term->args.count > least ? term->args.items[least] : NULL;

    struct expr_list partition = {0};
    struct flow *flow = &grouping->input.flow;
    for (uint32_t i = 0; arguments.kind == WINDOW_SESSION && i < grouping->key_count; i++) {
        if (grouping->sets.count > 1)
            binder_fail(binder, term->span, "SESSION with grouping sets is not supported");
        uint32_t position = flow_compute_one(binder, flow, grouping->keys[i].expr, term->span);
        expr_list_add(binder, &partition, flow_column(binder, flow, position));
    }
    grouping->session_keys = partition;
    *flow = bind_window(binder, &grouping->input, &arguments, partition, term->span);
    uint32_t keys[WINDOW_COLUMNS];
    for (uint32_t i = 0; i < WINDOW_COLUMNS; i++)
        keys[i] = add_key(binder, grouping,
                          flow_column(binder, flow, flow_width(flow) - WINDOW_COLUMNS + i));
    multiply_sets(binder, grouping,
                  (struct key_sets){1, &(struct column_list){WINDOW_COLUMNS, keys}});
}

static void loosen_keys(struct binder *binder, struct grouping *grouping)
{
    for (uint32_t key = 0; key < grouping->key_count; key++) {
        uint32_t set = 0;
        while (set < grouping->sets.count && set_has(grouping->sets.items[set], key))
            set++;
        const struct expr **column = &grouping->keys[key].column;
        if (set < grouping->sets.count)
            *column = expr_column(binder->arena, (*column)->column,
                                  binder_nullable(binder, (*column)->type));
    }
}

static void drop_repeated_sets(struct binder *binder, struct key_sets *sets)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < sets->count; i++) {
        struct column_list set = sets->items[i];
        uint32_t same = 0;
        binder_spend(binder, kept / 16);
        while (same < kept &&
               !(columns_cover(sets->items[same], set) && columns_cover(set, sets->items[same])))
            same++;
        if (same == kept)
            sets->items[kept++] = set;
    }
    sets->count = kept;
}

struct grouping *grouping_begin(struct binder *binder, const struct scope *scope,
                                const struct select *select, struct span span)
{
    struct grouping *grouping = ARENA_NEW(binder->arena, struct grouping, 1);
    struct term_list terms = select->group_by;
    if (terms.count)
        span = span_through(terms.items[0]->span, terms.items[terms.count - 1]->span);
    *grouping = (struct grouping){*scope, select, span};
    sets_add(binder, &grouping->sets, (struct column_list){0}, span);
    for (uint32_t i = 0; i < terms.count; i++) {
        enum window_kind kind;
        if (is_group_window(terms.items[i], &kind)) {
            if (grouping->window)
                binder_fail(binder, terms.items[i]->span, "GROUP BY takes only one window");
            grouping->window = terms.items[i];
            continue;
        }
        struct key_sets sets = {0};
        add_sets(binder, grouping, terms.items[i], &sets);
        multiply_sets(binder, grouping, sets);
    }
    if (select->groups_once)
        drop_repeated_sets(binder, &grouping->sets);
    if (grouping->window)
        add_window(binder, grouping);
    loosen_keys(binder, grouping);
    return grouping;
}

bool grouping_has_keys(const struct grouping *grouping)
{
    return grouping->key_count > 0 || grouping->sets.count > 1;
}

/* TUMBLE_START and its kin. NULL if the call is none of them. */
static const struct expr *bind_window_bound(struct binder *binder, struct grouping *grouping,
                                            const struct term *term)
{
    static const char *const BOUNDS[] = {"_START", "_END", "_ROWTIME", "_PROCTIME"};
    enum window_kind kind, grouped_kind;
    const char *name = term->name.text, *rest = after_window_name(name, &kind);
    if (rest && !*rest)
        binder_fail(binder, term->span, "%s(...) stands only in GROUP BY; select %s_START(...)",
                    name, name);
    uint32_t bound = 0;
    while (rest && bound < COUNT_OF(BOUNDS) && strcmp(rest, BOUNDS[bound]) != 0)
        bound++;
    if (!rest || bound == COUNT_OF(BOUNDS))
        return NULL;
    const struct term *window = grouping ? grouping->window : NULL;
    bool same = window && is_group_window(window, &grouped_kind) && grouped_kind == kind &&
                window->args.count == term->args.count;
    for (uint32_t i = 0; same && i < term->args.count; i++) {
        struct clause clause = {name, &grouping->input};
        same = expr_equal(bind_term(binder, &clause, term->args.items[i]),
                          bind_term(binder, &clause, window->args.items[i]));
    }
    if (!same)
        binder_fail(binder, term->span, "%s needs GROUP BY %.*s with the same arguments", name,
                    (int)(rest - name), name);
    return grouping->keys[grouping->key_count - WINDOW_COLUMNS + MIN(bound, 2u)].column;
}

static const struct expr *bind_indicator(struct binder *binder, struct grouping *grouping,
                                         const struct term *term)
{
    if (term->args.count == 0 || term->args.count > 63)
        binder_fail(binder, term->span, "%s takes from 1 to 63 arguments", term->name.text);
    uint32_t *keys = ARENA_NEW(binder->arena, uint32_t, term->args.count);
    struct clause clause = {term->name.text, &grouping->input};
    for (uint32_t i = 0; i < term->args.count; i++) {
        keys[i] = find_key(grouping, bind_term(binder, &clause, term->args.items[i]));
        if (keys[i] == grouping->key_count)
            binder_fail(binder, term->args.items[i]->span, "%s takes only what is in GROUP BY",
                        term->name.text);
    }
    const struct expr *zero = expr_integer(binder->arena, TYPE_BIGINT, 0);
    if (grouping->sets.count == 1)
        return zero;
    struct indicator indicator = {{term->args.count, keys}, binder_new_id(binder)};
    *ARENA_APPEND(binder->arena, grouping->indicators, grouping->indicator_count) = indicator;
    return expr_column(binder->arena, indicator.id, zero->type);
}

static const struct expr *bind_aggregate(struct binder *binder, struct grouping *grouping,
                                         const struct term *term)
{
    struct clause clause = {"an aggregate's argument", &grouping->input};
    struct bound_call call = bind_call(binder, &clause, term);
    const struct expr *column = calls_add(binder, &grouping->calls, call);
    if (grouping_has_keys(grouping) || !grouping->input.parent)
        return column;
    /* In a subquery, a row of the enclosing query may find no group at all. */
    column = expr_column(binder->arena, column->column, binder_nullable(binder, column->type));
    /* As in Flink, only a correlated one then counts zero: any other has no row, and so is NULL. */
    bool counts = IS_ANY(call.call.name, "COUNT", "SUM0");
    if (!counts || !grouping->input.flow.correlation.count)
        return column;
    const struct expr *zero = expr_integer(binder->arena, TYPE_INT, 0);
    return CALL(binder, term->span, "COALESCE", column,
                binder_cast(binder, term->span, zero, column->type));
}

const struct expr *bind_group_call(struct binder *binder, const struct clause *clause,
                                   const struct term *term)
{
    struct grouping *grouping = clause->scope->grouping;
    const char *name = term->name.text;
    if (function_needs_over(name))
        binder_fail(binder, term->span, "%s needs OVER (... ORDER BY ...)", name);
    bool is_indicator = IS_ANY(name, "GROUPING", "GROUPING_ID");
    if (!is_indicator && !aggregate_exists(name))
        return bind_window_bound(binder, grouping, term);
    if (!grouping && is_indicator)
        binder_fail(binder, term->span, "%s stands only in the clauses that follow GROUP BY", name);
    if (!grouping)
        binder_fail(binder, term->span, "the aggregate %s is not allowed in %s%s", name,
                    clause->name, strcmp(clause->name, "WHERE") == 0 ? "; use HAVING" : "");
    return is_indicator ? bind_indicator(binder, grouping, term)
                        : bind_aggregate(binder, grouping, term);
}

const struct expr *grouping_loosen(struct binder *binder, const struct grouping *grouping,
                                   const struct expr *expr)
{
    if (grouping->sets.count == 1 || !expr->type->not_null || expr->kind == EXPR_LITERAL)
        return expr;
    uint32_t key = find_key(grouping, expr);
    if (key == grouping->key_count)
        return expr;
    struct expr *loose = arena_copy(binder->arena, expr, sizeof *expr);
    loose->type = grouping->keys[key].column->type;
    return loose;
}

static const struct expr *to_group_column(struct binder *binder, const struct expr *expr,
                                          void *context)
{
    const struct grouping *grouping = context;
    if (expr->kind == EXPR_LITERAL)
        return expr;
    uint32_t key = find_key(grouping, expr);
    if (key < grouping->key_count)
        return grouping->keys[key].column;
    if (expr->kind == EXPR_COLUMN && flow_has_all(binder, &grouping->input.flow, expr)) {
        struct name name = binder->facts[expr->column].mention;
        binder_fail(binder, name.span,
                    "column '%s' is not grouped; add it to GROUP BY, or put it in an aggregate",
                    name.text);
    }
    return NULL;
}

const struct expr *grouping_rewrite(struct binder *binder, struct grouping *grouping,
                                    const struct expr *expr)
{
    return grouping ? binder_rewrite(binder, expr, to_group_column, grouping) : expr;
}

/* A cast of an integer stays with its aggregate, which may take it over to keep its state. */
static const struct expr **under_cast(struct arena *arena, const struct expr **argument)
{
    if (!expr_is_call(*argument, "CAST") || !type_is_integer((*argument)->args[0]->type))
        return argument;
    *argument = expr_with_args(arena, *argument, (*argument)->args);
    return &(*argument)->args[0];
}

/* The same grouping, over a flow that has computed its keys and arguments once for all sets. */
static struct grouping compute_operands(struct binder *binder, const struct grouping *original)
{
    struct arena *arena = binder->arena;
    struct grouping grouping = *original;
    struct bound_calls *calls = &grouping.calls;
    grouping.keys = arena_copy(arena, grouping.keys, grouping.key_count * sizeof *grouping.keys);
    calls->items = arena_copy(arena, calls->items, calls->count * sizeof *calls->items);
    const struct expr ***operands = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; i < grouping.key_count; i++)
        *ARENA_APPEND(arena, operands, count) = &grouping.keys[i].expr;
    for (struct bound_call *call = calls->items; call < calls->items + calls->count; call++) {
        for (uint32_t i = 0; i < call->call.arg_count; i++)
            *ARENA_APPEND(arena, operands, count) = under_cast(arena, &call->args[i]);
        if (call->filter)
            *ARENA_APPEND(arena, operands, count) = &call->filter;
    }
    struct flow *flow = &grouping.input.flow;
    struct expr_list exprs = {0};
    for (uint32_t i = 0; i < count; i++) {
        if ((*operands[i])->kind != EXPR_CALL || !flow_has_all(binder, flow, *operands[i]))
            continue;
        operands[exprs.count] = operands[i];
        expr_list_add(binder, &exprs, *operands[i]);
    }
    const uint32_t *positions = flow_compute(binder, flow, exprs, grouping.span);
    for (uint32_t i = 0; i < exprs.count; i++)
        *operands[i] = flow_column(binder, flow, positions[i]);
    return grouping;
}

/* One grouping set's rows, with a column for every key, aggregate and indicator. */
static struct flow aggregate_set(struct binder *binder, const struct grouping *grouping,
                                 struct column_list set, struct relation fork, int64_t ttl_ms)
{
    struct group_key *keys = ARENA_NEW(binder->arena, struct group_key, set.count);
    for (uint32_t i = 0; i < set.count; i++)
        keys[i] = grouping->keys[set.indexes[i]];
    struct bound_calls calls = grouping->calls;
    struct flow flow = flow_copy(binder, grouping->input.flow);
    flow = flow_make(binder, fork, &flow, 1, flow.ids);
    flow = flow_aggregate(binder, flow, keys, set.count, calls, ttl_ms, grouping->span);
    struct expr_list outputs = {0};
    for (uint32_t i = 0; i < grouping->key_count; i++) {
        const struct expr *column = grouping->keys[i].column;
        expr_list_add(binder, &outputs,
                      set_has(set, i) ? column : expr_null(binder->arena, column->type));
    }
    for (uint32_t i = 0; i < calls.count; i++)
        expr_list_add(binder, &outputs,
                      expr_column(binder->arena, calls.items[i].id, calls.items[i].call.type));
    for (uint32_t i = 0; i < grouping->indicator_count; i++) {
        struct column_list asked = grouping->indicators[i].keys;
        int64_t bits = 0;
        for (uint32_t key = 0; key < asked.count; key++)
            bits = bits * 2 + !set_has(set, asked.indexes[key]);
        expr_list_add(binder, &outputs, expr_integer(binder->arena, TYPE_BIGINT, bits));
    }
    return flow_project(binder, flow, outputs, NULL, NULL, grouping->span);
}

struct flow grouping_finish(struct binder *binder, struct grouping *grouping, int64_t ttl_ms)
{
    for (uint32_t i = 0; i < grouping->session_keys.count; i++)
        grouping->keys[i].expr = grouping->session_keys.items[i];
    /* A relation needs a column. */
    if (grouping->calls.count == 0 && (grouping->key_count == 0 || grouping->sets.count > 1))
        calls_add(binder, &grouping->calls,
                  call_make(binder, "COUNT", (struct expr_list){0}, false, grouping->span));
    if (grouping->sets.count == 1)
        return flow_aggregate(binder, grouping->input.flow, grouping->keys, grouping->key_count,
                              grouping->calls, ttl_ms, grouping->span);

    struct flow *inputs = ARENA_NEW(binder->arena, struct flow, grouping->sets.count);
    struct grouping computed = compute_operands(binder, grouping);
    struct relation fork = {&FORK_RELATION, computed.input.flow.relation->schema, grouping->span,
                            .fork.id = binder_new_id(binder)};
    for (uint32_t i = 0; i < grouping->sets.count; i++) {
        fork.fork.is_first = i == 0;
        inputs[i] = aggregate_set(binder, &computed, grouping->sets.items[i], fork, ttl_ms);
    }
    uint32_t *ids = ARENA_NEW(binder->arena, uint32_t, flow_width(&inputs[0])), *id = ids;
    for (uint32_t i = 0; i < grouping->key_count; i++)
        *id++ = grouping->keys[i].column->column;
    for (uint32_t i = 0; i < grouping->calls.count; i++)
        *id++ = grouping->calls.items[i].id;
    for (uint32_t i = 0; i < grouping->indicator_count; i++)
        *id++ = grouping->indicators[i].id;
    return flow_union(binder, inputs, grouping->sets.count, ids, grouping->span);
}
