"""What a user is told when an edit, or a second copy, cannot simply go on."""

import re

from tests.end_to_end.upgrade_refusals_test import IGNORE, TOTALS, WATCHED, EditTest, files
from tests.support.jobs import sink


def copy(path="i", more="", name="i"):
    return f"""{files(name, path=path, more=more)} {sink("o", "k INT")}
        INSERT INTO o SELECT * FROM {name};"""


class FinishedJobTest(EditTest):
    def setUp(self):
        super().setUp()
        self.write("i/a", "1\n")
        self.finish(copy())

    def way_on(self, sql, source):
        said = self.finish(sql, status=1)
        self.assertIn(f"Source({source}) may have more to read", said)
        return re.search(r"--from \S+\d", said)[0].split()

    def test_a_folder_that_comes_to_be_watched_is_read_on_as_advised(self):
        self.write("i/b", "2\n")
        sql = copy(more=WATCHED)
        self.run_until(sql, lambda: "2" in self.lines("o"), *self.way_on(sql, "i"))
        self.assertEqual(sorted(self.lines("o")), ["1", "2"])

    def test_a_new_source_is_read_as_advised(self):
        self.write("j/a", "3\n")
        sql = f"{copy()} {files('j')} {sink('p', 'k INT')} INSERT INTO p SELECT * FROM j;"
        self.finish(sql, *self.way_on(sql, "j"))
        self.assertEqual((self.lines("o"), self.lines("p")), (["1"], ["3"]))
        self.assertIn("already finished", self.finish(sql))

    def test_a_new_sink_for_rows_that_were_read_is_refused(self):
        sql = f"{copy()} {sink('p', 'k INT')} INSERT INTO p SELECT * FROM i;"
        self.assertIn("Sink(p) would get no rows", self.finish(sql, status=1))


class RunningJobTest(EditTest):
    def test_a_respelt_source_is_said_to_start_over(self):
        self.write("i/a", "1\n")
        self.run_until(copy(more=WATCHED), lambda: self.lines("o"))
        for sql in copy("./i", WATCHED), copy("./i", WATCHED, "j"):
            said = self.assert_refused(sql, "Source", "restore the old spelling")
            self.assertIn("a second time", said)
            self.assertNotIn("from here on", said)
        self.run_until(sql, lambda: self.lines("o") == ["1", "1"], IGNORE)

    def test_a_change_upstream_is_named(self):
        self.write("i/a", "1\n")
        sql = f"""{files("i", more=WATCHED)} {TOTALS}
            INSERT INTO o SELECT k, COUNT(*) FROM (SELECT k FROM i GROUP BY k, %s) GROUP BY k;"""
        self.run_until(sql % "k + 1", lambda: self.lines("o"))
        said = self.assert_refused(sql % "k + 2", "GroupAggregate", r"\) is new or has changed")
        self.assertNotIn("after #", said)

    def test_a_second_copy_from_a_savepoint_is_refused_while_the_first_runs(self):
        self.write("i/a", "1\n")
        sql = copy(more=WATCHED)
        job = self.launch(sql)
        self.wait_on(job, lambda: self.lines("o"), "the first row")
        saved = self.weir("savepoint", "ck").stdout.strip()
        other = "-Dexecution.checkpointing.dir=other", "--from", saved
        self.assertIn("another copy of this job is running", self.finish(sql, *other, status=1))
        self.stop(job)
        self.write("i/b", "2\n")
        self.run_until(sql, lambda: "2" in self.lines("o"), *other)
        self.assertEqual(sorted(self.lines("o")), ["1", "2"])


class UnreadKeyTest(EditTest):
    def test_a_null_key_is_a_bad_row_though_the_query_does_not_read_it(self):
        self.write("i/a", '{"v": 1}\n')
        source = files("i", "k INT PRIMARY KEY NOT ENFORCED, v INT", form="json")
        said = self.run_sql(source + "SELECT v FROM i;", status=1).stderr
        self.assertIn("column 'k' is NULL or missing", said)
