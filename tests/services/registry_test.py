"""Avro and JSON in Kafka, with a real schema registry. fastavro stands for the other clients."""

import io
import json
from random import Random

import fastavro

from tests.generated.values import seeds
from tests.support import oracles, registry
from tests.support.jobs import JobTest, sink, source
from tests.support.kafka import KafkaTest, table
from tests.support.oracles import COPY, TO_JSON, avro_message, files

BOUNDED = {"scan_bounded_mode": "latest-offset"}


def record(name, *fields):
    keys = "name", "type", "default"
    listed = [dict(zip(keys, field, strict=False)) for field in fields]
    return {"type": "record", "name": name, "fields": listed}


def registered(name, columns, topic, format="avro-confluent", **options):
    options = {"format": format, f"{format}.url": registry.URL, **options}
    return table(name, columns, topic, **options).replace(" () ", " ")


def decode(message):
    schema = json.loads(registry.schema_of(message)["schema"])
    return fastavro.schemaless_reader(io.BytesIO(message[5:]), schema)


class RegistryTest(KafkaTest, JobTest):
    def publish(self, topic, schema, rows, **fields):
        prefix = registry.register(f"{topic}-value", schema)
        self.send(topic, [prefix + avro_message(schema, row) for row in rows], **fields)

    def test_random_rows_agree_both_ways_with_and_without_the_registry(self):
        for seed in seeds(10):
            with self.subTest(seed=seed):
                random = Random(seed)
                row = oracles.random_row_type(random)
                rows = oracles.random_rows(random, row)[:200]
                schema, ours, theirs = oracles.avro_type(row), self.topic(), self.topic()
                if seed % 2:
                    make, read = registered, decode
                    self.publish(theirs, schema, rows)
                else:
                    make = lambda *args, **more: table(*args, format="avro", **more)  # noqa: E731
                    read = lambda m, s=schema: fastavro.schemaless_reader(io.BytesIO(m), s)  # noqa: E731
                    self.send(theirs, [avro_message(schema, each) for each in rows])
                self.write("j", oracles.json_lines(row, rows))
                sql = make("i", row.columns, theirs, **BOUNDED) + make("k", row.columns, ours)
                sql += files("j", row.columns, "json") + files(f"o{seed}", row.columns, "json")
                sql += f"INSERT INTO o{seed} SELECT * FROM i; INSERT INTO k SELECT * FROM j;"
                self.run_sql(sql, "-p", 1)
                self.assert_same(oracles.from_json_lines(row, self.lines(f"o{seed}")), rows)
                self.assert_same([read(message.value()) for message in self.messages(ours)], rows)

    def test_a_table_without_columns_reads_every_version_by_the_latest(self):
        topic = self.topic()
        place = record("Place", ("city", "string"))
        registry.register(f"{topic}-place", place)
        self.publish(topic, record("User", ("id", "int")), [{"id": 1}])
        latest = record("User", ("id", "long"), ("home", "Place", {"city": "?"}))
        reference = {"name": "Place", "subject": f"{topic}-place", "version": 1}
        prefix = registry.register(f"{topic}-value", latest, references=[reference])
        user = {"id": 2, "home": {"city": "Oslo"}}
        self.send(topic, [prefix + avro_message(latest, user, {"Place": place}), None])
        self.run_sql(registered("i", "", topic, **BOUNDED) + TO_JSON)
        self.assertEqual(self.rows("o"), [{"id": 1, "home": {"city": "?"}}, user])
        explained = self.weir("explain", "job.sql").stdout
        self.assertRegex(explained, f"Columns of 'i', from schema \\d+ of subject '{topic}-value'")
        self.assertIn("  `id` BIGINT\n  `home` ROW<", explained)

    def test_a_sink_without_columns_writes_the_bytes_of_the_topics_other_producers(self):
        topic, place, key = (
            self.topic(),
            record("Place", ("city", "string")),
            record("Key", ("id", "long")),
        )
        registry.register(f"{topic}-place", place)
        zoned = {"type": "string", "connect.name": "io.debezium.time.ZonedTimestamp"}
        value = record(
            "User",
            ("id", "long"),
            ("home", "Place"),
            ("u", ["null", "long", "string"]),
            ("z", zoned),
        )
        reference = {"name": "Place", "subject": f"{topic}-place", "version": 1}
        prefix = registry.register(f"{topic}-value", value, references=[reference])
        user = {"id": 2, "home": {"city": "Oslo"}, "u": "s", "z": "2024-03-01T10:00:00.5Z"}
        key_bytes = registry.register(f"{topic}-key", key) + avro_message(key, {"id": 2})
        self.send(topic, [prefix + avro_message(value, user, {"Place": place})], key=key_bytes)
        keyed = {
            "key_format": "avro-confluent",
            "key.avro-confluent.url": registry.URL,
            "key_fields": "id",
        }
        self.run_sql(
            registered("i", "", topic, **BOUNDED, **keyed) + "INSERT INTO i SELECT * FROM i;"
        )
        first, second = ((message.key(), message.value()) for message in self.messages(topic))
        self.assertEqual(second, first)
        latest = {"avro-confluent.properties.use.latest.version": "true"}
        columns = "z STRING, home ROW<city STRING>, id INT"
        self.run_sql(
            registered("o", columns, topic, **latest) + "INSERT INTO o SELECT 'z', ROW('a'), 3;"
        )
        self.assertEqual(self.messages(topic)[2].value(), prefix + b"\6\2a\0\2z")

    def test_a_schema_that_cannot_fill_the_table_and_a_damaged_message(self):
        topic = self.topic()
        self.publish(topic, record("r", ("id", "string")), [{"id": "abc"}])
        sql = registered("i", "id INT", topic, **BOUNDED) + "SELECT * FROM i;"
        wanted = f"schema \\d+ of subject '{topic}-value' cannot fill the table: the field 'id'"
        self.assertRegex(self.run_sql(sql, status=1).stderr, wanted)
        self.send(topic, [self.messages(topic)[0].value()[:-1]])
        said = self.run_sql(sql.replace("id INT", "id STRING"), status=1).stderr
        self.assertIn(f"{topic}-0@1: the message is damaged", said)

    def test_keys_and_values_of_an_upsert_topic(self):
        topic = self.topic()
        options = {"connector": "upsert-kafka", "format": None, "scan_startup_mode": None}
        for part in "key", "value":
            options |= {
                f"{part}_format": "avro-confluent",
                f"{part}.avro-confluent.url": registry.URL,
            }
        options["value_fields__include"] = "EXCEPT_KEY"
        key = "PRIMARY KEY (k) NOT ENFORCED"
        sums = (
            "INSERT INTO t SELECT MOD(n, 3), SUM(n) FROM g GROUP BY MOD(n, 3) HAVING SUM(n) < 20;"
        )
        self.run_sql(
            source(1000, 10) + table("t", f"k INT, total INT, {key}", topic, **options) + sums
        )
        last = {decode(m.key())["k"]: m.value() and decode(m.value()) for m in self.messages(topic)}
        self.assertEqual(last, {0: {"total": 18}, 1: None, 2: {"total": 15}})
        sql = table("i", key, topic, **options, **BOUNDED) + sink(
            "o", "k INT, s INT", "debezium-json"
        )
        self.run_sql(sql + COPY)
        self.assertEqual(self.final_table("o"), {(0, 18): 1, (2, 15): 1})

    def test_a_sink_that_may_not_register_and_a_schema_that_is_not_compatible(self):
        topic = self.topic()
        insert = "INSERT INTO o VALUES (1);"
        looks_up = {"avro-confluent.properties.auto.register.schemas": "false"}
        said = self.run_sql(registered("o", "n INT", topic, **looks_up) + insert, status=1).stderr
        self.assertIn(f"subject '{topic}-value' does not have the table's schema", said)
        self.run_sql(registered("o", "n INT", topic) + insert)
        self.run_sql(registered("o", "n INT", topic, **looks_up) + insert)
        self.assertEqual([decode(m.value()) for m in self.messages(topic)], [{"n": 1}] * 2)
        registry.call(f"/config/{topic}-value", {"compatibility": "BACKWARD"}, "PUT")
        sql = registered("o", "n STRING", topic) + "INSERT INTO o VALUES ('a');"
        self.assertIn("is not compatible with subject", self.run_sql(sql, status=1).stderr)

    def test_debeziums_events_both_ways(self):
        topic, copy = self.topic(), self.topic()
        value = record("Value", ("id", "int"), ("name", ["null", "string"], None))
        envelope = record(
            "Envelope",
            ("before", ["null", value], None),
            ("after", ["null", "Value"], None),
            ("source", record("Source", ("lsn", "long"))),
            ("op", "string"),
        )
        a, b, c = {"id": 1, "name": "a"}, {"id": 1, "name": "b"}, {"id": 2, "name": None}
        events = [(None, a, "r"), (a, b, "u"), (None, c, "c"), (c, None, "d")]
        rows = [{"before": x, "after": y, "source": {"lsn": 1}, "op": op} for x, y, op in events]
        self.publish(topic, envelope, rows)
        format = "debezium-avro-confluent"
        sql = registered("i", "", topic, format, **BOUNDED)
        self.run_sql(sql + registered("o", "id INT, name STRING", copy, format) + COPY)
        written = [tuple(decode(message.value()).values()) for message in self.messages(copy)]
        self.assertEqual(written, [(None, a, "c"), (a, None, "d"), (None, b, "c"), *events[2:]])

    def test_random_events_agree_both_ways(self):
        format = "debezium-avro-confluent"
        for seed in seeds(5):
            with self.subTest(seed=seed):
                random = Random(seed)
                row = oracles.random_row_type(random)
                events, expected = [], []
                for new in oracles.random_rows(random, row)[:200]:
                    old = events[-1]["after"] if events else None
                    op = random.choice("crud" if old else "cr")
                    before, after = old if op in "ud" else None, new if op != "d" else None
                    events.append({"before": before, "after": after, "op": op})
                    expected += [{"before": before, "after": None, "op": "d"}] * bool(before)
                    expected += [{"before": None, "after": after, "op": "c"}] * bool(after)
                fields = ("before", row), ("after", row), ("op", oracles.Type("STRING"))
                topic, copy = self.topic(), self.topic()
                self.publish(topic, oracles.avro_type(oracles.Type("ROW", fields=fields)), events)
                sql = registered("i", row.columns, topic, format, **BOUNDED)
                self.run_sql(sql + registered("o", row.columns, copy, format) + COPY, "-p", 1)
                self.assert_same([decode(each.value()) for each in self.messages(copy)], expected)

    def test_random_json_is_read_behind_the_prefix(self):
        for seed in seeds(5):
            with self.subTest(seed=seed):
                random, topic = Random(seed), self.topic()
                row = oracles.random_row_type(random)
                rows = oracles.random_rows(random, row)[:200]
                schema = {"type": "object", "properties": {name: {} for name, _ in row.fields}}
                prefix = registry.register(f"{topic}-value", schema, schemaType="JSON")
                lines = oracles.json_lines(row, rows).splitlines()
                self.send(topic, [prefix + line.encode() for line in lines])
                sql = registered("i", row.columns, topic, "json-registry", **BOUNDED)
                sql += files(f"o{seed}", row.columns, "json")
                self.run_sql(sql + f"INSERT INTO o{seed} SELECT * FROM i;", "-p", 1)
                self.assert_same(oracles.from_json_lines(row, self.lines(f"o{seed}")), rows)

    def test_rows_come_exactly_once_through_kills_and_a_new_schema(self):
        topic, copy = self.topic(), self.topic()
        once = {"sink_delivery__guarantee": "exactly-once", "sink_transactional__id__prefix": copy}
        columns = "n INT, note STRING"
        sql = registered("i", columns, topic) + registered("o", columns, copy, **once) + COPY
        schemas = [record("r", ("n", "int")), record("r", ("note", "string"), ("n", "long"))]
        expected = []
        for run in range(4):
            job = self.launch(sql, "-Dtable.exec.source.rows-per-second=2000", "-p", run % 2 + 1)
            rows = [{"n": 500 * run + n, "note": "new" if run % 2 else None} for n in range(500)]
            before = self.end(copy)
            self.publish(topic, schemas[run % 2], rows)
            expected += rows
            self.wait_on(job, lambda before=before: self.end(copy) > before + 50, "it wrote")
            if run < 3:
                self.kill(job)
        self.wait_on(job, lambda: len(self.messages(copy)) >= len(expected), "it wrote all")
        messages = self.messages(copy)
        schema = json.loads(registry.schema_of(messages[0].value())["schema"])
        found = [fastavro.schemaless_reader(io.BytesIO(m.value()[5:]), schema) for m in messages]
        self.assert_same(found, expected)

    def test_json_behind_the_prefix_takes_its_columns_from_a_json_schema(self):
        topic = self.topic()
        properties = {
            "id": {"type": "integer"},
            "day": {"type": ["string", "null"], "format": "date"},
            "home": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/Place"}]},
            "scores": {"type": "array", "items": {"type": "number"}},
            "any": {},
        }
        place = {"type": "object", "properties": {"is_big": {"type": "boolean"}}}
        schema = {"type": "object", "properties": properties, "definitions": {"Place": place}}
        prefix = registry.register(f"{topic}-value", schema, schemaType="JSON")
        row = {"id": 1, "day": "2024-03-01", "home": {"is_big": True}, "scores": [1.5], "any": [1]}
        self.send(topic, [prefix + json.dumps(row).encode(), row])
        sql = registered("i", "", topic, "json-registry", **BOUNDED) + TO_JSON
        self.assertIn(
            f"{topic}-0@1: the message does not start", self.run_sql(sql, status=1).stderr
        )
        self.run_sql(sql, "-Dtable.exec.bad-rows=skip")
        self.assertEqual(self.rows("o"), [row | {"any": "[1]"}])
        self.assertIn("`day` DATE", self.weir("explain", "job.sql").stdout)
