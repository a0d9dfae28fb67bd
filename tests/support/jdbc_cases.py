"""What the jdbc connector must do with MySQL and with MariaDB."""

import random
import re
from collections import Counter

from tests.generated.values import seeds
from tests.support.jobs import FAST, source
from tests.support.postgres import Relay, files

KEYED = "k STRING, v INT, PRIMARY KEY (k) NOT ENFORCED"


class JdbcCases:
    def count(self, table):
        return int(self.db.run(f"SELECT COUNT(*) FROM {table}"))

    def insert(self, values, options=None, columns=KEYED, **run):
        return self.run_sql(
            f"{self.db.jdbc('t', columns, options)} INSERT INTO t VALUES {values}", **run
        )

    def select(self, tables, query, *args):
        self.run_sql(
            f"{tables} CREATE TABLE o WITH ('connector' = 'filesystem', 'path' = 'o', "
            f"'format' = 'json') AS {query}",
            *args,
        )
        return Counter(tuple(row.values()) for row in self.rows("o"))

    def test_appends_and_upserts_are_written_once_through_kills_and_an_outage(self):
        self.db.run("CREATE TABLE a (n INT); CREATE TABLE t (k INT PRIMARY KEY, v BIGINT)")

        def job(rate):
            return f"""{source(rate)} {self.db.jdbc("a", "")} {self.db.jdbc("t", "")} INSERT INTO
                a SELECT n FROM g;
                INSERT INTO t SELECT MOD(n, 50), SUM(n) FROM g GROUP BY MOD(n,
                50) HAVING MOD(COUNT(*), 3) <> 0;"""

        for kill in range(10):
            before, running = self.count("a"), self.launch(job(500), "-p", kill % 3 + 1)
            if kill == 5:
                self.db.service("restart")
            self.wait_on(running, lambda before=before: self.count("a") > before, "it wrote")
            self.kill(running)
        self.finish(job(FAST))
        self.assertEqual(self.db.rows("n", "a"), Counter((n,) for n in range(1, 20_001)))
        self.assertEqual(
            self.db.rows("k, v", "t"),
            Counter((k, sum(range(k or 50, 20_001, 50))) for k in range(50)),
        )

    def test_a_commit_whose_answer_is_lost_is_not_repeated(self):
        self.db.run("CREATE TABLE a (n INT)")
        relay = Relay(
            self.db.port,
            lambda question, _: b"COMMIT;" in question and relay.cut_count < 6 and next(turns) % 2,
        )
        turns = iter(range(10**6))
        self.addCleanup(relay.close)
        table = self.db.jdbc("a", "n INT", {"url": self.db.url(relay.port) + "?useSSL=false"})
        self.finish(f"{source(10_000)} {table} INSERT INTO a SELECT n FROM g")
        self.assertEqual(relay.cut_count, 6)
        self.assertEqual(self.db.rows("COUNT(*), COUNT(DISTINCT n)", "a"), {(20_000, 20_000): 1})

    def test_keys_that_a_collation_or_another_index_merges_are_rejected(self):
        self.db.run("CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, v INT UNIQUE)")
        self.insert("('a', 1), ('b', 2)")
        self.assertRegex(
            self.insert("('A', 3)", status=1).stderr, "rejects a row: .* collation .* are: A"
        )
        self.insert("('á', 4), ('c', 2), ('a', 5), ('d', 6)", {"sink.rejected-rows": "keep"})
        self.assertEqual(self.db.rows("k, v", "t"), Counter([("a", 5), ("b", 2), ("d", 6)]))
        self.assertEqual(
            self.db.rows("CONVERT(record USING utf8mb4)", "weir_rejected_rows"),
            Counter([("á\t4",), ("c\t2",)]),
        )

    def test_a_deletion_takes_only_its_own_key(self):
        self.db.run(
            "CREATE TABLE t (k VARCHAR(9) CHARACTER SET latin1 PRIMARY KEY, v INT); "
            "INSERT INTO t VALUES ('a', 1), ('é', 2)"
        )
        self.write(
            "c",
            "".join(f'{{"op":"d","before":{{"k":"{k}","v":1}}}}\n' for k in ["A", "a ", "é", "😀"]),
        )
        self.run_sql(
            f"{files('c', 'k STRING, v INT', 'debezium-json')} "
            f"{self.db.jdbc('t', KEYED, {'sink.rejected-rows': 'skip'})} INSERT INTO t SELECT * "
            "FROM c",
            "-Dtable.exec.sink.upsert-materialize=NONE",
        )
        self.assertEqual(self.db.rows("k, v", "t"), {("a", 1): 1})

    def test_values_that_do_not_fit_are_rejected_and_never_cut(self):
        self.db.run("CREATE TABLE t (k CHAR(3) PRIMARY KEY, v TINYINT NOT NULL CHECK (v <> 7))")
        said = self.insert(
            "('long', 1), ('a', 300), ('b', CAST(NULL AS INT)), ('c', 7), ('ok', 1), ('d' || ' ', "
            "1)",
            {"sink.rejected-rows": "skip"},
        ).stderr
        self.assertIn("rejected 5 rows", said)
        self.assertEqual(self.db.rows("k, v", "t"), {("ok", 1): 1})

    def test_a_key_that_its_column_would_shorten_is_rejected(self):
        for column, kept, shortened in [
            ("DATETIME", "2024-01-01 00:00:00.000", "2024-01-01 00:00:00.100"),
            ("DECIMAL(5, 1)", "1.50", "1.51"),
            ("INT", "2", "1.7"),
            ("VARCHAR(3)", "ab ", "ab  "),
        ]:
            self.db.run(f"DROP TABLE IF EXISTS t; CREATE TABLE t (k {column} PRIMARY KEY, v INT)")
            rows = f"(CAST('{kept}' AS STRING), 1), (CAST('{shortened}' AS STRING), 2)"
            self.assertIn("would lose", self.insert(rows, {"sink.rejected-rows": "skip"}).stderr)
            self.assertEqual(self.db.run("SELECT v FROM t"), "1")

    def test_tables_that_cannot_be_written_exactly_are_refused(self):
        self.db.run("CREATE TABLE t (k VARCHAR(9), v INT) ENGINE = MyISAM")
        for start in ("ENGINE", "ADD UNIQUE"):
            self.db.run(
                re.search(f"ALTER TABLE \\S+ {start}.*", self.insert("('a', 1)", status=1).stderr)[
                    0
                ]
            )
        self.insert("('a', 1)")
        self.assertIn(
            "check 'url'", self.insert("('a', 1)", {"password": "wrong"}, status=1).stderr
        )
        self.assertIn(
            "has no table",
            self.insert("('a', 1)", {"table-name": "t; DROP TABLE t"}, status=1).stderr,
        )

    def test_random_values_come_back_as_they_were_written(self):
        columns = (
            "k BYTES, s STRING, d DOUBLE, f FLOAT, n DECIMAL(30, 9), b BOOLEAN, day DATE, "
            "t TIMESTAMP(6), z TIMESTAMP_LTZ(3), m ARRAY<STRING>"
        )
        self.db.run("""CREATE TABLE `t$1` (k VARBINARY(9) PRIMARY KEY, s TEXT, d DOUBLE, f FLOAT,
            n DECIMAL(30, 9), b BOOL,
            day DATE, t DATETIME(6), z TIMESTAMP(3) NULL, m SET('a', 'b'))""")
        table = self.db.jdbc(
            "t", columns + ", PRIMARY KEY (k) NOT ENFORCED", {"table-name": "`t$1`"}
        )
        chance, zone = random.Random(seeds(1)[0]), "-Dtable.local-time-zone=America/New_York"

        def row(k):
            text = (
                "".join(chance.choices("a'\\\"`$1#%_ ;\n\0é😀", k=chance.randint(0, 9)))
                .encode()
                .hex()
            )
            return f"""(x'{k:02x}00ff27', DECODE(x'{text}', 'UTF-8'),
                {chance.uniform(-1, 1) * 10.0 ** chance.randint(-300, 300):.17e},
                CAST({chance.random():.9e} AS FLOAT),
                {chance.getrandbits(60)}.{chance.randint(0, 10**9 - 1):09}, {k % 2 == 0},
                DATE '{chance.randint(1000, 9999)}-02-28',
                TIMESTAMP '2024-03-10 02:30:00.{chance.randint(0, 999999):06}',
                TO_TIMESTAMP_LTZ({chance.randint(10**6, 2 * 10**12)}, 3),
                ARRAY['{chance.choice("ab")}'])"""

        given = (
            f"{table} CREATE VIEW given (k, s, d, f, n, b, `day`, t, z, "
            f"m) AS VALUES {', '.join(row(k) for k in range(100))};"
        )
        given = given.replace(" day DATE", " `day` DATE")
        self.run_sql(f"{given} INSERT INTO t SELECT * FROM given", zone)
        query = """SELECT COUNT(*) AS same FROM (SELECT *, PROCTIME() AS now FROM given) g
            JOIN t FOR SYSTEM_TIME AS OF now l ON g.k = l.k JOIN t ON g.k = t.k WHERE """
        query += " AND ".join(
            f"g.`{c}` = t.`{c}` AND g.`{c}` = l.`{c}`"
            for c in ["s", "d", "f", "n", "b", "day", "t", "z", "m"]
        )
        self.assertEqual(
            self.select(given, query, zone, "-Dexecution.runtime-mode=batch"), {(100,): 1}
        )

    def test_a_lookup_finds_only_what_equals_its_key(self):
        self.db.run(
            "CREATE TABLE t (k VARCHAR(9), v INT, KEY (k)); "
            "INSERT INTO t VALUES ('a', 0), ('A', 1), ('1x', 2), ('1', 3)"
        )
        self.write("p", "a\nx\n1\na \n")
        tables = files("p", "k STRING, now AS PROCTIME()", "csv") + self.db.jdbc(
            "t", "k STRING, v STRING"
        )
        query = " UNION ALL ".join(
            f"SELECT p.k, t.k AS found FROM p JOIN t FOR SYSTEM_TIME AS OF now ON p.k = t.{c}"
            for c in "kv"
        )
        self.assertEqual(self.select(tables, query), Counter([("a", "a"), ("1", "1"), ("1", "A")]))

    def test_a_scan_goes_on_by_its_key_in_parts(self):
        self.db.run(f"""CREATE TABLE t (e ENUM('z', 'a'), k VARCHAR(9), v INT, PRIMARY KEY (e, k));
            INSERT INTO t SELECT 1 + MOD(n, 2), CONCAT(ELT(1 + MOD(n, 3), 'a', 'B', 'é'), n),
            n FROM {self.db.numbers(3000)}""")
        parts = {
            f"scan.partition.{k}": v
            for k, v in {"column": "v", "num": 3, "lower-bound": 1, "upper-bound": 3000}.items()
        }
        sql = (
            f"{self.db.jdbc('t', '', parts)} {files('o', 'v INT', 'csv')} INSERT INTO o SELECT "
            "v FROM t"
        )
        for parallelism in (1, 2, 1):
            before = len(self.lines("o"))
            job = self.launch(sql, "-p", parallelism, "-Dtable.exec.source.rows-per-second=500")
            self.wait_on(job, lambda before=before: len(self.lines("o")) > before, "it read on")
            self.kill(job)
        self.finish(sql)
        self.assert_same(self.numbers("o"), range(1, 3001))

    def test_tls_checks_what_its_mode_says(self):
        self.db.run("CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, v INT)")
        trusted = f"serverSslCert={self.db.folder}/ca.pem"
        for host, parameters, status in [
            ("127.0.0.1", "sslMode=REQUIRED", 0),
            ("127.0.0.1", "useSSL=false&serverTimezone=UTC", 0),
            ("127.0.0.1", f"sslMode=VERIFY_CA&{trusted}", 0),
            ("localhost", trusted, 0),
            ("127.0.0.1", trusted, 1),
            ("localhost", "sslMode=VERIFY_CA", 1),
            ("localhost", "sslMode=verify-full", 1),
        ]:
            with self.subTest(parameters):
                self.insert(
                    "('a', 1)",
                    {"url": f"{self.db.url().replace('127.0.0.1', host)}?{parameters}"},
                    status=status,
                )
