"""Files with a layout of their own, as sources and sinks. Parquet stands for them all."""

import shutil
import struct

from tests.support.jobs import FAST, ROWS, JobTest, sink, source
from tests.support.network import free_port, table

GROUP_ROWS = 500
BAD = 2**40  # for an INT
WATCHED = ", 'source.monitor-interval' = '5 ms'"
COPY = sink("o", "n BIGINT") + "INSERT INTO o SELECT n FROM i;"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def thrift(value):
    """Its type and its bytes. A dict is a struct, and a list holds structs."""
    if isinstance(value, int):
        return 6, varint(2 * value)
    if isinstance(value, bytes):
        return 8, varint(len(value)) + value
    if isinstance(value, list):
        return 9, b"\xfc" + varint(len(value)) + b"".join(thrift(item)[1] for item in value)
    fields = [(id, *thrift(inner)) for id, inner in value.items()]
    return 12, b"".join(bytes([type, 2 * id]) + data for id, type, data in fields) + b"\0"


def pack(rows, lost_column=None):
    """A file of plain INT64s, `n` and `twice`. The footer puts `lost_column` past its end."""
    data, groups = b"PAR1", []
    for first in range(0, len(rows), GROUP_ROWS):
        chunks = []
        for index, column in enumerate(zip(*rows[first : first + GROUP_ROWS], strict=True)):
            values = struct.pack(f"<{len(column)}q", *column)
            page = thrift({2: len(values), 3: len(values), 5: {1: len(column)}})[1] + values
            offset = 2**60 if index == lost_column else len(data)
            chunks.append({3: {1: 2, 5: len(column), 7: len(page), 9: offset}})
            data += page
        groups.append({1: chunks, 3: len(column)})
    footer = thrift({2: [{5: 2}, {1: 2, 4: b"n"}, {1: 2, 4: b"twice"}], 4: groups})[1]
    return data + footer + struct.pack("<i", len(footer)) + b"PAR1"


def numbered(numbers):
    return pack([(n, 2 * n) for n in numbers])


def files(name="i", columns="n INT, twice BIGINT", more="", partitions=""):
    return f"""CREATE TABLE {name} ({columns}) {partitions}
        WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = 'parquet' {more});"""


def paced(rate):
    return f"-Dtable.exec.source.rows-per-second={rate}"


class FilesTest(JobTest):
    def deliver(self, name, contents):
        (self.folder / name).parent.mkdir(exist_ok=True)
        self.write("new", contents).rename(self.folder / name)

    def wait_for_more(self, job):
        before = len(self.lines("o"))
        self.wait_on(job, lambda: len(self.lines("o")) > before, "it published rows")

    def wait_for_numbers(self, job, numbers):
        self.wait_on(job, lambda: len(self.lines("o")) >= len(numbers), "it gave every row")
        self.wait_for_checkpoints(job)
        self.assert_same(self.numbers("o"), numbers)


class ContainerSourceTest(FilesTest):
    def test_one_files_row_groups_are_shared_among_subtasks(self):
        self.write("i", numbered(range(4000)))
        printer = "CREATE TABLE o (n BIGINT) WITH ('connector' = 'print');"
        said = self.run_sql(files() + printer + "INSERT INTO o SELECT twice FROM i;", "-p", 2)
        lines = [line.removesuffix("]").split("> +I[") for line in said.stdout.splitlines()]
        self.assert_same(sorted(int(n) for _, n in lines), range(0, 8000, 2))
        self.assertEqual(sum(subtask == "1" for subtask, _ in lines), 2000)

    def test_with_a_watermark_a_file_is_read_in_order_and_no_row_is_late(self):
        self.write("i/a", numbered(range(0, 8000, 2)))
        self.write("i/b", numbered(range(1, 8000, 2)))
        timed = "n BIGINT, twice BIGINT, t AS TO_TIMESTAMP_LTZ(n, 0), WATERMARK FOR t AS t"
        counts = """INSERT INTO o SELECT COUNT(*) FROM
            TUMBLE(TABLE i, DESCRIPTOR(t), INTERVAL '10' SECOND)
            GROUP BY window_start, window_end;"""
        self.run_sql(files(columns=timed) + sink("o", "n BIGINT") + counts, "-p", 3)
        self.assert_same(self.numbers("o"), [10] * 800)

    def test_only_the_columns_that_the_query_uses_are_read(self):
        self.write("i/day=7/a", pack([(n, 0) for n in range(1200)], lost_column=1))
        source = files(
            columns="n BIGINT, twice BIGINT, `day` INT", partitions="PARTITIONED BY (`day`)"
        )
        self.assertIn(" 727800 ", self.run_sql(source + "SELECT SUM(n + `day`) FROM i;").stdout)
        self.assertIn(" 1200 ", self.run_sql(source + "SELECT COUNT(*) FROM i;").stdout)
        refusal = self.run_sql(source + "SELECT twice FROM i;", status=1).stderr
        self.assertIn("i/day=7/a: the file is cut short or damaged", refusal)

    def test_a_cut_or_damaged_file_fails_the_job_and_a_bad_row_has_its_place(self):
        for contents, message in (
            (b"", "i: this is no Parquet file"),
            (numbered(range(900))[:4000], "i: the file's footer cannot be read: the file is cut"),
            (b"PAR1\xff" + numbered(range(900))[5:], "i: column 'n' of row group 1 cannot be"),
            (numbered([*range(1700), BAD]), "i:1701:1"),
        ):
            self.write("i", contents)
            self.assertIn(message, self.run_sql(files() + COPY, status=1).stderr)

    def test_rows_and_bad_rows_come_exactly_once_through_kills_and_rescales(self):
        numbers = [BAD if n % 50 == 0 else n for n in range(ROWS)]
        self.write("i/a", numbered(numbers[:13_000]))
        self.write("i/b", numbered(numbers[13_000:]))
        sql = f"""SET 'table.exec.bad-rows' = 'dead-letter';
            SET 'table.exec.bad-rows.table' = 'dead';
            {sink("dead", "`position` STRING")} {files()} {COPY}"""
        for parallelism in 2, 1, 3:
            job = self.launch(sql, paced(1000), "-p", parallelism)
            self.wait_for_more(job)
            self.weir("rescale", "-p", parallelism + 1, "ck")
            self.wait_for_more(job)
            self.kill(job)
        self.assertLess(len(self.lines("o")), ROWS - ROWS // 50)
        self.finish(sql, "-p", 2)
        self.assert_same(self.numbers("o"), [n for n in numbers if n != BAD])
        self.assertEqual([len(self.lines("dead")), len(set(self.lines("dead")))], [ROWS // 50] * 2)

    def test_a_file_that_was_replaced_while_the_job_was_down_is_refused(self):
        self.write("i", numbered(range(ROWS)))
        job = self.launch(files() + COPY, paced(200))
        self.wait_for_more(job)
        self.kill(job)
        self.write("i", numbered(range(1, ROWS + 1)))
        self.assertIn("i: the file was changed or replaced", self.finish(files() + COPY, status=1))

    def test_splits_that_no_checkpoint_had_heard_of_are_read_after_a_kill(self):
        """One subtask is busy with `a` throughout, so it never hears of its share of the others."""
        self.deliver("i/a", numbered(range(GROUP_ROWS)))
        sql = files(more=WATCHED) + COPY
        job = self.launch(sql, paced(5), "-p", 2)
        self.wait_for_more(job)
        self.deliver("i/b", numbered(range(GROUP_ROWS, 4000)))
        self.deliver("i/c", numbered(range(4000, 9000)))
        self.wait_on(job, lambda: self.numbers("o")[-1] >= GROUP_ROWS, "it read the second file")
        self.wait_for_checkpoints(job, 5)
        self.kill(job)
        self.wait_for_numbers(self.launch(sql, "-p", 3), range(9000))

    def test_a_watched_file_is_read_once_whether_it_is_renamed_or_copied(self):
        self.deliver("i/a", numbered(range(3000)))
        sql = files(more=WATCHED) + COPY
        job = self.launch(sql, "-p", 2)
        self.wait_for_numbers(job, range(3000))
        self.kill(job)
        (self.folder / "i/a").rename(self.folder / "i/z")
        shutil.copy(self.folder / "i/z", self.folder / "i/a.1")
        self.deliver("i/b", numbered(range(3000, 3500)))
        self.wait_for_numbers(self.launch(sql), range(3500))

    def test_only_files_can_hold_a_container_and_they_take_no_encoding(self):
        port = table("i", "n BIGINT", free_port(), format="parquet", protocol="udp")
        self.assertIn("use the connector 'filesystem'", self.run_sql(port + COPY, status=1).stderr)
        encoded = files(more=", 'encoding' = 'UTF-16LE'") + COPY
        self.assertIn("remove 'encoding'", self.run_sql(encoded, status=1).stderr)


class ContainerSinkTest(FilesTest):
    def job(self, rate, more=""):
        columns, partitions = "n BIGINT, twice BIGINT, k INT", "PARTITIONED BY (k)"
        return f"""{source(rate)} {files("o", columns, more, partitions)}
            INSERT INTO o SELECT n, 2 * n, MOD(n, 2) FROM g;"""

    def parts(self):
        return list(self.folder.glob("o/k=*/part-*"))

    def assert_exact(self):
        copy = sink("copy", "n INT") + "INSERT INTO copy SELECT n FROM o WHERE twice = 2 * n;"
        self.run_sql(files("o") + copy)
        self.assert_same(self.numbers("copy"), range(1, ROWS + 1))
        self.assertEqual(list(self.folder.glob("o/*/.part-*")), [])

    def test_a_file_stays_open_across_checkpoints_and_is_made_whole_after_a_kill(self):
        rolling = ", 'parquet.block.size' = '20 kb'"
        # In the slow runs, the writer holds all rows back, and only the manifests have them.
        for run, (rate, least_bytes) in enumerate([(50, 0), (2000, 100), (50, 0)]):
            job = self.launch(self.job(rate, rolling), "-p", run + 1)
            self.wait_on(job, lambda run=run: len(self.parts()) == 2 * run, "it finished old files")
            self.wait_on(job, lambda least=least_bytes: self.count_staged(least) == 2, "it wrote")
            self.wait_for_checkpoints(job, 5)
            self.kill(job)
        self.finish(self.job(FAST, rolling))
        self.assert_exact()
        self.assertEqual(len(self.parts()), 8)

    def count_staged(self, least_bytes):
        return sum(path.stat().st_size >= least_bytes for path in self.folder.glob("o/*/.part-*"))

    def test_files_roll_by_size_and_read_back(self):
        self.run_sql(self.job(FAST, ", 'sink.rolling-policy.file-size' = '10 kb'"))
        self.assert_exact()
        self.assertGreater(len(self.parts()), 8)
        total = self.run_sql(files("o") + "SELECT SUM(twice) FROM o;", "-p", 2).stdout
        self.assertIn(f" {ROWS * (ROWS + 1)} ", total)

    def test_a_table_without_columns_takes_those_of_its_first_file(self):
        self.run_sql(self.job(FAST))
        sql = files("o").replace("(n INT, twice BIGINT)", "")
        self.assertIn(
            f" {ROWS // 2} ", self.run_sql(sql + "SELECT COUNT(twice) FROM o WHERE k = '1';").stdout
        )
        wanted = (
            r"Columns of 'o', from o/k=0/part-.*\n  `n` BIGINT\n  `twice` BIGINT\n  `k` STRING\n"
        )
        self.assertRegex(self.weir("explain", "job.sql").stdout, wanted)
        refusal = self.run_sql(sql.replace("'o'", "'none'") + "SELECT * FROM o;", status=1).stderr
        self.assertIn("declares no columns, and they cannot be found: there is no file", refusal)
