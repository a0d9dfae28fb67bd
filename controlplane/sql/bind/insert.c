/* Fits a query to a sink's columns. */
#include "controlplane/sql/bind/catalog.h"

/* What goes into one of the sink's declared columns. */
struct filling {
    const struct expr *expr;
    struct span span;
};

static bool is_written(const struct column_clause *column)
{
    return column->kind != COLUMN_COMPUTED && !column->is_virtual;
}

static uint32_t find_target(struct binder *binder, const struct catalog_entry *sink,
                            const struct filling *fillings, struct name name)
{
    const struct table_clause *clause = &sink->clause;
    uint32_t i = table_get_column(binder, clause, name,
                                  arena_printf(binder->arena, "table '%s'", sink->name));
    if (!is_written(&clause->columns[i]))
        binder_fail(binder, name.span, "column '%s' is %s, so it cannot be written", name.text,
                    clause->columns[i].is_virtual ? "VIRTUAL" : "computed");
    if (fillings[i].expr)
        binder_fail(binder, name.span, "column '%s' is given twice", name.text);
    return i;
}

static void fill_static_partition(struct binder *binder, const struct catalog_entry *sink,
                                  const struct statement *statement, struct filling *fillings)
{
    struct names keys = sink->clause.partition_key;
    for (uint32_t i = 0; i < statement->static_columns.count; i++) {
        struct name name = statement->static_columns.items[i];
        uint32_t target = find_target(binder, sink, fillings, name), key = 0;
        while (key < keys.count && strcmp(keys.items[key].text, name.text) != 0)
            key++;
        if (key == keys.count)
            binder_fail(binder, name.span, "table '%s' is not PARTITIONED BY '%s'", sink->name,
                        name.text);
        const struct term *term = statement->static_values.items[i];
        const struct expr *value = bind_constant(binder, "a partition's value", term);
        fillings[target] = (struct filling){
            binder_cast(binder, term->span, value, sink->clause.columns[target].type), term->span};
    }
}

static void fill_from_query(struct binder *binder, const struct catalog_entry *sink,
                            struct names columns, const struct query_result *query,
                            struct filling *fillings)
{
    const struct table_clause *clause = &sink->clause;
    bool listed = columns.count > 0;
    for (uint32_t i = 0; !listed && i < clause->column_count; i++) {
        if (is_written(&clause->columns[i]) && !fillings[i].expr)
            *ARENA_APPEND(binder->arena, columns.items, columns.count) = clause->columns[i].name;
    }
    uint32_t given = query->exprs.count;
    if (given != columns.count) {
        error_set(binder->error, "the query has %u column%s, but %s '%s' has %u: ", given,
                  given == 1 ? "" : "s", listed ? "the list for table" : "table", sink->name,
                  columns.count);
        if (given < columns.count)
            error_append(binder->error, "nothing is given for '%s'", columns.items[given].text);
        else
            error_append(binder->error, "'%s' has nowhere to go", query->names[columns.count].text);
        binder_fail_at(binder, query->names[MIN(given - 1, columns.count)].span);
    }
    for (uint32_t i = 0; i < given; i++)
        fillings[find_target(binder, sink, fillings, columns.items[i])] =
            (struct filling){query->exprs.items[i], query->names[i].span};
}

static const struct expr *fit(struct binder *binder, const struct catalog_entry *sink,
                              const struct field *field, struct filling filling, struct span span)
{
    if (!filling.expr && field->type->not_null)
        binder_fail(binder, span, "column '%s' of table '%s' is NOT NULL, so it needs a value",
                    field->name, sink->name);
    if (!filling.expr)
        return expr_null(binder->arena, field->type);
    /* The sink is what enforces NOT NULL. */
    const struct type *from = filling.expr->type;
    const struct type *to = type_with_not_null(binder->arena, field->type, from->not_null);
    struct error refusal = {0};
    const struct expr *cast = expr_cast(&binder->context, filling.expr, to, CAST_IMPLICIT,
                                        binder_where(binder, filling.span), &refusal);
    if (!cast)
        binder_fail(binder, filling.span,
                    "column '%s' of table '%s' is %.400s, but the query gives %.400s; add a CAST, "
                    "or check the order of the columns",
                    field->name, sink->name, type_name(binder->arena, to),
                    type_name(binder->arena, from));
    return cast;
}

struct relation *bind_insert(struct binder *binder, const struct catalog_entry *sink,
                             const struct statement *statement, struct names columns,
                             struct query_result query)
{
    const struct table_clause *clause = &sink->clause;
    if (clause->distribution.size)
        binder_fail(binder, clause->distribution,
                    "no connector writes into buckets, so this table can only be read; remove "
                    "DISTRIBUTED to insert into it");
    struct filling *fillings = ARENA_NEW(binder->arena, struct filling, clause->column_count);
    fill_static_partition(binder, sink, statement, fillings);
    fill_from_query(binder, sink, columns, &query, fillings);

    struct query_result rows = {query.flow, query.span};
    for (enum column_kind kind = COLUMN_PHYSICAL; kind <= COLUMN_METADATA; kind++) {
        for (uint32_t i = 0; i < clause->column_count; i++) {
            const struct field *field = &sink->table->schema->fields[i];
            if (clause->columns[i].kind == kind && is_written(&clause->columns[i]))
                result_add(binder, &rows,
                           fit(binder, sink, field, fillings[i], path_span(statement->path)),
                           (struct name){field->name, fillings[i].span});
        }
    }
    return result_compute(binder, rows).flow.relation;
}

void bind_overwrite(struct binder *binder, const struct catalog_entry *sink,
                    const struct statement *statement, struct bound_statement *bound)
{
    const struct option_pair *name =
        options_pair(bound->sink->definition.options, NULL, "connector");
    const struct connector *connector = name ? connector_named(name->value) : NULL;
    if (connector && !connector->can_overwrite)
        binder_fail(binder, bound->span,
                    "INSERT OVERWRITE replaces files, but table '%s' has the connector '%s'; write "
                    "INSERT INTO",
                    sink->name, connector->name);
    bound->overwrites = true;
    struct names keys = sink->clause.partition_key;
    if (!keys.count || statement->static_columns.count < keys.count)
        return;
    struct filling *fillings = ARENA_NEW(binder->arena, struct filling, sink->clause.column_count);
    fill_static_partition(binder, sink, statement, fillings);
    const struct expr **values = ARENA_NEW(binder->arena, const struct expr *, keys.count);
    for (uint32_t i = 0; i < keys.count; i++) {
        struct filling filling =
            fillings[table_get_column(binder, &sink->clause, keys.items[i], sink->name)];
        if (filling.expr->kind != EXPR_LITERAL)
            binder_fail(binder, filling.span,
                        "the partition that INSERT OVERWRITE names must be a valid constant; to "
                        "compute it, select it as a column");
        values[i] = filling.expr;
    }
    bound->partition = values;
}
