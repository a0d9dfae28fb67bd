/* Debezium's change events as Kafka Connect spells them in JSON:
 *
 *     {"before": {...}, "after": {...}, "op": "u"}    or    {"schema": {...}, "payload": that}
 *
 * JSON's framing finds an event's end by reading it, so it reads straight into a change reader's
 * columns, without changes/over_codec.h between them. */
#include "operators/expression/nested.h"
#include "operators/formats/changes/events.h"
#include "operators/formats/codec/encoding.h"
#include "operators/formats/json/decoder.h"
#include "operators/formats/json/write.h"

#define UNIT_CHOICES "s|ms|us|ns|by-precision"

static const struct option_spec OPTIONS[] = {
    {"schema-include", OPTION_BOOLEAN, NULL,
     "Whether events are wrapped in \"schema\" and \"payload\". Unless it is set, both are read"},
    {"decimal-encoding", OPTION_CHOICE, NULL,
     "How to read a string for a DECIMAL that no schema describes; base64 takes the column's scale",
     .choices = "string|base64"},
    {"timestamp-unit", OPTION_CHOICE, NULL,
     "The unit of a number for a TIMESTAMP that no schema describes", .choices = UNIT_CHOICES},
    {"timestamp-encoding", OPTION_CHOICE, NULL,
     "How to read a TIMESTAMP with a Z that no schema describes: as it stands, or as an instant",
     .choices = "isostring|zoned"},
    {"time-unit", OPTION_CHOICE, NULL, "The unit of a number for a TIME that no schema describes",
     .choices = UNIT_CHOICES},
    CHANGE_OPTIONS,
    JSON_COMMON_OPTIONS,
    {0},
};

enum {
    META_SCHEMA,
    META_INGESTION_TIME,
    META_SOURCE_TIME,
    META_DATABASE,
    META_SOURCE_SCHEMA,
    META_TABLE,
    META_PROPERTIES,
    META_COUNT
};

static const struct type TEXT = {TYPE_VARCHAR, .precision = TYPE_UNLIMITED};
static const struct type INSTANT = {TYPE_TIMESTAMP_LTZ, .precision = 3};
static const struct field PROPERTY[] = {{"key", &TEXT}, {"value", &TEXT}};
static const struct type PROPERTIES = {TYPE_MAP, .field_count = 2, .fields = PROPERTY};

static const struct field METADATA_FIELDS[META_COUNT] = {
    [META_SCHEMA] = {"schema", &TEXT},
    [META_INGESTION_TIME] = {"ingestion-timestamp", &INSTANT},
    [META_SOURCE_TIME] = {"source.timestamp", &INSTANT},
    [META_DATABASE] = {"source.database", &TEXT},
    [META_SOURCE_SCHEMA] = {"source.schema", &TEXT},
    [META_TABLE] = {"source.table", &TEXT},
    [META_PROPERTIES] = {"source.properties", &PROPERTIES},
};
static const struct type METADATA = {TYPE_ROW, .field_count = META_COUNT,
                                     .fields = METADATA_FIELDS};

/* The further fields of an event, and after them those of its wrapper. Each has a column too. */
enum { FIELD_TIME = EVENT_FIELD_COUNT, FIELD_SOURCE, FIELD_SCHEMA, FIELD_PAYLOAD, FIELD_COUNT };

enum wrapper { WRAPPER_EITHER, WRAPPER_NEVER, WRAPPER_ALWAYS };

struct debezium_decoder {
    struct json_decoder json;
    struct change_reader changes;
    enum wrapper wrapper;
    struct connect_rules connect;
    struct bytes schema; /* the one that the payload's nodes were last told of */
};

static const struct decode_plan *
plan_decoder(struct arena *arena, const struct format_request *request, struct error *error)
{
    struct decode_plan plan = decode_plan_of(arena, request, OPTIONS);
    return json_check_types(arena, request, error) ? arena_copy(arena, &plan, sizeof plan) : NULL;
}

static bool has(const struct debezium_decoder *decoder, uint32_t column)
{
    return !decoder->json.row.columns[column].nulls[0];
}

static struct slice text_in(const struct debezium_decoder *decoder, uint32_t column)
{
    return has(decoder, column) ? decoder->json.row.columns[column].bytes[0] : slice_of("");
}

static struct value source_property(const struct debezium_decoder *decoder, const char *name)
{
    struct nested_reader entries = nested_open(&PROPERTIES, text_in(decoder, FIELD_SOURCE));
    for (struct value key, value; nested_next(&entries, &key) && nested_next(&entries, &value);) {
        if (text_is(key.bytes, name))
            return value;
    }
    return VALUE_NULL;
}

static struct value instant_of(struct json_reader *reader, const char *at, struct value text)
{
    return connect_read_instant(reader, at, "ts_ms", text, UNIT_MILLIS);
}

static struct value metadata_value(struct debezium_decoder *decoder, const char *at, uint32_t field)
{
    const struct column *columns = decoder->json.row.columns;
    switch (field) {
    case META_SCHEMA:
        return text_is(text_in(decoder, FIELD_SCHEMA), "null")
                   ? VALUE_NULL
                   : column_get(&columns[FIELD_SCHEMA], 0);
    case META_INGESTION_TIME:
        return instant_of(&decoder->json.reader, at, column_get(&columns[FIELD_TIME], 0));
    case META_SOURCE_TIME:
        return instant_of(&decoder->json.reader, at, source_property(decoder, "ts_ms"));
    case META_DATABASE:
        return source_property(decoder, "db");
    case META_SOURCE_SCHEMA:
        return source_property(decoder, "schema");
    case META_TABLE:
        return source_property(decoder, "table");
    default:
        return column_get(&columns[FIELD_SOURCE], 0);
    }
}

/* The values were read by the last schema, which is nearly always this record's too. */
static void follow_schema(struct debezium_decoder *decoder, const char *record)
{
    struct slice schema = text_in(decoder, FIELD_SCHEMA);
    if (!has(decoder, FIELD_PAYLOAD) || slice_equal(schema, bytes_slice(&decoder->schema)))
        return;
    struct json_node *fields = decoder->json.root.children;
    decoder->schema.size = 0;
    bytes_append(&decoder->schema, schema.data, schema.size);
    fields[FIELD_SCHEMA].known = (struct slice){0};
    connect_apply_schema(&fields[FIELD_PAYLOAD], schema);
    json_decoder_read(&decoder->json, record);
    if (text_starts_with(schema, "{") && !text_count_lines(schema) && !utf8_find_invalid(schema))
        fields[FIELD_SCHEMA].known = bytes_slice(&decoder->schema);
}

static bool check_wrapper(struct debezium_decoder *decoder, const char *at)
{
    struct json_reader *reader = &decoder->json.reader;
    bool is_wrapped = has(decoder, FIELD_PAYLOAD);
    if (decoder->wrapper == (is_wrapped ? WRAPPER_NEVER : WRAPPER_ALWAYS)) {
        reader->faults.count = 0;
        faults_printf(&reader->faults, at, true,
                      "the event is %swrapped in \"schema\" and \"payload\"; set "
                      "'%sschema-include' to '%s'",
                      is_wrapped ? "" : "not ", reader->rules.prefix,
                      is_wrapped ? "true" : "false");
    } else if (is_wrapped && decoder->wrapper == WRAPPER_EITHER) {
        NOTE_ONCE(&reader->rules.notes, NOTE_ENVELOPE,
                  "reading events from their \"payload\", as '%sschema-include' would",
                  reader->rules.prefix);
    }
    return !faults_drop_record(&reader->faults);
}

static void deliver(struct json_decoder *json, struct decode_cursor *cursor)
{
    struct debezium_decoder *decoder = CONTAINER_OF(json, struct debezium_decoder, json);
    struct json_reader *reader = &json->reader;
    bool is_tombstone =
        *cursor->at == 'n' ||
        (has(decoder, FIELD_SCHEMA) && !has(decoder, FIELD_PAYLOAD) && !has(decoder, EVENT_OP));
    cursor->barren += is_tombstone;
    follow_schema(decoder, cursor->at);
    if (is_tombstone || !check_wrapper(decoder, cursor->at))
        return;
    const struct change_reader *changes = &decoder->changes;
    enum change change = change_reader_op(changes);
    struct column_list metadata = changes->request->metadata;
    for (uint32_t i = 0; i < metadata.count && change <= CHANGE_DELETE; i++)
        changes->metadata[i] = metadata_value(decoder, cursor->at, metadata.indexes[i]);
    const char *problem =
        faults_drop_record(&reader->faults) ? NULL : change_reader_emit(changes, change, cursor);
    if (problem)
        faults_printf(&reader->faults, cursor->at, true, "%s", problem);
}

static bool reads_metadata(const struct format_request *request, uint32_t first, uint32_t last)
{
    for (uint32_t i = 0; i < request->metadata.count; i++) {
        if (request->metadata.indexes[i] >= first && request->metadata.indexes[i] <= last)
            return true;
    }
    return false;
}

static const struct type *record_type(struct arena *arena, const struct format_request *request)
{
    struct field *fields = ARENA_NEW(arena, struct field, FIELD_COUNT);
    envelope_fields(&DEBEZIUM_ENVELOPE, request->schema, fields);
    fields[FIELD_TIME] = (struct field){"ts_ms", &TEXT};
    /* If nobody reads it, it is a ROW, whose keys are learnt. That makes it quick to skip. */
    bool reads_source = reads_metadata(request, META_SOURCE_TIME, META_PROPERTIES);
    fields[FIELD_SOURCE] =
        (struct field){"source", reads_source ? &PROPERTIES : type_row(arena, NULL, 0)};
    fields[FIELD_SCHEMA] = (struct field){"schema", type_of(TYPE_VARCHAR)};
    fields[FIELD_PAYLOAD] = (struct field){"payload", type_row(arena, fields, FIELD_SCHEMA)};
    return type_row(arena, fields, FIELD_COUNT);
}

static struct json_node *select_field(struct json_node *event, uint32_t field, bool is_probe)
{
    return json_node_select(event, (struct field_path){1, &field, is_probe}, field);
}

static void select_event(struct debezium_decoder *decoder, struct json_node *event,
                         const struct decode_plan *plan)
{
    const struct format_request *request = &plan->request;
    for (uint32_t field = EVENT_BEFORE; field <= EVENT_AFTER; field++) {
        struct json_node *row = select_field(event, field, true);
        connect_adopt(row, &decoder->connect);
        json_decoder_select(&decoder->json, row, request,
                            FIELD_COUNT + field * request->path_count);
    }
    event->children[EVENT_BEFORE].is_old_row =
        !request->has_key && !setting_integer(plan->settings, "encode.ignore-null-fields");
    select_field(event, EVENT_OP, false);
    if (reads_metadata(request, META_INGESTION_TIME, META_INGESTION_TIME))
        select_field(event, FIELD_TIME, false);
    if (event->children[FIELD_SOURCE].type == &PROPERTIES)
        select_field(event, FIELD_SOURCE, false);
}

static void open_decoder(struct decoder *common)
{
    const struct decode_plan *plan = common->plan;
    struct debezium_decoder *decoder = (struct debezium_decoder *)common;
    change_reader_open(&decoder->changes, common, &DEBEZIUM_ENVELOPE, "json",
                       FIELD_COUNT - EVENT_FIELD_COUNT);
    decoder->wrapper = setting_choice(plan->settings, "schema-include");
    decoder->connect = (struct connect_rules){setting_choice(plan->settings, "timestamp-unit"),
                                              setting_choice(plan->settings, "time-unit"),
                                              setting_choice(plan->settings, "decimal-encoding"),
                                              setting_choice(plan->settings, "timestamp-encoding")};

    struct json_decoder *json = &decoder->json;
    json_decoder_init(json, record_type(&common->arena, &plan->request));
    json->row.columns = decoder->changes.columns;
    json->row.column_count = decoder->changes.column_count;
    json->deliver = deliver;
    json->reader.has_base64_numbers = true;
    select_event(decoder, &json->root, plan);
    select_event(decoder, select_field(&json->root, FIELD_PAYLOAD, true), plan);
    select_field(&json->root, FIELD_SCHEMA, false)->role = JSON_RAW;
}

static void close_decoder(struct decoder *common)
{
    json_close(common);
    bytes_free(&((struct debezium_decoder *)common)->schema);
}

static const void *plan_encoder(struct arena *arena, const struct format_request *request,
                                struct error *error)
{
    if (setting_integer(format_settings_of(arena, request, OPTIONS), "schema-include")) {
        error_set(error, "table '%s' is written without a schema; remove '%sschema-include'",
                  request->table, request->prefix);
        return NULL;
    }
    return json_writer_plan(arena, request, OPTIONS, error);
}

/* What change_encode would write, without building a ROW for each event. */
static bool encode(const void *writer, const struct batch *batch, uint32_t row,
                   struct encode_cursor *cursor)
{
    static const char *const AROUND[2][2][2] = {
        {{"{\"before\":null,\"after\":", ",\"op\":\"c\"}"},
         {"{\"before\":", ",\"after\":null,\"op\":\"d\"}"}},
        {{"{\"after\":", ",\"op\":\"c\"}"}, {"{\"before\":", ",\"op\":\"d\"}"}},
    };
    const char *const *around =
        AROUND[json_writer_omits_nulls(writer)][row_kind_retracts(batch->kinds[row])];
    bytes_append_text(cursor->out, around[0]);
    json_encode(writer, batch, row, cursor);
    bytes_append_text(cursor->out, around[1]);
    return true;
}

const struct format DEBEZIUM_JSON_FORMAT = {
    .name = "debezium-json",
    .help = "Debezium's change events: inserts, updates and deletes",
    .options = OPTIONS,
    .is_changelog = true,
    .metadata = &METADATA,
    .placeholder = change_placeholder,
    .plan_decoder = plan_decoder,
    .plan_encoder = plan_encoder,
    .decoder_bytes = sizeof(struct debezium_decoder),
    .open = open_decoder,
    .close = close_decoder,
    .decode = json_decode,
    .encode = encode,
    .framing = &JSON_FRAMING,
};
