/* The rows that a source keeps of a database, in the simulator. The database is a random history,
 * and the reader follows the rules of changes.h with as much lag and as many repeats as they allow.
 */
#include <jansson.h>

#include "dataplane/clock.h"
#include "dataplane/memory.h"
#include "operators/connectors/source/changes.h"
#include "tests/support/simulation.h"
#include "tests/support/test.h"

#define KEYS 40
#define STEPS 400
#define CHUNK_KEYS 3

/* `version` is the step that wrote it, or zero for no row. */
struct stored {
    int64_t version, large;
};

enum step_kind { WRITE, UPDATE, MOVE, DELETE, TRUNCATE, REWRITE };

static struct history {
    bool has_rewrites; /* of `large`, which the log only announces */
    struct step {
        enum step_kind kind;
        int64_t key, old_key;
        struct stored rows[KEYS]; /* after it */
    } steps[STEPS + 1];           /* the first two are from before the job */
} history;

static void make_history(uint64_t random, bool has_rewrites)
{
    history = (struct history){has_rewrites};
    for (int64_t k = 0; k < KEYS; k++)
        history.steps[1].rows[k] = (struct stored){k % 5 != 0, k};
    for (int64_t at = 2; at <= STEPS; at++) {
        struct step *step = &history.steps[at];
        *step = step[-1];
        step->key = (int64_t)random_below(&random, KEYS);
        step->old_key = (int64_t)random_below(&random, KEYS);
        struct stored *row = &step->rows[step->key], *old = &step->rows[step->old_key];
        uint64_t luck = random_below(&random, 200);
        step->kind = luck == 0 && at < STEPS * 3 / 4 ? TRUNCATE
                     : luck < 4 && has_rewrites      ? REWRITE
                     : !row->version                 ? (old->version && luck < 150 ? MOVE : WRITE)
                     : luck < 140                    ? UPDATE
                     : luck < 170                    ? WRITE
                                                     : DELETE;
        int64_t large = step->kind == UPDATE ? row->large
                        : step->kind == MOVE ? old->large
                                             : at * 100;
        if (step->kind == MOVE)
            *old = (struct stored){0};
        if (step->kind <= DELETE)
            *row = (struct stored){step->kind == DELETE ? 0 : at, large};
        for (int64_t k = 0; step->kind >= TRUNCATE && k < KEYS; k++)
            step->rows[k] = (struct stored){step->kind == TRUNCATE ? 0 : step->rows[k].version,
                                            step->rows[k].large + 1};
    }
}

struct reader {
    struct source *source;
    struct split *split;
    uint64_t random;
    int64_t mark, read; /* steps */
    uint32_t pass;
    bool is_in_pass, has_ended;
    int64_t done_to, next_key; /* the former is saved */
    int64_t view;              /* the step that the next chunk sees, or zero */
    struct bytes fields;
};

static void send_change(struct reader *self, struct source_change change)
{
    change.serial = (uint64_t)(self->read - self->mark);
    source_send_change(self->source, self->split, &change);
}

static void send_note(struct reader *self, enum change_kind kind)
{
    if (kind != CHANGE_NOTE) {
        self->is_in_pass = kind != CHANGE_END_PASS;
        self->pass += self->is_in_pass;
        self->done_to = self->next_key = self->view = 0;
    }
    const char note[] = {1, 1, 1, (char)self->done_to};
    send_change(self, (struct source_change){kind, .fields = {note, sizeof note}});
}

static struct source_change change_of(struct reader *self, enum change_kind kind,
                                      const int64_t *key, struct stored row, bool lacks)
{
    self->fields.size = 0;
    field_append(&self->fields, LAYOUT_WORD, (struct value){.i64 = *key});
    field_append(&self->fields, LAYOUT_WORD, (struct value){.i64 = row.version});
    field_append(&self->fields, LAYOUT_WORD, (struct value){.i64 = row.large, .null = lacks});
    return (struct source_change){kind, .key = {(const char *)key, sizeof *key},
                                  .fields = bytes_slice(&self->fields),
                                  .lacks = {"\0\0\1", lacks ? 3 : 0}};
}

static void read_log(struct reader *self)
{
    const struct step *step = &history.steps[self->read + 1];
    if (step->kind == TRUNCATE)
        send_note(self, CHANGE_BEGIN_PASS);
    self->read++;
    if (step->kind >= TRUNCATE) {
        send_note(self, step->kind == TRUNCATE ? CHANGE_END_PASS : CHANGE_BEGIN_PASS);
        return;
    }
    struct source_change change =
        change_of(self, step->kind == DELETE ? CHANGE_DELETE : CHANGE_PUT, &step->key,
                  step->rows[step->key], step->kind == UPDATE || step->kind == MOVE);
    if (step->kind == MOVE)
        change.old_key = (struct slice){(const char *)&step->old_key, sizeof step->old_key};
    send_change(self, change);
}

/* A chunk's view is ahead of the log, and its rows wait for that, or for longer. */
static void scan(struct reader *self)
{
    if (!self->view)
        self->view = self->read + 1 + (int64_t)random_below(&self->random, 8);
    self->view = MIN(self->view, STEPS);
    if (self->view > self->read || random_below(&self->random, 3))
        return;
    for (int64_t end = MIN(self->next_key + CHUNK_KEYS, KEYS); self->next_key < end;
         self->next_key++) {
        struct stored row = history.steps[self->view].rows[self->next_key];
        if (row.version)
            send_change(self, change_of(self, CHANGE_FOUND, &self->next_key, row, false));
    }
    self->view = 0;
    self->done_to = random_below(&self->random, 2) ? self->next_key : self->done_to;
    send_note(self, self->next_key == KEYS ? CHANGE_END_PASS : CHANGE_NOTE);
}

static bool reader_step(void *context, struct error *error UNUSED)
{
    struct reader *self = context;
    bool is_drained = !source_in_flight_bytes(self->source, 0);
    if (self->has_ended || (!is_drained && random_below(&self->random, 8)))
        return false;
    uint32_t table, pass;
    if (!self->pass ||
        (source_wants_pass(self->source, &table, &pass) && pass == self->pass && !self->is_in_pass))
        send_note(self, self->pass ? CHANGE_REPEAT_PASS : CHANGE_BEGIN_PASS);
    if ((self->has_ended = self->read == STEPS && !self->is_in_pass && is_drained)) {
        source_end_split(self->source, self->split);
        return true;
    }
    if (self->is_in_pass)
        scan(self);
    if (self->read == STEPS)
        return true;
    read_log(self);
    if (!random_below(&self->random, 10)) {
        self->mark = self->read;
        send_change(self, (struct source_change){CHANGE_MARK, .offset = (uint64_t)self->mark});
    }
    return true;
}

static void *reader_open(struct source *source, struct split *const *restored,
                         size_t restored_count, struct error *error UNUSED)
{
    struct reader *self = NEW(struct reader, 1);
    struct split *split =
        restored_count ? restored[0] : source_start_changes(source, "log", slice_of(""), 1);
    struct kept_table kept = source_kept_table(source, 0);
    *self = (struct reader){source,
                            split,
                            (uint64_t)clock_now_ns(),
                            (int64_t)split->start.offset,
                            (int64_t)(split->start.offset + split->start.line),
                            kept.pass,
                            kept.is_in_pass,
                            split->start.ended};
    self->next_key = self->done_to = kept.note.data ? (uint8_t)kept.note.data[3] : 0;
    source_seal(source);
    return self;
}

static void reader_close(void *context)
{
    bytes_free(&((struct reader *)context)->fields);
    free(context);
}

static bool describe_source(struct arena *arena UNUSED, const struct table_definition *table,
                            const struct connector_settings *settings UNUSED,
                            struct table_traits *traits, struct error *error UNUSED)
{
    *traits = (struct table_traits){CHANGELOG_RETRACT, .keeps_rows = true,
                                    .guarantee = GUARANTEE_EXACTLY_ONCE, .meaning = table->name};
    return true;
}

static bool plan_source(struct arena *arena, const struct scan_spec *scan,
                        const struct connector_settings *settings, struct node *node,
                        struct error *error)
{
    static const struct reader_class READER = {
        .open = reader_open, .step = reader_step, .close = reader_close};
    static const uint32_t COLUMNS[] = {0, 1, 2};
    struct source_request request = {&READER, .row_columns = {3, COLUMNS}, .is_ordered = true,
                                     .sends_changes = true, .scans_tables = true};
    return source_plan(arena, scan, settings, &request, node, error);
}

static const struct option_spec NO_OPTIONS[] = {{0}};
const struct connector HTTP_CONNECTOR = {"http", "", NO_OPTIONS, .describe_source = describe_source,
                                         .plan_source = plan_source};

static bool is_same(struct stored a, struct stored b)
{
    return a.version == b.version && (!a.version || a.large == b.large);
}

/* Each row is one that the table had, later than the key's last, and is retracted as it came. Only
 * after a rewrite may a large value lag. */
static bool check_changelog(struct world *world, struct arena *arena)
{
    struct stored shown[KEYS] = {0}, last[KEYS] = {0};
    struct lines lines = world_lines(world, arena, "out/rows");
    for (uint32_t i = 0; i < lines.count; i++) {
        json_t *change = json_loads(lines.lines[i], 0, NULL);
        json_int_t key = 0, version = 0, large = 0;
        bool adds = json_is_object(json_object_get(change, "after"));
        bool ok = !json_unpack(change, "{s{sIsIsI}}", adds ? "after" : "before", "k", &key,
                               "version", &version, "big", &large);
        json_decref(change);
        struct stored row = {version, large}, real = history.steps[version].rows[key];
        if (adds)
            ok &= !shown[key].version && !is_same(row, last[key]) && version >= last[key].version &&
                  real.version == version && (history.has_rewrites || real.large == large);
        if (!ok || (!adds && !is_same(row, shown[key])))
            return error_set(&world->error, "change %u is wrong: %s", i, lines.lines[i]);
        shown[key] = adds ? last[key] = row : (struct stored){0};
    }
    for (int k = 0; k < KEYS; k++) {
        if (!is_same(shown[k], history.steps[STEPS].rows[k]))
            return error_set(&world->error, "key %d ends with version %d", k,
                             (int)shown[k].version);
    }
    return true;
}

TEST(a_snapshot_and_a_log_give_each_change_once_through_anything)
{
    for (uint64_t seed = 1; seed <= 12; seed++) {
        make_history(seed, seed % 3 == 0);
        struct simulation job = {
            "CREATE TABLE t (k BIGINT, version BIGINT, big BIGINT) WITH ('connector' = 'http');"
            "CREATE TABLE o WITH ('connector' = 'filesystem', 'path' = 'out/rows', 'format' = "
            "'debezium-json') AS SELECT * FROM t;"
            "CREATE TABLE s WITH ('connector' = 'filesystem', 'path' = 'out/sums', 'format' = "
            "'debezium-json') AS "
            "SELECT MOD(k, 3) AS g, SUM(big) AS total, MIN(version) AS oldest FROM t GROUP BY "
            "MOD(k, 3)",
            .check = check_changelog};
        CHECK(simulation_check(&job, 10).checkpoints > 0);
    }
}
