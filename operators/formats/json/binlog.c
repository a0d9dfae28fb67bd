/* MySQL's changes, as Canal and Maxwell write them in JSON:
 *
 *     {"type": "UPDATE", "table": "t", "data": [{...}, ...], "old": [{...}, ...]}    Canal
 *     {"type": "update", "table": "t", "data": {...}, "old": {...}}                  Maxwell
 *
 * "data" has the rows, also those that were deleted, and "old" only the fields that changed. A
 * topic may mix tables, so the rows are read only once the event is known to be wanted. */
#include "operators/expression/number.h"
#include "operators/formats/changes/events.h"
#include "operators/formats/json/decoder.h"
#include "operators/text/pattern.h"

static const struct option_spec OPTIONS[] = {
    {"database.include", OPTION_TEXT, NULL,
     "Read only the events whose whole \"database\" matches this regular expression"},
    {"table.include", OPTION_TEXT, NULL, "The same for their \"table\""},
    TRUNCATE_OPTION,
    JSON_COMMON_OPTIONS,
    {0},
};

/* The further fields of an event. Each has a column too, and gives the metadata in its place. */
enum {
    FIELD_DATABASE = EVENT_FIELD_COUNT,
    FIELD_TABLE,
    FIELD_KEY_NAMES,
    FIELD_TIME,
    FIELD_EVENT_TIME,
    FIELD_SQL_TYPES,
    FIELD_COUNT
};

static const struct type TEXT = {TYPE_VARCHAR, .precision = TYPE_UNLIMITED};
static const struct type INSTANT = {TYPE_TIMESTAMP_LTZ, .precision = 3};
static const struct type NAMES = {TYPE_ARRAY, .field_count = 1,
                                  .fields = (const struct field[]){{"element", &TEXT}}};
static const struct type CODES = {
    TYPE_MAP, .field_count = 2,
    .fields = (const struct field[]){{"key", &TEXT}, {"value", &(const struct type){TYPE_INT}}}};

static const struct field CANAL_METADATA[] = {
    {"database", &TEXT},           {"table", &TEXT},
    {"pk-names", &NAMES},          {"ingestion-timestamp", &INSTANT},
    {"event-timestamp", &INSTANT}, {"sql-type", &CODES},
};
static const struct field MAXWELL_METADATA[] = {
    {"database", &TEXT},
    {"table", &TEXT},
    {"primary-key-columns", &NAMES},
    {"ingestion-timestamp", &INSTANT},
};

struct dialect {
    struct envelope envelope;
    const char *key_names;
    enum connect_unit unit;
    char opener; /* of "data" and "old" */
};

#define ROW_IMAGE_ADVICE "set the server's binlog_row_image to FULL"

static const struct dialect CANAL = {
    {{"old", "data", "type"},
     {{"INSERT", CHANGE_INSERT},
      {"UPDATE", CHANGE_UPDATE},
      {"DELETE", CHANGE_DELETE},
      {"TRUNCATE", CHANGE_TRUNCATE},
      {"CREATE", CHANGE_NONE},
      {"ALTER", CHANGE_NONE},
      {"ERASE", CHANGE_NONE},
      {"QUERY", CHANGE_NONE},
      {"RENAME", CHANGE_NONE},
      {"CINDEX", CHANGE_NONE},
      {"DINDEX", CHANGE_NONE}},
     ROW_IMAGE_ADVICE},
    "pkNames",
    UNIT_MILLIS,
    '[',
};
static const struct dialect MAXWELL = {
    {{"old", "data", "type"},
     {{"insert", CHANGE_INSERT},
      {"bootstrap-insert", CHANGE_INSERT},
      {"update", CHANGE_UPDATE},
      {"delete", CHANGE_DELETE},
      {"bootstrap-start", CHANGE_NONE},
      {"bootstrap-complete", CHANGE_NONE},
      {"database-create", CHANGE_NONE},
      {"database-alter", CHANGE_NONE},
      {"database-drop", CHANGE_NONE},
      {"table-create", CHANGE_NONE},
      {"table-alter", CHANGE_NONE},
      {"table-drop", CHANGE_NONE}},
     ROW_IMAGE_ADVICE},
    "primary_key_columns",
    UNIT_SECONDS,
    '{',
};

struct binlog_plan {
    struct decode_plan common;
    const struct dialect *dialect;
    const struct name_pattern *wanted[2]; /* databases and tables; NULL for all */
};

struct binlog_decoder {
    struct json_decoder json;
    struct change_reader changes;
    struct json_node nodes[2]; /* of the old row and of the new one */
    struct json_row row;
};

static const struct decode_plan *plan_decoder(struct arena *arena,
                                              const struct format_request *request,
                                              const struct dialect *dialect, struct error *error)
{
    struct binlog_plan plan = {decode_plan_of(arena, request, OPTIONS), dialect};
    for (size_t i = 0; i < COUNT_OF(plan.wanted); i++) {
        const char *key = OPTIONS[i].key, *text = setting_text(plan.common.settings, key);
        if (text && !(plan.wanted[i] = name_pattern_compile(
                          arena, arena_printf(arena, "%s%s", request->prefix, key), text, error)))
            return NULL;
    }
    return json_check_types(arena, request, error) ? arena_copy(arena, &plan, sizeof plan) : NULL;
}

static const struct binlog_plan *plan_of(const struct binlog_decoder *decoder)
{
    return (const struct binlog_plan *)decoder->json.common.plan;
}

static struct value field_of(const struct binlog_decoder *decoder, uint32_t field)
{
    return column_get(&decoder->changes.columns[field], 0);
}

static bool is_wanted(const struct binlog_decoder *decoder)
{
    for (uint32_t i = 0; i < COUNT_OF(plan_of(decoder)->wanted); i++) {
        const struct name_pattern *pattern = plan_of(decoder)->wanted[i];
        struct value name = field_of(decoder, FIELD_DATABASE + i);
        if (pattern && (name.null || !name_pattern_matches(pattern, name.bytes)))
            return false;
    }
    return true;
}

static void read_metadata(struct binlog_decoder *decoder, const char *at)
{
    struct column_list metadata = decoder->changes.request->metadata;
    for (uint32_t i = 0; i < metadata.count; i++) {
        uint32_t field = FIELD_DATABASE + metadata.indexes[i];
        struct value value = field_of(decoder, field);
        decoder->changes.metadata[i] =
            field == FIELD_TIME || field == FIELD_EVENT_TIME
                ? connect_read_instant(&decoder->json.reader, at,
                                       decoder->json.root.children[field].name, value,
                                       plan_of(decoder)->dialect->unit)
                : value;
    }
}

/* Reads the row at `at`, which may be NULL, and returns its end. */
static const char *read_row(struct binlog_decoder *decoder, enum event_field field, const char *at)
{
    struct json_reader *reader = &decoder->json.reader;
    bool is_absent = !at || *at == 'n';
    decoder->changes.columns[field].nulls[0] = is_absent;
    decoder->row.columns = decoder->changes.rows[field];
    if (is_absent)
        return at ? json_skip(&reader->scanner, at, 0) : NULL;
    return json_read_part(reader, &decoder->nodes[field], at, &decoder->row);
}

static void complete_old_row(struct binlog_decoder *decoder, enum change change)
{
    struct change_reader *changes = &decoder->changes;
    const struct json_node *old = &decoder->nodes[EVENT_BEFORE];
    if (change == CHANGE_DELETE)
        changes->columns[EVENT_BEFORE].nulls[0] = changes->columns[EVENT_AFTER].nulls[0];
    for (uint32_t i = 0; change != CHANGE_INSERT && i < changes->request->path_count; i++) {
        const struct json_node *column = &old->children[changes->request->paths[i].indexes[0]];
        if (change == CHANGE_DELETE || column->seen_in != old->visit)
            column_set(&changes->rows[EVENT_BEFORE][i], 0,
                       column_get(&changes->rows[EVENT_AFTER][i], 0));
    }
}

/* The text of "data" or "old", or NULL. */
static const char *find_rows(struct binlog_decoder *decoder, enum event_field field)
{
    const struct dialect *dialect = plan_of(decoder)->dialect;
    struct value text = field_of(decoder, field);
    if (text.null || *text.bytes.data == 'n')
        return NULL;
    if (*text.bytes.data == dialect->opener)
        return text.bytes.data;
    faults_printf(&decoder->json.reader.faults, text.bytes.data, true,
                  "the event's \"%s\" is no %s; mend it, or try the format '%s'",
                  dialect->envelope.names[field], dialect == &CANAL ? "array" : "object",
                  dialect == &CANAL ? "maxwell-json" : "canal-json");
    return NULL;
}

/* Moves both on past one row, and adds that. */
static void deliver_row(struct binlog_decoder *decoder, enum change change, const char **data,
                        const char **old, struct decode_cursor *cursor)
{
    struct faults *faults = &decoder->json.reader.faults;
    *data = read_row(decoder, EVENT_AFTER, *data);
    *old = read_row(decoder, EVENT_BEFORE, *old);
    if (faults_drop_record(faults))
        return;
    complete_old_row(decoder, change);
    decode_target_reserve(cursor->target);
    const char *problem = change_reader_emit(&decoder->changes, change, cursor);
    if (problem)
        faults_printf(faults, cursor->at, true, "%s", problem);
}

static void deliver_rows(struct binlog_decoder *decoder, enum change change,
                         struct decode_cursor *cursor)
{
    struct json_reader *reader = &decoder->json.reader;
    const char *data = change <= CHANGE_DELETE ? find_rows(decoder, EVENT_AFTER) : NULL;
    const char *old = change == CHANGE_UPDATE ? find_rows(decoder, EVENT_BEFORE) : NULL;
    if (!data || *data == '{') {
        deliver_row(decoder, change, &data, &old, cursor);
        return;
    }
    JSON_EACH_ITEM(&reader->scanner, data, ']') {
        if (!json_next_item(&reader->scanner, &old, is_first, ']'))
            old = NULL;
        deliver_row(decoder, change, &data, &old, cursor);
    }
}

/* An event gives all of its rows, or none. */
static void deliver(struct json_decoder *json, struct decode_cursor *cursor)
{
    struct binlog_decoder *decoder = CONTAINER_OF(json, struct binlog_decoder, json);
    struct json_reader *reader = &json->reader;
    if (*cursor->at == 'n' || !is_wanted(decoder)) {
        cursor->barren++;
        return;
    }
    uint32_t first = cursor->target->batch->rows;
    uint64_t lines = reader->scanner.lines;
    read_metadata(decoder, cursor->at);
    deliver_rows(decoder, change_reader_op(&decoder->changes), cursor);
    reader->scanner.lines = lines;
    if (faults_drop_record(&reader->faults))
        cursor->target->batch->rows = first;
}

static void open_event(struct binlog_decoder *decoder, const struct dialect *dialect)
{
    struct json_decoder *json = &decoder->json;
    struct field fields[FIELD_COUNT] = {
        [FIELD_DATABASE] = {"database", &TEXT},
        [FIELD_TABLE] = {"table", &TEXT},
        [FIELD_KEY_NAMES] = {dialect->key_names, &NAMES},
        [FIELD_TIME] = {"ts", &TEXT},
        [FIELD_EVENT_TIME] = {"es", &TEXT},
        [FIELD_SQL_TYPES] = {"sqlType", &CODES},
    };
    envelope_fields(&dialect->envelope, &TEXT, fields);
    struct arena *arena = &json->common.arena;
    json_decoder_init(json, type_row(arena, arena_copy(arena, fields, sizeof fields), FIELD_COUNT));
    json->row.columns = decoder->changes.columns;
    json->row.column_count = FIELD_COUNT;
    json->deliver = deliver;
    struct column_list metadata = decoder->changes.request->metadata;
    for (uint32_t i = 0; i <= FIELD_TABLE + metadata.count; i++) {
        uint32_t field =
            i <= FIELD_TABLE ? i : FIELD_DATABASE + metadata.indexes[i - FIELD_TABLE - 1];
        json_node_select(&json->root, (struct field_path){1, &field}, field)->role =
            field <= EVENT_AFTER ? JSON_RAW : JSON_WHOLE;
    }
}

static void open_decoder(struct decoder *common)
{
    struct binlog_decoder *decoder = (struct binlog_decoder *)common;
    const struct format_request *request = &common->plan->request;
    const struct dialect *dialect = plan_of(decoder)->dialect;
    change_reader_open(&decoder->changes, common, &dialect->envelope, "json",
                       FIELD_COUNT - EVENT_FIELD_COUNT);
    open_event(decoder, dialect);
    decoder->row.column_count = request->path_count;
    for (uint32_t field = EVENT_BEFORE; field <= EVENT_AFTER; field++) {
        json_node_init(&decoder->nodes[field], &common->arena, request->schema, "");
        json_decoder_select(&decoder->json, &decoder->nodes[field], request, 0);
    }
    decoder->nodes[EVENT_BEFORE].has_named_column = NULL;
}

static void close_decoder(struct decoder *common)
{
    struct binlog_decoder *decoder = (struct binlog_decoder *)common;
    json_close(common);
    json_node_free(&decoder->nodes[EVENT_BEFORE]);
    json_node_free(&decoder->nodes[EVENT_AFTER]);
    bytes_free(&decoder->row.spans);
}

static const struct decode_plan *
plan_canal(struct arena *arena, const struct format_request *request, struct error *error)
{
    return plan_decoder(arena, request, &CANAL, error);
}

static const struct decode_plan *
plan_maxwell(struct arena *arena, const struct format_request *request, struct error *error)
{
    return plan_decoder(arena, request, &MAXWELL, error);
}

#define BINLOG_MEMBERS(offered)                                                                    \
    .options = OPTIONS, .is_changelog = true,                                                      \
    .metadata =                                                                                    \
        &(const struct type){TYPE_ROW, .field_count = COUNT_OF(offered), .fields = (offered)},     \
    .decoder_bytes = sizeof(struct binlog_decoder), .open = open_decoder, .close = close_decoder,  \
    .decode = json_decode, .framing = &JSON_FRAMING

const struct format CANAL_JSON_FORMAT = {
    .name = "canal-json",
    .help = "Canal's change events",
    .plan_decoder = plan_canal,
    BINLOG_MEMBERS(CANAL_METADATA),
};

const struct format MAXWELL_JSON_FORMAT = {
    .name = "maxwell-json",
    .help = "Maxwell's change events",
    .plan_decoder = plan_maxwell,
    BINLOG_MEMBERS(MAXWELL_METADATA),
};
