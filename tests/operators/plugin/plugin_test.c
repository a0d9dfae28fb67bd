/* Plugins in the simulator. The functions are in samples.c. */
#include "dataplane/clock.h"
#include "operators/plugin/process.h"
#include "operators/plugin/watchdog.h"
#include "tests/support/simulation.h"
#include "tests/support/test.h"

#define LOAD(name) "CREATE FUNCTION " name " AS '" name "' LANGUAGE C USING LIBRARY 'samples.so';"
#define EVENTS(options)                                                                            \
    "CREATE TABLE events (k STRING, n BIGINT, word STRING, ms BIGINT,"                             \
    "  ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)"               \
    "WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv'" options ");"
#define SINK(name, format, query)                                                                  \
    "CREATE TABLE " name " WITH ('connector' = 'filesystem', 'path' = 'out/" name "',"             \
    "  'format' = '" format "') AS " query ";"
#define SCRIPT(arena, ...) join((arena), (const char *[]){__VA_ARGS__, NULL})

static const char *join(struct arena *arena, const char *const *statements)
{
    const char *text = "";
    for (; *statements; statements++)
        text = arena_printf(arena, "%s%s\n", text, *statements);
    return text;
}

static void check_with_events(struct simulation *job, uint32_t seed_count)
{
    struct bytes text = {0};
    uint64_t random = 1;
    for (int i = 0; i < 240; i++) {
        int key = (int)random_below(&random, 7), n = (int)random_below(&random, 100000);
        bytes_printf(&text, "k%d,%d,w%d,%d\n", key, n, n % 5, i * 40 + n % 900);
    }
    simulation_add_file(job, "in/events.csv", bytes_text(&text));
    bytes_free(&text);
    struct simulation_totals totals = simulation_check(job, seed_count);
    CHECK(totals.runs > seed_count && totals.checkpoints > 0);
}

TEST(state_and_timers_survive_crashes_and_rescales)
{
    struct simulation job = {0};
    job.sql = SCRIPT(&job.arena, LOAD("tally"), EVENTS(""),
                     "CREATE VIEW tallies AS SELECT * FROM tally("
                     "  TABLE events PARTITION BY k, 99000, 0, on_time => DESCRIPTOR(ts));",
                     SINK("plain", "json", "SELECT * FROM tallies"),
                     SINK("windows", "json",
                          "SELECT window_start, SUM(amount) AS amount"
                          "  FROM TUMBLE(TABLE tallies, DESCRIPTOR(rowtime), INTERVAL '1' SECOND)"
                          "  GROUP BY window_start, window_end"));
    check_with_events(&job, 12);
}

TEST(maps_lists_and_timers_agree_with_a_model)
{
    struct simulation job = {0};
    job.sql = SCRIPT(&job.arena, LOAD("audit"), EVENTS(""),
                     SINK("keyed", "json", "SELECT * FROM audit(TABLE events PARTITION BY k)"),
                     SINK("whole", "json", "SELECT * FROM audit(TABLE events)"));
    check_with_events(&job, 12);
}

/* The calls run on real threads, so a seed does not fix the order of events here. */
TEST(pending_calls_survive_crashes_and_hold_the_watermark)
{
    struct simulation job = {.crash_limit = 15};
    job.sql = SCRIPT(&job.arena, LOAD("slow_shout"), LOAD("slow_half"), EVENTS(""),
                     "SET 'table.exec.async-scalar.max-concurrent-operations' = '1';",
                     "CREATE VIEW loud AS SELECT slow_shout(word) AS word, ts FROM events;",
                     SINK("windows", "json",
                          "SELECT window_start, word, COUNT(*) AS n"
                          "  FROM TUMBLE(TABLE loud, DESCRIPTOR(ts), INTERVAL '1' SECOND)"
                          "  GROUP BY window_start, window_end, word"),
                     SINK("changes", "debezium-json",
                          "SELECT k, slow_half(2 * SUM(n)) AS total FROM events GROUP BY k"));
    check_with_events(&job, 4);
}

TEST(table_functions_survive_crashes_over_inserts_and_updates)
{
    struct simulation job = {0};
    job.sql = SCRIPT(
        &job.arena, LOAD("series"), EVENTS(""),
        SINK("inserts", "json", "SELECT k, n, i FROM events, LATERAL TABLE(series(MOD(n, 4)))"),
        SINK("changes", "debezium-json",
             "SELECT k, i FROM (SELECT k, SUM(n) AS total FROM events GROUP BY k)"
             "  LEFT JOIN LATERAL TABLE(series(MOD(total, 5))) ON TRUE"));
    check_with_events(&job, 12);
}

TEST(checkpoints_fall_inside_large_table_calls)
{
    struct simulation job = {.read_bytes = 4096, .rows_between_crashes = 10};
    job.sql = SCRIPT(&job.arena, LOAD("series"), EVENTS(""),
                     SINK("o", "json",
                          "SELECT k, i FROM events, LATERAL TABLE(series(n))"
                          "  WHERE MOD(i, 1000) = 0"));
    simulation_add_file(&job, "in/events.csv", "a,50000,w,1\nb,50000,w,2\n");
    struct simulation_totals totals = simulation_check(&job, 2);
    CHECK(totals.taken.runs > 2 * 4 && totals.most_rows_in_a_step < 10000);
}

TEST(no_step_makes_two_large_table_calls)
{
    struct world *world = world_new(1);
    struct arena arena = {0};
    world->is_fair = true;
    fake_disk_put(world->disk, "in/a.csv", slice_of("a,20000,w,1\nb,20000,w,2\nc,20000,w,3\n"));
    REQUIRE(world_plan(
        world,
        SCRIPT(&arena, LOAD("series"), EVENTS(""),
               SINK("o", "csv", "SELECT i FROM events, LATERAL TABLE(series(n)) WHERE i = 7"))));
    world->config.assembly.parallelism = 1;
    REQUIRE(world_start(world));
    const struct op *calls = world->engine->assembly.stages[1].stage.operators[0];
    REQUIRE(calls->node->class == &PACED_CALC_OPERATOR);
    uint64_t made = 0;
    for (; world_step(world) == JOB_RUNNING; made = counter_get(&calls->counters.rows_out))
        REQUIRE(counter_get(&calls->counters.rows_out) <= made + 1);
    CHECK_INT(made, 3);
    world_end_run(world, true);
    arena_free(&arena);
    world_free(world);
}

static size_t entries_of_process(const struct world *world)
{
    const struct assembly *assembly = &world->engine->assembly;
    size_t count = 0;
    for (uint32_t n = 0; n < world->plan.graph.node_count; n++) {
        const struct stage *stage = &assembly->stages[n].stage;
        for (uint32_t i = 0; stage->node->class == &PROCESS_OPERATOR && i < stage->parallelism;
             i++) {
            const struct process *process = stage->operators[i]->state;
            count += table_count(process->timer_entries);
            for (uint32_t s = 0; s < process->plugin->state_count; s++) {
                const struct slot *slot = &process->slots[s];
                count += table_count(slot->keys) +
                         (slot->collection ? table_count(slot->collection->elements) : 0);
            }
        }
    }
    return count;
}

/* Kills the run, and starts one at another parallelism after a pause. */
static void run_later(struct world *world, int64_t pause_ms, uint32_t parallelism)
{
    if (world->engine)
        world_end_run(world, false);
    world->now_ns += pause_ms * NS_PER_MS;
    world->config.assembly.parallelism = parallelism;
    REQUIRE(world_start(world));
    REQUIRE(world_run(world, 10) == JOB_RUNNING);
}

TEST(each_element_expires_on_its_own_and_processing_timers_survive)
{
    struct world *world = world_new(1);
    struct arena arena = {0};
    world->is_fair = true;
    fake_disk_put(world->disk, "in/a.csv", slice_of("k,1,w,1\n"));
    REQUIRE(world_plan(
        world,
        SCRIPT(&arena, LOAD("forget"), EVENTS(", 'source.monitor-interval' = '1 s'"),
               SINK("o", "csv", "SELECT what, amount FROM forget(TABLE events PARTITION BY k)"))));
    run_later(world, 0, 1);
    CHECK_INT(entries_of_process(world), 8);
    run_later(world, 650, 3);
    run_later(world, 600, 2);
    struct lines lines = world_lines(world, &arena, "out/o");
    uint32_t found = 0;
    static const char *const EXPECTED[] = {"value,1", "b,1", "map,2", "list,1",
                                           "value,0", "b,0", "map,1"};
    for (size_t i = 0; i < COUNT_OF(EXPECTED); i++) {
        uint32_t count = 0;
        for (uint32_t line = 0; line < lines.count; line++)
            count += strcmp(lines.lines[line], EXPECTED[i]) == 0;
        CHECK_THAT(count > 0, "no line '%s'", EXPECTED[i]);
        found += count;
    }
    CHECK(found == 8 && lines.count == 8);

    /* Nothing reads the key again, and still its entries go. */
    CHECK_INT(entries_of_process(world), 4);
    run_later(world, 1000, 1);
    CHECK_INT(entries_of_process(world), 0);
    world_end_run(world, true);
    arena_free(&arena);
    world_free(world);
}

static struct plugin_stall await_stall(bool is_ongoing)
{
    struct plugin_stall stall = plugin_latest_stall();
    for (int tries = 0; !stall.seen_ns || stall.is_ongoing != is_ongoing; tries++) {
        REQUIRE(tries < 60000);
        clock_sleep_ns(NS_PER_MS);
        stall = plugin_latest_stall();
    }
    return stall;
}

TEST(a_stall_says_which_function_when_and_for_how_long)
{
    struct arena arena = {0};
    struct error error = {0};
    struct plugin plugin = {"sly", "job.sql:1:17"};
    REQUIRE(plugin_load(&arena, &plugin, "samples.so", "sly_gate", ".", &error));
    REQUIRE(watchdog_start(30 * NS_PER_MS, &error));
    int64_t before_ns = clock_now_ns();
    const struct plugin *outer = watchdog_enter(&plugin);
    await_stall(true);
    watchdog_leave(outer);
    struct plugin_stall stall = await_stall(false);
    watchdog_stop();
    CHECK_TEXT(stall.function, "sly");
    CHECK_TEXT(stall.where, "job.sql:1:17");
    CHECK(stall.duration_ns >= 30 * NS_PER_MS);
    CHECK(stall.seen_ns - stall.duration_ns >= before_ns && stall.seen_ns <= clock_now_ns());
    arena_free(&arena);
}
