"""MATCH_RECOGNIZE at its edges. tests/generated/patterns_test.py has what patterns match."""

from tests.support.jobs import JobTest

TABLE = """CREATE TABLE t (k STRING, v INT, ms BIGINT, r AS ROW(v, k), p AS PROCTIME(),
    ts AS TO_TIMESTAMP_LTZ(ms, 3), plain AS TO_TIMESTAMP_LTZ(ms + 0, 3), WATERMARK FOR ts AS ts)
    WITH ('connector' = 'filesystem', 'path' = 't', 'format' = 'csv' {});"""
OUTPUT = "CREATE TABLE o WITH ('connector' = 'filesystem', 'path' = 'o', 'format' = 'csv') AS"
RISE = "MEASURES A.v AS a, B.v AS b PATTERN (A B) DEFINE B AS B.v > A.v"


def query(clauses, order="ts", select="*", rest="", options=""):
    return f"""{TABLE.format(options)} {OUTPUT} SELECT {select} FROM t
        MATCH_RECOGNIZE (PARTITION BY k ORDER BY {order} {clauses}) AS m {rest}"""


class MatchTest(JobTest):
    def given(self, values, times=None):
        rows = zip(values, times or range(0, 1000 * len(values), 1000), strict=True)
        self.write("t/1", "".join(f"x,{v},{ms}\n" for v, ms in rows))

    def found(self, sql, *args):
        self.run_sql(sql, *args)
        return sorted(self.lines("o"))

    def test_a_row_at_the_watermark_counts_and_one_behind_it_is_late(self):
        self.given([1, 2, 3, 9, 4], [5, 5, 5, 4, 6])
        self.assertEqual(self.found(query(RISE)), ["x,1,2", "x,2,3", "x,3,4"])

    def test_processing_time_takes_rows_as_they_come(self):
        self.given([1, 2, 0, 5], [9, 8, 7, 6])
        self.assertEqual(self.found(query(RISE, "p")), ["x,0,5", "x,1,2"])

    def test_batch_mode_takes_any_timestamp(self):
        self.given([1, 2, 0, 5], [9, 8, 7, 6])
        self.assertEqual(
            self.found(query(RISE, "plain"), "-Dexecution.runtime-mode=batch"), ["x,0,2"]
        )

    def test_a_window_after_it_gets_every_match(self):
        self.given(range(6), [0, 999, 999, 1000, 1999, 1999])
        rest = "GROUP BY TUMBLE(at, INTERVAL '1' SECOND)"
        clauses = RISE.replace("MEASURES", "MEASURES MATCH_ROWTIME(ts) AS `at`,")
        self.assertEqual(self.found(query(clauses, select="COUNT(*) AS n", rest=rest)), ["2", "3"])

    def test_measures_have_the_types_and_values_of_their_aggregates(self):
        self.given([1, 2, 4, 0])
        measures = {
            "AVG(A.v)": "2",
            "AVG(CAST(A.v AS DECIMAL(9, 2)))": "2.333333",
            "SUM(A.v * 0.5e0)": "3.5",
            "FINAL COUNT(A.*)": "3",
            "RUNNING COUNT(*)": "4",
            "MAX(CAST(A.v AS STRING) || A.k)": "4x",
            "ARRAY_JOIN(ARRAY_AGG(CAST(v AS STRING)), '-')": "1-2-4-0",
            "LAST(A.v * 10 + A.v, 1)": "22",
            "FIRST(A.r.`EXPR$0`, 3) IS NULL": "true",
            "SUM(A.v - PREV(A.v))": "3",
        }
        listed = ", ".join(f"{sql} AS m{i}" for i, sql in enumerate(measures))
        clauses = (
            f"MEASURES {listed} AFTER MATCH SKIP PAST LAST ROW PATTERN (A+ B) DEFINE A AS v > 0"
        )
        self.assertEqual(self.found(query(clauses)), [",".join(["x", *measures.values()])])

    def test_within_releases_a_match_while_the_input_is_open(self):
        self.write("t/1", "x,9,0\nx,1,1\nx,2,2\ny,0,9000\n")
        clauses = RISE.replace("(A B)", "(A X*? B) WITHIN INTERVAL '5' SECOND")
        job = self.launch(query(clauses, options=", 'source.monitor-interval' = '50 ms'"))
        self.wait_on(job, lambda: self.lines("o") == ["x,1,2"], "the match came")

    def test_partial_matches_outlast_an_edit_of_define_and_within(self):
        self.given([5])
        watched = ", 'source.monitor-interval' = '50 ms'"
        job = self.launch(query(RISE, options=watched))
        self.wait_for_checkpoints(job, 5)
        self.kill(job)
        self.write("t/2", "x,3,1000\n")
        edited = RISE.replace(">", "<").replace("(A B)", "(A B) WITHIN INTERVAL '1' HOUR")
        job = self.launch(query(edited, options=watched))
        self.wait_on(job, lambda: self.lines("o") == ["x,5,3"], "the match came")

    def test_partial_matches_that_multiply_meet_a_limit(self):
        self.given([1] * 300)
        sql = query("MEASURES COUNT(*) AS n PATTERN (A+? B+? C+? D) DEFINE D AS v = 0")
        self.assertRegex(
            self.run_sql(sql, status=1).stderr,
            r"job.sql:\d+:\d+: .* more than 10000 partial .*limits.partial-matches.*k=x",
        )

    def test_a_skip_to_nowhere_and_a_failing_condition_are_bad_rows(self):
        self.given([1, 0, 1, 2, 0])
        skip = "MEASURES COUNT(*) AS n AFTER MATCH SKIP TO B PATTERN (A B* C)"
        skip += " DEFINE A AS v = 1, B AS v = 2, C AS v = 0"
        for clauses, said in [
            (RISE.replace("B.v > A.v", "A.v / B.v > 0"), r"by zero.* in the row .*LAST\(A.v\)=1"),
            (skip, "goes to B, which has no row"),
        ]:
            self.assertRegex(self.run_sql(query(clauses), status=1).stderr, said)
        self.assertEqual(self.found(query(skip), "-Dtable.exec.bad-rows=skip"), ["x,3"])

    def test_each_mistake_is_named_at_its_place(self):
        for old, new, said in [
            ("(A B)", "(A B+)", "no row ends the run of 'B'"),
            ("(A B)", "(A* B?)", "no row ends the run of 'A'"),
            ("(A B)", "(A? B*?)", "matches no rows at all"),
            ("(A B)", "(A B A)", "has 'A' twice"),
            ("(A B)", "(A | B)", "alternatives are not supported"),
            ("(A B)", "((A B)+ C)", "groups are not supported"),
            ("(A B)", "(A{3,2} B)", "allows no row"),
            ("(A B)", "(A{9999999999} B)", "counts to at most"),
            ("(A B)", "(A B) WITHIN INTERVAL '0' SECOND", "longer than zero"),
            ("(A B)", "(A B) WITHIN INTERVAL '1' MONTH", "cannot be in months"),
            ("(A B)", "(A B) SUBSET U = (A)", "SUBSET is not supported"),
            ("PATTERN", "ALL ROWS PER MATCH PATTERN", "ALL ROWS PER MATCH is not"),
            ("PATTERN", "AFTER MATCH SKIP TO FIRST A PATTERN", "again and again"),
            ("PATTERN", "AFTER MATCH SKIP TO Z PATTERN", "no variable 'Z'"),
            ("DEFINE", "DEFINE B AS TRUE,", "defined twice"),
            ("B.v > A.v", "B.v", "DEFINE needs a BOOLEAN"),
            ("B.v > A.v", "B.w > 1", "unknown column 'w'"),
            ("B.v > A.v", "SUM(A.v + B.v) > 1", "of one pattern variable"),
            ("B.v > A.v", "SUM(LAST(A.v)) > 1", "LAST cannot stand inside SUM"),
            ("B.v > A.v", "COUNT(DISTINCT A.v) > 1", "takes no DISTINCT"),
            ("B.v > A.v", "VAR_POP(A.v) > 1", "VAR_POP is not supported in"),
            ("B.v > A.v", "LAST(A.v, 101) > 1", "from 0 to 100"),
            ("B.v > A.v", "NEXT(A.v) > 1", "NEXT is not supported"),
            ("B.v > A.v", "MATCH_ROWTIME() > ts", "only in MEASURES"),
            ("B.v > A.v", "B.v IN (SELECT 1)", "subquer"),
            ("AS b", "AS k", "already gives a column 'k'"),
            ("BY ts", "BY ts DESC", "must start with a time attribute, ascending"),
            ("BY ts", "BY plain", "needs a time attribute, and 'plain' is not"),
            ("BY ts MEASURES", "BY p MEASURES MATCH_ROWTIME() AS z,", "needs event time"),
            ("BY k", "BY k || k", "takes columns"),
            ("'csv' )", "'debezium-json')", "MATCH_RECOGNIZE .* update"),
        ]:
            with self.subTest(new):
                self.write("job.sql", query(RISE).replace(old, new))
                refusal = self.weir("explain", "job.sql", status=1).stderr
                self.assertRegex(refusal, rf"job.sql:\d+:\d+: .*{said}")
