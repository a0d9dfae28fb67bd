/* Reads the options that say which records a Kafka source takes. */
#include <ctype.h>
#include <stdlib.h>

#include "operators/connectors/common/table.h"
#include "operators/connectors/kafka/kafka.h"
#include "operators/connectors/kafka/partitions.h"

static bool take_word(const char **at, const char *word)
{
    *at += strspn(*at, " ");
    if (!has_prefix(*at, word))
        return false;
    *at += strlen(word);
    return true;
}

static bool take_number(const char **at, int64_t most, int64_t *number)
{
    char *end;
    *at += strspn(*at, " ");
    if (!isdigit((unsigned char)**at))
        return false;
    *number = strtoll(*at, &end, 10);
    *at = end;
    return *number <= most;
}

static bool parse_offsets(struct arena *arena, const char *at, struct kafka_bound *bound)
{
    do {
        int64_t partition, offset;
        if (!take_word(&at, "partition:") || !take_number(&at, INT32_MAX, &partition) ||
            !take_word(&at, ",") || !take_word(&at, "offset:") ||
            !take_number(&at, INT64_MAX - 1, &offset))
            return false;
        *ARENA_APPEND(arena, bound->offsets, bound->offset_count) =
            (struct kafka_offset){(int32_t)partition, offset};
    } while (take_word(&at, ";") && *at);
    return !*at;
}

static bool parse_ranges(struct arena *arena, const char *at, struct kafka_scan *scan)
{
    do {
        int64_t first, last;
        if (!take_number(&at, INT32_MAX, &first))
            return false;
        last = first;
        if (take_word(&at, "-") && (!take_number(&at, INT32_MAX, &last) || last < first))
            return false;
        *ARENA_APPEND(arena, scan->ranges, scan->range_count) =
            (struct kafka_range){(int32_t)first, (int32_t)last};
    } while (take_word(&at, ",") || take_word(&at, ";"));
    return !*at;
}

static bool parse_skips(struct arena *arena, const char *at, struct kafka_scan *scan)
{
    do {
        at += strspn(at, " ");
        const char *name = arena_copy_slice(arena, (struct slice){at, strcspn(at, "@;")}).data;
        const char *dash = strrchr(name, '-');
        int64_t number, first, last;
        if (!dash || dash == name)
            return false;
        at += dash + 1 - name;
        if (!take_number(&at, INT32_MAX, &number) || !take_word(&at, "@") ||
            !take_number(&at, INT64_MAX - 1, &first))
            return false;
        last = first;
        if (take_word(&at, "-") && (!take_number(&at, INT64_MAX - 1, &last) || last < first))
            return false;
        *ARENA_APPEND(arena, scan->skips, scan->skip_count) = (struct kafka_skip){
            arena_printf(arena, "%.*s-%d", (int)(dash - name), name, (int)number), first, last};
    } while ((take_word(&at, ";") || take_word(&at, ",")) && *at);
    return !*at;
}

static bool plan_skips(struct arena *arena, struct kafka_scan *scan, struct error *error)
{
    const struct option_pair *pair =
        options_pair(scan->table.definition->options, NULL, KAFKA_SKIP_OPTION);
    if (pair && *pair->value && !parse_skips(arena, pair->value, scan))
        return table_refuse(pair, "like 'orders-0@17;orders-3@200-250'", error);
    for (uint32_t i = 0; pair && i < scan->skip_count; i++) {
        const char **name = &scan->skips[i].partition;
        if (!kafka_reads_all(scan, (struct name_list){.count = 1, .names = name}))
            return error_set(error, "%s: '%s' names partition %s, which the table does not read",
                             pair->where, pair->key, *name);
    }
    return true;
}

/* `side` is "startup" or "bounded". */
static bool plan_bound(struct arena *arena, const struct kafka_scan *scan, const char *side,
                       struct kafka_bound *bound, struct error *error)
{
    static const char *const MODES[] = {
        [PLACE_TIMESTAMP] = "timestamp", [PLACE_SPECIFIC] = "specific-offsets"};
    struct options options = scan->table.definition->options;
    const char *mode_key = arena_printf(arena, "scan.%s.mode", side);
    const char *keys[] = {
        [PLACE_TIMESTAMP] = arena_printf(arena, "scan.%s.timestamp-millis", side),
        [PLACE_SPECIFIC] = arena_printf(arena, "scan.%s.specific-offsets", side),
    };
    bound->place = (enum kafka_place)options_integer(options, KAFKA_OPTIONS, mode_key);
    if (scan->table.is_upsert && !options_text(options, KAFKA_OPTIONS, mode_key))
        bound->place = PLACE_EARLIEST;
    if (bound->place == PLACE_GROUP && !scan->group)
        return error_set(error,
                         "'%s' is 'group-offsets', which needs 'properties.group.id'; set that, or "
                         "another mode such as '%s-offset'",
                         mode_key, bound == &scan->start ? "earliest" : "latest");
    if (bound->place != PLACE_TIMESTAMP && bound->place != PLACE_SPECIFIC)
        return true;
    const struct option_pair *pair = options_pair(options, NULL, keys[bound->place]);
    if (!pair)
        return error_set(error, "'%s' is '%s', which needs '%s'", mode_key, MODES[bound->place],
                         keys[bound->place]);
    bound->timestamp_ms = options_integer(options, KAFKA_OPTIONS, keys[PLACE_TIMESTAMP]);
    if (bound->place == PLACE_TIMESTAMP)
        return true;
    if (scan->table.topic_count != 1)
        return error_set(error, "%s: '%s' is for a table with one topic", pair->where, pair->key);
    return parse_offsets(arena, pair->value, bound) ||
           table_refuse(pair, "like 'partition:0,offset:42;partition:1,offset:300'", error);
}

static bool plan_reset(struct kafka_scan *scan, struct error *error)
{
    static const struct option_spec SPECS[] = {
        {"properties.auto.offset.reset", OPTION_CHOICE, "none", .choices = "none|latest|earliest"},
        {0},
    };
    static const enum kafka_place PLACES[] = {PLACE_GROUP, PLACE_LATEST, PLACE_EARLIEST};
    struct options options = scan->table.definition->options;
    const struct option_pair *pair = options_pair(options, NULL, SPECS->key);
    if (pair && !option_check(SPECS, pair, error))
        return false;
    scan->reset = PLACES[options_integer(options, SPECS, SPECS->key)];
    return true;
}

bool kafka_plan_scan(struct arena *arena, struct kafka_scan *scan, struct error *error)
{
    struct options options = scan->table.definition->options;
    scan->group = options_text(options, KAFKA_OPTIONS, "properties.group.id");
    if (scan->group && !*scan->group)
        scan->group = NULL;
    scan->skips_missing = options_integer(options, KAFKA_OPTIONS, "scan.missing-offsets");
    if (options_pair(options, NULL, "scan.replaced-topic"))
        scan->replaced =
            (enum kafka_replaced)options_integer(options, KAFKA_OPTIONS, "scan.replaced-topic");
    else if (scan->skips_missing)
        scan->replaced = REPLACED_STARTS_OVER;
    const struct option_pair *ranges = options_pair(options, NULL, "scan.partitions");
    if (ranges && !parse_ranges(arena, ranges->value, scan))
        return table_refuse(ranges, "like '0-3,8'", error);
    if (!plan_skips(arena, scan, error) || !plan_reset(scan, error) ||
        !plan_bound(arena, scan, "startup", &scan->start, error) ||
        !plan_bound(arena, scan, "bounded", &scan->end, error))
        return false;
    if (!kafka_scan_is_bounded(scan))
        scan->discovery_interval_ns =
            options_integer(options, KAFKA_OPTIONS, "scan.topic-partition-discovery.interval");
    return true;
}
