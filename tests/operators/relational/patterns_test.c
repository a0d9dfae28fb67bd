/* Patterns through crashes and rescales, with rows that wait and matches that do. */
#include "dataplane/hash.h"
#include "tests/support/simulation.h"
#include "tests/support/test.h"

#define SEED_COUNT 8

static struct simulation_totals check_pattern(const char *clauses, uint32_t row_count,
                                              uint32_t seed_count)
{
    struct simulation job = {.crash_limit = 20};
    struct bytes input = {0};
    for (uint32_t id = 0; id < row_count; id++)
        bytes_printf(&input, "%u,%u,%u,%u\n", id, (unsigned)(hash_word(id) % 4),
                     (unsigned)(hash_word(~id) % 10), id + (unsigned)(hash_word(id) >> 61));
    simulation_add_file(&job, "in", bytes_text(&input));
    bytes_free(&input);
    job.sql = arena_printf(
        &job.arena,
        "CREATE TABLE t (id INT, k INT, v INT, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0),"
        "  WATERMARK FOR ts AS ts - INTERVAL '10' SECOND)"
        "WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv');"
        "CREATE TABLE o WITH ('connector' = 'filesystem', 'path' = 'out/o', 'format' = 'json') AS "
        "SELECT * FROM t MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts, id MEASURES FIRST(id) AS a,"
        "  LISTAGG(CAST(v AS STRING)) AS b, MATCH_ROWTIME() AS c %s)",
        clauses);
    return simulation_check(&job, seed_count);
}

TEST(runs_and_earlier_rows_survive_anything)
{
    CHECK(check_pattern("AFTER MATCH SKIP TO LAST U PATTERN (D+ U) DEFINE D AS v < PREV(v),"
                        "U AS v > PREV(v, 2)",
                        120, SEED_COUNT)
              .runs > SEED_COUNT);
}

/* Here a key's entry keeps its size, and so changes in place. */
TEST(earlier_rows_alone_survive_anything)
{
    CHECK(check_pattern("PATTERN (D) DEFINE D AS v < PREV(v)", 120, SEED_COUNT).runs > SEED_COUNT);
}

TEST(matches_that_wait_for_earlier_ones_survive_anything)
{
    const char *const ENDINGS[] = {"", "WITHIN INTERVAL '20' SECOND"};
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++) {
        char clauses[200];
        snprintf(clauses, sizeof clauses,
                 "PATTERN (A B*? C) %s DEFINE C AS C.v > A.v AND SUM(v) > 12", ENDINGS[i]);
        CHECK(check_pattern(clauses, 120, SEED_COUNT).runs > SEED_COUNT);
    }
}
