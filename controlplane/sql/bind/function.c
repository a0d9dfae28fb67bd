/* The functions that a script loads from plugins, and their calls. */
#include <ctype.h>
#include <libgen.h>

#include "controlplane/sql/bind/catalog.h"
#include "controlplane/sql/parse/parser.h"
#include "operators/expression/kernel.h"

/* What loading one counts for against limits.script-size. */
#define LOAD_COST_BYTES 4096

/* The link to a function, or to the end of the list. As in Flink, case does not matter. */
static struct function_entry **find_link(struct binder *binder, const char *name)
{
    struct function_entry **link = &binder->catalog->functions;
    for (; *link && strcasecmp((*link)->plugin.name, name) != 0; link = &(*link)->next)
        binder_spend(binder, 1);
    return link;
}

struct plugin *function_find(struct binder *binder, const char *name)
{
    struct function_entry *entry = *find_link(binder, name);
    if (entry && entry->foreign.size)
        binder_fail(binder, entry->foreign,
                    "the script calls %s, but weir cannot run a Java, Scala or Python function; "
                    "write it in C against weir.h, and load it with AS 'symbol' LANGUAGE C USING "
                    "LIBRARY 'file.so'",
                    entry->plugin.name);
    return entry ? &entry->plugin : NULL;
}

void function_offer_names(const struct binder *binder, struct suggestion *suggestion)
{
    for (const struct function_entry *entry = binder->catalog->functions; entry;
         entry = entry->next)
        suggestion_offer(suggestion, entry->plugin.name);
}

/* The planner knows the built-in functions by their names, so none may be hidden. */
static const char *upper_name_of(struct binder *binder, struct name name)
{
    char *upper = arena_strdup(binder->arena, name.text);
    for (char *c = upper; *c; c++) {
        if (!isalpha((unsigned char)*c) &&
            (c == upper || (*c != '_' && !isdigit((unsigned char)*c))))
            binder_fail(binder, name.span,
                        "a function's name is a letter, and then letters, digits and '_'");
        *c = (char)toupper((unsigned char)*c);
    }
    if (scalar_function_exists(upper) || aggregate_exists(upper) || function_needs_over(upper) ||
        IS_ANY(upper, "CAST", "TRY_CAST", "TUMBLE", "HOP", "CUMULATE", "SESSION", "UNNEST",
               "GROUPING", "CURRENT_DATABASE"))
        binder_fail(binder, name.span, "%s is a built-in function; choose another name", upper);
    return upper;
}

static const struct type *read_declaration(struct binder *binder, const struct statement *statement,
                                           const char *member, const char *text, bool is_list)
{
    struct script script = {arena_printf(binder->arena, "%s.%s", statement->symbol.text, member),
                            slice_of(text ? text : "")};
    struct parser parser = {binder->arena, .depth_limit = binder->depth_limit,
                            .column_limit = binder->column_limit};
    const struct type *type = lexer_start(&parser.lexer, &script, binder->error)
                                  ? parser_read_declaration(&parser, is_list, binder->error)
                                  : NULL;
    if (!type) {
        error_prefix(binder->error, "%s: ", binder_where(binder, statement->symbol.span));
        longjmp(*binder->escape, 1);
    }
    for (uint32_t i = 0; i < (is_list ? type->field_count : 1); i++) {
        const struct type *part = is_list ? type->fields[i].type : type;
        if (!plugin_takes_type(part))
            binder_fail(binder, statement->symbol.span,
                        "%s has the type %s; a plugin's types are not nested, are nullable, have "
                        "no length, and go up to DECIMAL(18, s) and TIMESTAMP(6)",
                        script.name, type_full_name(binder->arena, part));
    }
    return type;
}

void function_create(struct binder *binder, const struct statement *statement)
{
    struct name name = statement->path.items[0];
    struct function_entry **link = find_link(binder, name.text);
    if (*link && !statement->replace && statement->lenient)
        return;
    if (*link && !statement->replace)
        binder_fail(binder, name.span, "function '%s' already exists, from %s", name.text,
                    (*link)->plugin.where);
    binder_spend(binder, LOAD_COST_BYTES);
    struct function_entry *entry = ARENA_NEW(binder->arena, struct function_entry, 1);
    struct plugin *plugin = &entry->plugin;
    *plugin =
        (struct plugin){name.text, binder_where(binder, name.span), upper_name_of(binder, name)};
    entry->next = *link ? (*link)->next : NULL;
    binder->catalog->version++;
    if (!statement->library.text) {
        entry->foreign = statement->symbol.span;
        *link = entry;
        return;
    }
    const char *folder = dirname(arena_strdup(binder->arena, binder->script->name));
    if (!plugin_load(binder->arena, plugin, statement->library.text, statement->symbol.text,
                     strcmp(binder->script->name, "/dev/stdin") == 0 ? "." : folder, binder->error))
        binder_fail_at(binder, span_through(statement->symbol.span, statement->library.span));
    const struct weir_function *function = &plugin->function;
    plugin->arguments = read_declaration(binder, statement, "arguments", function->arguments, true);
    plugin->input = read_declaration(binder, statement, "input", function->input, true);
    plugin->result =
        read_declaration(binder, statement, "result", function->result, !function->scalar);
    if (function->table && !plugin->result->field_count)
        binder_fail(binder, statement->symbol.span, "%s must declare a column in its `result`",
                    statement->symbol.text);
    *link = entry;
}

void function_drop(struct binder *binder, const struct statement *statement)
{
    struct name name = statement->path.items[0];
    struct function_entry **link = find_link(binder, name.text);
    if (!*link && !statement->lenient)
        binder_fail(binder, name.span, "unknown function '%s'", name.text);
    if (*link)
        *link = (*link)->next;
    binder->catalog->version++;
}

/* "score(amount DOUBLE, shop STRING)" */
static const char *usage_of(struct binder *binder, const struct plugin *plugin)
{
    const char *text = plugin->function.process ? "TABLE t PARTITION BY key" : "";
    for (uint32_t i = 0; i < plugin->arguments->field_count; i++) {
        const struct field *field = &plugin->arguments->fields[i];
        text = arena_printf(binder->arena, "%s%s%s %s", text, *text ? ", " : "", field->name,
                            type_name(binder->arena, field->type));
    }
    return arena_printf(binder->arena, "%s(%s)", plugin->name, text);
}

/* Whether `to` holds every value of an expression, or comes as near as floating point can. */
static bool fits(const struct expr *expr, const struct type *to)
{
    const struct type *from = expr->type;
    bool is_number = expr_is_constant(expr) && type_is_integer(from);
    if (from->kind == TYPE_NULL)
        return true;
    if (type_is_integer(to))
        return is_number ? integer_wrap(to, expr->literal.i64) == expr->literal.i64
                         : type_is_integer(from) && from->kind <= to->kind;
    if (type_is_floating(to))
        return type_is_numeric(from) && (from->kind != TYPE_DOUBLE || to->kind == TYPE_DOUBLE);
    if (to->kind == TYPE_DECIMAL && (from->kind == TYPE_DECIMAL || type_is_integer(from))) {
        struct type exact = type_as_decimal(from);
        if (is_number) {
            exact.precision = 0;
            for (int64_t rest = expr->literal.i64; rest; rest /= 10)
                exact.precision++;
        }
        return exact.scale <= to->scale &&
               exact.precision - exact.scale <= to->precision - to->scale;
    }
    if (type_is_string(to) || type_is_binary(to))
        return type_is_string(to) ? type_is_string(from) : type_is_binary(from);
    return from->kind == to->kind && (!type_is_timestamp(to) || from->precision <= to->precision);
}

static const struct expr *convert(struct binder *binder, const struct plugin *plugin,
                                  const struct field *declared, const struct expr *expr,
                                  struct span span)
{
    if (!fits(expr, declared->type))
        binder_fail(binder, span, "%s takes '%s' as %s, but this is %s; CAST it", plugin->name,
                    declared->name, type_name(binder->arena, declared->type),
                    type_name(binder->arena, expr->type));
    return binder_cast(binder, span, expr, declared->type);
}

const struct expr *bind_plugin_call(struct binder *binder, const struct clause *clause,
                                    struct plugin *plugin, const struct term *term)
{
    if (plugin->function.process)
        binder_fail(binder, term->span, "%s is a process function, so it goes in FROM: %s",
                    plugin->name, usage_of(binder, plugin));
    if (plugin->function.table)
        binder_fail(binder, term->span,
                    "%s is a table function, so it goes in FROM: LATERAL TABLE(%s)", plugin->name,
                    usage_of(binder, plugin));
    if (term->call.distinct || term->call.filter || term->call.over)
        binder_fail(binder, term->span,
                    "%s is not an aggregate, so it takes no DISTINCT, FILTER or OVER",
                    plugin->name);
    if (term->args.count != plugin->arguments->field_count)
        binder_fail(binder, term->span, "%s cannot take %u argument%s; it is used as %s",
                    plugin->name, term->args.count, term->args.count == 1 ? "" : "s",
                    usage_of(binder, plugin));
    struct expr_list args = {0};
    for (uint32_t i = 0; i < term->args.count; i++) {
        const struct term *arg = term->args.items[i];
        expr_list_add(binder, &args,
                      convert(binder, plugin, &plugin->arguments->fields[i],
                              bind_term(binder, clause, arg), arg->span));
    }
    const struct expr *call = plugin_call(binder->arena, plugin, args.items,
                                          binder_where(binder, term->span), binder->error);
    if (!call)
        binder_fail_at(binder, term->span);
    return call;
}

static const struct plugin *process_function(struct binder *binder, const struct from_item *item)
{
    struct name name = item->process->function;
    const struct plugin *plugin = function_find(binder, name.text);
    if (!plugin) {
        struct suggestion best = suggestion_for(name.text);
        function_offer_names(binder, &best);
        error_set(binder->error,
                  "the table function '%s' is not supported; there are TUMBLE, HOP, CUMULATE, "
                  "SESSION, UNNEST, and those of CREATE FUNCTION",
                  name.text);
        binder_fail_suggesting(binder, name.span, &best);
    }
    if (!plugin->function.process)
        binder_fail(binder, name.span, "%s is a scalar function, so it cannot go in FROM",
                    plugin->name);
    if (!item->process->input)
        binder_fail(binder, item->span, "%s needs a table; it is used as %s", plugin->name,
                    usage_of(binder, plugin));
    return plugin;
}

/* By position or by name. They are over `row`, or are constants if that is NULL. */
static const struct expr *const *bind_arguments(struct binder *binder, const struct plugin *plugin,
                                                const struct from_item *item,
                                                const struct clause *row)
{
    const struct process_clause *clause = item->process;
    const struct field *fields = plugin->arguments->fields;
    uint32_t count = plugin->arguments->field_count;
    const struct expr **args = ARENA_NEW(binder->arena, const struct expr *, count);
    for (uint32_t i = 0; i < clause->arguments.count; i++) {
        struct name name = clause->names.items[i];
        const struct term *term = clause->arguments.items[i];
        uint32_t at = name.text ? 0 : i;
        while (name.text && at < count && strcmp(fields[at].name, name.text) != 0)
            at++;
        if (at >= count)
            binder_fail(binder, name.span, "%s has no such parameter; it is used as %s",
                        plugin->name, usage_of(binder, plugin));
        if (args[at])
            binder_fail(binder, name.span, "'%s' is given twice", fields[at].name);
        const char *what = arena_printf(binder->arena, "'%s' of %s", fields[at].name, plugin->name);
        args[at] = convert(binder, plugin, &fields[at],
                           row ? bind_term(binder, row, term) : bind_constant(binder, what, term),
                           term->span);
        if (!row && args[at]->kind != EXPR_LITERAL)
            binder_fail(binder, term->span, "%s must be a constant", what);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!args[i])
            binder_fail(binder, item->span, "%s needs its '%s' argument; it is used as %s",
                        plugin->name, fields[i].name, usage_of(binder, plugin));
    }
    return args;
}

bool calls_table_function(struct binder *binder, const struct from_item *item)
{
    const struct plugin *plugin =
        item->kind == FROM_PROCESS ? function_find(binder, item->process->function.text) : NULL;
    return plugin && plugin->function.table;
}

const struct expr *bind_table_call(struct binder *binder, const struct clause *clause,
                                   const struct from_item *item)
{
    const struct process_clause *call = item->process;
    struct plugin *plugin = function_find(binder, call->function.text);
    if (call->input || call->time || call->uid)
        binder_fail(binder, item->span,
                    "%s is a table function, so it takes no table, on_time or uid; it is used as "
                    "LATERAL TABLE(%s)",
                    plugin->name, usage_of(binder, plugin));
    const struct expr *rows =
        plugin_call(binder->arena, plugin, bind_arguments(binder, plugin, item, clause),
                    binder_where(binder, item->span), binder->error);
    if (!rows)
        binder_fail_at(binder, item->span);
    return rows;
}

static struct expr_list bind_input_columns(struct binder *binder, const struct plugin *plugin,
                                           const struct scope *input, struct span span)
{
    struct expr_list columns = {0};
    for (uint32_t i = 0; i < plugin->input->field_count; i++) {
        const struct field *field = &plugin->input->fields[i];
        const struct scope_column *column =
            scope_find(binder, input, (struct name){field->name, span});
        if (!column)
            binder_fail(binder, span,
                        "%s reads a column '%s' (%s), which this table lacks; pass a query that "
                        "gives it",
                        plugin->name, field->name, type_name(binder->arena, field->type));
        expr_list_add(binder, &columns,
                      convert(binder, plugin, field,
                              expr_column(binder->arena, column->id, column->type), span));
    }
    return columns;
}

static const struct type *process_schema(struct binder *binder, const struct relation *pattern,
                                         const struct flow *flow)
{
    const struct plugin *plugin = pattern->process.use->plugin;
    const struct field *inputs = flow->relation->schema->fields;
    struct field *fields = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; i < pattern->key.count; i++)
        *ARENA_APPEND(binder->arena, fields, count) = inputs[pattern->key.indexes[i]];
    for (uint32_t i = 0; i < plugin->result->field_count; i++)
        *ARENA_APPEND(binder->arena, fields, count) = plugin->result->fields[i];
    if (pattern->process.time_column != NO_COLUMN)
        *ARENA_APPEND(binder->arena, fields, count) = (struct field){
            "rowtime",
            type_with_not_null(binder->arena,
                               type_of(inputs[pattern->process.time_column].type->kind), true)};
    binder_check_columns(binder, count, pattern->span);
    /* As in Flink, a second column called id becomes id0. */
    for (uint32_t i = 0; i < count; i++) {
        const char *name = fields[i].name;
        binder_spend(binder, i / 16);
        for (uint32_t other = 0, suffix = 0; other < i;) {
            if (strcmp(fields[other++].name, fields[i].name) == 0) {
                fields[i].name = arena_printf(binder->arena, "%s%u", name, suffix++);
                other = 0;
            }
        }
    }
    return type_row(binder->arena, fields, count);
}

struct scope bind_process(struct binder *binder, const struct scope *parent,
                          const struct from_item *item)
{
    const struct process_clause *call = item->process;
    const struct plugin *plugin = process_function(binder, item);
    struct plugin_use use = {plugin, binder_where(binder, call->function.span),
                             bind_arguments(binder, plugin, item, NULL), call->uid};
    /* Its state is by key alone, so its table cannot depend on a row of an enclosing query. */
    struct scope input = bind_from(binder, NULL, call->input, (struct hint_list){0});
    struct clause clause = {"PARTITION BY", &input};
    struct expr_list key = bind_terms(binder, &clause, call->partition);
    struct expr_list columns = bind_input_columns(binder, plugin, &input, call->input->span);
    const struct expr *time = call->time ? bind_term(binder, &clause, call->time) : NULL;
    if (time && !type_is_timestamp(time->type))
        binder_fail(binder, call->time->span,
                    "on_time needs a timestamp column that has a WATERMARK, but this is %s",
                    type_name(binder->arena, time->type));

    struct flow flow = input.flow;
    struct relation pattern = {&PROCESS_RELATION, .span = item->span};
    pattern.process.use = arena_copy(binder->arena, &use, sizeof use);
    pattern.key = (struct column_list){key.count, flow_compute(binder, &flow, key, item->span)};
    pattern.process.columns =
        (struct column_list){columns.count, flow_compute(binder, &flow, columns, item->span)};
    pattern.process.time_column =
        time ? flow_compute_one(binder, &flow, time, item->span) : NO_COLUMN;
    pattern.schema = process_schema(binder, &pattern, &flow);
    flow = flow_make(binder, pattern, &flow, 1, NULL);
    return scope_of_flow(binder, parent, flow, flow_width(&flow), NULL);
}
