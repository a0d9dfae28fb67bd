"""Edited jobs, and what `weir explain --from` says of them."""

import re
import shutil

from tests.support.jobs import UNALIGNED, UNCHAINED, JobTest, sink, slow_sink, source

IGNORE = "-Dexecution.state-recovery.ignore-unclaimed-state=true"
LOWEST = "INSERT INTO lowest SELECT shop, MIN(amount), COUNT(*) FROM sales GROUP BY shop;"
WINDOWS = """
    INSERT INTO windows SELECT COUNT(*) FROM TUMBLE(TABLE sales, DESCRIPTOR(t), INTERVAL '1' HOUR)
    GROUP BY window_start, window_end;
"""


def shop_job(lowest=LOWEST, windows=WINDOWS, amount="INT"):
    return f"""
        CREATE TABLE sales (shop STRING, amount {amount}, s INT,
            t AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR t AS t)
        WITH ('connector' = 'filesystem', 'path' = 'sales', 'format' = 'csv',
            'source.monitor-interval' = '5 ms');
        {sink("lowest", f"shop STRING, amount {amount}, sales BIGINT", "debezium-json")}
        {sink("windows", "sales BIGINT")} {sink("seen", "s INT")}
        INSERT INTO seen SELECT s FROM sales;
        {lowest} {windows}
    """


class UpgradeTest(JobTest):
    def save_the_first_version(self):
        self.write("sales/1.csv", "a,5,1\nb,7,2\n")
        job = self.launch(shop_job())
        self.wait_on(job, lambda: "2" in self.lines("seen"), "it read the first file")
        self.savepoint = self.weir("stop", "ck", "saved").stdout.strip()
        self.ended(job)
        shutil.rmtree(self.folder / "ck")
        self.write("sales/2.csv", "a,9,3\nb,1,4\n")

    def verdicts(self, sql, *args):
        self.write("job.sql", sql)
        plan = self.weir("explain", "--from", self.savepoint, *args, "job.sql").stdout
        return set(re.findall(r"^  (kept|new|refused|dropped) +(\w+)", plan, re.M))

    def upgrade(self, sql, *args, until=lambda: True):
        job = self.launch(sql, "--from", self.savepoint, *args)
        self.wait_on(job, lambda: "4" in self.lines("seen") and until(), "it read the second file")
        self.weir("stop", "--drain", "ck")
        self.ended(job)

    def assert_keeps_state(self, sql, lowest, new=(), **options):
        self.save_the_first_version()
        verdicts = self.verdicts(sql)
        self.assertIn(("kept", "GroupAggregate"), verdicts)
        self.assertEqual(
            {each for each in verdicts if each[0] != "kept"}, {("new", n) for n in new}
        )
        self.upgrade(sql, "-p", 2, **options)
        self.assertCountEqual(self.final_table("lowest"), lowest)
        self.assertEqual(self.lines("windows"), ["4"])

    def test_reformatting_and_reordering_keep_state(self):
        reworded = """
            create view v as select amount as price, shop as store from sales;
            insert into lowest -- the cheapest
            select x.store, min( x.price ) as least, count(*) from v as x group by x.store;
        """
        self.assert_keeps_state(shop_job(WINDOWS, reworded), [("a", 5, 2), ("b", 1, 2)])

    def test_a_changed_filter_keeps_state(self):
        filtered = LOWEST.replace("GROUP BY", "WHERE amount > 1 GROUP BY")
        self.assert_keeps_state(shop_job(filtered), [("a", 5, 2), ("b", 7, 1)])

    def test_a_widened_type_keeps_state(self):
        self.assert_keeps_state(shop_job(amount="BIGINT"), [("a", 5, 2), ("b", 1, 2)])

    def test_a_new_sink_starts_empty_beside_the_kept_state(self):
        twin = sink("twin", "shop STRING, amount INT, sales BIGINT", "debezium-json")
        sql = shop_job(twin + LOWEST.replace("lowest", "twin") + LOWEST)
        self.assert_keeps_state(sql, [("a", 5, 2), ("b", 1, 2)], ["GroupAggregate", "Sink"])
        self.assertCountEqual(self.final_table("twin"), [("a", 9, 1), ("b", 1, 1)])

    def test_a_new_union_branch_keeps_state(self):
        self.write("more.csv", "a,2\n")
        united = """
            CREATE TABLE more (shop STRING, amount INT)
            WITH ('connector' = 'filesystem', 'path' = 'more.csv', 'format' = 'csv');
            INSERT INTO lowest SELECT shop, MIN(amount), COUNT(*) FROM (
                SELECT shop, amount FROM sales UNION ALL SELECT * FROM more) GROUP BY shop;
        """
        self.assert_keeps_state(
            shop_job(united),
            [("a", 2, 3), ("b", 1, 2)],
            ["Source"],
            until=lambda: ("a", 2, 3) in self.final_table("lowest"),
        )

    def test_state_whose_meaning_changed_is_refused_by_name(self):
        self.save_the_first_version()
        for sql, name, reason in (
            (
                shop_job(LOWEST.replace("MIN", "MAX").replace("*", "s")),
                "GroupAggregate",
                "(?s)was: .*MIN.*now: .*MAX",
            ),
            (shop_job(windows=WINDOWS.replace("'1'", "'2'")), "WindowAggregate", "something else"),
            (shop_job(amount="SMALLINT"), "GroupAggregate", "a type has become narrower"),
            (shop_job(windows=""), "WindowAggregate", "no longer has it"),
        ):
            with self.subTest(reason=reason):
                refused = {each for each in self.verdicts(sql) if each[0] == "refused"}
                self.assertEqual(refused, {("refused", name)})
                said = self.finish(sql, "--from", self.savepoint, status=1)
                self.assertRegex(said, f"refused: state .* of {name}")
                self.assertRegex(said, reason)
                self.assertIn("ignore-unclaimed-state", said)
        self.assertEqual(self.numbers("seen"), [1, 2])

    def test_refused_state_can_be_dropped_while_the_rest_is_kept(self):
        self.save_the_first_version()
        sql = shop_job(windows=WINDOWS.replace("'1'", "'2'"))
        self.assertIn(("dropped", "WindowAggregate"), self.verdicts(sql, IGNORE))
        self.upgrade(sql, IGNORE)
        self.assertRegex(self.log(), "dropping the state .* of WindowAggregate")
        self.assertEqual(self.lines("windows"), ["2"])
        self.assertCountEqual(self.final_table("lowest"), [("a", 5, 2), ("b", 1, 2)])

    def test_rows_in_flight_are_refused_only_where_their_own_edge_changed(self):
        def braked(columns, values, delay):
            table = slow_sink("o", columns, delay)
            return f"{source(10**9)} {table} INSERT INTO o SELECT {values} FROM g;"

        job = self.launch(braked("n INT", "n + 1", "1 h"), UNALIGNED, UNCHAINED)
        self.wait_on(
            job, lambda: any(c["rows_in_flight"] for c in self.checkpoints()), "it saved rows"
        )
        self.wait_for_checkpoints(job)
        self.kill(job)
        said = self.finish(braked("n STRING", "CAST(n AS STRING)", "0"), status=1)
        self.assertRegex(said, r"refused: \d+ rows in flight of Sink\(o\)")
        self.assertIn("resuming", self.finish(braked("n INT", "n + 2", "0")))
