"""A LIMIT that is reached ends its query."""

import os
import random
import subprocess

from tests.support.weir import PATIENCE_SECONDS, WeirTest

CHECKPOINTS = "-Dexecution.checkpointing.dir=ck", "-Dexecution.checkpointing.interval=10ms"
FILES = "'connector' = 'filesystem', 'format' = 'csv'"
ENDLESS = "CREATE TABLE g (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '5000');"


def watched(name, options=""):
    return f"""CREATE TABLE {name} (n INT, ts AS TO_TIMESTAMP_LTZ(n, 0), WATERMARK FOR ts AS ts)
        WITH ({FILES}, 'path' = '{name}', 'source.monitor-interval' = '10 ms' {options});"""


def into(name, query):
    return f"CREATE TABLE {name} WITH ({FILES}, 'path' = '{name}') AS {query};"


class LimitEndsTest(WeirTest):
    def arrive(self, name, numbers):
        self.write("next", "".join(f"{n}\n" for n in numbers))
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / "next").rename(self.folder / name)

    def test_a_bare_select_over_an_endless_table_ends(self):
        for rest, count in {
            "LIMIT 3": 3,
            "LIMIT 1": 1,
            "LIMIT 2 OFFSET 50": 2,
            "LIMIT 0": 0,
            "GROUP BY n ORDER BY COUNT(*) LIMIT 0": 0,
        }.items():
            result = self.run_sql(f"{ENDLESS} SELECT 'seen' AS s, n FROM g {rest};", "-p", 2)
            self.assertEqual(result.stdout.count("seen"), count, rest)

    def test_random_limits_over_one_endless_table_give_slices_of_it(self):
        self.arrive("t/1", range(5000))
        first = int(os.environ.get("WEIR_SEED", 1))
        for seed in range(first, first + int(os.environ.get("WEIR_SEEDS", 5))):
            chance, script, expected = random.Random(seed), watched("t"), {}
            for name in (f"o{seed}_{i}" for i in range(6)):
                query, rows = "SELECT n FROM t", range(5000)
                for _ in range(chance.randint(1, 2)):
                    step = chance.randint(1, 3)
                    rows = [n for n in rows if n % step == 0]
                    offset = chance.choice((0, chance.randint(0, len(rows))))
                    limit = min(chance.choice((0, 1, 7, 1500)), len(rows) - offset)
                    rows = rows[offset : offset + limit]
                    query = f"SELECT n FROM ({query}) WHERE MOD(n, {step}) = 0"
                    query += f" LIMIT {limit} OFFSET {offset}"
                script += into(name, query)
                expected[name] = list(map(str, rows))
            self.run_sql(script, "-p", 1 + seed % 3)
            self.assertEqual({name: self.lines(name) for name in expected}, expected, seed)

    def test_standard_input_need_not_close(self):
        stdin = "CREATE TABLE s (n INT) WITH ('connector' = 'stdin', 'format' = 'csv');"
        self.write("job.sql", stdin + into("o", "SELECT n FROM s LIMIT 2"))
        job = self.start("run", "job.sql", stdin=subprocess.PIPE)
        with job.stdin:
            job.stdin.write(b"1\n2\n3\n")
            job.stdin.flush()
            self.assertEqual(job.wait(PATIENCE_SECONDS), 0, self.log())
        self.assertEqual(self.lines("o"), ["1", "2"])

    def test_a_rerun_of_the_finished_job_adds_nothing(self):
        self.write("job.sql", ENDLESS + into("o", "SELECT n FROM g LIMIT 200"))
        self.weir("run", *CHECKPOINTS, "job.sql")
        first = self.lines("o")
        self.weir("run", *CHECKPOINTS, "-p", 3, "job.sql")
        self.assertEqual((len(first), self.lines("o")), (200, first))
        self.assertEqual(list((self.folder / "o").glob(".unfinished*")), [])

    def test_the_job_ends_with_its_last_statement_also_through_a_kill(self):
        self.arrive("t/1", range(5))
        statements = into("a", "SELECT n FROM t LIMIT 3") + into("b", "SELECT n FROM t LIMIT 8")
        self.write("job.sql", watched("t") + statements)
        job = self.start("run", *CHECKPOINTS, "job.sql")
        self.wait_until(lambda: len(self.lines("b")) == 5 and len(self.lines("a")) == 3)
        self.assertIsNone(job.poll())
        self.kill(job)
        self.arrive("t/2", range(5, 10))
        self.weir("run", *CHECKPOINTS, "job.sql")
        self.assertEqual((self.lines("a"), self.lines("b")), (list("012"), list("01234567")))

    def test_a_limit_whose_rows_can_change_goes_on(self):
        self.arrive("t/1", (5, 6, 6))
        changes = "'connector' = 'filesystem', 'format' = 'debezium-json'"
        self.write(
            "job.sql",
            f"""{watched("t")}
            CREATE TABLE a WITH ({changes}, 'path' = 'a') AS SELECT n FROM t ORDER BY n LIMIT 1;
            CREATE TABLE b WITH ({changes}, 'path' = 'b')
            AS SELECT COUNT(*) AS c FROM t LIMIT 1;""",
        )
        self.start("run", *CHECKPOINTS, "job.sql")
        self.wait_until(lambda: self.final_table("b") == {(3,): 1})
        self.arrive("t/2", (1,))
        self.wait_until(lambda: self.final_table("b") == {(4,): 1})
        self.wait_until(lambda: self.final_table("a") == {(1,): 1})

    def test_an_ended_source_holds_back_no_alignment_group_and_no_dead_letters(self):
        aligned = (
            ", 'scan.watermark.alignment.group' = 'g', 'scan.watermark.alignment.max-drift' = '1 s'"
        )
        self.arrive("t/1", ("bad", 1, 2))
        self.arrive("u/1", range(1000, 101_000))
        self.run_sql(
            f"""SET 'table.exec.bad-rows' = 'dead-letter'; SET 'table.exec.bad-rows.table' = 'd';
            CREATE TABLE d (record STRING) WITH ({FILES}, 'path' = 'd');
            {watched("t", aligned)} {watched("u", aligned)}
            {into("a", "SELECT n, ts FROM t LIMIT 2")}
            {into("b", "SELECT n, ts FROM u LIMIT 100000")}"""
        )
        self.assertEqual([len(self.lines(name)) for name in "abd"], [2, 100_000, 1])
