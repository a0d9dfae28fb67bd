/* LIMITs that end their queries, in the simulator. A watched folder never ends by itself. */
#include "tests/support/simulation.h"
#include "tests/support/test.h"

#define TABLE(name, options)                                                                       \
    "CREATE TABLE " name " (n BIGINT, ts AS TO_TIMESTAMP_LTZ(n * 100, 3), WATERMARK FOR ts AS ts)" \
    "WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv'" options ");"
#define WATCHED ", 'source.monitor-interval' = '1 s'"
#define SINK(name, query)                                                                          \
    "CREATE TABLE " name " WITH ('connector' = 'filesystem', 'path' = 'out/" name "',"             \
    "  'format' = 'csv') AS " query ";"
#define SUMS(from)                                                                                 \
    "SELECT SUM(n) AS n FROM TUMBLE(TABLE " from ", DESCRIPTOR(ts), INTERVAL '1' SECOND)"          \
    "  GROUP BY window_start, window_end"

static void check_over_numbers(struct simulation *job)
{
    struct bytes text = {0};
    for (int n = 0; n < 300; n++)
        bytes_printf(&text, "%d\n", n);
    simulation_add_file(job, "in/numbers.csv", bytes_text(&text));
    bytes_free(&text);
    CHECK(simulation_check(job, 20).checkpoints > 0);
}

static bool has_lines(struct world *world, struct arena *arena, const char *folder, uint32_t count)
{
    uint32_t found = world_lines(world, arena, folder).count;
    return found == count || error_set(&world->error, "%s has %u lines", folder, found);
}

static bool has_the_limits(struct world *world, struct arena *arena)
{
    return has_lines(world, arena, "out/one", 1) && has_lines(world, arena, "out/some", 40) &&
           has_lines(world, arena, "out/sums", 12);
}

TEST(limits_over_an_endless_table_end_the_job_with_just_their_rows)
{
    struct simulation job = {.check = has_the_limits};
    job.sql = arena_printf(&job.arena, "SET 'table.exec.state.ttl' = '1 ms'; %s %s %s %s",
                           TABLE("t", WATCHED), SINK("one", "SELECT n FROM t LIMIT 1"),
                           SINK("some", "SELECT n FROM t WHERE n > 9 LIMIT 40 OFFSET 5"),
                           SINK("sums", SUMS("t") " LIMIT 12"));
    check_over_numbers(&job);
}

static bool has_all_windows(struct world *world, struct arena *arena)
{
    return has_lines(world, arena, "out/sums", 30) && has_lines(world, arena, "out/both", 31);
}

TEST(what_shares_a_source_or_follows_a_limit_goes_on)
{
    struct simulation job = {.check = has_all_windows};
    job.sql =
        arena_printf(&job.arena, "%s %s %s %s %s %s", TABLE("t", ""), TABLE("endless", WATCHED),
                     "CREATE VIEW v AS (SELECT * FROM endless LIMIT 7) UNION ALL SELECT * FROM t;",
                     SINK("few", SUMS("t") " LIMIT 2"), SINK("sums", SUMS("t")),
                     SINK("both", SUMS("v") " UNION ALL (SELECT n FROM endless LIMIT 1)"));
    check_over_numbers(&job);
}
