"""`weir query` and its routes. tests/generated/held_rows_test.py has SQLite as an oracle."""

import os
import pty
from collections import Counter

from tests.support.held_rows import QueryTest
from tests.support.jobs import FAST, sink, source

TOTALS = "k BIGINT, n BIGINT"


def hole(name, columns, query):
    return f"""CREATE TABLE {name} ({columns}) WITH ('connector' = 'blackhole');
        INSERT INTO {name} {query};"""


def numbers(rows):
    """The table `g`, which has no end, and `arrived`, which shows its last row."""
    return f"""CREATE TABLE g (n INT, pt AS PROCTIME()) WITH ('connector' = 'filesystem',
            'path' = 'g', 'format' = 'csv', 'source.monitor-interval' = '20 ms');
        {sink("arrived", "n INT")} INSERT INTO arrived SELECT n FROM g WHERE MOD(n, {rows}) = 0;"""


class HeldRowsTest(QueryTest):
    def deliver(self, first, last):
        before = len(self.lines("arrived"))
        text = "".join(f"{n}\n" for n in range(first, last + 1))
        self.write("new", text).rename(self.folder / "g" / str(first))
        self.wait_on(self.job, lambda: len(self.lines("arrived")) > before, "the rows came")

    def serve_numbers(self, rows, sql, *args):
        (self.folder / "g").mkdir()
        self.serve_rows(numbers(rows) + sql, *args)
        self.deliver(1, rows)

    def refusal(self, *words):
        return self.weir("query", "ck", *words, status=1).stderr

    def test_pages_give_each_key_once_while_the_table_grows_tenfold(self):
        self.serve_numbers(9000, hole("t", TOTALS, "SELECT n, COUNT(*) FROM g GROUP BY n"), "-p2")
        seen, last = Counter(), 9000
        for page in self.pages("t", limit=997):
            self.assertLessEqual(len(page), 997)
            seen.update(row["k"] for row in page)
            if last < 90_000:
                self.deliver(last + 1, last := last + 9000)
        self.assertEqual((last, set(seen.values())), (90_000, {1}))
        self.assertEqual(set(range(1, 9001)) - set(seen), set())
        self.assert_same(sorted(row["k"] for row in self.query("t")), range(1, last + 1))

    def test_a_key_is_looked_up_and_not_searched_for(self):
        """A page of a scan reads at most 256 kB of rows, so it would have a cursor."""
        query = "SELECT n, COUNT(*) FROM g GROUP BY n"
        self.serve_numbers(100_000, hole("t", TOTALS, query), "-p3")
        for key in (1, 777, 100_000):
            page = self.post(table="t", where={"k": key}, limit=1).json
            self.assertEqual(page, {"rows": [{"k": key, "n": 1}], "cursor": None})
        self.assertEqual(self.query("t", "k=5", "n=2"), [])

    def test_values_are_read_by_their_columns_types_and_written_exactly(self):
        columns = "d DECIMAL(30, 2), f DOUBLE, dt DATE, b BOOLEAN, s STRING, m MULTISET<INT>"
        query = """SELECT d, f, dt, b, s, COLLECT(n) FROM (SELECT n,
            CAST(n AS DECIMAL(30, 2)) + 1234567890123456789012.25 AS d, -0e0 * n AS f,
            DATE '2024-03-01' AS dt, n = 1 AS b, NULLIF(IF(n = 1, 'a=b', 'x'), 'x') AS s FROM g)
            GROUP BY d, f, dt, b, s"""
        self.serve_numbers(2, hole("t", columns, query), "-p2")
        key = "d=1234567890123456789013.25", "f=-0.0", "dt=2024-03-01", "b=true", "s=a=b"
        self.assertEqual(
            self.weir("query", "ck", "t", *key).stdout,
            '{"d":1234567890123456789013.25,"f":0.0,"dt":"2024-03-01","b":true,"s":"a=b",'
            '"m":"{1=1}"}\n',
        )
        self.assertEqual([row["b"] for row in self.query("t", "--null", "s")], [False])
        for words, reason in (
            (["d=1.234"], "column 'd' is DECIMAL(30, 2), which cannot hold '1.234'"),
            (["dt=soon"], "cannot hold 'soon'"),
            (["m=1"], "cannot be compared"),
            (["dtt=1"], "no column 'dtt'; did you mean 'dt'?"),
            (["b"], "must be COLUMN=VALUE"),
            (["b=true", "b=false"], "given twice"),
        ):
            self.assertIn(reason, self.refusal("t", *words))
        self.assertIn("it writes 'arrived', 't'", self.refusal("g"))
        self.weir("query", "ck", status=2)

    def test_a_terminal_gets_one_table_for_all_pages(self):
        self.serve_numbers(12_000, hole("t", TOTALS, "SELECT n, COUNT(*) FROM g GROUP BY n"))

        def shown(*words):
            ours, theirs = pty.openpty()
            command = self.start("query", "ck", "t", *words, stdout=theirs)
            os.close(theirs)
            lines = []
            with open(ours) as terminal, self.assertRaises(OSError):  # at its end
                lines.extend(line.rstrip() for line in terminal)
            self.ended(command)
            return lines

        rule = "+----+---+"
        self.assertEqual(shown("k=42"), [rule, "|  k | n |", rule, "| 42 | 1 |", rule])
        self.assertEqual(shown("k=0"), ["+---+---+", "| k | n |", "+---+---+"])
        self.assertEqual(shown("k=42", "--json"), ['{"k":42,"n":1}'])
        lines = shown()
        self.assertEqual((len(lines), len(set(map(len, lines)))), (12_004, 1))

    def test_it_says_why_no_state_holds_the_rows(self):
        counts = "SELECT n, COUNT(*) AS c FROM g GROUP BY n"
        first = "SELECT *, ROW_NUMBER() OVER (PARTITION BY n ORDER BY pt) AS r FROM g"
        cases = {
            "copied": ("SELECT n, n FROM g", "Source(g), which does not keep"),
            "joined": ("SELECT a.n, b.n FROM g a JOIN g b ON a.n = b.n", "from Join"),
            "firsts": (f"SELECT n, n FROM ({first}) WHERE r = 1", "keeps only the key"),
            "drawn": (f"SELECT n, c + RAND_INTEGER(9) FROM ({counts})", "a random number"),
            "merged": (f"{counts} UNION ALL SELECT n, n FROM g", "merges several queries"),
        }
        self.serve_numbers(1, "".join(hole(name, TOTALS, it[0]) for name, it in cases.items()))
        listed = {it["name"]: it for it in self.rest.get(f"{self.path}/tables")["tables"]}
        for name, (_, reason) in cases.items():
            self.assertIn(reason, listed[name]["refusal"])
            self.assertIn(listed[name]["refusal"], self.refusal(name))
            self.assertEqual(self.post(table=name).json, {"errors": [listed[name]["refusal"]]})

    def test_a_row_that_an_edit_leaves_without_a_value_fails_the_query(self):
        query = "SELECT n, SUM(n) {} FROM g GROUP BY n"
        self.serve_numbers(3, hole("t", TOTALS, query.format("")))
        self.wait_for_checkpoints(self.job)
        self.kill(self.job)
        self.serve_rows(numbers(3) + hole("t", TOTALS, query.format("/ COUNT(*)")))
        self.assertIn("division by zero", self.refusal("t"))

    def test_rows_that_the_job_has_dropped_are_left_out_and_not_counted_again(self):
        query = "SELECT NULLIF(n, 2), 6 / (n - 2 - COUNT(*)) FROM g GROUP BY n"
        settings = "-Dtable.exec.bad-rows=skip", "-Dtable.exec.sink.not-null-enforcer=DROP"
        self.serve_numbers(4, hole("t", "k BIGINT NOT NULL, n BIGINT", query), *settings)
        self.assertCountEqual(self.query("t"), [{"k": 1, "n": -3}, {"k": 4, "n": 6}])
        self.weir("stop", "ck")
        self.ended(self.job)
        self.assertNotRegex(self.log(), r"\b[3-9] bad row")

    def test_expired_keys_are_left_out(self):
        query = "SELECT n, COUNT(*) FROM g GROUP BY n"
        self.serve_numbers(5, hole("t", TOTALS, query), "-Dtable.exec.state.ttl=1ms")
        self.wait_for_checkpoints(self.job)
        self.assertEqual(self.query("t") + self.query("t", "k=5"), [])

    def test_the_route_checks_its_body_and_a_cursor_ends_with_its_run(self):
        self.serve_numbers(50, hole("t", TOTALS, "SELECT n, COUNT(*) FROM g GROUP BY n"))
        columns = [{"name": "k", "type": "BIGINT"}, {"name": "n", "type": "BIGINT"}]
        self.assertEqual(
            self.rest.get(f"{self.path}/tables")["tables"][1],
            {"name": "t", "columns": columns, "key": ["k"], "refusal": None},
        )
        cursor = self.post(table="t", limit=1).json["cursor"]
        self.weir("rescale", "-p2", "ck")
        for body, reason in (
            ({"cursor": cursor}, "restarted or rescaled"),
            ({"cursor": "1-2"}, "the one that the last page gave"),
            ({"limit": 0}, "from 1 to 10000"),
            ({"limit": "5"}, "a whole number"),
            ({"where": {"k": 1.5}}, "as a string"),
            ({"filter": {}}, "unknown field 'filter'"),
            ({"table": None}, "'table' must name"),
        ):
            reply = self.post(**{"table": "t"} | body)
            self.assertEqual(reply.status, 400)
            self.assertIn(reason, reply.json["errors"][0])
        self.assertEqual(len(self.paged("t", limit=7)), 50)
        # Only a POST comes under the rule for changing a job.
        self.assertEqual(self.rest.call("GET", f"{self.path}/query").status, 405)
        self.assertEqual(self.rest.call("POST", f"{self.path}/query", b"[]").status, 400)

    def test_a_backpressured_operator_answers(self):
        self.serve_rows(f"""{source(FAST, 10**9)}
            CREATE TABLE t ({TOTALS}) WITH ('connector' = 'blackhole', 'sink.row-delay' = '1 h');
            INSERT INTO t SELECT MOD(n, 3), COUNT(*) FROM g GROUP BY MOD(n, 3);""")
        self.rest.poll(self.path, lambda it: it["vertices"][1]["metrics"]["write-records"] > 9)
        self.assertCountEqual([row["k"] for row in self.query("t")], [0, 1, 2])
