"""Parquet against pyarrow."""

import math
from decimal import Decimal
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

from tests.generated.values import seeds
from tests.support import oracles
from tests.support.oracles import COPY, FileFormatTest, files

ENCODINGS = {
    "BOOLEAN": ["RLE"],
    "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["BYTE_STREAM_SPLIT"],
    "DOUBLE": ["BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


class ParquetTest(FileFormatTest):
    FORMAT = "parquet"

    def put(self, columns, **options):
        pq.write_table(pa.table(columns), self.folder / "i", **options)

    def write_in_some_way(self, random, table):
        path = self.folder / "i"
        options = {
            "compression": random.choice(["none", "snappy", "gzip", "zstd", "lz4", "brotli"]),
            "data_page_version": random.choice(["1.0", "2.0"]),
            "data_page_size": random.choice([1, 900, 2**20]),
            "write_batch_size": random.choice([7, 1024]),
            "row_group_size": random.choice([300, 10_000]),
            "dictionary_pagesize_limit": random.choice([200, 2**20]),
            "write_page_checksum": random.random() < 0.5,
            "store_decimal_as_integer": random.random() < 0.5,
            "use_compliant_nested_type": random.random() < 0.5,
        }
        pq.write_table(table, path, **options)
        if random.random() < 0.6:
            leaves = pq.ParquetFile(path).schema
            chosen = {c.path: random.choice(["PLAIN", *ENCODINGS[c.physical_type]]) for c in leaves}
            pq.write_table(table, path, use_dictionary=False, column_encoding=chosen, **options)

    def test_it_reads_what_pyarrow_wrote(self):
        for seed in seeds(60):
            with self.subTest(seed=seed):
                random = Random(seed)
                row = oracles.random_row_type(random)
                rows = oracles.random_rows(random, row)
                self.write_in_some_way(random, oracles.to_arrow(row, rows))
                fields = random.sample(row.fields, random.randint(1, len(row.fields)))
                names = [name for name, _ in fields]
                # A field within a ROW is read alone.
                for index, (name, type) in enumerate(fields):
                    if type.kind == "ROW" and random.random() < 0.5:
                        inner, inner_type = random.choice(type.fields)
                        names[index], fields[index] = (
                            f"{name}.{inner} AS {name}",
                            (name, inner_type),
                        )
                        rows = [each | {name: each[name] and each[name][inner]} for each in rows]
                declared = random.choice(["", row.columns])
                self.select(declared, f"SELECT {', '.join(names)} FROM i", "-p", 1)
                found = oracles.from_json_lines(row._replace(fields=fields), self.lines("o"))
                self.assert_same(found, [{name: each[name] for name, _ in fields} for each in rows])

    def test_pyarrow_reads_what_it_wrote(self):
        for seed in seeds(60):
            with self.subTest(seed=seed):
                random = Random(seed)
                row = oracles.random_row_type(random)
                rows = oracles.random_rows(random, row)
                self.write("i", oracles.json_lines(row, rows))
                options = {
                    "compression": ["uncompressed", "SNAPPY", "zstd", "gzip", "lz4_raw"],
                    "block.size": ["1", "16 mb"],
                    "page.size": ["100", "1 mb"],
                    "enable.dictionary": ["true", "true", "false"],
                }
                more = "".join(
                    f", 'parquet.{k}' = '{random.choice(v)}'" for k, v in options.items()
                )
                sql = files("i", row.columns, "json") + files("o", row.columns, "parquet", more)
                self.run_copy(sql + COPY, "-p", 1)
                (path,) = self.folder.glob("o/part-*")
                file = pq.ParquetFile(path, page_checksum_verification=True)
                self.assertEqual(file.schema_arrow, pa.schema(oracles.arrow_type(row)))
                self.assert_same(oracles.from_arrow(row, file.read()), rows)
                for group in range(file.num_row_groups):
                    self.assert_statistics(file, group)

    def assert_statistics(self, file, group):
        """They are those that pyarrow gives the same rows."""
        pq.write_table(file.read_row_group(group), self.folder / "again")
        again = pq.read_metadata(self.folder / "again").row_group(0)
        for column in range(again.num_columns):
            ours = file.metadata.row_group(group).column(column).statistics
            theirs = again.column(column).statistics
            # Within lists, pyarrow counts the empty ones for some types only.
            if not file.schema.column(column).max_repetition_level:
                self.assertEqual(ours.null_count, theirs.null_count)
            if ours.has_min_max or (theirs.has_min_max and theirs.physical_type != "BYTE_ARRAY"):
                self.assertEqual((ours.min_raw, ours.max_raw), (theirs.min_raw, theirs.max_raw))

    def random_condition(self, random, literals, depth=0):
        column = random.choice(list(literals))
        one, other = (random.choice(literals[column]) for _ in range(2))
        sign = random.choice(["<", "<=", "=", ">=", ">", "<>"])
        conditions = [
            f"{column} {sign} {one}",
            f"{one} {sign} {column}",
            f"{column} {random.choice(['IS NULL', 'IS NOT NULL', f'IN ({one}, {other})'])}",
            f"{column} BETWEEN {one} AND {other}",
            f"CAST(n AS TINYINT) {sign} 5" if depth else f"CAST(n AS STRING) {sign} '5'",
        ]
        if depth == 2 or random.random() < 0.6:
            return random.choice(conditions)
        left, right = (self.random_condition(random, literals, depth + 1) for _ in range(2))
        return random.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])

    def test_skipping_row_groups_by_their_statistics_changes_no_answer(self):
        random = Random(1)
        numbers = [None if n // 10 % 7 == 3 or n % 31 == 0 else n for n in range(-150, 150)]

        def column(make, type=None):
            return pa.array([None if n is None else make(n) for n in numbers], type)

        columns = {
            "n": column(int, pa.int32()),
            "u": column(lambda n: n % 2**32, pa.uint32()),
            "x": column(lambda n: math.nan if n % 9 == 0 else -0.0 if n == 1 else n / 4),
            "s": column(lambda n: f"{'é' if n > 99 else 'a'}{n + 150:03}"),
            "m": column(lambda n: Decimal(n * 1005).scaleb(-3), pa.decimal128(20, 3)),
            # The clocks in Berlin go back in the middle.
            "t": column(lambda n: 1729990800_000000 + n * 60_000001, pa.timestamp("us", "UTC")),
        }
        some = [-150, -149, -141, -140, -1, 0, 1, 9, 10, 149, 150]
        literals = {
            "n": [*some, "9.5", "3000000000"],
            "u": [n % 2**32 for n in some],
            "x": [n / 4 for n in some],
            "s": ["'a000'", "'a009'", "'a01'", "'b'", "'é250'"],
            "m": [round(n * 1.005, 2) for n in some] + ["9.05", "-150"],
            "t": [
                f"TIMESTAMP '2024-10-27 0{time}:00'" for time in ("1:10", "2:05", "2:55", "3:30")
            ],
        }
        declared = "id INT, n INT, u BIGINT, x DOUBLE, s STRING, m DECIMAL(9, 2), t TIMESTAMP(3)"
        for seed in seeds(25):
            random.seed(seed)
            conditions = [self.random_condition(random, literals) for _ in range(12)]
            # Each has a table of its own, or they would share one scan without a filter.
            query = " UNION ALL ".join(
                f"SELECT {i} AS q, id FROM i /*+ OPTIONS('parquet.batch-size' = '{i}') */ WHERE {c}"
                for i, c in enumerate(conditions)
            )
            zone = random.choice(["UTC", "Europe/Berlin"])
            flags = f"-Dtable.local-time-zone={zone}", "-Dtable.exec.overflow=wrap"
            answers = []
            for has_statistics in True, False:
                self.put(
                    {"id": range(300), **columns},
                    row_group_size=10,
                    write_statistics=has_statistics,
                )
                answers.append(
                    sorted(tuple(r.values()) for r in self.select(declared, query, *flags))
                )
            self.assertEqual(*answers, conditions)

    def test_a_row_group_that_the_filter_rules_out_is_not_read(self):
        self.put({"n": range(3000)}, row_group_size=1000, write_page_checksum=True)
        data = bytearray((self.folder / "i").read_bytes())
        data[pq.read_metadata(self.folder / "i").row_group(1).column(0).data_page_offset + 200] ^= 1
        self.write("i", bytes(data))
        for condition, count in ("n < 1000", 1000), ("n IN (5, 2000) OR n > 2997.5", 4):
            self.assertEqual(len(self.select("", f"SELECT * FROM i WHERE {condition}")), count)
        sql = files("i", "", "parquet") + "SELECT * FROM i WHERE n <= 1000;"
        said = self.run_sql(sql, status=1).stderr
        self.assertIn(
            "i: column 'n' of row group 2 cannot be read: a page's checksum is wrong", said
        )

    def test_no_later_file_loses_digits_or_fields_unnoticed_to_the_first_ones_columns(self):
        def put(day, **columns):
            (self.folder / f"i/day={day}").mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(columns), self.folder / f"i/day={day}/part")

        put(1, v=[Decimal("1.5")])
        put("__HIVE_DEFAULT_PARTITION__", extra=[1], v=[Decimal(2)])
        self.write("i/day=1/done", "")
        named = ", 'sink.partition-commit.success-file.name' = 'done'"
        self.assertEqual(
            self.select("", more=named), [{"v": 1.5, "day": "1"}, {"v": 2, "day": None}]
        )
        sql = files("i", "", "parquet", named) + "SELECT * FROM i;"
        self.assertIn("the field 'extra' is not read", self.run_sql(sql).stderr)
        put(2, v=[Decimal("0.49")])
        self.assertIn("declare it as DECIMAL(2, 2)", self.run_sql(sql, status=1).stderr)

    def test_types_that_sql_lacks(self):
        self.put(
            {
                "u8": pa.array([255], pa.uint8()),
                "u64": pa.array([2**64 - 1], pa.uint64()),
                "half": pa.array([-1.5], pa.float32()).cast(pa.float16()),
                "id": pa.array([bytes(range(16))], pa.uuid()),
                "nothing": pa.nulls(1),
                "at": pa.array([3_723_004_999], pa.time64("us")),
                "by_number": pa.array(
                    [[(1, "a"), (2, "b"), (1, "c")]], pa.map_(pa.int8(), pa.utf8())
                ),
            }
        )
        query = "SELECT u8, u64, half, id, nothing, `at`, CAST(by_number AS STRING) AS m FROM i"
        values = [
            255,
            2**64 - 1,
            -1.5,
            "00010203-0405-0607-0809-0a0b0c0d0e0f",
            None,
            "01:02:03.004",
        ]
        self.assertEqual([*self.select("", query)[0].values()], [*values, "{1=c, 2=b}"])

    def test_int96_follows_the_jobs_clock_both_ways(self):
        self.write("i", "2024-07-01 12:00:00.000000001\n")
        tokyo, int96 = (
            "-Dtable.local-time-zone=Asia/Tokyo",
            ", 'parquet.write.int64.timestamp' = 'false'",
        )
        sql = files("i", "t TIMESTAMP(9)", "csv") + files("o", "t TIMESTAMP(9)", "parquet", int96)
        self.run_sql(sql + COPY, tokyo)
        next(self.folder.glob("o/part-*")).rename(self.folder / "i")
        self.assertEqual(pq.read_table(self.folder / "i")["t"][0].value, 1719802800_000000001)
        for more, hour in ("", 12), (", 'parquet.utc-timezone' = 'true'", 3):
            found = self.select("", "SELECT * FROM i", tokyo, more=more)
            self.assertEqual(found, [{"t": f"2024-07-01 {hour:02}:00:00.000000001"}])

    def test_columns_go_by_name_and_one_that_cannot_be_filled_is_named(self):
        self.put({"UserId": [1, 300, 3], "tags": [["a"], None, []]})
        self.assertEqual(self.select("gone INT, user_id DOUBLE")[1], {"gone": None, "user_id": 300})
        for columns, message in (
            ("tags STRING", "column 'tags' (STRING); declare it as ARRAY<STRING>"),
            ("other INT", "no field of the schema names a column; its fields are 'UserId', 'tags'"),
            ("user_id INT, gone INT NOT NULL", "no field for column 'gone', which is NOT NULL"),
            ("user_id TINYINT", "i:2:1: the value in column 'user_id' (TINYINT) is out of range"),
        ):
            sql = files("i", columns, "parquet") + "SELECT * FROM i;"
            self.assertIn(message, self.run_sql(sql, status=1).stderr)
        skipping = "-Dtable.exec.bad-rows=skip"
        found = self.select("user_id TINYINT, tags ARRAY<STRING>", "SELECT * FROM i", skipping)
        self.assertEqual(found, [{"user_id": 1, "tags": ["a"]}, {"user_id": 3, "tags": []}])
