/* INSERT OVERWRITE in the simulator. */
#include "tests/support/simulation.h"
#include "tests/support/test.h"

#define FILES "WITH ('connector' = 'filesystem', 'format' = 'csv', "
#define ROW_COUNT 60

static const char JOB[] =
    "SET 'execution.runtime-mode' = 'batch';"
    "CREATE TABLE t (n INT) " FILES "'path' = 'in');"
    "CREATE TABLE whole (n INT) " FILES "'path' = 'out/whole');"
    "CREATE TABLE parts (n INT, k INT) PARTITIONED BY (k) " FILES "'path' = 'out/parts',"
    "  'sink.rolling-policy.file-size' = '20');"
    "INSERT OVERWRITE whole SELECT n FROM t;"
    "INSERT OVERWRITE parts SELECT n, MOD(n, 2) FROM t;"
    "INSERT OVERWRITE parts PARTITION (k = 2) SELECT n FROM t WHERE n < 0;";
/* The last is not replaced. */
static const char *const OLD[] = {"out/whole/old", "out/whole/deep/old", "out/parts/k=0/old",
                                  "out/parts/k=2/old", "out/parts/k=3/old"};

static const char *numbers(struct arena *arena)
{
    const char *text = "";
    for (int n = 0; n < ROW_COUNT; n++)
        text = arena_printf(arena, "%s%d\n", text, n);
    return text;
}

struct census {
    uint32_t old, new;
};

static struct census count_rows(struct world *world, struct arena *arena, const char *folder)
{
    struct lines lines = world_lines(world, arena, folder);
    struct census census = {0};
    for (uint32_t i = 0; i < lines.count; i++)
        (*(strstr(lines.lines[i], "-1") ? &census.old : &census.new))++;
    return census;
}

static bool is_replaced(struct world *world, struct arena *arena)
{
    struct census whole = count_rows(world, arena, "out/whole");
    struct census parts = count_rows(world, arena, "out/parts");
    return (whole.old == 0 && whole.new == ROW_COUNT &&parts.old == 1 &&
            parts.new == ROW_COUNT &&count_rows(world, arena, "out/parts/k=3").old == 1) ||
           error_set(&world->error, "%u and %u old rows, and %u and %u new ones", whole.old,
                     parts.old, whole.new, parts.new);
}

TEST(the_files_are_replaced_through_crashes_stops_and_savepoints)
{
    struct simulation job = {.sql = JOB, .check = is_replaced};
    simulation_add_file(&job, "in/numbers.csv", numbers(&job.arena));
    for (size_t i = 0; i < COUNT_OF(OLD); i++)
        simulation_add_file(&job, OLD[i], "-1\n");
    CHECK(simulation_check(&job, 30).checkpoints > 0);
}

/* Returns whether the job outlived that many changes to the disk. */
static bool lose_power_after(int64_t changes, bool keeps_checkpoints)
{
    struct world *world = world_new((uint64_t)changes);
    struct arena arena = {0};
    world->is_fair = true;
    fake_disk_put(world->disk, "in/numbers.csv", slice_of(numbers(&arena)));
    for (size_t i = 0; i < COUNT_OF(OLD); i++)
        fake_disk_put(world->disk, OLD[i], slice_of("-1\n"));
    REQUIRE(world_plan(world, JOB));
    world->config.coordinator.interval_ns = NEVER;
    if (!keeps_checkpoints)
        world->config.folder = NULL;
    world->disk->changes_to_live = changes;
    if (world_start(world))
        world_run(world, 1000);
    bool has_outlived = !fake_disk_is_dead(world->disk);
    world_end_run(world, has_outlived);
    world->disk->changes_to_live = -1;
    error_clear(&world->error);
    fake_disk_lose_power(world->disk);

    struct census whole = count_rows(world, &arena, "out/whole");
    struct census parts = count_rows(world, &arena, "out/parts");
    CHECK_THAT((whole.old == 2 || whole.new == ROW_COUNT) &&
                   (parts.old == 3 || parts.new == ROW_COUNT),
               "after %d changes, neither the old rows nor the new are whole", (int)changes);
    REQUIRE(world_start(world));
    CHECK(!world->engine || world_run(world, 1000) == JOB_FINISHED);
    world_end_run(world, true);
    CHECK_THAT(is_replaced(world, &arena), "after %d changes: %s", (int)changes, world->error.text);
    arena_free(&arena);
    world_free(world);
    return has_outlived;
}

TEST(wherever_power_fails_old_or_new_rows_are_whole_and_a_rerun_mends_the_rest)
{
    for (int keeps_checkpoints = 0; keeps_checkpoints < 2; keeps_checkpoints++) {
        int64_t changes = 1;
        while (!lose_power_after(changes, keeps_checkpoints))
            changes++;
        CHECK(changes > 30);
    }
}
