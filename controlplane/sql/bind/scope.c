/* Finds what a name stands for. Names are case-sensitive. */
#include "controlplane/sql/bind/binder.h"

/* A column may follow a catalog, a database and a table. */
#define MAX_QUALIFIERS 3

struct scope scope_of_flow(struct binder *binder, const struct scope *parent, struct flow flow,
                           uint32_t count, const char *table)
{
    struct scope scope = {parent, flow, .count = count,
                          .columns = ARENA_NEW(binder->arena, struct scope_column, count)};
    const struct field *fields = flow.relation->schema->fields;
    for (uint32_t i = 0; i < count; i++)
        scope.columns[i] =
            (struct scope_column){table, fields[i].name, flow.ids[i], fields[i].type};
    return scope;
}

static bool is_of_table(const struct scope_column *column, const char *table)
{
    return table ? column->table && strcmp(column->table, table) == 0 : !column->qualified_only;
}

static bool has_table(const struct scope *scope, const char *table)
{
    for (uint32_t i = 0; i < scope->count; i++) {
        if (is_of_table(&scope->columns[i], table))
            return true;
    }
    return false;
}

static const struct scope_column *find_column(struct binder *binder, const struct scope *scope,
                                              const char *table, struct name name)
{
    const struct scope_column *found = NULL;
    binder_spend(binder, scope->count / 256);
    for (uint32_t place = 0; place < scope->count; place++) {
        const struct scope_column *column = &scope->columns[place];
        if (strcmp(column->name, name.text) != 0 || !is_of_table(column, table))
            continue;
        if (found && found->table && column->table && !is_of_table(column, found->table))
            binder_fail(binder, name.span, "column '%s' is ambiguous; write %s.%s or %s.%s",
                        name.text, found->table, name.text, column->table, name.text);
        if (found)
            binder_fail(binder, name.span,
                        "column '%s' is ambiguous; give each table and column a name of its own",
                        name.text);
        found = column;
    }
    return found;
}

const struct scope_column *scope_find(struct binder *binder, const struct scope *scope,
                                      struct name name)
{
    return find_column(binder, scope, NULL, name);
}

/* `scope` is the one that has the column: the clause's own, or one around it. */
static const struct expr *use_column(struct binder *binder, const struct clause *clause,
                                     const struct scope *scope, const struct scope_column *column,
                                     struct span span)
{
    const struct expr *expr = expr_column(binder->arena, column->id, column->type);
    binder->facts[column->id].mention = (struct name){column->name, span};
    if (scope == clause->scope)
        return scope->grouping ? grouping_loosen(binder, scope->grouping, expr) : expr;
    const struct flow *home =
        flow_has_all(binder, &scope->flow, expr) ? &scope->flow : scope->second;
    binder->facts[column->id].home = arena_copy(binder->arena, home, sizeof *home);
    return grouping_rewrite(binder, scope->grouping, expr);
}

const struct expr *bind_field(struct binder *binder, const struct expr *row, struct name name)
{
    if (row->type->kind != TYPE_ROW)
        binder_fail(binder, name.span, "a value of type %s has no field '%s'%s",
                    type_name(binder->arena, row->type), name.text,
                    row->type->kind == TYPE_MAP     ? "; write ['key'] for an entry of a MAP"
                    : row->type->kind == TYPE_ARRAY ? "; write [1] for its first element"
                                                    : "");
    uint32_t index = type_field_index(row->type, name.text);
    if (index != NO_COLUMN)
        return CALL(binder, name.span, "FIELD", row, expr_integer(binder->arena, TYPE_INT, index));
    struct suggestion best = suggestion_for(name.text);
    for (uint32_t i = 0; i < row->type->field_count; i++)
        suggestion_offer(&best, row->type->fields[i].name);
    error_set(binder->error, "unknown field '%s' in %.300s", name.text,
              type_name(binder->arena, row->type));
    binder_fail_suggesting(binder, name.span, &best);
}

static const struct expr *find_alias(struct binder *binder, const struct clause *clause,
                                     struct name name)
{
    const struct expr *found = NULL;
    for (uint32_t i = 0; clause->aliases && i < clause->aliases->exprs.count; i++) {
        const char *alias = clause->aliases->names[i].text;
        if (!alias || strcmp(alias, name.text) != 0)
            continue;
        if (found && !expr_equal(found, clause->aliases->exprs.items[i]))
            binder_fail(binder, name.span, "'%s' is ambiguous: the select list has it twice",
                        name.text);
        found = clause->aliases->exprs.items[i];
    }
    return found ? binder_reuse(binder, found) : NULL;
}

static _Noreturn void refuse_column(struct binder *binder, const struct scope *innermost,
                                    const char *table, struct name name)
{
    struct suggestion best = suggestion_for(name.text);
    for (const struct scope *scope = innermost; scope; scope = scope->parent) {
        for (uint32_t i = 0; i < scope->count; i++) {
            if (!table || is_of_table(&scope->columns[i], table))
                suggestion_offer(&best, scope->columns[i].name);
        }
    }
    if (!table && innermost->count && innermost->columns[0].table &&
        is_of_table(&innermost->columns[innermost->count - 1], innermost->columns[0].table))
        table = innermost->columns[0].table;
    error_set(binder->error, "unknown column '%s'", name.text);
    if (table)
        error_append(binder->error, " in table '%s'", table);
    binder_fail_suggesting(binder, name.span, &best);
}

static _Noreturn void refuse_qualifier(struct binder *binder, const struct scope *scope,
                                       struct name name)
{
    struct suggestion best = suggestion_for(name.text);
    for (; scope; scope = scope->parent) {
        for (uint32_t i = 0; i < scope->count; i++) {
            if (scope->columns[i].table)
                suggestion_offer(&best, scope->columns[i].table);
            if (scope->columns[i].type->kind == TYPE_ROW)
                suggestion_offer(&best, scope->columns[i].name);
        }
    }
    error_set(binder->error, "'%s' is not a table or a column of this query", name.text);
    binder_fail_suggesting(binder, name.span, &best);
}

/* Finds the column that a path starts with in one scope, and says how many names that took. */
static const struct scope_column *find_path(struct binder *binder, const struct scope *scope,
                                            struct names path, uint32_t *used)
{
    const struct scope_column *column = NULL;
    *used = 2;
    if (path.count > 1)
        column = find_column(binder, scope, path.items[0].text, path.items[1]);
    if (column)
        return column;
    *used = 1;
    column = find_column(binder, scope, NULL, path.items[0]);
    for (uint32_t i = 2; !column && i < path.count && i <= MAX_QUALIFIERS; i++) {
        *used = i + 1;
        if (!has_table(scope, path.items[0].text))
            column = find_column(binder, scope, path.items[i - 1].text, path.items[i]);
    }
    return column;
}

const struct expr *bind_name(struct binder *binder, const struct clause *clause, struct names path)
{
    struct name first = path.items[0];
    uint32_t used = 1;
    const struct expr *expr =
        clause->aliases_first && path.count == 1 ? find_alias(binder, clause, first) : NULL;
    for (const struct scope *scope = clause->scope; scope && !expr; scope = scope->parent) {
        const struct scope_column *column = find_path(binder, scope, path, &used);
        if (column)
            expr = use_column(binder, clause, scope, column, path_span(path));
        else if (path.count > 1 && has_table(scope, first.text))
            refuse_column(binder, scope, first.text, path.items[1]);
    }
    if (!expr) {
        used = 1;
        expr = find_alias(binder, clause, first);
        if (expr && !clause->aliases_first)
            flink_note(binder->script, first.span,
                       "in Flink, %s cannot use the select list's name '%s'", clause->name,
                       first.text);
    }
    if (!expr && path.count > 1)
        refuse_qualifier(binder, clause->scope, first);
    if (!expr && strcasecmp(first.text, "PI") == 0)
        return binder_call(binder, first.span, "PI", NULL, 0);
    if (!expr)
        refuse_column(binder, clause->scope, NULL, first);
    for (; used < path.count; used++)
        expr = bind_field(binder, expr, path.items[used]);
    return expr;
}

static void bind_fields(struct binder *binder, const struct clause *clause, const struct term *star,
                        struct query_result *result)
{
    struct name last = star->path.items[star->path.count - 1];
    if (star->path.count == 1 && !scope_find(binder, clause->scope, last))
        refuse_qualifier(binder, clause->scope, last);
    const struct expr *row = bind_name(binder, clause, star->path);
    if (row->type->kind != TYPE_ROW)
        binder_fail(binder, star->span, "'%s' is %s, not a table or a ROW", last.text,
                    type_name(binder->arena, row->type));
    for (uint32_t i = 0; i < row->type->field_count; i++) {
        struct name name = {row->type->fields[i].name, star->span};
        result_add(binder, result,
                   grouping_rewrite(binder, clause->scope->grouping, bind_field(binder, row, name)),
                   name);
    }
}

void bind_star(struct binder *binder, const struct clause *clause, const struct term *star,
               struct query_result *result)
{
    const struct scope *scope = clause->scope;
    const char *table = star->path.count ? star->path.items[star->path.count - 1].text : NULL;
    if (!table && scope->count == 0)
        binder_fail(binder, star->span, "SELECT * needs a FROM");
    if (table && !has_table(scope, table)) {
        bind_fields(binder, clause, star, result);
        return;
    }
    for (uint32_t i = 0; i < scope->count; i++) {
        const struct scope_column *column = &scope->columns[i];
        if (!is_of_table(column, table))
            continue;
        const struct expr *expr = use_column(binder, clause, scope, column, star->span);
        result_add(binder, result, grouping_rewrite(binder, scope->grouping, expr),
                   (struct name){column->name, star->span});
    }
}
