/* Files that outlast checkpoints, and partitions that wait, in the simulator. */
#include <stdlib.h>

#include "operators/connectors/file/listing.h"
#include "tests/support/binary_fuzz.h"
#include "tests/support/simulation.h"
#include "tests/support/test.h"

#define ROWS 120
#define ROWS_PER_SECOND 20

static const char *format;

static bool read_partition(struct world *world, struct arena *arena, int second, struct bytes *rows)
{
    struct disk *disk = &world->disk->disk;
    const char *folder = arena_printf(arena, "lake/s=%02d", second);
    struct listing listing;
    struct disk_status success;
    bool ok =
        listing_make(disk, folder, NULL, "", arena, &listing, &world->error) &&
        disk->status(disk, path_join(arena, folder, "_SUCCESS"), &success, &world->error) &&
        (success.kind == DISK_FILE || error_set(&world->error, "%s has no success file", folder));
    for (size_t i = 0; ok && i < listing.count; i++) {
        struct bytes file = {0};
        ok = disk_read_all(disk, listing.files[i].path, &file, &world->error) &&
             fuzz_read_file(format, bytes_slice(&file), rows, &world->error);
        bytes_free(&file);
    }
    return ok;
}

static bool has_each_row_once(struct world *world, struct arena *arena)
{
    struct bytes rows = {0};
    bool ok = true;
    for (int second = 0; ok && second < ROWS / ROWS_PER_SECOND; second++)
        ok = read_partition(world, arena, second, &rows);
    int counts[ROWS] = {0};
    for (const char *at = bytes_text(&rows); *at; at = strchr(at, '\n') + 1)
        counts[strtol(at, NULL, 10)]++;
    bytes_free(&rows);
    for (int n = 0; ok && n < ROWS; n++)
        ok = counts[n] == 1 || error_set(&world->error, "row %d came %d times", n, counts[n]);
    return ok;
}

static void check_lake(const char *format_name, const char *options)
{
    struct simulation job = {.check = has_each_row_once};
    format = format_name;
    job.sql = arena_printf(
        &job.arena,
        "SET 'table.local-time-zone' = 'UTC';"
        "CREATE TABLE i (n INT, t AS TO_TIMESTAMP_LTZ(n / %d, 0), WATERMARK FOR t AS t)"
        "  WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'format' = 'csv');"
        "CREATE TABLE o (n INT, s STRING) PARTITIONED BY (s) WITH ('connector' = 'filesystem',"
        "  'path' = 'lake', 'format' = '%s', 'sink.partition-commit.policy.kind' = 'success-file',"
        "  'sink.partition-commit.trigger' = 'partition-time', 'sink.partition-commit.delay' = '2 "
        "s',"
        "  'partition.time-extractor.timestamp-pattern' = '1970-01-01 00:00:$s', %s);"
        "CREATE TABLE copy WITH ('connector' = 'filesystem', 'path' = 'out/copy', 'format' = 'csv')"
        "  AS SELECT n FROM i;"
        "INSERT INTO o SELECT n, DATE_FORMAT(t, 'ss') FROM i;",
        ROWS_PER_SECOND, format, options);
    struct bytes input = {0};
    for (int n = 0; n < ROWS; n++)
        bytes_printf(&input, "%d\n", n);
    simulation_add_file(&job, "in.csv", bytes_text(&input));
    bytes_free(&input);
    CHECK(simulation_check(&job, 200).checkpoints > 200);
}

TEST(parquet_files_and_success_files_survive_anything)
{
    check_lake("parquet", "'parquet.block.size' = '40'");
}

TEST(avro_files_that_stay_open_survive_anything)
{
    check_lake("avro", "'auto-compaction' = 'true'");
}
