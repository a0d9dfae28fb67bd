/* Lookup joins. The right side is a table to query for each row, not a stream, so it is not
 * lowered: the step gives the left's columns, the table's key columns and its other physical
 * columns, and a calc above it computes the right side from those. It looks up its `columns`. */
#include "controlplane/config/option_tables.h"
#include "controlplane/sql/plan/operators/operators.h"
#include "dataplane/clock.h"
#include "operators/connectors/lookup/join.h"

const struct option_spec LOOKUP_HINT_OPTIONS[] = {
    {"table", OPTION_TEXT, NULL, "The table that is looked up"},
    {"async", OPTION_BOOLEAN,
     .harmless = "No lookup blocks, and rows keep their order unless `output-mode` frees them"},
    {"output-mode", OPTION_CHOICE, NULL,
     "Whether rows may overtake each other; unset, `table.exec.async-lookup.output-mode`",
     .choices = "ordered|allow_unordered"},
    {"capacity", OPTION_INTEGER, NULL,
     "Rows that a subtask works on at once, up to 65,536; unset, "
     "`table.exec.async-lookup.buffer-capacity`",
     .least = 1, .most = LOOKUP_CAPACITY_LIMIT},
    {"timeout", OPTION_DURATION, NULL,
     "How long a lookup may take, with all its retries; unset, `table.exec.async-lookup.timeout`",
     .least = NS_PER_MS},
    {"retry-predicate", OPTION_CHOICE, NULL,
     "Ask again while there is no row. It needs the next three", .choices = "lookup_miss"},
    {"retry-strategy", OPTION_CHOICE, NULL, "How the tries are spaced", .choices = "fixed_delay"},
    {"fixed-delay", OPTION_DURATION, NULL, "The wait between them"},
    {"max-attempts", OPTION_INTEGER, NULL, "How many there are", .least = 1, .most = INT32_MAX},
    {"shuffle", OPTION_BOOLEAN, NULL, "Send equal keys to one subtask, and so to one cache"},
    {0},
};

static const char *const RETRY_KEYS[] = {"retry-predicate", "retry-strategy", "fixed-delay",
                                         "max-attempts"};

/* What the step owns. */
struct lookup_step {
    struct lookup_join_spec spec;
    bool by_unique_key; /* of an input that retracts */
};

static struct lookup_join_spec *spec_of(const struct step *step)
{
    return step->own;
}

static bool is_by_unique_key(const struct step *step)
{
    const struct lookup_step *own = step->own;
    return own->by_unique_key;
}

/* Also narrows what is asked of the table, but for its key. */
static struct step *prune(struct planner *planner, struct step *step, const bool *wanted)
{
    struct arena *arena = planner->arena;
    struct lookup_spec *lookup = &spec_of(step)->lookup;
    uint32_t left_width = step_width(step->inputs[0].from), width = step_width(step);
    bool *read = arena_copy(arena, wanted, width);
    memset(read + left_width, true, lookup->key.count);
    /* A retraction must find its own row's answer. Without a key, only the whole row tells which
     * that is, but for columns that come out differently each time. */
    const struct step *left = step->inputs[0].from;
    for (uint32_t i = 0; left->updater && !is_by_unique_key(step) && i < left_width; i++)
        read[i] |= left->traits[i].time != ATTRIBUTE_PROCESSING_TIME &&
                   (left->class != &CALC_STEP || expr_is_deterministic(left->outputs[i]));
    step_mark_reads(step, NULL, read);
    prune_input(planner, step, 0, read);
    step_remap(arena, step, places_of(arena, read, width));
    struct column_list columns = {0};
    for (uint32_t i = 0; i < lookup->columns.count; i++) {
        if (read[left_width + lookup->key.count + i])
            columns_add(arena, &columns, lookup->columns.indexes[i]);
    }
    lookup->columns = columns;
    return prune_outputs(planner, step, read, wanted);
}

static const char *stored_lookup(struct arena *arena, const struct step *step,
                                 const char *const *names)
{
    const struct lookup_spec *lookup = &spec_of(step)->lookup;
    const char *text = spec_of(step)->is_left ? "left" : "inner";
    for (uint32_t i = 0; i < lookup->key.count; i++)
        text = arena_printf(arena, "%s, %s.%s = %s", text, lookup->table->name,
                            lookup->table->physical->fields[lookup->key.indexes[i]].name,
                            names[step->columns.indexes[i]]);
    return text;
}

/* Over updates, the kind decides whether a row that found nothing is retracted. */
static const char *outline_lookup(struct arena *arena, const struct step *step,
                                  const char *const *names)
{
    const char *text = stored_lookup(arena, step, names);
    return step->inputs[0].from->updater ? text : text + strcspn(text, ",");
}

static const char *stored_column(struct arena *arena, const struct step *step, uint32_t column)
{
    return text_join(arena, spec_of(step)->lookup.table->name, ".",
                     step->schema->fields[column].name);
}

/* Answers are only stored for an input that retracts. */
static void add_answers(struct meaning *meaning, const struct step *step)
{
    const struct step *from = step->inputs[0].from;
    if (!from->updater)
        return;
    bytes_append_text(&meaning->text, is_by_unique_key(step) ? " by key, with" : " with");
    for (uint32_t i = step_width(from); i < step_width(step); i++) {
        bytes_printf(&meaning->text, " %s", step->lineage.columns[i]);
        meaning_add_type(meaning, step_type(step, i));
    }
}

static bool equals(const struct step *first, const struct step *second)
{
    const struct lookup_join_spec *a = spec_of(first), *b = spec_of(second);
    return a->lookup.table == b->lookup.table &&
           columns_equal(a->lookup.columns, b->lookup.columns) && a->order == b->order &&
           a->miss_attempts == b->miss_attempts;
}

/* It ends with what may change from run to run without harm to the state. */
static const char *explain(struct arena *arena, const struct step *step,
                           const char *const *names UNUSED)
{
    static const char *const ORDERS[] = {"ordered", "in key order", "unordered"};
    const struct lookup_join_spec *spec = spec_of(step);
    const char **own = schema_names(arena, step->schema);
    return arena_printf(arena, "%s; %s, capacity %u, timeout %s%s",
                        explain_line(arena, step, own, stored_lookup(arena, step, own)),
                        ORDERS[spec->order], spec->capacity,
                        stored_duration(arena, spec->timeout_ns / NS_PER_MS),
                        spec->cache.is_on ? ", cached" : "");
}

static bool plan_client(struct planner *planner, struct lookup_join_spec *spec)
{
    struct connector_settings *settings = ARENA_NEW(planner->arena, struct connector_settings, 1);
    *settings = planner_connector_settings(planner);
    settings->zone = spec->zone;
    return connector_plan_lookup(planner->arena, &spec->lookup, settings, &spec->plan,
                                 planner->error);
}

static void specify(struct planner *planner, const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    struct lookup_join_spec *spec = spec_of(step);
    spec->input = input->from->schema;
    spec->key = step->columns;
    spec->judge = step_calc_spec(planner, step, step->schema);
    spec->condition = spec->judge.filter;
    spec->order_key = input->key;
    spec->row_key = is_by_unique_key(step)
                        ? input->key
                        : columns_first(planner->arena, spec->input->field_count);
    spec->ttl_ms = input->ttl_ms;
    plan_client(planner, spec);
}

static const struct step_class LOOKUP_JOIN_STEP = {
    .name = "LookupJoin",
    .runs = &LOOKUP_JOIN_OPERATOR,
    .specify = specify,
    .condition_reads_output = true,
    .prune = prune,
    .closing_zone = closing_zone_of_input,
    .keeps_state = STATE_ALWAYS,
    .parameters = stored_lookup,
    .outline_parameters = outline_lookup,
    .own_column = stored_column,
    .add_meaning = add_answers,
    .equals = equals,
    .explain = explain,
};

/* The right side, over its table's physical columns. */
struct right_side {
    const struct table_definition *table;
    const struct expr *const *columns;
    struct expr_list filters;
};

/* A join while it is being chosen. Its expressions read the left's columns, then the table's. */
struct lookup {
    const struct relation *relation;
    struct step *left;
    uint32_t left_width;
    struct right_side right;
    const struct expr **columns; /* the relation's */
    const struct expr **keys;    /* for each physical column: the value to ask for, or NULL */
    struct expr_list terms;      /* the rest of the condition */
};

static void read_right_side(struct planner *planner, const struct relation *relation,
                            struct right_side *right)
{
    struct arena *arena = planner->arena;
    if (relation->class == &SCAN_RELATION) {
        const struct catalog_table *table = relation->scan.table;
        *right = (struct right_side){&table->definition, table->columns};
        if (!table_check_metadata(right->table, NULL, false, planner->error))
            planner_escape(planner);
        return;
    }
    if (relation->class != &FILTER_RELATION && relation->class != &PROJECT_RELATION)
        planner_fail_at(planner, relation->span,
                        "a lookup join queries one table, so its right side may only filter "
                        "that table and compute columns");
    read_right_side(planner, relation->inputs[0], right);
    bool filters = relation->class == &FILTER_RELATION;
    uint32_t count = filters ? 1 : relation->schema->field_count;
    const struct expr **exprs = ARENA_NEW(arena, const struct expr *, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct expr *expr =
            filters ? relation->filter.condition : relation->project.outputs[i];
        if (!expr_fits(expr, right->columns))
            planner_fail_at(planner, relation->span,
                            "the right side of this lookup join is nested too deeply; compute "
                            "its columns after the join");
        exprs[i] = expr_substitute(arena, expr, right->columns);
    }
    if (filters)
        conjuncts_add(arena, &right->filters, exprs[0]);
    else
        right->columns = exprs;
}

/* The value as the table's column would hold it, or NULL if there is no telling. `is_exact` becomes
 * false if two values may give the same. */
static const struct expr *as_key(struct planner *planner, const struct expr *value,
                                 const struct type *column, bool *is_exact)
{
    value = expr_unwidened(value);
    bool is_alike = type_same_representation(value->type, column);
    *is_exact = is_alike && (type_layout(column) == LAYOUT_BYTES ||
                             type_width(value->type) <= type_width(column));
    if (*is_exact)
        return value;
    struct expr_context context = {planner->arena, planner->statement->zone};
    struct error ignored = {0};
    return expr_cast(&context, value, type_with_not_null(planner->arena, column, false), CAST_TRY,
                     NULL, &ignored);
}

/* Makes a key of a term that equates a column of the table with a value that the left gives.
 * Returns whether that leaves nothing of the term to check. */
static bool take_key(struct planner *planner, struct lookup *join, const struct expr *term)
{
    if (!expr_is_call(term, "=") || !expr_is_deterministic(term))
        return false;
    bool is_flipped = expr_sides(term->args[0], join->left_width) == SIDES_RIGHT;
    const struct expr *value = term->args[is_flipped];
    const struct expr *column = expr_unwidened(term->args[!is_flipped]);
    bool is_cast =
        expr_is_call(column, "CAST") &&
        (type_is_integer(column->args[0]->type) || column->args[0]->type->kind == TYPE_DECIMAL) &&
        type_is_numeric(column->type) &&
        (type_is_floating(column->type) || column->type->scale >= column->args[0]->type->scale);
    if (is_cast)
        column = column->args[0];
    if (column->kind != EXPR_COLUMN || column->column < join->left_width ||
        (expr_sides(value, join->left_width) & SIDES_RIGHT))
        return false;
    const struct expr **key = &join->keys[column->column - join->left_width];
    bool is_exact = false;
    if (!*key)
        *key = as_key(planner, value, column->type, &is_exact);
    return is_exact && !is_cast;
}

static uint32_t physical_count(const struct lookup *join)
{
    return join->right.table->physical->field_count;
}

static bool has_key(const struct lookup *join)
{
    for (uint32_t i = 0; i < physical_count(join); i++) {
        if (join->keys[i])
            return true;
    }
    return false;
}

/* Keys come from ON. A filter in WHERE or in a view only becomes one if ON has none: a service may
 * not know it as a parameter. */
static void split_condition(struct planner *planner, struct lookup *join)
{
    struct arena *arena = planner->arena;
    const struct relation *relation = join->relation;
    uint32_t right_width = relation->inputs[1]->schema->field_count;
    join->columns = expr_columns(arena, join->left->schema, right_width);
    for (uint32_t i = 0; i < right_width; i++)
        join->columns[join->left_width + i] =
            expr_shift(arena, join->right.columns[i], 0, (int32_t)join->left_width);
    for (uint32_t i = 0; i < join->right.filters.count; i++)
        conjuncts_add(
            arena, &join->terms,
            expr_shift(arena, join->right.filters.items[i], 0, (int32_t)join->left_width));
    join->keys = ARENA_NEW(arena, const struct expr *, physical_count(join));
    struct expr_list terms = {0};
    conjuncts_add(arena, &terms, relation->join.condition);
    bool takes_keys = true;
    for (uint32_t i = 0; i < terms.count; i++) {
        if (i == relation->join.on_term_count)
            takes_keys = !has_key(join);
        if (!expr_fits(terms.items[i], join->columns))
            planner_fail_at(planner, relation->span,
                            "the condition of this lookup join is nested too deeply");
        const struct expr *term = expr_substitute(arena, terms.items[i], join->columns);
        if (!takes_keys || !take_key(planner, join, term))
            conjuncts_add(arena, &join->terms, term);
    }
    if (!has_key(join))
        planner_fail_at(planner, relation->span,
                        "a lookup join needs a key: its condition must equate a physical column of "
                        "table '%s' with a constant or a value of the left side",
                        join->right.table->name);
}

static int64_t hint_or_setting(const struct planner *planner, struct options hint, const char *key,
                               const char *setting)
{
    return options_pair(hint, LOOKUP_HINT_OPTIONS, key)
               ? options_integer(hint, LOOKUP_HINT_OPTIONS, key)
               : settings_integer(planner->settings, setting);
}

static void read_hint(struct planner *planner, const struct relation *relation,
                      struct lookup_join_spec *spec)
{
    struct options hint = relation->join.lookup_hint;
    const char *where = planner_where(planner, relation->span);
    if (!options_check(hint, (const struct option_spec *[]){LOOKUP_HINT_OPTIONS, NULL},
                       arena_printf(planner->arena, "%s: the LOOKUP hint", where), planner->error))
        planner_escape(planner);
    size_t retry_count = 0;
    for (size_t i = 0; i < COUNT_OF(RETRY_KEYS); i++)
        retry_count += options_pair(hint, LOOKUP_HINT_OPTIONS, RETRY_KEYS[i]) != NULL;
    if (retry_count && retry_count < COUNT_OF(RETRY_KEYS))
        planner_fail(planner,
                     "%s: a LOOKUP hint that retries needs all of 'retry-predicate', "
                     "'retry-strategy', 'fixed-delay' and 'max-attempts'",
                     hint.pairs[0].where);
    spec->miss_attempts = (uint32_t)options_integer(hint, LOOKUP_HINT_OPTIONS, "max-attempts");
    spec->miss_delay_ns = options_integer(hint, LOOKUP_HINT_OPTIONS, "fixed-delay");
    spec->capacity = (uint32_t)hint_or_setting(planner, hint, "capacity",
                                               "table.exec.async-lookup.buffer-capacity");
    spec->timeout_ns = hint_or_setting(planner, hint, "timeout", "table.exec.async-lookup.timeout");
    if (!hint_or_setting(planner, hint, "output-mode", "table.exec.async-lookup.output-mode"))
        spec->order = LOOKUP_ORDERED;
    else if (!spec->input_retracts)
        spec->order = LOOKUP_UNORDERED;
    else if (settings_boolean(planner->settings, "table.exec.async-lookup.key-ordered-enabled"))
        spec->order = LOOKUP_KEY_ORDERED;
}

/* Adds the left side, with the keys that must be computed after its own columns. */
static void add_left(struct planner *planner, const struct lookup *join, struct step *step)
{
    struct arena *arena = planner->arena;
    struct lookup_step *own = step->own;
    struct expr_list keys = {0};
    for (uint32_t i = 0; i < physical_count(join); i++) {
        if (!join->keys[i])
            continue;
        columns_add(arena, &own->spec.lookup.key, i);
        *ARENA_APPEND(arena, keys.items, keys.count) = join->keys[i];
    }
    struct step *from =
        step_compute(planner, join->left, keys, join->relation->inputs[0]->schema, &step->columns);
    struct step_input *input = step_add_input(planner, step, from);
    if (join->relation->join.ttl_ms[0] >= 0)
        input->ttl_ms = join->relation->join.ttl_ms[0];
    /* A retraction must reach the subtask that its row did, behind that row. */
    own->by_unique_key = from->updater && from->is_unique;
    if (own->by_unique_key)
        step_key_input(input, from->unique_key);
    else if (from->updater ||
             options_boolean(join->relation->join.lookup_hint, LOOKUP_HINT_OPTIONS, "shuffle"))
        step_key_input(input, step->columns);
}

/* Sets the step's schema and traits. Returns its column for each that the join's terms read. */
static const struct expr **lay_out(struct arena *arena, const struct lookup *join,
                                   struct step *step)
{
    const struct step *from = step->inputs[0].from;
    struct lookup_spec *lookup = &spec_of(step)->lookup;
    lookup->columns = column_list_except(arena, physical_count(join), lookup->key);
    uint32_t count = step_width(from), width = count + physical_count(join);
    struct field *fields = ARENA_NEW(arena, struct field, width);
    memcpy(fields, from->schema->fields, count * sizeof *fields);
    step->traits = ARENA_NEW(arena, struct column_trait, width);
    memcpy(step->traits, from->traits, count * sizeof *step->traits);
    const struct expr **columns = expr_columns(arena, join->left->schema, physical_count(join));
    for (uint32_t i = 0; i < physical_count(join); i++, count++) {
        uint32_t column = lookup_column(lookup, i);
        fields[count] = lookup->table->physical->fields[column];
        fields[count].type = type_with_not_null(arena, fields[count].type, false);
        columns[join->left_width + column] = expr_column(arena, count, fields[count].type);
    }
    step->schema = type_row(arena, fields, width);
    return columns;
}

/* A computed column of the right side is NULL where a left join found no row. Only there is the
 * table's first key column NULL. */
static const struct expr *padded(struct arena *arena, const struct step *step,
                                 const struct expr *output)
{
    if (!spec_of(step)->is_left || output->kind == EXPR_COLUMN)
        return output;
    uint32_t first = step_width(step->inputs[0].from);
    const struct expr *key = expr_column(arena, first, step_type(step, first));
    return LOGIC(arena, "CASE", LOGIC(arena, "IS NULL", key), expr_null(arena, output->type),
                 output);
}

static struct step *build_lookup(struct planner *planner, const struct lookup *join,
                                 struct step *step)
{
    struct arena *arena = planner->arena;
    const struct type *schema = join->relation->schema;
    add_left(planner, join, step);
    const struct expr **columns = lay_out(arena, join, step);

    /* In a calc, a term that fails follows table.exec.bad-rows. */
    struct expr_list inside = {0}, after = {0};
    for (uint32_t i = 0; i < join->terms.count; i++) {
        const struct expr *term = expr_substitute(arena, join->terms.items[i], columns);
        conjuncts_add(arena, !spec_of(step)->is_left && expr_can_fail(term) ? &after : &inside,
                      term);
    }
    step->condition = conjuncts_join(arena, inside);
    const struct expr **outputs = ARENA_NEW(arena, const struct expr *, schema->field_count);
    for (uint32_t i = 0; i < schema->field_count; i++)
        outputs[i] = padded(arena, step, expr_substitute(arena, join->columns[i], columns));
    return step_calc(planner, step, conjuncts_join(arena, after), outputs, schema->field_count,
                     schema);
}

struct step *lower_lookup_join(struct planner *planner, const struct relation *relation,
                               struct step *left)
{
    struct lookup join = {relation, left, step_width(left)};
    if (relation->join.kind != JOIN_INNER && relation->join.kind != JOIN_LEFT)
        planner_fail_at(planner, relation->span, "a lookup join must be an inner or a left join");
    read_right_side(planner, relation->inputs[1], &join.right);
    split_condition(planner, &join);
    struct step *step = step_new(planner, &LOOKUP_JOIN_STEP, relation->schema);
    struct lookup_join_spec *spec = step->own = ARENA_NEW(planner->arena, struct lookup_step, 1);
    *spec = (struct lookup_join_spec){
        .lookup.table = join.right.table,
        .is_left = relation->join.kind == JOIN_LEFT,
        .zone = planner->statement->zone,
        .bad_rows = planner->bad_rows,
        .input_retracts = left->updater != NULL,
    };
    step->subject = join.right.table->name;
    read_hint(planner, relation, spec);
    struct step *top = build_lookup(planner, &join, step);
    /* Planned once before pruning, so that the table's options are known to be sound. */
    struct column_list columns = spec->lookup.columns;
    spec->lookup.columns = (struct column_list){0};
    if (!plan_client(planner, spec) || !lookup_read_options(spec, planner->error))
        planner_escape(planner);
    spec->lookup.columns = columns;
    step->rejects = spec->continues_on_error;
    return top;
}
