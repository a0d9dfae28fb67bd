"""Avro's files against fastavro."""

import json
from decimal import Decimal
from random import Random

import fastavro

from tests.generated.values import seeds
from tests.support import oracles
from tests.support.oracles import COPY, FileFormatTest, avro_file, files

CODECS = ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"]


def record(name="r", /, **fields):
    """A field is its type, or a pair of that and its other attributes."""
    pairs = {key: each if isinstance(each, tuple) else (each, {}) for key, each in fields.items()}
    listed = [{"name": key, "type": type, **more} for key, (type, more) in pairs.items()]
    return {"type": "record", "name": name, "fields": listed}


def without_names(schema):
    if isinstance(schema, dict):
        kept = {k: v for k, v in schema.items() if k != "default"}
        kept |= {"name": "", "namespace": ""} if schema["type"] == "record" else {}
        return {key: without_names(value) for key, value in kept.items()}
    return [without_names(each) for each in schema] if isinstance(schema, list) else schema


class AvroTest(FileFormatTest):
    FORMAT = "avro"

    def run_copy(self, sql, *args, **options):
        return super().run_copy(sql, "-p", 1, *args, **options)

    def select(self, *args, **options):
        return [list(row.values()) for row in super().select(*args, **options)]

    def refusal(self, columns):
        return self.run_sql(files("i", columns, "avro") + "SELECT * FROM i;", status=1).stderr

    def test_it_reads_what_fastavro_wrote(self):
        for seed in seeds(60):
            with self.subTest(seed=seed):
                random = Random(seed)
                row = oracles.random_row_type(random)
                rows = oracles.random_rows(random, row)
                schema = oracles.avro_type(row, null_first=lambda r=random: r.random() < 0.7)
                size = random.choice([50, 64000])
                self.write("i", avro_file(schema, rows, codec=CODECS[seed % 6], sync_interval=size))
                fields = random.sample(row.fields, random.randint(1, len(row.fields)))
                self.select(row.columns, f"SELECT {', '.join(name for name, _ in fields)} FROM i")
                found = oracles.from_json_lines(row._replace(fields=fields), self.lines("o"))
                self.assert_same(found, [{name: each[name] for name, _ in fields} for each in rows])

    def test_fastavro_reads_what_it_wrote(self):
        for seed in seeds(60):
            with self.subTest(seed=seed):
                random = Random(seed)
                row = oracles.random_row_type(random)
                rows = oracles.random_rows(random, row)
                self.write("i", oracles.json_lines(row, rows))
                sink = files("o", row.columns, "avro", f", 'avro.codec' = '{CODECS[seed % 6]}'")
                self.run_copy(files("i", row.columns, "json") + sink + COPY)
                (path,) = self.folder.glob("o/part-*")
                with path.open("rb") as file:
                    reader = fastavro.reader(file)
                    self.assert_same(list(reader), rows)
                schema = without_names(json.loads(reader.metadata["avro.schema"]))
                self.assertEqual(schema, without_names(oracles.avro_type(row)))
                self.assertEqual(reader.codec, CODECS[seed % 6])

    def test_enums_unions_and_named_types(self):
        point = record("geo.Point", x="float")
        schema = record(
            suit={"type": "enum", "name": "Suit", "symbols": ["HEART", "CLUB"]},
            price={"type": "fixed", "name": "Price", "size": 9, "logicalType": "decimal"}
            | {"precision": 20, "scale": 4},
            start=point,
            end=["null", "geo.Point"],
            either=["null", "long", "string"],
        )
        rows = [
            {
                "suit": "CLUB",
                "price": Decimal("-1.2550"),
                "start": {"x": 1},
                "end": None,
                "either": 7,
            },
            {
                "suit": "HEART",
                "price": Decimal(3),
                "start": {"x": 2},
                "end": {"x": 3},
                "either": "s",
            },
        ]
        self.write("i", avro_file(schema, rows))
        first = ["CLUB", -1.255, {"x": 1}, None, {"long": 7, "string": None}]
        self.assertEqual(self.select("")[0], first)
        found = self.select("price DECIMAL(6, 2), `end` ROW<x DOUBLE>, either STRING")
        self.assertEqual(found, [[-1.26, None, "7"], [3, {"x": 3}, "s"]])
        self.assertIn("i:2:1: in the block at byte", self.refusal("either BIGINT"))
        self.assertIn("the field 'suit' is of the type Suit", self.refusal("suit INT"))

    def test_files_of_several_schemas_fill_one_table(self):
        self.write("i/a", avro_file(record(id="int", old="string"), [{"id": 1, "old": "a"}]))
        newest = record(
            id="long",
            name=("string", {"aliases": ["old"]}),
            tags=({"type": "array", "items": "string"}, {"default": ["none"]}),
        )
        self.write("i/b", avro_file(newest, [{"id": 2**40, "name": "b", "tags": []}]))
        columns, given = "id BIGINT, name STRING, tags ARRAY<STRING>", json.dumps(newest)
        found = self.select(columns, more=f", 'avro.schema' = '{given}'")
        self.assertEqual(found, [[1, "a", ["none"]], [2**40, "b", []]])
        self.assertEqual(self.select("id DOUBLE, `old` STRING"), [[1, "a"], [2**40, "b"]])

    def test_a_large_file_is_shared_among_subtasks(self):
        rows = [{"n": n, "padding": bytes(1000)} for n in range(40_000)]
        self.write("i", avro_file(record(n="int", padding="bytes"), rows))
        printer = "CREATE TABLE o (n INT) WITH ('connector' = 'print');"
        said = self.run_sql(files("i", "n INT", "avro") + printer + COPY, "-p", 2).stdout
        lines = [line.removesuffix("]").split("> +I[") for line in said.splitlines()]
        self.assert_same(sorted(int(n) for _, n in lines), range(40_000))
        self.assertEqual({subtask for subtask, _ in lines}, {"1", "2"})

    def test_a_cut_or_damaged_file_fails_the_job_and_is_named(self):
        data = avro_file(record(n="int"), [{"n": n} for n in range(5000)], codec="snappy")
        for contents, message in (
            (b"n\n1\n", "i: this is no Avro container file"),
            (data[:30], "i: the file is cut short"),
            (data[:-1], "i: the file is cut short"),
            (data[:-1] + bytes([data[-1] ^ 1]), "does not end with the file's marker"),
            (data[:900] + bytes([data[900] ^ 1]) + data[901:], "its checksum is wrong"),
        ):
            self.write("i", contents)
            self.assertIn(message, self.refusal("n INT"))
