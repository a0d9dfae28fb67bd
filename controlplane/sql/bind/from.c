/* FROM: what it reads, and the names that it offers. */
#include "controlplane/sql/bind/catalog.h"
#include "dataplane/clock.h"

static const char *table_name_of(const struct from_item *item)
{
    return item->kind == FROM_TABLE ? item->table.path.items[item->table.path.count - 1].text
                                    : NULL;
}

static bool is_called(const struct from_item *item, const char *name)
{
    return (item->alias.text && strcmp(item->alias.text, name) == 0) ||
           (item->kind == FROM_TABLE && strcmp(table_name_of(item), name) == 0);
}

static const struct property *find_ttl(struct hint_list hints, const struct from_item *item)
{
    for (uint32_t i = 0; i < hints.count; i++) {
        struct property_list list = hints.items[i].properties;
        for (uint32_t j = list.count; strcmp(hints.items[i].name, "STATE_TTL") == 0 && j--;) {
            if (is_called(item, list.items[j].key))
                return &list.items[j];
        }
    }
    return NULL;
}

int64_t hinted_ttl_ms(struct binder *binder, struct hint_list hints, const struct from_item *item)
{
    const struct property *ttl = item ? find_ttl(hints, item) : NULL;
    int64_t ttl_ns;
    if (!ttl)
        return -1;
    if (!parse_duration_ns(ttl->value, &ttl_ns))
        binder_fail(binder, ttl->span, "STATE_TTL needs a duration such as '1 h', not '%s'",
                    ttl->value);
    return ttl_ns / NS_PER_MS;
}

static void offer_names(const struct from_item *item, struct suggestion *best)
{
    if (item->alias.text)
        suggestion_offer(best, item->alias.text);
    if (item->kind == FROM_TABLE)
        suggestion_offer(best, table_name_of(item));
    if (item->kind == FROM_JOIN) {
        offer_names(item->join.left, best);
        offer_names(item->join.right, best);
    }
}

static bool names_a_part(const struct from_item *item, const char *name)
{
    return is_called(item, name) ||
           (item->kind == FROM_JOIN &&
            (names_a_part(item->join.left, name) || names_a_part(item->join.right, name)));
}

/* A hint that applied to nothing would let state grow, or drop its retries, without a word. */
static void check_hinted_names(struct binder *binder, struct hint_list hints,
                               const struct from_item *item)
{
    for (uint32_t index = 0; index < hints.count; index++) {
        const struct hint *hint = &hints.items[index];
        bool is_lookup = strcmp(hint->name, "LOOKUP") == 0, names_any = false;
        for (uint32_t i = 0; i < hint->properties.count; i++) {
            const struct property *property = &hint->properties.items[i];
            if (is_lookup && strcmp(property->key, "table") != 0)
                continue;
            const char *name = is_lookup ? property->value : property->key;
            names_any = true;
            if (names_a_part(item, name))
                continue;
            struct suggestion best = suggestion_for(name);
            offer_names(item, &best);
            error_set(binder->error, "%s names '%s', which is not a table of this query",
                      hint->name, name);
            binder_fail_suggesting(binder, property->span, &best);
        }
        if (!names_any)
            binder_fail(binder, hint->properties.items->span, "LOOKUP needs 'table' = 'NAME'");
    }
}

static struct options lookup_hint(struct binder *binder, struct hint_list hints,
                                  const struct from_item *item)
{
    for (uint32_t i = 0; i < hints.count; i++) {
        struct property_list list = hints.items[i].properties;
        for (uint32_t j = 0; strcmp(hints.items[i].name, "LOOKUP") == 0 && j < list.count; j++) {
            if (strcmp(list.items[j].key, "table") == 0 && is_called(item, list.items[j].value))
                return bind_options(binder, list);
        }
    }
    return (struct options){0};
}

static struct scope scope_of_result(struct binder *binder, const struct scope *parent,
                                    struct query_result result, const char *table)
{
    return scope_of_flow(binder, parent, result.flow, result.exprs.count, table);
}

static struct scope bind_table(struct binder *binder, const struct scope *parent,
                               const struct from_item *item)
{
    const char *name = table_name_of(item);
    for (const struct with_entry *with = binder->with; with && item->table.path.count == 1;
         with = with->next) {
        binder_spend(binder, 1);
        if (strcmp(with->name, name) == 0)
            return scope_of_result(binder, parent, result_copy(binder, with->result), name);
    }
    struct flow flow = catalog_read(binder, item->table.path, item->table.hints);
    return scope_of_flow(binder, parent, flow, flow_width(&flow), name);
}

static struct scope bind_derived_table(struct binder *binder, const struct scope *parent,
                                       const struct from_item *item)
{
    struct query_result result = bind_query(binder, parent, item->query, QUERY_USE_TABLE);
    return scope_of_result(binder, parent, result_compute(binder, result), NULL);
}

static void scope_add(struct binder *binder, struct scope *scope, struct scope_column column)
{
    *ARENA_APPEND(binder->arena, scope->columns, scope->count) = column;
}

/* Offers the columns of the scope's flow from `first` on. */
static void scope_add_from(struct binder *binder, struct scope *scope, uint32_t first)
{
    const struct field *fields = scope->flow.relation->schema->fields;
    for (uint32_t i = first; i < flow_width(&scope->flow); i++)
        scope_add(binder, scope,
                  (struct scope_column){NULL, fields[i].name, scope->flow.ids[i], fields[i].type});
}

static struct scope bind_item(struct binder *binder, const struct scope *parent,
                              const struct from_item *item, struct hint_list hints);

static struct scope bind_window_function(struct binder *binder, const struct scope *parent,
                                         const struct from_item *item)
{
    struct scope input = bind_item(binder, parent, item->window.input, (struct hint_list){0});
    const struct window_arguments *arguments = &item->window.arguments;
    struct clause clause = {"PARTITION BY", &input};
    struct expr_list partition = bind_terms(binder, &clause, arguments->partition);

    struct scope scope = {parent, bind_window(binder, &input, arguments, partition, item->span)};
    for (uint32_t i = 0; i < input.count; i++) {
        /* In a window over a window, these names mean the new one. */
        struct scope_column column = input.columns[i];
        if (IS_ANY(column.name, "window_start", "window_end", "window_time"))
            column.name = arena_printf(binder->arena, "%s0", column.name);
        scope_add(binder, &scope, column);
    }
    scope_add_from(binder, &scope, flow_width(&scope.flow) - 3);
    for (uint32_t i = input.count; input.count && i < scope.count; i++)
        scope.columns[i].table = input.columns[0].table;
    return scope;
}

static const struct expr *bind_collection(struct binder *binder, const struct scope *input,
                                          const struct from_item *item)
{
    struct clause clause = {item->unnest.call ? "LATERAL TABLE" : "UNNEST", input};
    if (item->unnest.call)
        return bind_table_call(binder, &clause, item->unnest.call);
    const struct expr *collection = bind_term(binder, &clause, item->unnest.collection);
    if (collection->type->is_multiset)
        collection = CALL(binder, item->span, "MULTISET ELEMENTS", collection);
    return collection;
}

/* The scope has the flow of `input` with the elements added, and offers only those. */
static struct scope bind_unnest(struct binder *binder, const struct scope *input,
                                const struct from_item *item, bool outer)
{
    const struct expr *collection = bind_collection(binder, input, item);
    const struct type *type = collection->type;
    if (type->kind != TYPE_ARRAY && type->kind != TYPE_MAP)
        binder_fail(binder, item->unnest.collection->span, "UNNEST takes an ARRAY or a MAP, not %s",
                    type_name(binder->arena, type));
    bool of_rows = type->kind == TYPE_ARRAY && type->fields[0].type->kind == TYPE_ROW;
    const struct type *parts = of_rows ? type->fields[0].type : type;
    uint32_t count = parts->field_count;
    struct field *fields = ARENA_NEW(binder->arena, struct field, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        const char *lone_name = item->alias.text ? item->alias.text : "EXPR$0";
        fields[i].name = of_rows      ? parts->fields[i].name
                         : count == 1 ? lone_name
                         : i          ? "VALUE"
                                      : "KEY";
        fields[i].type = binder_nullable(binder, parts->fields[i].type);
    }
    if (item->unnest.ordinality)
        fields[count++] = (struct field){
            "ORDINALITY", type_with_not_null(binder->arena, type_of(TYPE_INT), !outer)};

    struct flow flow = input->flow;
    struct relation pattern = {&UNNEST_RELATION, .span = item->span,
                               .unnest = {flow_compute_one(binder, &flow, collection, item->span),
                                          outer, item->unnest.ordinality}};
    struct scope scope = {input->parent, flow_extend(binder, pattern, flow, fields, NULL, count)};
    scope_add_from(binder, &scope, flow_width(&flow));
    return scope;
}

static void apply_aliases(struct binder *binder, struct scope *scope, const struct from_item *item)
{
    struct names names = item->column_aliases;
    if (names.count && names.count != scope->count)
        binder_fail(binder, path_span(names), "'%s' has %u column%s, but this list names %u",
                    item->alias.text, scope->count, scope->count == 1 ? "" : "s", names.count);
    for (uint32_t i = 0; item->alias.text && i < scope->count; i++) {
        scope->columns[i].table = scope->columns[i].qualified_only ? NULL : item->alias.text;
        if (names.count)
            scope->columns[i].name = names.items[i].text;
    }
}

static struct scope both_scopes(struct binder *binder, const struct scope *left,
                                const struct scope *right, const struct from_item *right_item)
{
    const char *name = right_item->alias.text ? right_item->alias.text : table_name_of(right_item);
    struct scope scope = {left->parent, left->flow, &right->flow};
    for (uint32_t i = 0; i < left->count; i++) {
        if (name && left->columns[i].table && strcmp(left->columns[i].table, name) == 0 &&
            (right_item->alias.text || right_item->table.path.count == 1))
            binder_fail(binder, right_item->alias.text ? right_item->alias.span : right_item->span,
                        "FROM has two tables called '%s'; give each its own alias", name);
        scope_add(binder, &scope, left->columns[i]);
    }
    for (uint32_t i = 0; i < right->count; i++)
        scope_add(binder, &scope, right->columns[i]);
    return scope;
}

static struct names shared_names(struct binder *binder, const struct scope *sides, struct span span)
{
    struct names names = {0};
    for (uint32_t i = 0; i < sides[0].count; i++) {
        struct name name = {sides[0].columns[i].name, span};
        if (!sides[0].columns[i].qualified_only && scope_find(binder, &sides[1], name))
            *ARENA_APPEND(binder->arena, names.items, names.count) = name;
    }
    return names;
}

/* The two columns that a name in USING stands for, with the types that they have in `flow`. */
static void find_using(struct binder *binder, const struct scope *sides, struct name name,
                       const struct flow *flow, const struct expr **columns)
{
    for (int side = 0; side < 2; side++) {
        const struct scope_column *column = scope_find(binder, &sides[side], name);
        if (!column)
            binder_fail(binder, name.span, "the %s side of the join has no column '%s'",
                        side ? "right" : "left", name.text);
        columns[side] = flow ? flow_column(binder, flow, flow_position(binder, flow, column->id))
                             : expr_column(binder->arena, column->id, column->type);
    }
}

/* After USING, each pair of columns is offered as one, before the others. */
static struct scope merge_using(struct binder *binder, const struct scope *joined,
                                const struct scope *sides, struct names using, enum join_kind kind)
{
    struct scope scope = {joined->parent, joined->flow};
    for (uint32_t i = 0; i < using.count; i++) {
        struct name name = using.items[i];
        const struct expr *columns[2];
        find_using(binder, sides, name, &scope.flow, columns);
        const struct expr *merged = kind == JOIN_FULL
                                        ? binder_call(binder, name.span, "COALESCE", columns, 2)
                                        : columns[kind == JOIN_RIGHT];
        const struct type *common = type_common(binder->arena, columns[0]->type, columns[1]->type);
        if (common && type_is_numeric(common))
            merged = binder_cast(binder, name.span, merged, common);
        uint32_t position = flow_compute_one(binder, &scope.flow, merged, name.span);
        scope_add(binder, &scope,
                  (struct scope_column){NULL, name.text, scope.flow.ids[position], merged->type});
    }
    for (uint32_t i = 0; i < joined->count; i++) {
        struct scope_column column = joined->columns[i];
        for (uint32_t j = 0; j < using.count; j++)
            column.qualified_only |= strcmp(column.name, using.items[j].text) == 0;
        scope_add(binder, &scope, column);
    }
    return scope;
}

static struct scope bind_joined_unnest(struct binder *binder, const struct scope *left,
                                       const struct from_item *item)
{
    enum join_kind kind = item->join.kind;
    if (kind == JOIN_RIGHT || kind == JOIN_FULL || item->join.natural || item->join.using.count)
        binder_fail(binder, item->span, "%s takes a CROSS JOIN, or a JOIN or LEFT JOIN with ON",
                    item->join.right->unnest.call ? "LATERAL TABLE" : "UNNEST");
    struct scope right = bind_unnest(binder, left, item->join.right, kind == JOIN_LEFT);
    apply_aliases(binder, &right, item->join.right);
    struct scope scope = both_scopes(binder, left, &right, item->join.right);
    scope.flow = right.flow;
    scope.second = NULL;
    if (!item->join.on)
        return scope;
    struct clause clause = {"ON", &scope};
    const struct expr *on = bind_condition(binder, &clause, item->join.on);
    scope.flow = flow_filter(binder, scope.flow, (struct expr_list){1, &on}, item->span);
    return scope;
}

/* Whether a left join's ON may reject elements. It is then bound as a join. */
static bool pads_on_condition(const struct from_item *join)
{
    const struct term *on = join->join.on;
    return join->join.kind == JOIN_LEFT && on &&
           !(on->kind == TERM_LITERAL && on->type->kind == TYPE_BOOLEAN && on->value.i64);
}

/* Tells the planner if the UNNEST can do such a join's work. */
static void note_unnest(struct binder *binder, struct relation *join, const struct scope *sides,
                        const struct from_item *unnest, const struct expr *on)
{
    const struct expr *collection = bind_collection(binder, &sides[0], unnest);
    struct expr_list read = {0};
    binder_list_columns(binder, on, &read);
    for (uint32_t i = 0; i < read.count; i++) {
        if (!flow_has_all(binder, &sides[0].flow, read.items[i]) &&
            !flow_has_all(binder, &sides[1].flow, read.items[i]))
            return;
    }
    if (!flow_has_all(binder, &sides[0].flow, collection) || !expr_is_deterministic(collection) ||
        !expr_is_deterministic(on))
        return;
    join->join.collection = flow_localize(binder, &sides[0].flow, collection);
    join->join.element_count = sides[1].count;
    join->join.ordinality = unnest->unnest.ordinality;
}

static uint32_t bind_as_of(struct binder *binder, struct scope *left, const struct term *term)
{
    struct clause clause = {"FOR SYSTEM_TIME AS OF", left, .without_subqueries = true};
    const struct expr *time = bind_term(binder, &clause, term);
    if (!type_is_timestamp(time->type) || time->kind == EXPR_LITERAL)
        binder_fail(binder, term->span,
                    "FOR SYSTEM_TIME AS OF takes a time attribute of the left table");
    return flow_compute_one(binder, &left->flow, time, term->span);
}

static void check_not_temporal(struct binder *binder, const struct from_item *item)
{
    if (item->as_of)
        binder_fail(binder, item->as_of->span,
                    "FOR SYSTEM_TIME AS OF is supported only on the right side of a join");
}

/* A table function's call is an UNNEST of its rows, also on the right of a join. */
static const struct from_item *with_unnest(struct binder *binder, const struct from_item *item)
{
    bool is_join = item->kind == FROM_JOIN;
    const struct from_item *call = is_join ? item->join.right : item;
    if (!calls_table_function(binder, call))
        return item;
    if (call->as_of)
        binder_fail(binder, call->as_of->span, "a table function takes no FOR SYSTEM_TIME AS OF");
    struct from_item *unnest = ARENA_NEW(binder->arena, struct from_item, 1);
    *unnest = (struct from_item){FROM_UNNEST, call->span, call->alias, call->column_aliases,
                                 .unnest.call = call};
    if (!is_join)
        return unnest;
    struct from_item *join = arena_copy(binder->arena, item, sizeof *item);
    join->join.right = unnest;
    return join;
}

static struct scope bind_join(struct binder *binder, const struct scope *parent,
                              const struct from_item *item, struct hint_list hints)
{
    const struct from_item *left = item->join.left, *right = item->join.right;
    check_not_temporal(binder, left);
    struct scope sides[2] = {bind_item(binder, parent, left, hints)};
    if (right->kind == FROM_UNNEST && !pads_on_condition(item))
        return bind_joined_unnest(binder, &sides[0], item);
    bool lateral = right->lateral || right->kind == FROM_UNNEST;
    sides[1] = bind_item(binder, lateral ? &sides[0] : parent, right, hints);

    struct relation pattern = flow_join_pattern(item->join.kind, item->span);
    pattern.join.ttl_ms[0] = hinted_ttl_ms(binder, hints, left);
    pattern.join.ttl_ms[1] = hinted_ttl_ms(binder, hints, right);
    pattern.join.lookup_hint = lookup_hint(binder, hints, right);
    if (right->as_of)
        pattern.join.as_of_column = bind_as_of(binder, &sides[0], right->as_of);

    struct scope scope = both_scopes(binder, &sides[0], &sides[1], right);
    struct clause clause = {"ON", &scope};
    struct expr_list conditions = {0};
    if (item->join.on)
        expr_list_add(binder, &conditions, bind_condition(binder, &clause, item->join.on));
    struct names using =
        item->join.natural ? shared_names(binder, sides, item->span) : item->join.using;
    for (uint32_t i = 0; i < using.count; i++) {
        const struct expr *columns[2];
        find_using(binder, sides, using.items[i], NULL, columns);
        expr_list_add(binder, &conditions,
                      binder_call(binder, using.items[i].span, "=", columns, 2));
    }
    if (right->kind == FROM_UNNEST && !right->as_of)
        note_unnest(binder, &pattern, sides, right, conditions.items[0]);
    scope.flow = flow_join(binder, pattern, sides[0].flow, sides[1].flow, conditions);
    scope.second = NULL;
    for (uint32_t i = 0; i < scope.count; i++) {
        uint32_t position = flow_position(binder, &scope.flow, scope.columns[i].id);
        scope.columns[i].type = scope.flow.relation->schema->fields[position].type;
    }
    return using.count ? merge_using(binder, &scope, sides, using, item->join.kind) : scope;
}

static struct scope bind_item(struct binder *binder, const struct scope *parent,
                              const struct from_item *item, struct hint_list hints)
{
    binder_check_depth(binder, ++binder->depth, item->span);
    struct scope scope = {parent};
    item = with_unnest(binder, item);
    switch (item->kind) {
    case FROM_TABLE:
        scope = bind_table(binder, parent, item);
        break;
    case FROM_QUERY:
        scope = bind_derived_table(binder, parent, item);
        break;
    case FROM_UNNEST:
        scope.flow = flow_single_row(binder, item->span);
        scope = bind_unnest(binder, &scope, item, false);
        break;
    case FROM_WINDOW:
        scope = bind_window_function(binder, parent, item);
        break;
    case FROM_PROCESS:
        scope = bind_process(binder, parent, item);
        break;
    case FROM_MATCH:
        scope = bind_match(binder, parent, item);
        break;
    case FROM_JOIN:
        scope = bind_join(binder, parent, item, hints);
        break;
    }
    apply_aliases(binder, &scope, item);
    binder->depth--;
    return scope;
}

struct scope bind_from(struct binder *binder, const struct scope *parent,
                       const struct from_item *item, struct hint_list hints)
{
    check_not_temporal(binder, item);
    check_hinted_names(binder, hints, item);
    return bind_item(binder, parent, item, hints);
}
