/* Scans. A table has one, which decodes only the columns and nested fields that its readers use. It
 * gives the stored columns, then the time column if that is computed. It and its NORMALIZE own a
 * struct source. */
#include "controlplane/sql/plan/operators/operators.h"
#include "operators/connectors/common/secret.h"

#define WATERMARK_OPTIONS "scan.watermark."

static uint32_t stored_count(const struct catalog_table *table)
{
    return table->definition.physical->field_count + table->definition.metadata_count;
}

static bool computes_time(const struct catalog_table *table)
{
    return table->time_column != NO_COLUMN &&
           table->columns[table->time_column]->kind != EXPR_COLUMN;
}

/* The table's columns over those of its scan. */
static const struct expr **table_columns(struct arena *arena, const struct catalog_table *table)
{
    const struct expr **columns = ARENA_NEW(arena, const struct expr *, table->schema->field_count);
    for (uint32_t i = 0; i < table->schema->field_count; i++) {
        columns[i] = table->columns[i];
        if (i == table->time_column && computes_time(table))
            columns[i] = expr_column(arena, stored_count(table), table->columns[i]->type);
    }
    return columns;
}

/* `finish` narrows a scan, for all its readers at once. A NORMALIZE keeps whole rows. */
static struct step *keep_columns(struct planner *planner, struct step *step, const bool *wanted)
{
    return prune_outputs(planner, step, NULL, wanted);
}

static void specify_normalize(struct planner *planner, const struct step *step)
{
    const struct step_input *input = &step->inputs[0];
    const struct source *source = step->own;
    step->node->spec =
        PLAN_NEW(planner, upsert_spec, .input = input->from->schema, .key = input->key,
                 .ttl_ms = input->ttl_ms, .placeholder = source->placeholder,
                 .table = source->table->definition.name, .bad_rows = planner->bad_rows);
}

const struct step_class NORMALIZE_STEP = {
    .name = "Normalize",
    .runs = &NORMALIZE_OPERATOR,
    .specify = specify_normalize,
    .prune = keep_columns,
    .strays = STRAYS_VANISH,
    .takes_replayed_changes = true,
    .spans_statements = true,
};

/* What is read of a value: all of it, some of its fields, or nothing. */
struct need {
    bool whole;
    bool indivisible;    /* a decoder cannot give its fields alone */
    struct need *fields; /* or NULL */
    uint32_t column;     /* of the scan's row, if it is read whole */
};

/* The need for a column or a field within it, or NULL if the expression is neither. */
static struct need *need_of(struct arena *arena, struct need *columns, const struct expr *expr)
{
    if (expr->kind == EXPR_COLUMN)
        return &columns[expr->column];
    struct need *row = expr_is_call(expr, "FIELD") ? need_of(arena, columns, expr->args[0]) : NULL;
    if (!row || row->whole || row->indivisible)
        return NULL;
    if (!row->fields)
        row->fields = ARENA_NEW(arena, struct need, expr->args[0]->type->field_count);
    return &row->fields[expr->args[1]->literal.i64];
}

static void mark_needs(struct arena *arena, struct need *columns, const struct expr *expr)
{
    if (!expr)
        return;
    struct need *need = need_of(arena, columns, expr);
    if (need)
        need->whole = true;
    for (uint32_t i = 0; !need && i < expr->arg_count; i++)
        mark_needs(arena, columns, expr->args[i]);
}

/* The same expression over the scan's row. */
static const struct expr *over_row(struct arena *arena, struct need *columns,
                                   const struct expr *expr)
{
    if (!expr || expr->kind == EXPR_LITERAL)
        return expr;
    const struct need *need = need_of(arena, columns, expr);
    if (need)
        return expr_column(arena, need->column, expr->type);
    const struct expr **args = ARENA_NEW(arena, const struct expr *, expr->arg_count);
    for (uint32_t i = 0; i < expr->arg_count; i++)
        args[i] = over_row(arena, columns, expr->args[i]);
    return expr_with_args(arena, expr, args);
}

struct paths {
    uint32_t count, field_count;
    struct field_path *items;
    struct field *fields;
};

static void add_paths(struct arena *arena, struct paths *paths, struct need *need,
                      struct field field, struct field_path parent, uint32_t index)
{
    if (!need->whole && !need->fields)
        return;
    uint32_t *indexes = ARENA_NEW(arena, uint32_t, parent.depth + 1);
    for (uint32_t i = 0; i < parent.depth; i++)
        indexes[i] = parent.indexes[i];
    indexes[parent.depth] = index;
    struct field_path path = {parent.depth + 1, indexes};
    if (need->whole) {
        need->column = paths->count;
        *ARENA_APPEND(arena, paths->items, paths->count) = path;
        *ARENA_APPEND(arena, paths->fields, paths->field_count) = field;
        return;
    }
    for (uint32_t i = 0; i < field.type->field_count; i++) {
        struct field inner = field.type->fields[i];
        inner.name = arena_printf(arena, "%s.%s", field.name, inner.name);
        if (!field.type->not_null)
            inner.type = type_with_not_null(arena, inner.type, false);
        add_paths(arena, paths, &need->fields[i], inner, path, i);
    }
}

/* Whether something takes the scan's rows as they are: a sink, or any step but a calc. */
static bool is_read_whole(const struct planner *planner, const struct step *scan)
{
    for (uint32_t i = 0; i < scan->reader_count; i++) {
        if (scan->readers[i]->class != &CALC_STEP)
            return true;
    }
    for (uint32_t i = 0; i < planner->sink_count; i++) {
        for (uint32_t branch = 0; branch < planner->sinks[i]->branch_count; branch++) {
            if (planner->sinks[i]->branches[branch] == scan)
                return true;
        }
    }
    return false;
}

static struct need *collect_needs(struct arena *arena, const struct step *scan, bool whole)
{
    const struct source *source = scan->own;
    struct need *needs = ARENA_NEW(arena, struct need, step_width(scan));
    for (uint32_t i = 0; i < step_width(scan); i++) {
        needs[i].whole = whole;
        needs[i].indivisible = i >= source->table->definition.physical->field_count;
    }
    for (uint32_t i = 0; !whole && i < scan->reader_count; i++) {
        const struct step *calc = scan->readers[i];
        mark_needs(arena, needs, calc->condition);
        for (uint32_t output = 0; output < step_width(calc); output++)
            mark_needs(arena, needs, calc->outputs[output]);
    }
    return needs;
}

/* Fills in the paths, the row and the watermark, and returns the row's type. */
static const struct type *plan_row(struct arena *arena, const struct step *scan, struct need *needs)
{
    struct source *source = scan->own;
    const struct catalog_table *table = source->table;
    struct scan_spec *spec = &source->spec;
    const struct expr *time = NULL, *watermark = NULL;
    if (table->time_column != NO_COLUMN) {
        time = table->columns[table->time_column];
        watermark = expr_substitute(arena, table->watermark, table_columns(arena, table));
    }
    /* A row without its key is a bad one, whatever the query reads. */
    for (uint32_t i = 0; i < table->definition.primary_key.count; i++)
        needs[table->definition.primary_key.indexes[i]].whole = true;
    mark_needs(arena, needs, time);
    mark_needs(arena, needs, watermark);
    struct paths paths = {0};
    for (uint32_t i = 0; i < stored_count(table); i++)
        add_paths(arena, &paths, &needs[i], scan->schema->fields[i], (struct field_path){0}, i);
    spec->path_count = paths.count;
    spec->paths = paths.items;
    spec->row.input = type_row(arena, paths.fields, paths.count);

    const struct expr **outputs = expr_columns(arena, spec->row.input, 1);
    spec->time_column = NO_COLUMN;
    if (time && computes_time(table)) {
        spec->time_column = needs[stored_count(table)].column = paths.count;
        outputs[paths.count] = over_row(arena, needs, time);
        *ARENA_APPEND(arena, paths.fields, paths.field_count) =
            table->schema->fields[table->time_column];
    } else if (time) {
        spec->time_column = needs[time->column].column;
    }
    spec->watermark = over_row(arena, needs, watermark);
    spec->row.outputs = outputs;
    spec->row.output_count = paths.field_count;
    return type_row(arena, paths.fields, paths.field_count);
}

static void read_row(struct arena *arena, struct step *calc, struct need *needs)
{
    const struct expr **outputs = ARENA_NEW(arena, const struct expr *, step_width(calc));
    for (uint32_t i = 0; i < step_width(calc); i++)
        outputs[i] = over_row(arena, needs, calc->outputs[i]);
    calc->outputs = outputs;
    calc->condition = over_row(arena, needs, calc->condition);
}

/* The scan does the work of its only reader, which is left with nothing to do. */
static void absorb_reader(struct arena *arena, struct step *scan)
{
    struct step *calc = scan->readers[0];
    scan->schema = calc->schema;
    scan->condition = calc->condition;
    scan->outputs = calc->outputs;
    calc->condition = NULL;
    calc->outputs = expr_columns(arena, calc->schema, 0);
}

/* The scan gives the columns of its row that any reader uses. */
static void serve_readers(struct arena *arena, struct step *scan, const struct type *row)
{
    bool *read = ARENA_NEW(arena, bool, row->field_count);
    for (uint32_t i = 0; i < scan->reader_count; i++)
        step_mark_reads(scan->readers[i], NULL, read);
    const uint32_t *places = step_give_columns(arena, scan, row, read);
    for (uint32_t i = 0; i < scan->reader_count; i++)
        step_remap(arena, scan->readers[i], places);
}

/* A temporal join reads past the NORMALIZE, and must never see a placeholder. */
static void plan_placeholders(struct arena *arena, const struct step *scan)
{
    struct source *source = scan->own;
    for (uint32_t i = 0; i < scan->reader_count; i++) {
        if (scan->readers[i]->class != &NORMALIZE_STEP)
            return;
    }
    if (source->traits.changelog == CHANGELOG_UPSERT)
        source->placeholder = table_placeholder(arena, &source->table->definition);
    source->spec.keeps_placeholders = source->placeholder.size > 0;
    for (uint32_t i = 0; i < scan->reader_count; i++)
        scan->readers[i]->rejects = source->spec.keeps_placeholders;
}

static void finish(struct planner *planner, struct step *scan)
{
    struct arena *arena = planner->arena;
    struct source *source = scan->own;
    struct scan_spec *spec = &source->spec;
    plan_placeholders(arena, scan);
    bool whole = is_read_whole(planner, scan);
    struct need *needs = collect_needs(arena, scan, whole);
    const struct type *row = plan_row(arena, scan, needs);

    for (uint32_t i = 0; !whole && i < scan->reader_count; i++)
        read_row(arena, scan->readers[i], needs);
    if (whole)
        scan->outputs = expr_columns(arena, row, 0);
    else if (scan->reader_count == 1 && !calc_reads_watermark(scan->readers[0]) &&
             !calc_is_paced(scan->readers[0]))
        absorb_reader(arena, scan);
    else
        serve_readers(arena, scan, row);
    if (spec->watermark && planner->is_batch)
        spec->watermark = expr_null(arena, spec->watermark->type);
    spec->row.bad_rows = planner->bad_rows;
    spec->row.zone = source->settings.zone;
    spec->output = step_calc_spec(planner, scan, row);
    spec->output.zone = source->settings.zone;
    scan->lineage.operands = stored_exprs(arena, spec->row.outputs, spec->row.output_count,
                                          schema_names(arena, spec->row.input));
}

/* A change event's old row comes with the metadata of the change, not with what it once had. */
static void check_metadata(struct planner *planner, const struct step *scan, struct demand demand)
{
    struct source *source = scan->own;
    const struct table_definition *table = &source->table->definition;
    source->spec.feeds_state = true;
    source->spec.retracts_with_own_time |=
        computes_time(source->table) && demand.exact[step_width(scan) - 1];
    for (uint32_t m = 0; m < table->metadata_count; m++) {
        bool is_exact = demand.exact[table->physical->field_count + m];
        source->spec.retracts_with_own_time |= is_exact && IS_ANY(table->metadata[m].key, "op_ts");
        if (is_exact && IS_ANY(table->metadata[m].key, "row_kind"))
            refuse_retractions(planner,
                               arena_printf(planner->arena,
                                            "column '%s' is the kind of each change",
                                            table->metadata[m].name),
                               scan, "send it straight to a sink");
        if (is_exact &&
            IS_ANY(table->metadata[m].key, "offset", "timestamp", "value.ingestion-timestamp",
                   "value.source.timestamp", "value.source.properties"))
            refuse_retractions(planner,
                               arena_printf(planner->arena,
                                            "column '%s' differs from event to event",
                                            table->metadata[m].name),
                               scan, "give the table a PRIMARY KEY");
    }
}

static void protect(struct planner *planner, struct step *scan, struct demand demand)
{
    if (scan->updater && demand.of_state)
        check_metadata(planner, scan, demand);
    const struct source *source = scan->own;
    const struct catalog_table *table = source->table;
    const struct expr *call =
        table->time_column == NO_COLUMN ? NULL : find_volatile(table->columns[table->time_column]);
    if (call && scan->updater && !demand.of_versions && demand.exact[step_width(scan) - 1])
        refuse_volatile(planner, call, "a column of event time", scan,
                        "give the table a PRIMARY KEY, or compute the column from the record");
}

static bool names_a_secret(const char *key)
{
    while (*key && !secret_word_starts(slice_of(key)))
        key++;
    return *key;
}

/* A meaning does not name a server, so only all the options tell a table from its like. */
static uint32_t hash_options(struct arena *arena, struct options options)
{
    uint64_t sum = 0;
    for (const struct option_pair *pair = options.pairs; pair < options.pairs + options.count;
         pair++) {
        if (!names_a_secret(pair->key))
            sum += stored_hash(text_join(arena, pair->key, "=", pair->value));
    }
    return (uint32_t)sum;
}

static void identify(struct meaning *meaning, const struct step *scan)
{
    const struct source *source = scan->own;
    const char *name = source->table->definition.name;
    identity_add_name(meaning->arena, &scan->node->identity.sources, name);
    bytes_printf(&meaning->text, "Source %s: %s", name, source->traits.meaning);
    size_t named_size = meaning->text.size;
    const struct scan_spec *spec = &source->spec;
    for (uint32_t p = 0; source->traits.keeps_rows && p < spec->path_count; p++) {
        const struct field *field = &spec->row.input->fields[p];
        if (spec->paths[p].indexes[0] < spec->table->physical->field_count)
            bytes_printf(&meaning->text, "%s %s %s", p ? "," : "; keeps", field->name,
                         type_name(meaning->arena, field->type));
    }
    if (source->traits.keeps_rows && scan_reads_metadata(spec, "op_ts"))
        bytes_append_text(&meaning->text, "; with op_ts");
    scan->node->identity.outline.meaning = arena_printf(
        meaning->arena, "Source #%08x%s", hash_options(meaning->arena, spec->table->options),
        bytes_text(&meaning->text) + named_size);
}

static const char *explain(struct arena *arena, const struct step *step, const char *const *names)
{
    const struct source *source = step->own;
    const struct scan_spec *spec = &source->spec;
    names = schema_names(arena, spec->output.input);
    const char *read = stored_columns(arena, columns_first(arena, spec->path_count), names);
    const char *given = explain_outputs(arena, step, names);
    const char *text = arena_printf(arena, "reads %s", *read ? read : "no column");
    if (spec->watermark)
        text = text_join(arena, text, "; watermark ", expr_sql(arena, spec->watermark, names));
    if (step->condition)
        text = text_join(arena, text, "; where ", expr_sql(arena, step->condition, names));
    return strcmp(read, given) == 0 ? text : text_join(arena, text, "; gives ", given);
}

static void check_calc(struct planner *planner, const struct calc_spec *calc)
{
    check_reads(planner, &calc->filter, 1, calc->input);
    check_reads(planner, calc->outputs, calc->output_count, calc->input);
}

static void specify(struct planner *planner, const struct step *scan)
{
    struct source *source = scan->own;
    const struct scan_spec *spec = &source->spec;
    const struct catalog_table *table = source->table;
    const struct expr *time =
        table->time_column == NO_COLUMN ? NULL : table->columns[table->time_column];
    struct plan *plan = planner->plan;
    *ARENA_APPEND(planner->arena, plan->endpoints, plan->endpoint_count) =
        (struct plan_endpoint){&table->definition, scan->node, false, source->traits};
    plan->bounded = plan->bounded && source->traits.bounded;
    check_calc(planner, &spec->row);
    check_calc(planner, &spec->output);
    check_reads(planner, &spec->watermark, 1, spec->output.input);
    check_not_blocking(planner, spec->watermark, "a watermark");
    check_not_blocking(planner, time, "a time attribute");
    connector_plan_source(planner->arena, spec, &source->settings, scan->node, planner->error);
}

static const struct step_class SCAN_STEP = {
    .name = "Source",
    .specify = specify,
    .prune = keep_columns,
    .finish = finish,
    .protect = protect,
    .identify = identify,
    .spans_statements = true,
    .equals = step_same_own,
    .explain = explain,
};

static bool follows_instants(const struct step *step, bool *is_visited)
{
    if (is_visited[step->node->index])
        return false;
    is_visited[step->node->index] = true;
    if (step->class == &SCAN_STEP) {
        const struct catalog_table *table = ((const struct source *)step->own)->table;
        return table->time_column != NO_COLUMN &&
               table->columns[table->time_column]->type->kind == TYPE_TIMESTAMP_LTZ;
    }
    for (uint32_t i = 0; i < step->input_count; i++) {
        if (follows_instants(step->inputs[i].from, is_visited))
            return true;
    }
    return false;
}

bool step_follows_instants(struct planner *planner, const struct step *step)
{
    return follows_instants(step, ARENA_NEW(planner->arena, bool, step->node->index + 1));
}

/* Change events with a key are upserts: they may repeat, and their old rows may be missing or hold
 * only the key, so those are taken from state. */
static void allow_for_repeats(struct planner *planner, struct source *source)
{
    const struct table_definition *table = &source->table->definition;
    if (source->traits.changelog != CHANGELOG_RETRACT || source->traits.keeps_rows ||
        !(table->primary_key.count || source->settings.cdc_events_duplicate))
        return;
    source->traits.changelog = CHANGELOG_UPSERT;
    if (!table->primary_key.count)
        planner_fail(planner,
                     "%s: table '%s' needs a PRIMARY KEY, as "
                     "table.exec.source.cdc-events-duplicate is set",
                     table->where, table->name);
}

/* Refuses a source that may never end, and keeps the others from going idle. */
static void prepare_for_batch(struct planner *planner, struct source *source)
{
    const struct table_definition *table = &source->table->definition;
    if (!source->traits.bounded)
        planner_fail(planner,
                     "%s: table '%s' may never end, but execution.runtime-mode is batch; give "
                     "it an end, as 'scan.bounded.mode' does for Kafka, or set the mode to "
                     "streaming",
                     table->where, table->name);
    struct table_definition *plain = arena_copy(planner->arena, table, sizeof *table);
    struct option_pair *pairs = ARENA_NEW(planner->arena, struct option_pair, table->options.count);
    plain->options = (struct options){0, pairs};
    for (uint32_t i = 0; i < table->options.count; i++) {
        if (!has_prefix(table->options.pairs[i].key, WATERMARK_OPTIONS))
            pairs[plain->options.count++] = table->options.pairs[i];
    }
    source->spec.table = plain;
    source->settings.idle_timeout_ms = 0;
}

static struct source *source_of(struct planner *planner, const struct catalog_table *table)
{
    for (uint32_t i = 0; i < planner->source_count; i++) {
        if (planner->sources[i]->table == table)
            return planner->sources[i];
    }
    struct source *source = ARENA_NEW(planner->arena, struct source, 1);
    source->table = table;
    source->spec.table = &table->definition;
    source->settings = planner_connector_settings(planner);
    if (!connector_describe_source(planner->arena, &table->definition, &source->settings,
                                   &source->traits, planner->error))
        planner_escape(planner);
    allow_for_repeats(planner, source);
    if (planner->is_batch)
        prepare_for_batch(planner, source);
    *ARENA_APPEND(planner->arena, planner->sources, planner->source_count) = source;
    return source;
}

static const struct type *scan_schema(struct arena *arena, const struct catalog_table *table)
{
    struct field *fields = ARENA_NEW(arena, struct field, stored_count(table) + 1);
    uint32_t count = 0;
    for (; count < stored_count(table); count++)
        fields[count] = table_stored_column(&table->definition, count);
    if (computes_time(table))
        fields[count++] = table->schema->fields[table->time_column];
    return type_row(arena, fields, count);
}

static struct step *lower_scan(struct planner *planner, const struct relation *relation)
{
    const struct catalog_table *table = relation->scan.table;
    struct source *source = source_of(planner, table);
    source->settings.feeds_insert |= planner->statement->sink != NULL;
    const struct expr **columns = table_columns(planner->arena, table);
    struct column_list key = table->definition.primary_key;
    struct step *step = step_new(planner, &SCAN_STEP, scan_schema(planner->arena, table));
    step->own = source;
    step->subject = table->definition.name;
    step->rejects = true;
    step->bounded = source->traits.bounded;
    step->updater = source->traits.changelog == CHANGELOG_APPEND ? NULL : step;
    step->is_unique = key.count > 0;
    step->unique_key = key;
    if (table->time_column != NO_COLUMN)
        step->traits[columns[table->time_column]->column].time = ATTRIBUTE_EVENT_TIME;
    if (source->traits.changelog == CHANGELOG_UPSERT) {
        step = step_extend(planner, &NORMALIZE_STEP, step, step->schema);
        step->own = source;
        step_key_input(&step->inputs[0], key);
        step->inputs[0].takes_upserts = true;
        step->is_unique = true;
        step->unique_key = key;
    }
    return step_calc(planner, step, NULL, columns, table->schema->field_count, relation->schema);
}

static bool is_bounded(struct planner *planner, const struct relation *relation)
{
    return source_of(planner, relation->scan.table)->traits.bounded;
}

const struct relation_class SCAN_RELATION = {lower_scan, .is_bounded = is_bounded};
