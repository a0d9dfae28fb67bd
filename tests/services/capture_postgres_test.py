"""postgres-cdc, against a real server."""

import re
import subprocess

from tests.support import capture_cases
from tests.support.capture_cases import PAIRS, large_text
from tests.support.databases import DatabaseTest, changes
from tests.support.served import ServedTest
from tests.support.servers import Postgres
from tests.support.weir import ROOT


class Base(DatabaseTest):
    SERVER = Postgres
    RETYPE, BACKSLASH = "ALTER v TYPE", "\\"
    LOG_WHOLE_ROWS = "ALTER TABLE {} REPLICA IDENTITY FULL;"

    def slot(self, column):
        return self.db.run(
            f"SELECT {column} FROM pg_replication_slots WHERE slot_name = '{self.db.schema}_t'"
        )


class ExactlyOnceTest(capture_cases.ExactlyOnceCases, Base):
    pass


class TableTest(capture_cases.TableCases, Base):
    def test_partitions_come_go_and_are_truncated(self):
        self.db.run("""CREATE TABLE p (k INT PRIMARY KEY, v INT) PARTITION BY RANGE (k);
            CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
            CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
            INSERT INTO p VALUES (1, 1), (2, 2), (11, 11);
            CREATE TABLE p3 (v INT, k INT PRIMARY KEY); INSERT INTO p3 VALUES (0, 21)""")
        job = self.launch(self.copying(name="p"))
        for change in [
            "UPDATE p SET k = 12 WHERE k = 2",
            "TRUNCATE p2",
            "ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30); "
            "INSERT INTO p VALUES (22, 1)",
            "ALTER TABLE p DETACH PARTITION p1; INSERT INTO p1 VALUES (5, 5)",
        ]:
            self.wait_to_equal(job, rest="p")
            self.db.run(change)
        self.wait_to_equal(job, rest="p")

    def test_large_values_outlast_updates_and_changes_of_key(self):
        self.db.run(f"ALTER TABLE t ADD big TEXT; UPDATE t SET big = k || '{large_text(1)}'")
        job = self.launch(self.copying("k INT, v INT, big STRING"))
        for change in ["UPDATE t SET v = v + 1", "UPDATE t SET k = k + 10", "SELECT 1"]:
            self.wait_to_equal(job, "k, v, big")
            self.db.run(change)
        self.assertEqual(len(self.history()), 15)

    def test_rows_that_change_behind_the_log_are_read_again(self):
        job = self.follow()
        self.db.run("ALTER TABLE t ADD r FLOAT DEFAULT random(); UPDATE t SET v = v + 1")
        self.wait_to_equal(job)
        self.assertNotIn("read again", self.log())
        self.db.run("ALTER TABLE t ALTER v TYPE INT USING v * 2")
        self.wait_to_equal(job)
        self.kill(job)
        self.db.run(f"""UPDATE t SET v = 1 WHERE k = 1;
            ALTER PUBLICATION weir_{self.db.schema}_t DROP TABLE t;
            UPDATE t SET v = 2 WHERE k = 1; DELETE FROM t WHERE k = 2""")
        self.follow()

    def test_common_types_are_the_same_in_the_snapshot_and_the_log(self):
        columns = [
            ("boolean", "true", True),
            ("smallint", "-32768", -32768),
            ("bigint", "9223372036854775807", 2**63 - 1),
            ("real", "0.1", 0.1),
            ("float8", "1.2345678901234567e-300", 1.2345678901234567e-300),
            ("numeric(10, 2)", "-7.9", -7.9),
            ("char(3)", "'é'", "é  "),
            ("text", r"E'a\tb\n\\N\b\x0b\f\r'", "a\tb\n\\N\b\v\f\r"),
            ("text", "NULL", None),
            ("bytea", r"'\x00ff'", "AP8="),
            ("date", "'2024-02-29'", "2024-02-29"),
            ("time(0)", "'23:59:59'", "23:59:59"),
            ("timestamp", "'2024-03-31 02:30:00.123456'", "2024-03-31 02:30:00.123456"),
            ("timestamptz", "'2024-07-01 12:00:00.5+02'", "2024-07-01 10:00:00.5Z"),
            ("uuid", f"'{'a' * 32}'", "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
            ("jsonb", """'{"b":1, "a":[null]}'""", '{"a": [null], "b": 1}'),
            ("mood", "'glad'", "glad"),
            ("inet", "'10.0.0.1/8'", "10.0.0.1/8"),
            ("interval", "'1 day 2 hours'", "1 day 02:00:00"),
            ("text[]", """'{"a b",NULL,"\\""}'""", ["a b", None, '"']),
            ("int[]", "'{1,2}'", [1, 2]),
        ]
        values = ", ".join(value for _, value, _ in columns)
        self.db.run(f"""CREATE TYPE mood AS ENUM ('glad');
            CREATE TABLE u (k INT PRIMARY KEY,
            {", ".join(f"c{i} {c[0]}" for i, c in enumerate(columns))});
            INSERT INTO u VALUES (1, {values})""")
        job = self.launch(
            f"""{self.db.capture("u", "")} CREATE TABLE o WITH ('connector' = 'filesystem',
            'path' = 'o', 'format' = 'debezium-json')
            AS SELECT *, CAST(c13 AS STRING) AS shown FROM u""",
            "-Dtable.local-time-zone=Asia/Kolkata",
        )
        self.wait_on(job, self.history, "the snapshot came")
        self.db.run(f"INSERT INTO u VALUES (2, {values})")
        self.wait_on(job, lambda: len(self.history()) == 2, "the change came")
        wanted = (*(value for _, _, value in columns), "2024-07-01 15:30:00.500000")
        self.assertEqual(self.history(), [(1, (1, *wanted)), (1, (2, *wanted))])

    def test_no_table_is_published_whose_updates_would_then_fail(self):
        self.db.run("""CREATE TABLE bare (k INT, v INT); INSERT INTO bare VALUES (1, 1);
            CREATE TABLE late (k INT PRIMARY KEY DEFERRABLE, v INT);
            INSERT INTO late VALUES (1, 1)""")
        for name, remedy in (("bare", "FULL"), ("late", "USING INDEX")):
            said = self.refusal(
                self.copying(
                    options={"table-name": f"t|{name}"}, more=", PRIMARY KEY (k) NOT ENFORCED"
                )
            )
            self.assertIn(f"ALTER TABLE {self.db.schema}.{name} REPLICA IDENTITY {remedy}", said)
            self.db.run(f"UPDATE {name} SET v = 2")
        self.assertEqual(self.slot("count(*)"), "0")

    def test_each_missing_right_comes_with_the_statement_that_grants_it(self):
        role = self.db.schema
        self.db.run(f"CREATE ROLE {role} LOGIN PASSWORD '{self.db.password}'")
        sql = self.copying(options={"username": role})
        for start in ("ALTER ROLE", "GRANT USAGE", "CREATE PUBLICATION"):
            self.db.run(re.search(f"{start} .*", self.refusal(sql))[0])
        self.wait_to_equal(self.launch(sql))


class RefusalTest(Base):
    def test_a_deferrable_key_is_refused_whatever_the_log_has(self):
        self.db.run(
            "CREATE TABLE t (k INT PRIMARY KEY DEFERRABLE, v INT); "
            f"{self.LOG_WHOLE_ROWS.format('t')}"
        )
        self.assertIn("is deferrable", self.refusal(self.copying()))

    def test_a_parent_is_not_read_without_its_heirs(self):
        self.db.run(
            f"{PAIRS}; CREATE TABLE heir (PRIMARY KEY (k)) INHERITS (t); "
            "INSERT INTO heir VALUES (8, 8)"
        )
        pattern = re.search("as '(.*)' does", self.refusal(self.copying()))[1]
        self.wait_to_equal(self.launch(self.copying(options={"table-name": pattern})))

    def test_a_job_without_checkpoints_leaves_no_publication(self):
        self.db.run(PAIRS)
        published = (
            f"SELECT count(*) FROM pg_publication_tables WHERE schemaname = '{self.db.schema}'"
        )
        self.write("job.sql", self.copying())
        job = self.start("run", "job.sql")
        self.wait_until(lambda: self.db.run(published) == "1" and self.rows("o"))
        job.terminate()
        self.ended(job)
        self.assertEqual(self.db.run(published), "0")


class MetricTest(Base, ServedTest):
    def test_the_log_that_is_held_back_is_a_metric(self):
        self.db.run(PAIRS)
        rest = self.serve(self.copying())
        self.wait_until(
            lambda: "\nweir_source_held_log_bytes{" in rest.call("GET", "/metrics").text
        )


class SlotTest(Base):
    def setUp(self):
        super().setUp()
        self.db.run(f"{PAIRS}; CREATE TABLE other (v TEXT)")
        self.wait_to_equal(job := self.launch(self.copying(), "-Ddiagnosis.held-log-size=4mb"))
        self.job = job

    def write_elsewhere(self):
        self.db.run(f"INSERT INTO other SELECT md5(n::text) FROM {self.db.numbers(100_000)}")

    def test_an_idle_table_pins_no_log(self):
        self.write_elsewhere()
        end = self.db.run("SELECT pg_current_wal_flush_lsn()")
        self.wait_on(
            self.job,
            lambda: self.slot(f"confirmed_flush_lsn >= '{end}'") == "t",
            "the slot followed",
        )

    def test_log_that_is_held_back_is_named(self):
        with self.db.client(stdout=subprocess.PIPE) as holder:
            holder.stdin.write(
                f"{self.db.prelude} BEGIN; INSERT INTO other VALUES (''); SELECT 1;\n"
            )
            holder.stdin.flush()
            holder.stdout.readline()
            self.write_elsewhere()
            self.wait_until(lambda: "of its database's log" in self.weir("why", "ck").stdout)

    def test_another_job_takes_the_slot_only_when_told_to(self):
        self.kill(self.job)
        self.write("other.sql", self.copying().replace("'path' = 'o'", "'path' = 'elsewhere'"))
        other = "run", "-Dexecution.checkpointing.dir=other", "other.sql"
        self.assertIn("is there already", self.weir(*other, status=1).stderr)
        self.db.run("UPDATE t SET v = 0")
        self.wait_to_equal(self.launch(self.copying()))

    def test_a_slot_that_is_gone_or_has_moved_on_is_refused(self):
        self.kill(self.job)
        self.write_elsewhere()
        self.wait_until(lambda: self.slot("active") == "f")
        self.slot("pg_replication_slot_advance(slot_name, pg_current_wal_flush_lsn())")
        self.assertRegex(self.refusal(), "the slot .* past the job's position .* --fresh")
        self.slot("pg_drop_replication_slot(slot_name)")
        self.assertRegex(self.refusal(), "the slot .* is gone")

    def test_a_slot_that_has_lost_its_log_is_refused(self):
        self.kill(self.job)
        self.addCleanup(
            self.db.run, "ALTER SYSTEM RESET max_slot_wal_keep_size; SELECT pg_reload_conf()"
        )
        self.db.run("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'; SELECT pg_reload_conf()")
        self.db.run("INSERT INTO other VALUES (''); SELECT pg_switch_wal(); CHECKPOINT;" * 3)
        self.assertRegex(self.refusal(), "has lost its WAL.*max_slot_wal_keep_size")

    def test_every_retained_checkpoint_can_be_restored(self):
        self.kill(self.job)
        retained = "-Dexecution.checkpointing.num-retained=300"
        job = self.launch(self.copying(), retained)
        for k in range(4, 7):
            confirmed = self.slot("confirmed_flush_lsn")
            self.db.run(f"INSERT INTO t VALUES ({k}, 0)")
            self.wait_on(
                job, lambda c=confirmed: self.slot("confirmed_flush_lsn") != c, "the slot moved"
            )
        self.kill(job)
        oldest = min(self.folder.glob("ck/chk-*"), key=lambda path: int(path.name[4:]))
        job = self.launch(
            self.copying(), retained, "--from", oldest, "--fresh", "--allow-duplicates"
        )
        self.wait_for_checkpoints(job)

    def test_a_second_reader_is_refused_and_a_look_takes_a_slot_of_its_own(self):
        self.write("look.sql", f"{self.db.capture('t', '')} SELECT k FROM t")
        said = self.weir("run", "-Dexecution.checkpointing.dir=other", "look.sql", status=1).stderr
        self.assertIn("needs a 'slot.name' of its own", said)
        look = self.start("run", "look.sql", stdout=subprocess.PIPE)
        self.assertTrue(look.stdout.readline())
        self.kill(look)
        look.stdout.close()
        self.wait_until(
            lambda: self.db.run("SELECT count(*) FROM pg_replication_slots WHERE temporary") == "0"
        )

    def test_the_committed_offset_goes_on_from_the_slot(self):
        self.db.run("INSERT INTO t VALUES (4, 40)")
        end = self.db.run("SELECT pg_current_wal_flush_lsn()")
        self.wait_until(lambda: self.slot(f"confirmed_flush_lsn >= '{end}'") == "t")
        self.weir("stop", "ck")
        self.db.run("INSERT INTO t VALUES (5, 50)")
        source = self.db.capture("t", "", {"scan.startup.mode": "committed-offset"})
        job = self.launch(
            f"{source} {changes('p', 'k INT, v INT')} INSERT INTO p SELECT * FROM t", "--fresh"
        )
        self.wait_on(job, lambda: self.history("p"), "a change came")
        self.assertEqual(self.history("p"), [(1, (5, 50))])

    def test_another_server_and_a_wrong_level_are_refused(self):
        self.kill(self.job)
        other = self.db.another(self)
        other.run(PAIRS)
        self.environment["DB_PASSWORD"] = other.password
        self.assertIn("another server", self.refusal(self.copying(options={"port": other.port})))
        other.run("ALTER SYSTEM SET wal_level = replica")
        other.service("restart")
        self.assertIn("ALTER SYSTEM SET wal_level = logical", self.refusal())


class ExampleTest(Base):
    def test_the_example_job_keeps_its_totals(self):
        text = (ROOT / "configs/jobs/postgres-to-postgres.sql").read_text()
        self.db.run("\n".join(re.findall(r"^--   (.*)", text, re.M)))
        text = text.replace("'slot.name' = '", f"'slot.name' = '{self.db.schema}")
        text = text.replace("'public'", f"'{self.db.schema}'").replace(
            "public.", f"{self.db.schema}."
        )
        self.environment |= {"SHOP_PASSWORD": self.db.password}
        job = self.launch(
            re.sub(r"SET 'execution.*", "", text)
            .replace("5432", str(self.db.port))
            .replace("'shop'", "'weir'")
            .replace(".shop.", ".weir.")
        )
        self.db.run(
            "INSERT INTO customers VALUES (1, 'Ada', 'north'); "
            "INSERT INTO orders VALUES (1, 1, 2.5), (2, 1, 4)"
        )
        wanted = {("north", 2, 6.5): 1}
        self.wait_on(
            job,
            lambda: self.db.rows("region, orders, revenue", "region_totals") == wanted,
            "the totals came",
        )
