"""Plugins, as their authors meet them. The functions are in tests/operators/plugin/samples.c."""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.support.weir import MAY_PASS, ROOT, WEIR, WeirTest

CHECKPOINTS = "-Dexecution.checkpointing.dir=ck", "-Dexecution.checkpointing.interval=20ms"
FILES = "'connector' = 'filesystem', 'format' = 'csv'"
WATCHED = "'path' = 'in', 'source.monitor-interval' = '20 ms'"
NUMBERS = f"CREATE TABLE t (k STRING, n BIGINT) WITH ({FILES}, 'path' = 'in');"
INTO_OUT = "CREATE TABLE o WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'out') AS"


def make(*args):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    command = ["make", "-s", "-C", ROOT, f"WEIR={WEIR}", *args]
    subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)


class PluginTest(WeirTest):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="weir-plugin-")
        cls.addClassCleanup(folder.cleanup)
        cls.prefix = Path(folder.name) / "prefix"
        make("install", f"PREFIX={cls.prefix}")
        source = shutil.copy(ROOT / "tests/operators/plugin/samples.c", folder.name)
        cls.library = cls.compile(Path(source))

    @classmethod
    def compile(cls, source, *flags):
        cflags = subprocess.check_output(
            ["pkg-config", "--cflags", "weir"],
            env={**os.environ, "PKG_CONFIG_PATH": str(cls.prefix / "share/pkgconfig")},
            text=True,
        )
        library = source.with_suffix(".so")
        command = ["cc", "-shared", "-fPIC", *shlex.split(cflags), *flags, "-o", library, source]
        subprocess.run(command, check=True, cwd=source.parent)
        return library

    def load(self, *names):
        return "".join(
            f"CREATE FUNCTION {name} AS '{name}' LANGUAGE C USING LIBRARY '{self.library}';\n"
            for name in names
        )

    def select(self, names, query, *args):
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        self.run_sql(f"{self.load(*names.split())} {NUMBERS} {INTO_OUT} {query};", *args)
        return [tuple(row.values()) for row in self.rows("out")]

    def refusal(self, sql, command="explain", *args, status=1):
        self.write("job.sql", sql)
        return self.weir(command, *args, "job.sql", status=status).stderr

    def newest_checkpoint(self):
        listing = subprocess.run(
            [WEIR, "checkpoints", "--json", "ck"], cwd=self.folder, capture_output=True, text=True
        )
        listed = json.loads(listing.stdout) if listing.returncode == 0 else []
        return max((checkpoint["id"] for checkpoint in listed), default=0)

    def publish(self, name, text):
        self.write("in/.next", text).rename(self.folder / "in" / name)

    def test_state_and_timers_survive_a_kill_and_a_rescale(self):
        self.write(
            "job.sql",
            f"""{self.load("tally")}
            CREATE TABLE t (k INT, n BIGINT, word STRING, ms BIGINT,
                ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts) WITH ({FILES}, {WATCHED});
            {INTO_OUT} SELECT k, what, amount FROM tally(input => TABLE t PARTITION BY k,
                until => 5000, echo_ms => 800, on_time => DESCRIPTOR(ts), uid => 'tallies');""",
        )
        keys = range(20)

        def said():
            return Counter(tuple(row.values()) for row in self.rows("out"))

        self.publish("a", "".join(f"{k},{k},x,1000\n{k},100,ping,1000\n" for k in keys))
        process = self.start("run", *CHECKPOINTS, "-Dparallelism.default=2", "job.sql")
        self.wait_until(lambda: all((k, "pong", 100) in said() for k in keys), "the first rows")
        self.kill(process)
        self.assertFalse([row for row in said() if row[1] in ("second", "total")])

        self.start("run", *CHECKPOINTS, "-Dparallelism.default=3", "job.sql")
        self.publish("b", "".join(f"{k},7,x,2000\n" for k in keys[:10]) + "99,0,x,5500\n")
        expected = Counter({(99, "total", 0): 1, (99, "x", 0): 1})
        for k in keys:
            more = 7 if k < 10 else 0
            expected.update((k, what, 100) for what in ("pong", "echo", "ping"))
            expected.update([(k, "second", 2), (k, "x", k + more), (k, "total", k + more + 100)])
            expected.update([(k, "second", 1)] if more else [])
        self.wait_until(lambda: said().total() >= expected.total(), "the timers")
        self.assertEqual(said(), expected)

    def test_the_installed_example_finds_what_its_rule_describes(self):
        payments = defaultdict(list)
        for n in range(1, 20001):
            card = (n * n * 7919 + n * 31) % 100003 % 500
            payments[card].append((n * 100 - n * 37 % 30 * 100, n, n * n * 104729 % 60013))
        expected = set()
        for card, own in payments.items():
            trial = None
            for ms, n, cents in sorted(own):
                if cents < 100:
                    trial = ms, n
                elif trial and cents > 50000 and ms - trial[0] <= 120000:
                    expected.add((card, trial[1], n))
        command = [self.prefix / "bin/weir", "run", "-Dparallelism.default=2"]
        output = subprocess.run(
            [*command, self.prefix / "share/weir/jobs/fraud.sql"],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        rows = [line.split("|")[1:4] for line in output.splitlines() if "2026-" in line]
        self.assertGreater(len(expected), 3)
        self.assertCountEqual([tuple(map(int, row)) for row in rows], expected)

    def test_uninstall_removes_what_install_staged_and_nothing_else(self):
        places = f"DESTDIR={self.folder}/stage", "PREFIX=/opt/w"
        make("install", *places)
        root = self.folder / "stage/opt/w"
        self.assertIn("prefix=/opt/w\n", (root / "share/pkgconfig/weir.pc").read_text())
        for name in ("share/weir/profiles/default.yaml", "share/doc/weir/docs/plugins.md"):
            self.assertTrue((root / name).is_file(), name)
        own = self.write("stage/opt/w/lib/weir/plugins/own.so", "")
        make("uninstall", *places)
        self.assertEqual([path for path in root.rglob("*") if path.is_file()], [own])

    def test_values_of_each_type_go_in_and_come_out(self):
        self.write("in/a", "hé,-150\n")
        cases = {
            "shout(k)": "Hé!",
            "SHOUT('')": "!",
            "shout(CAST(NULL AS STRING))": None,
            "lacks(NULL)": True,
            "slow_lacks(NULL)": True,
            "slow_lacks(1)": False,
            "slow_shout(NULL)": None,
            "same_double(n)": -150.0,
            "CAST(to_float(0.1e0) AS DOUBLE)": 0.10000000149011612,
            "to_boolean(n) = TRUE": True,
            "to_day(1)": "1970-01-02",
            "to_money(n)": -1.5,
            "to_seconds(n)": "1969-12-31 23:59:59",
            "to_micros(1)": "1970-01-01 00:00:00.000001",
            "to_text(x'6162')": "ab",
            "cents(-1.5)": -150,
            "millis(TIMESTAMP '1970-01-01 00:00:01.5')": 1500,
            "answer() + slow_answer()": 84,
        }
        names = "shout lacks slow_lacks slow_shout same_double to_float to_boolean to_day to_money"
        names += " to_seconds to_micros to_text cents millis answer slow_answer"
        columns = ", ".join(f"{call} AS c{i}" for i, call in enumerate(cases))
        (row,) = self.select(names, f"SELECT {columns} FROM t")
        self.assertEqual(dict(zip(cases, row, strict=True)), cases)

    def test_a_call_that_blocks_and_varies_is_refused_only_over_updates(self):
        script = self.load("fickle") + "SELECT fickle({}) FROM (VALUES (2)) v (n);"
        self.assertIn("fickle blocks and is not", self.refusal(script.format("COUNT(*)")))
        self.assertIn(" 1 |", self.run_sql(script.format("n")).stdout)

    def test_each_instance_is_closed(self):
        self.write("in/a", "a,1\n")
        query = "SELECT answer + answer() + slow_answer() AS n FROM answers(TABLE t)"
        job = f"{self.load('answer', 'slow_answer', 'answers')} {NUMBERS} {INTO_OUT} {query};"
        log = self.run_sql(job, "-Dparallelism.default=2").stderr
        self.assertEqual(self.rows("out"), [{"n": 126}])
        self.assertEqual((log.count(": opened"), log.count("closed")), (4, 4))

    def test_state_survives_other_arguments_and_a_function_that_comes_to_block(self):
        def run_until(symbol, until, text, total):
            self.write(
                "job.sql",
                f"""{self.load("tally")}
                CREATE FUNCTION f AS '{symbol}' LANGUAGE C USING LIBRARY '{self.library}';
                CREATE TABLE t (k STRING, n BIGINT, word STRING) WITH ({FILES}, {WATCHED});
                CREATE TABLE o (what STRING, total BIGINT) WITH ('connector' = 'filesystem',
                    'path' = 'out', 'format' = 'debezium-json');
                INSERT INTO o SELECT f(what || k), SUM(amount)
                FROM tally(TABLE t PARTITION BY k, word, {until}, 999999) GROUP BY f(what || k);""",
            )
            self.publish(symbol, text)
            process = self.start("run", *CHECKPOINTS, "job.sql")
            self.wait_until(
                lambda: process.poll() is not None or ("PONGA!", total) in self.final_table("out")
            )
            self.assertIsNone(process.poll(), self.log())
            self.kill(process)

        run_until("shout", 1, "a,1,ping\n", 1)
        run_until("slow_shout", 2, "a,2,ping\n", 3)

    def test_state_that_a_new_version_does_not_declare_is_only_dropped_on_request(self):
        def write_job(symbol):
            self.write(
                "job.sql",
                f"""CREATE FUNCTION f AS '{symbol}' LANGUAGE C USING LIBRARY '{self.library}';
                CREATE TABLE t (n BIGINT) WITH ({FILES}, {WATCHED});
                {INTO_OUT} SELECT * FROM f(TABLE t);""",
            )

        write_job("count_rows")
        self.publish("a", "1\n")
        process = self.start("run", *CHECKPOINTS, "job.sql")
        self.wait_until(lambda: self.rows("out"), "the first row")
        self.kill(process)
        write_job("count_rows_anew")
        message = self.weir("run", *CHECKPOINTS, "job.sql", status=1).stderr
        self.assertIn("the state 'value.total', which Process(f) no longer keeps", message)
        self.publish("b", "1\n")
        dropping = "-Dexecution.state-recovery.ignore-unclaimed-state=true"
        self.start("run", *CHECKPOINTS, dropping, "job.sql")
        self.wait_until(lambda: len(self.rows("out")) == 2, "the second row")
        self.assertEqual(self.rows("out"), [{"seen": 1}, {"seen": 1}])

    def test_a_running_job_restarts_after_a_passing_failure_and_rescales(self):
        self.write(
            "job.sql",
            f"""{self.load("count_rows", "flaky")}
            CREATE TABLE t (n BIGINT) WITH ({FILES}, {WATCHED});
            {INTO_OUT} SELECT * FROM count_rows((SELECT flaky(n) AS k FROM t) PARTITION BY k);""",
        )
        keys = "".join(f"{k}\n" for k in range(30))
        self.publish("a", keys)
        restarts = "-Drestart-strategy.exponential-delay.initial-backoff=10ms"
        self.start("run", *CHECKPOINTS, restarts, "job.sql")
        self.wait_until(lambda: len(self.rows("out")) >= 30, "the first rows")
        self.assertRegex(self.log(), "flaky: not this time.*restarting")
        self.weir("rescale", "-p", "3")
        self.publish("b", keys)
        self.wait_until(lambda: len(self.rows("out")) >= 60, "the second rows")
        expected = [{"k": k, "seen": seen} for k in range(30) for seen in (1, 2)]
        self.assertCountEqual(self.rows("out"), expected)

    def test_a_call_is_only_made_for_the_rows_that_reach_it(self):
        self.write("in/a", "".join(f"a,{n}\n" for n in range(1, 7)))
        for half in ("half", "slow_half"):
            query = f"""
                SELECT n, CASE WHEN n % 2 = 1 THEN -1 WHEN {half}(n) > 1 THEN {half}(n * 2)
                               ELSE {half}(n + 100 / (n - 1)) END AS a,
                       COALESCE(NULLIF(n % 2, 0), {half}(n)) AS b,
                       n % 2 = 1 OR {half}({half}(n * 2)) = 2 AS c
                FROM (SELECT *, {half}(n) AS unread FROM t)
                WHERE n <> 5 AND {half}(n * 2 - IF(n = 5, 1, 0)) < 6"""
            self.assertEqual(
                self.select(half, query),
                [(1, -1, 1, True), (2, 51, 1, False), (3, -1, 1, True), (4, 4, 2, True)],
            )

    def test_a_failed_row_follows_the_bad_row_policy(self):
        self.write("in/a", "a,2\nb,3\nc,4\n")
        dead = """CREATE TABLE dead (reason STRING, record STRING)
            WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'dead');
            SET 'table.exec.bad-rows' = 'dead-letter'; SET 'table.exec.bad-rows.table' = 'dead';"""
        queries = {
            "half": "SELECT half(n) AS h FROM t",
            "slow_half": "SELECT slow_half(n) AS h FROM t",
            "halves": "SELECT half FROM halves(TABLE t PARTITION BY k)",
        }
        for name, query in queries.items():
            with self.subTest(name):
                job = f"{self.load(name)} {NUMBERS} {INTO_OUT} {query};"
                message = self.refusal(job, "run")
                self.assertRegex(message, rf"job.sql:2:\d+: {name}: 3 is odd.*n=3.*bad-rows")
                skipping = self.select(name, query, "-Dtable.exec.bad-rows=skip")
                self.assertEqual(skipping, [(1,), (2,)])
                shutil.rmtree(self.folder / "dead", ignore_errors=True)
                self.run_sql(dead + job)
                letter, *others = self.rows("dead")
                self.assertIn(f"{name}: 3 is odd", letter["reason"])
                self.assertIn("n=3", letter["record"])
                timer = {"reason": "halves: too late", "record": "timer 7 of [k=c]"}
                self.assertEqual(others, [timer] if name == "halves" else [])

    def test_a_failure_that_is_not_the_rows_fails_the_job_whatever_the_policy(self):
        self.write("in/a", "a,-2\n")
        for name, query, expected in (
            ("half", "half(n) FROM t", "half: the service is down"),
            ("slow_half", "slow_half(n) FROM t", "slow_half: the service is down"),
            ("halves", "* FROM halves(TABLE t)", "halves: the service is down"),
            ("misuse", "* FROM misuse(TABLE t, 0)", "given state 3, but `states` has 3"),
            ("misuse", "* FROM misuse(TABLE t, 1)", "kind of the state 'words'"),
            ("misuse", "* FROM misuse(TABLE t, 2)", "has no `on_timer`"),
            ("stateful_scalar", "stateful_scalar()", "weir_count is only for `process`"),
            ("answer", "answer()", "answer: no model"),
            ("slow_answer", "slow_answer()", "slow_answer: no model"),
            ("answers", "* FROM answers(TABLE t)", "answers: no model"),
        ):
            self.environment["SAMPLES_CANNOT_OPEN"] = "1"
            job = f"{self.load(name)} {NUMBERS} SELECT {query};"
            status = MAY_PASS if "is down" in expected else 1
            message = self.refusal(job, "run", "-Dtable.exec.bad-rows=skip", status=status)
            self.assertIn(expected, message)
            self.assertNotIn("bad-rows", message)

    def test_a_result_that_its_type_cannot_hold_is_a_bad_row(self):
        for call, expected in {
            "to_tinyint(128)": "128, is out of range for TINYINT",
            "to_money(100000)": "out of range for DECIMAL(5, 2)",
            "to_seconds(9223372036854775807)": "out of range for TIMESTAMP(0)",
            "to_text(x'ff')": "is not UTF-8",
        }.items():
            job = f"{self.load(call.split('(')[0])} SELECT {call};"
            self.assertIn(expected, self.refusal(job, "run"))

    def test_what_cannot_be_loaded_is_refused_with_the_reason(self):
        self.write("text.so", "not a library, though long enough to have a header" * 2)
        newer = "void weir_later(void); void use(void) { weir_later(); }"
        self.compile(self.write("newer.c", newer))
        samples = f"LANGUAGE C USING LIBRARY '{self.library}'"
        for rest, expected in {
            "'f' LANGUAGE C USING LIBRARY 'none.so'": "the library 'none.so' is not in '.'",
            "'f' LANGUAGE C USING LIBRARY 'lib/none.so'": "No such file",
            "'f' LANGUAGE C USING LIBRARY 'text.so'": "invalid ELF header",
            "'f' LANGUAGE C USING LIBRARY 'newer.so'": "weir_later; it needs a later weir",
            f"'absent' {samples}": "has no symbol 'absent'",
            f"'from_the_future' {samples}": "ABI version 3, and this weir knows versions up to 2",
            f"'unversioned' {samples}": "must start with WEIR_ABI_VERSION",
            f"'not_a_function' {samples}": "is not a struct weir_function",
            f"'usleep' {samples}": "is not a struct weir_function",
            f"'no_callback' {samples}": "must set one of `scalar`, `process` and `table`",
            f"'blocking_table' {samples}": "whose only flag is WEIR_TAKES_NULLS",
            f"'no_columns' {samples}": "must declare a column",
            f"'blocking_process' {samples}": "cannot be WEIR_BLOCKING",
            f"'misspelt_type' {samples}": "misspelt_type.arguments:1:3: unknown type",
            f"'nested_type' {samples}": "nested_type.arguments has the type ARRAY<INT>",
        }.items():
            message = self.refusal(f"CREATE FUNCTION f AS {rest}; SELECT 1;")
            self.assertIn("job.sql:1:22: ", message)
            self.assertIn(expected, message)

    def test_a_function_of_abi_version_1_still_runs(self):
        self.write("in/a.csv", "a,1\n")
        self.assertEqual(self.select("of_version_1", "SELECT of_version_1(k) FROM t"), [("A!",)])

    def test_table_functions_agree_with_a_model_over_random_changes(self):
        joins = {
            ", LATERAL TABLE(words(s)) AS r (w, p)": (False, 0),
            "JOIN LATERAL TABLE(words(text => s)) AS r (w, p) ON p >= n": (False, 1),
            "LEFT JOIN LATERAL TABLE(words(s)) AS r (w, p) ON TRUE": (True, 0),
            "LEFT JOIN LATERAL TABLE(words(s)) AS r (w, p) ON p >= n": (True, 1),
        }
        changes = "'connector' = 'filesystem', 'format' = 'debezium-json'"
        first = int(os.environ.get("WEIR_SEED", 1))
        for seed in range(first, first + int(os.environ.get("WEIR_SEEDS", 4))):
            chance, live, events = random.Random(seed), [], []
            for _ in range(300):
                text = "".join(chance.choices("ab  é", k=chance.randrange(9)))
                row = {"s": chance.choice([text, text, None]), "n": chance.randrange(5)}
                op = chance.choice("ccud") if live and seed % 2 else "c"
                before = None if op == "c" else live.pop(chance.randrange(len(live)))
                live += [] if op == "d" else [row]
                events.append({"before": before, "after": None if op == "d" else row, "op": op})
            source = changes if seed % 2 else changes.replace("debezium-", "")
            self.write("in/a", "\n".join(map(json.dumps, events if seed % 2 else live)))
            script = f"CREATE TABLE t (s STRING, n INT) WITH ({source}, 'path' = 'in');"
            for i, join in enumerate(joins):
                script += f"""CREATE TABLE o{i} WITH ({changes}, 'path' = 'out/{seed}/{i}')
                    AS SELECT n, r.w, r.p FROM t {join};"""
            self.run_sql(self.load("words") + script, "-p", 1 + seed % 3)
            for i, (pads, filters) in enumerate(joins.values()):
                expected = Counter()
                for row in live:
                    found = [
                        (row["n"], word[0].decode(), word.start())
                        for word in re.finditer(rb"[^ ]+", (row["s"] or "").encode())
                        if word.start() >= row["n"] * filters
                    ]
                    expected.update(found or [(row["n"], None, None)] * pads)
                self.assertEqual(self.final_table(f"out/{seed}/{i}"), expected, f"seed {seed}")

    def test_a_table_function_needs_no_table_and_may_take_nulls(self):
        self.write("in/a.csv", "a,\n")
        self.assertEqual(self.select("series", "SELECT * FROM TABLE(series(2))"), [(1,), (2,)])
        query = "SELECT k, i FROM t, LATERAL TABLE(series(n))"
        self.assertEqual(self.select("series", query), [("a", None)])

    def test_a_random_argument_from_a_subquery_is_retracted_as_it_was_drawn(self):
        self.write("in/a.csv", "a,1\n" * 50)
        self.run_sql(
            f"""{self.load("series")} {NUMBERS} {INTO_OUT.replace("json", "debezium-json")}
            SELECT c, i FROM (SELECT COUNT(*) AS c, 1 + RAND_INTEGER(9) AS r FROM t),
                LATERAL TABLE(series(r));"""
        )
        rows = self.final_table("out")
        self.assertEqual(rows, {(50, i + 1): 1 for i in range(max(len(rows), 1))})

    def test_a_table_call_that_fails_or_gives_too_much_is_a_bad_row(self):
        query = "SELECT k, i FROM t LEFT JOIN LATERAL TABLE(series(n)) ON TRUE"
        for n, expected in {-2: "the count is below zero", 9_000_000: "take over 32 MB"}.items():
            self.write("in/a.csv", f"a,1\nb,{n}\nc,0\n")
            self.assertIn(
                expected, self.refusal(f"{self.load('series')} {NUMBERS} {query};", "run")
            )
            rows = self.select("series", query, "-Dtable.exec.bad-rows=skip")
            self.assertEqual(rows, [("a", 1), ("c", None)])

    def test_calls_of_a_million_rows_give_each_once_through_a_kill(self):
        self.write("in/a.csv", "a,1000000\n" * 4)
        query = "SELECT i FROM t, LATERAL TABLE(series(n)) WHERE MOD(i, 1000) = 0"
        self.write("job.sql", f"{self.load('series')} {NUMBERS} {INTO_OUT} {query};")
        flags = (*CHECKPOINTS, "-Dexecution.checkpointing.unaligned.enabled=true", "job.sql")
        job = self.start("run", *flags)
        self.wait_until(lambda: self.lines("out"))
        self.kill(job)
        self.weir("run", "-p", 2, *flags)
        self.assertEqual(
            Counter(row["i"] for row in self.rows("out")),
            dict.fromkeys(range(1000, 1_000_001, 1000), 4),
        )

    def test_a_wrong_table_call_is_refused_with_the_reason(self):
        for query, expected in {
            "SELECT series(n) FROM t": "goes in FROM: LATERAL TABLE(series(n BIGINT))",
            "SELECT * FROM t, LATERAL TABLE(series(k))": "series takes 'n' as BIGINT",
            "SELECT * FROM t, LATERAL TABLE(series())": "needs its 'n' argument",
            "SELECT * FROM t, LATERAL TABLE(series(n, n))": "has no such parameter",
            "SELECT i FROM (SELECT COUNT(*) AS c FROM t), TABLE(series(c + RAND_INTEGER(2)))": (
                "compute it in a subquery"
            ),
            "SELECT * FROM series(TABLE t, 1)": "takes no table, on_time or uid",
            "SELECT * FROM t FULL JOIN LATERAL TABLE(series(n)) ON TRUE": "LATERAL TABLE takes a",
            "SELECT * FROM t, LATERAL TABLE(series(n)) AS r (a, b)": "has 1 column",
        }.items():
            self.assertIn(expected, self.refusal(f"{self.load('series')} {NUMBERS} {query};"))

    def test_a_wrong_call_is_refused_with_the_reason(self):
        start = self.load("half", "slow_half", "halves", "tally", "misuse", "cents") + NUMBERS
        for statement, expected in {
            "SELECT half(k) FROM t": "half takes 'n' as BIGINT, but this is STRING",
            "SELECT half(1.5)": "but this is DECIMAL(2, 1)",
            "SELECT cents(0.001)": "as DECIMAL(12, 2), but this is DECIMAL(4, 3)",
            "SELECT half(1, 2)": "it is used as half(n BIGINT)",
            "SELECT hallf(1)": "did you mean 'half'",
            "SELECT halves(1)": "goes in FROM",
            "SELECT * FROM half(TABLE t)": "is a scalar function",
            "SELECT * FROM halves()": "needs a table",
            "SELECT * FROM halves((SELECT k FROM t))": "reads a column 'n' (BIGINT)",
            "SELECT * FROM halves((SELECT k AS n FROM t))": "as BIGINT, but this is STRING",
            "SELECT * FROM halves((SELECT COUNT(*) AS n FROM t))": "GroupAggregate updates",
            "SELECT * FROM halves(TABLE t PARTITION BY kk)": "unknown column 'kk'",
            "SELECT * FROM halves(TABLE t, on_time => DESCRIPTOR(n))": "on_time needs a timestamp",
            "SELECT * FROM misuse(TABLE t)": "needs its 'mistake' argument",
            "SELECT * FROM misuse(TABLE t, mistak => 1)": "has no such parameter",
            "SELECT * FROM misuse(TABLE t, RAND_INTEGER(2))": "must be a constant",
            "SELECT * FROM t a LEFT JOIN t b ON a.k = b.k AND slow_half(a.n) > b.n": "of a join",
            "VALUES (slow_half(2)), (3)": "cannot be called in VALUES",
            "DROP FUNCTION half; SELECT half(2)": "unknown function 'HALF'",
            self.load("half") + "SELECT 1": "function 'half' already exists",
            self.load("upper") + "SELECT 1": "UPPER is a built-in function",
        }.items():
            with self.subTest(statement):
                self.assertIn(expected, self.refusal(f"{start}\n{statement};"))

    def start_gated(self, name, *args):
        self.write("in/a", "".join(f"a,{n}\n" for n in range(5000)))
        self.write(
            "job.sql", f"{self.load(name)} {NUMBERS} {INTO_OUT} SELECT {name}(n) AS n FROM t;"
        )
        process = self.start("run", *args, "job.sql")
        self.wait_until((self.folder / "waiting").exists, "a call")
        return process

    def test_a_hanging_blocking_call_delays_no_checkpoint_and_loses_no_row(self):
        process = self.start_gated("gate", *CHECKPOINTS)
        first = self.newest_checkpoint()
        self.wait_until(lambda: self.newest_checkpoint() >= first + 10, "checkpoints")
        self.kill(process)
        self.assertEqual(self.rows("out"), [])
        self.assertNotIn("held up", self.log())
        self.write("open", "")
        self.weir("run", *CHECKPOINTS, "-Dparallelism.default=2", "job.sql")
        self.assertEqual([row["n"] for row in self.rows("out")], list(range(5000)))

    def test_a_job_stops_while_a_call_hangs(self):
        self.write("job.sql", f"{self.load('gate')} {INTO_OUT} SELECT gate(7) AS n;")
        process = self.start("run", *CHECKPOINTS, "job.sql")
        self.wait_until((self.folder / "waiting").exists, "a call")
        process.send_signal(signal.SIGTERM)
        self.wait_until(lambda: process.poll() is not None, "the stop")
        self.assertIn("not waiting for 1 unfinished call of gate", self.log())
        self.write("open", "")
        self.weir("run", *CHECKPOINTS, "job.sql")
        self.assertEqual(self.rows("out"), [{"n": 7}])

    def test_a_call_that_times_out_fails_the_job(self):
        job = f"{self.load('gate')} SELECT gate(1);"
        message = self.refusal(
            job, "run", "-Dtable.exec.async-scalar.timeout=50ms", status=MAY_PASS
        )
        self.assertIn("a call of gate has not returned in 50 ms", message)

    def test_the_watchdog_names_a_function_that_blocks_without_saying_so(self):
        process = self.start_gated("sly_gate")
        line = "job.sql:1:17: the function sly_gate has held up a worker for"
        self.wait_until(lambda: line in self.log(), "the watchdog")
        self.assertIn("declare it WEIR_BLOCKING", self.log())
        self.write("open", "")
        self.assertEqual(process.wait(), 0)

    def test_the_watchdog_adds_up_short_waits(self):
        self.write(
            "job.sql",
            f"""{self.load("sleeper")} CREATE TABLE t (k INT) WITH ('connector' = 'datagen');
            SELECT * FROM sleeper(TABLE t PARTITION BY k);""",
        )
        self.start("run", "job.sql")
        self.wait_until(lambda: "the function sleeper has held up" in self.log(), "the watchdog")
