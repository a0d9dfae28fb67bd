#include "controlplane/query/query.h"

#include <inttypes.h>
#include <math.h>

#include "controlplane/sql/exprs.h"
#include "dataplane/clock.h"
#include "dataplane/hash.h"
#include "dataplane/idle.h"
#include "dataplane/memory.h"
#include "operators/expression/value.h"

#define DEFAULT_ROWS 1000
/* A page ends after this long, however few rows have matched. */
#define PAGE_NS (50 * NS_PER_MS)
/* A worker that has not answered by then may be asleep. */
#define WAKE_NS (200 * NS_PER_US)
#define PATIENCE_NS (5 * NS_PER_SECOND)

static bool check_fields(const json_t *request, struct error *error)
{
    static const struct {
        const char *name, *kind;
        json_type type;
    } FIELDS[] = {{"table", "a string", JSON_STRING},
                  {"where", "an object of columns and their values", JSON_OBJECT},
                  {"limit", "a whole number", JSON_INTEGER},
                  {"cursor", "a string", JSON_STRING}};
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)request, name, value)
    {
        size_t i = 0;
        while (i < COUNT_OF(FIELDS) && strcmp(FIELDS[i].name, name) != 0)
            i++;
        if (i == COUNT_OF(FIELDS))
            return error_set(
                error, "unknown field '%.64s'; there are table, where, limit and cursor", name);
        if (!json_is_null(value) && json_typeof(value) != FIELDS[i].type)
            return error_set(error, "'%s' must be %s", name, FIELDS[i].kind);
    }
    return json_is_string(json_object_get(request, "table")) ||
           error_set(error, "'table' must name a table that the job writes");
}

/* As CAST reads it, but with no digit lost. */
static bool read_value(struct query *self, const struct field *field, const json_t *given,
                       struct value *value)
{
    struct arena *arena = &self->arena;
    struct error *error = &self->error;
    *value = VALUE_NULL;
    if (json_is_null(given))
        return true;
    if (type_is_nested(field->type))
        return error_set(error, "column '%s' is %s, which cannot be compared here; choose another",
                         field->name, type_name(arena, field->type));
    if (!json_is_string(given) && !json_is_integer(given) && !json_is_boolean(given))
        return error_set(error, "give the value of column '%s' as a string", field->name);
    char *dumped = json_is_string(given) ? NULL : json_dumps(given, JSON_ENCODE_ANY);
    *value = (struct value){
        .bytes = arena_copy_slice(arena, slice_of(dumped ? dumped : json_string_value(given)))};
    free(dumped);
    if (type_is_string(field->type) || type_is_binary(field->type))
        return true;
    const char *text = value->bytes.data;
    struct expr_context context = {arena, self->table.sink->zone};
    const struct expr *cast =
        expr_cast(&context, expr_literal(arena, type_of(TYPE_VARCHAR), *value), field->type,
                  CAST_EXACT, NULL, error);
    struct batch *one = batch_new(arena, (struct shape){0}, 1);
    batch_add_row(one, ROW_INSERT, 0, 0);
    struct column column;
    if (!cast || !expr_eval(cast, &(struct eval){arena, error}, one, &column)) {
        error_clear(error);
        return error_set(error, "column '%s' is %s, which cannot hold '%.200s'", field->name,
                         type_name(arena, field->type), text);
    }
    *value = column_get(&column, 0);
    if (type_is_floating(field->type)) /* as keys are stored */
        value->f64 = isnan(value->f64) ? NAN : value->f64 + 0;
    return true;
}

static bool read_conditions(struct query *self, json_t *where)
{
    const struct type *row = self->table.sink->written;
    const char *name;
    json_t *given;
    json_object_foreach(where, name, given)
    {
        struct condition *condition =
            ARENA_APPEND(&self->arena, self->conditions, self->condition_count);
        condition->column = type_field_index(row, name);
        if (condition->column == NO_COLUMN) {
            struct suggestion best = suggestion_for(name);
            for (uint32_t c = 0; c < row->field_count; c++)
                suggestion_offer(&best, row->fields[c].name);
            error_set(&self->error, "table '%s' has no column '%.200s'",
                      self->table.sink->table->name, name);
            return error_suggest(&self->error, &best);
        }
        if (!read_value(self, &row->fields[condition->column], given, &condition->value))
            return false;
    }
    return true;
}

/* If the conditions give all of the key, only its entry is read. */
static void aim_at_key(struct query *self)
{
    const struct type *row = self->table.sink->written;
    uint32_t count = self->table.holder->held_key.count;
    struct batch key = {1, count, ARENA_NEW(&self->arena, struct column, count)};
    for (uint32_t k = 0; k < count; k++) {
        uint32_t i = 0;
        while (i < self->condition_count && self->conditions[i].column != self->table.key[k])
            i++;
        if (i == self->condition_count)
            return;
        enum layout layout = type_layout(row->fields[self->table.key[k]].type);
        key.columns[k] = column_repeat(&self->arena, layout, self->conditions[i].value, 1);
    }
    uint16_t group;
    routing_groups(&key, columns_first(&self->arena, count), self->run.group_count, &group);
    self->subtask = routing_owner(group, self->run.group_count, self->run.parallelism);
    self->end_subtask = self->subtask + 1;
    self->inquiry->has_key = true;
    self->inquiry->key = row_encode(&self->arena, &key, 0);
}

/* Ties a cursor to one holder in one run. The tables' hash differs from process to process. */
static uint32_t cursor_stamp(const struct query *self)
{
    uint32_t words[] = {self->run.number, self->table.holder->index};
    return (uint32_t)table_hash((struct slice){(const char *)words, sizeof words});
}

static bool read_cursor(struct query *self, const char *text)
{
    uint64_t parts[4];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *end;
        parts[i] = strtoull(text, &end, 16);
        if (end == text || *end != (i + 1 < COUNT_OF(parts) ? '-' : '\0'))
            return error_set(&self->error, "'cursor' must be the one that the last page gave");
        text = end + 1;
    }
    if (parts[0] != cursor_stamp(self) || parts[1] < self->subtask || parts[1] >= self->end_subtask)
        return error_set(&self->error, "the job has restarted or rescaled since the last page, or "
                                       "the cursor is another query's; start again");
    self->subtask = (uint32_t)parts[1];
    self->inquiry->cursor = (struct held_cursor){parts[2], parts[3]};
    return true;
}

static void post(struct query *self)
{
    struct inquiry *inquiry = self->inquiry;
    inquiry->rows.encoded.size = inquiry->rows.count = 0;
    inquiry->most_rows = self->limit - self->row_count;
    inquiry->deadline_ns = self->deadline_ns;
    self->posted_ns = clock_now_ns();
    self->has_woken = false;
    inquiry_post(inquiry, self->run, self->table.holder->index, self->subtask);
}

static bool begin(struct query *self, const struct plan *plan, const json_t *request)
{
    struct error *error = &self->error;
    if (!check_fields(request, error))
        return false;
    const struct plan_endpoint *sink =
        held_table_sink(plan, json_string_value(json_object_get(request, "table")), error);
    if (!sink || !held_table_find(&self->arena, sink, &self->table, error) ||
        !read_conditions(self, json_object_get(request, "where")))
        return false;
    const json_t *limit = json_object_get(request, "limit");
    json_int_t rows = json_is_integer(limit) ? json_integer_value(limit) : DEFAULT_ROWS;
    if (rows < 1 || rows > QUERY_MOST_ROWS)
        return error_set(error, "'limit' must be from 1 to %d", QUERY_MOST_ROWS);
    self->limit = (uint32_t)rows;
    self->run = atomic_load(&self->desk->run);
    if (!self->run.number)
        return error_set_transient(error, "the job is not running just now; try again when it is");
    if (!(self->inquiry = inquiry_take(self->desk)))
        return error_set_transient(error, "too many queries are under way; try again");
    self->inquiry->has_key = false;
    self->inquiry->cursor = (struct held_cursor){0};
    self->end_subtask = self->run.parallelism;
    aim_at_key(self);
    const char *cursor = json_string_value(json_object_get(request, "cursor"));
    return !cursor || read_cursor(self, cursor);
}

struct query *query_start(const struct plan *plan, struct desk *desk, const json_t *request)
{
    struct query *self = NEW(struct query, 1);
    self->desk = desk;
    self->deadline_ns = clock_now_ns() + PAGE_NS;
    if (begin(self, plan, request))
        post(self);
    return self;
}

static bool meets_conditions(const struct query *self, const struct batch *batch, uint32_t row)
{
    for (uint32_t i = 0; i < self->condition_count; i++) {
        const struct condition *it = &self->conditions[i];
        const struct type *type = self->table.sink->written->fields[it->column].type;
        struct value value = column_get(&batch->columns[it->column], row);
        if (value.null != it->value.null)
            return false;
        if (!value.null && !(type_is_floating(type) && value.f64 == it->value.f64) &&
            value_compare(type, value, it->value) != 0)
            return false;
    }
    return true;
}

static bool take_answer(struct query *self)
{
    struct arena *arena = &self->arena;
    struct held_rows *answer = &self->inquiry->rows;
    const char *encoded = arena_copy_slice(arena, bytes_slice(&answer->encoded)).data;
    while (answer->count) {
        const struct batch *batch = held_decode(arena, self->table.holder->outputs[PORT_MAIN],
                                                &encoded, &answer->count, 0, 0);
        if (!(batch = held_table_rows(&self->table, arena, batch, &self->error)))
            return false;
        uint16_t rows[BATCH_ROWS];
        uint32_t count = 0;
        for (uint32_t row = 0; row < batch->rows; row++) {
            if (meets_conditions(self, batch, row))
                rows[count++] = (uint16_t)row;
        }
        *ARENA_APPEND(arena, self->batches, self->batch_count) =
            batch_gather(arena, batch, rows, count);
        self->row_count += count;
    }
    return true;
}

/* Returns whether it has given up. */
static bool await_answer(struct query *self)
{
    int64_t waited_ns = clock_now_ns() - self->posted_ns;
    struct desk_run run = atomic_load(&self->desk->run);
    if (run.number != self->run.number)
        return !error_set_transient(&self->error, "the job stopped running meanwhile; try again");
    if (waited_ns > PATIENCE_NS)
        return !error_set_transient(&self->error, "%s does not answer; ask `weir why`",
                                    self->table.holder->name);
    if (waited_ns > WAKE_NS && !self->has_woken) {
        self->has_woken = true;
        idlers_wake();
    }
    return false;
}

bool query_step(struct query *query)
{
    struct inquiry *inquiry = query->inquiry;
    if (error_is_set(&query->error))
        return true;
    if (!inquiry_is_answered(inquiry))
        return await_answer(query);
    /* An answer that is short of its rows has run out of time or of room, and so ends the page. */
    bool is_cut = !inquiry->is_exhausted && inquiry->rows.count < inquiry->most_rows;
    if (!take_answer(query))
        return true;
    if (inquiry->is_exhausted) {
        inquiry->cursor = (struct held_cursor){0};
        if (++query->subtask == query->end_subtask)
            return true;
    }
    if (!is_cut && query->row_count < query->limit && clock_now_ns() < query->deadline_ns) {
        post(query);
        return false;
    }
    query->cursor = arena_printf(&query->arena, "%x-%x-%" PRIx64 "-%" PRIx64, cursor_stamp(query),
                                 query->subtask, inquiry->cursor.place, inquiry->cursor.row);
    return true;
}

void query_free(struct query *query)
{
    if (!query)
        return;
    if (query->inquiry)
        inquiry_return(query->desk, query->inquiry);
    arena_free(&query->arena);
    free(query);
}
