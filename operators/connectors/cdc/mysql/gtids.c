/* Sets of global transaction ids: "3e11fa47-...:1-5:7" in MySQL, and "0-1-100,1-2-7" in MariaDB. */
#include <inttypes.h>

#include "dataplane/memory.h"
#include "operators/connectors/cdc/mysql/binlog.h"
#include "operators/expression/number.h"
#include "operators/text/ascii.h"

#define MARIADB_COUNT_MASK 0x0fffffff
/* In the top byte of a count of sources. */
#define TAGGED_FORMAT 1

static bool is_same_source(const struct gtid_range *a, const struct gtid_range *b)
{
    return memcmp(a->source, b->source, sizeof a->source) == 0;
}

/* MySQL's ranges stay in order, and apart. */
void gtids_add(struct gtids *gtids, struct gtid_range range, bool is_mariadb)
{
    uint32_t at = 0;
    for (const struct gtid_range *each = gtids->ranges; at < gtids->count; at++, each++) {
        int order = memcmp(each->source, range.source, sizeof range.source);
        if (order > 0 || (order == 0 && (is_mariadb || each->last + 1 >= range.first)))
            break;
    }
    uint32_t end = at;
    for (; end < gtids->count && is_same_source(&gtids->ranges[end], &range) &&
           (is_mariadb || gtids->ranges[end].first <= range.last + 1);
         end++) {
        range.first = is_mariadb ? range.first : MIN(range.first, gtids->ranges[end].first);
        range.last = is_mariadb ? range.last : MAX(range.last, gtids->ranges[end].last);
    }
    if (end == at)
        gtids->ranges = memory_resize(gtids->ranges, (gtids->count + 1) * sizeof range);
    memmove(gtids->ranges + at + 1, gtids->ranges + end, (gtids->count - end) * sizeof range);
    gtids->ranges[at] = range;
    gtids->count += 1 - (end - at);
}

static bool take_count(struct slice *text, uint64_t *number)
{
    int128 whole = 0;
    bool has_fraction;
    struct slice digits = text_take_digits(text);
    bool ok = digits.size && whole_parse(digits, &whole, &has_fraction) == DECIMAL_OK;
    *number = (uint64_t)whole;
    return ok;
}

static bool take_mariadb(struct gtids *gtids, struct slice *text)
{
    struct gtid_range range = {0};
    uint64_t domain;
    if (!take_count(text, &domain) || !text_take(text, "-") || !take_count(text, &range.first) ||
        !text_take(text, "-") || !take_count(text, &range.last))
        return false;
    memcpy(range.source, &domain, sizeof(uint32_t));
    gtids_add(gtids, range, true);
    return true;
}

static bool take_mysql(struct gtids *gtids, struct slice *text)
{
    struct gtid_range range = {0};
    for (size_t i = 0; i < sizeof range.source; i++, *text = text_after(*text, 2)) {
        text_take(text, "-");
        if (text->size < 2 || hex_value(text->data[0]) < 0 || hex_value(text->data[1]) < 0)
            return false;
        range.source[i] = (char)(hex_value(text->data[0]) << 4 | hex_value(text->data[1]));
    }
    while (text_take(text, ":")) {
        if (!take_count(text, &range.first))
            return false;
        range.last = range.first;
        if ((text_take(text, "-") && !take_count(text, &range.last)) || range.last < range.first)
            return false;
        gtids_add(gtids, range, false);
    }
    return range.last != 0;
}

bool gtids_parse(struct gtids *gtids, const char *text, bool is_mariadb)
{
    struct slice rest = text_trim(slice_of(text));
    gtids->count = 0;
    gtids->is_known = true;
    while (gtids->is_known && rest.size) {
        gtids->is_known = (is_mariadb ? take_mariadb : take_mysql)(gtids, &rest) &&
                          (!(rest = text_trim(rest)).size || text_take(&rest, ","));
        rest = text_trim(rest);
    }
    return gtids->is_known;
}

const char *gtids_text(struct arena *arena, const struct gtids *gtids, bool is_mariadb)
{
    struct bytes text = {0};
    for (uint32_t i = 0; i < gtids->count; i++) {
        const struct gtid_range *range = &gtids->ranges[i];
        uint32_t domain;
        memcpy(&domain, range->source, sizeof domain);
        if (is_mariadb)
            bytes_printf(&text, "%s%u-%" PRIu64 "-%" PRIu64, i ? "," : "", domain, range->first,
                         range->last);
        else
            bytes_printf(&text, "%s%.*s:%" PRIu64 "-%" PRIu64, i ? "," : "",
                         SLICE_ARGS(uuid_spell(arena, range->source)), range->first, range->last);
    }
    return arena_take(arena, &text).data;
}

/* A source may come more than once. */
void gtids_write(struct bytes *out, const struct gtids *gtids)
{
    bytes_append(out, &(uint64_t){gtids->count}, sizeof(uint64_t));
    for (const struct gtid_range *range = gtids->ranges; range != gtids->ranges + gtids->count;
         range++) {
        uint64_t intervals[] = {1, range->first, range->last + 1};
        bytes_append(out, range->source, sizeof range->source);
        bytes_append(out, intervals, sizeof intervals);
    }
}

/* MariaDB lists each server of a domain, the latest last. */
void gtids_read(struct gtids *gtids, struct cursor in, bool is_mariadb)
{
    uint64_t count = is_mariadb ? take_little(&in, 4) & MARIADB_COUNT_MASK : take_little(&in, 8);
    gtids->count = 0;
    if (count >> 56 == TAGGED_FORMAT)
        return;
    for (; count && !in.is_short; count--) {
        struct gtid_range range = {0};
        struct slice source = take_slice(&in, is_mariadb ? sizeof(uint32_t) : sizeof range.source);
        memcpy(range.source, source.data, source.size);
        for (uint64_t intervals = is_mariadb ? 1 : take_little(&in, 8); intervals && !in.is_short;
             intervals--) {
            range.first = take_little(&in, is_mariadb ? 4 : 8);
            range.last = take_little(&in, 8) - !is_mariadb;
            gtids_add(gtids, range, is_mariadb);
        }
    }
    gtids->is_known = !in.is_short;
}
