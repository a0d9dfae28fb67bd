"""INSERT OVERWRITE. Crashes at every point are in tests/operators/connectors/overwrite_test.c."""

import os
import random
import shutil

from tests.support.weir import PATIENCE_SECONDS, WeirTest

CHECKPOINTS = "-Dexecution.checkpointing.dir=ck", "-Dexecution.checkpointing.interval=10ms"
BATCH = "SET 'execution.runtime-mode' = 'batch';"
FILES = "'connector' = 'filesystem', 'format' = 'csv'"
SLOW = """CREATE TABLE g (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000',
    'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '2000');"""
FIRST_SEED = int(os.environ.get("WEIR_SEED", 1))
SEED_COUNT = int(os.environ.get("WEIR_SEEDS", 1 if "WEIR_SEED" in os.environ else 5))


def table(columns="n INT", more="", options=""):
    return f"CREATE TABLE o ({columns}) {more} WITH ({FILES}, 'path' = 'out' {options});"


class OverwriteTest(WeirTest):
    def names(self):
        top = self.folder / "out"
        return {str(path.relative_to(top)) for path in top.rglob("*") if path.is_file()}

    def begin_slowly(self, *args):
        self.write("out/old", "-1\n")
        self.write("job.sql", f"{BATCH} {SLOW} {table()} INSERT OVERWRITE o SELECT n FROM g;")
        job = self.start("run", *args, "job.sql")
        self.wait_until(lambda: list((self.folder / "out").glob(".part-*")))
        return job

    def test_random_overwrites_of_partitions_agree_with_a_model(self):
        created = BATCH + table("n INT, a STRING, b INT", "PARTITIONED BY (a, b)")
        texts = {"'x'": "x", "'y/z'": "y/z", "CAST(NULL AS STRING)": None}
        read = "CREATE TABLE r WITH ('connector' = 'stdout', 'format' = 'csv') AS SELECT n FROM o;"
        for seed in range(FIRST_SEED, FIRST_SEED + SEED_COUNT):
            chance, model = random.Random(seed), {}
            shutil.rmtree(self.folder / "out", ignore_errors=True)
            for turn in range(5):
                named = chance.randrange(3)
                fixed = (chance.choice(list(texts)[:2]), chance.randrange(2))[:named]
                rows = [
                    (turn * 10 + i, *fixed, *(chance.choice(list(texts)), i % 2)[named:])
                    for i in range(chance.randint(1, 4))
                ]
                kept = rows[: chance.randint(0 if turn else 1, len(rows))]
                if named == 2:
                    model[fixed] = []
                for key in {row[1:] for row in kept}:
                    model[key] = [row[0] for row in kept if row[1:] == key]
                pairs = ", ".join(f"{c} = {v}" for c, v in zip("ab", fixed, strict=False))
                values = ", ".join("({}, {}, {})".format(*row) for row in rows)
                self.run_sql(
                    f"""{created} INSERT OVERWRITE o {f"PARTITION ({pairs})" if named else ""}
                    SELECT {", ".join(["n", *"ab"[named:]])} FROM (VALUES {values}) AS v (n, a, b)
                    WHERE n < {turn * 10 + len(kept)};"""
                )
                self.assertCountEqual(
                    map(int, self.run_sql(created + read).stdout.split()),
                    [n for numbers in model.values() for n in numbers],
                    f"WEIR_SEED={seed}",
                )

    def test_only_data_inside_the_folder_is_deleted(self):
        kept = {".hidden.csv", "_notes/a.csv", "readme.txt"}
        for name in (*kept, "old.csv", "deep/old.csv"):
            self.write(f"out/{name}", "-1\n")
        outside = self.write("elsewhere/a.csv", "-1\n")
        (self.folder / "out/link.csv").symlink_to(outside)
        created = table(options=", 'source.path.regex-pattern' = '.*[.]csv'")
        self.run_sql(f"{BATCH} {created} INSERT OVERWRITE TABLE o SELECT 1 WHERE FALSE;")
        self.assertEqual((self.names(), outside.exists()), (kept, True))

        (self.folder / "out/linked").symlink_to(outside.parent)
        result = self.run_sql(f"{BATCH} {created} INSERT OVERWRITE o VALUES (1);", status=1)
        self.assertIn("out/linked/a.csv is reached through a link", result.stderr)
        self.assertEqual((list(self.folder.glob("out/part-*")), outside.exists()), ([], True))

    def test_a_partition_is_known_by_its_value_and_marked_at_the_end(self):
        for name in ("m=01", "m=2", "m=__HIVE_DEFAULT_PARTITION__"):
            self.write(f"out/{name}/old", "-1\n")
        success = ", 'sink.partition-commit.policy.kind' = 'success-file'"
        created = table("n INT, m INT", "PARTITIONED BY (m)", success)
        self.run_sql(f"{BATCH} {created} INSERT OVERWRITE o VALUES (7, 1), (8, NULL);")
        self.assertEqual(self.lines("out"), ["7", "-1", "8"])
        self.assertIn("m=1/_SUCCESS", self.names())

    def test_a_job_that_fails_leaves_the_old_data(self):
        self.write("out/old", "-1\n")
        rolled = table(options=", 'sink.rolling-policy.file-size' = '50'")
        insert = "INSERT OVERWRITE o SELECT 1000 / (300 - n) FROM g;"
        self.run_sql(BATCH + SLOW + rolled + insert, CHECKPOINTS[1], status=1)
        self.assertEqual(self.lines("out"), ["-1"])

    def test_nothing_shows_at_a_stop_and_the_next_run_replaces_the_files(self):
        job = self.begin_slowly(*CHECKPOINTS)
        job.terminate()
        self.assertEqual((job.wait(PATIENCE_SECONDS), self.lines("out")), (0, ["-1"]))
        script = (self.folder / "job.sql").read_text()
        edited = self.run_sql(script.replace("OVERWRITE", "INTO"), *CHECKPOINTS, status=1)
        self.assertIn("wrote as an INSERT OVERWRITE", edited.stderr)
        self.run_sql(script, *CHECKPOINTS)
        self.assertEqual(sorted(map(int, self.lines("out"))), list(range(1, 2001)))

    def test_a_lost_part_keeps_the_old_files(self):
        job = self.begin_slowly(*CHECKPOINTS)
        job.terminate()
        job.wait(PATIENCE_SECONDS)
        next((self.folder / "out").glob(".held-*")).unlink()
        result = self.weir("run", *CHECKPOINTS, "job.sql", status=1)
        self.assertIn("files that the job wrote, so its other files are kept", result.stderr)
        self.assertEqual(self.lines("out"), ["-1"])

    def test_a_drained_job_replaces_nothing(self):
        job = self.begin_slowly(*CHECKPOINTS)
        self.weir("stop", "--drain")
        self.assertEqual((job.wait(PATIENCE_SECONDS), self.lines("out")), (0, ["-1"]))
        self.assertIn("INSERT OVERWRITE leaves out as it was", self.log())

    def test_what_cannot_be_done_safely_is_refused(self):
        self.write("out/old", "-1\n")
        one = "INSERT OVERWRITE o VALUES (1);"
        inner = f"CREATE TABLE i (n INT) WITH ({FILES}, 'path' = './out/inner');"
        for script, expected in {
            table() + one: "needs batch mode",
            f"{BATCH} CREATE TABLE o (n INT) WITH ('connector' = 'print'); {one}": "'print'",
            f"{BATCH} {table()} INSERT OVERWRITE o SELECT n + 1 FROM o;": "also reads as table 'o'",
            f"{BATCH} {table()} {inner} {one} SELECT * FROM i;": "also reads as table 'i'",
            f"{BATCH} {table()} {one} INSERT INTO o VALUES (2);": "also writes as table 'o'",
            f"{BATCH} SET 'execution.checkpointing.dir' = 'out/ck'; {table()} {one}": "checkpoints",
            f"{BATCH} CREATE TABLE o (n INT) WITH ({FILES}, 'path' = '.'); {one}": "the script",
        }.items():
            message = self.run_sql(script, status=1).stderr
            self.assertIn("job.sql:1:", message)
            self.assertIn(expected, message)
        self.assertEqual(self.names(), {"old"})
