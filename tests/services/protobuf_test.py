"""Protobuf in Kafka, against protoc and its runtime."""

import itertools
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from random import Random

from google.protobuf import descriptor_pb2, message_factory

from tests.generated.values import seeds
from tests.support import oracles, registry
from tests.support.jobs import JobTest
from tests.support.kafka import KafkaTest, table
from tests.support.oracles import COPY, TO_JSON, Type, files

SCALARS = {
    **dict.fromkeys(["int32", "sint32", "sfixed32"], Type("INT")),
    **dict.fromkeys(["int64", "sint64", "sfixed64", "uint32", "fixed32"], Type("BIGINT")),
    **dict.fromkeys(["uint64", "fixed64"], Type("DECIMAL", 20)),
    **{name: Type(name.upper()) for name in ("float", "double", "string", "bytes")},
    "bool": Type("BOOLEAN"),
    "enum": Type("STRING"),
}
KINDS = {n: name[5:].lower() for name, n in descriptor_pb2.FieldDescriptorProto.Type.items()}
SHOP = """syntax = "proto3"; package shop; option java_package = "com.shop";
    import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    import "money.proto";
    message Other { int32 n = 1; }
    message Order {
        message Item { string name = 1; }
        enum State { NEW = 0; PAID = 1; }
        uint32 id = 1; State state = 2; google.protobuf.Timestamp at = 3; Money price = 4;
        google.protobuf.Int32Value stars = 5; map<int32, Item> items = 6;
        oneof pay { string card = 7; string cash = 8; }
    }"""


def random_message(random, name, is_proto3, depth=0):
    """The text of a message. Its inner types lie within it."""
    lines = [f"message {name} {{ enum E {{ ZERO = 0; ONE = 1; LOW = -7; }}"]
    numbers = random.sample([*range(1, 20), 600, 70_000, 2**29 - 1], 16)
    for i in range(random.randint(1, 8)):
        type = random.choice([*SCALARS, *["message"] * (6 - 3 * depth)]).replace("enum", "E")
        if type == "message":
            lines.append(random_message(random, type := f"M{i}", is_proto3, depth + 1))
        label = random.choice(
            ["" if is_proto3 else "required", "optional", "repeated", "map", "oneof"]
        )
        field = f"f{i} = {numbers[i]}"
        if label == "map":
            lines.append(f"map<string, {type}> {field};")
        elif label == "oneof":
            lines.append(f"oneof o{i} {{ {type} {field}; sint64 g{i} = {numbers[i + 8]}; }}")
        else:
            packs = label == "repeated" and type[0] != "M" and type not in ("string", "bytes")
            option = random.choice(["", "[packed = true]", "[packed = false]"]) if packs else ""
            lines.append(f"{label} {type} {field} {option};")
    return "\n".join([*lines, "}"])


def value_field(field):
    """Of a map's entries, or None."""
    is_map = field.message_type and field.message_type.GetOptions().map_entry
    return field.message_type.fields_by_name["value"] if is_map else None


def type_of(field):
    item = value_field(field) or field
    type = row_type(item.message_type) if item.message_type else SCALARS[KINDS[item.type]]
    kind = "MAP" if value_field(field) else "ARRAY"
    return Type(kind, fields=(("item", type),)) if field.is_repeated else type


def row_type(descriptor):
    return Type("ROW", fields=tuple((field.name, type_of(field)) for field in descriptor.fields))


def random_scalar(random, field):
    kind = KINDS[field.type]
    if kind == "enum":
        return random.choice([0, 1, -7])
    if kind.startswith(("uint", "fixed")):
        return oracles.random_integer(random, 0, 2 ** int(kind[-2:]) - 1)
    return oracles.random_scalar(random, SCALARS[kind])


def fill(random, message):
    message.SetInParent()
    for field in message.DESCRIPTOR.fields:
        own, item = getattr(message, field.name), value_field(field) or field
        count = (
            random.randrange(4) if field.is_repeated else field.is_required or random.randrange(2)
        )
        for key in (oracles.random_text(random) for _ in range(count)):
            if item.message_type:
                fill(random, own[key] if item != field else own.add() if field.is_repeated else own)
            elif item != field:
                own[key] = random_scalar(random, item)
            elif field.is_repeated:
                own.append(random_scalar(random, item))
            else:
                setattr(message, field.name, random_scalar(random, item))
    return message


def row_of(message, with_defaults):
    def one(field, value):
        if field.message_type:
            return row_of(value, with_defaults)
        if field.enum_type:
            return field.enum_type.values_by_number[value].name
        return Decimal(value) if SCALARS[KINDS[field.type]].kind == "DECIMAL" else value

    def column(field):
        own = getattr(message, field.name)
        is_absent = (
            not own
            if field.is_repeated
            else field.has_presence and not message.HasField(field.name)
        )
        if is_absent and not with_defaults:
            return None
        if value_field(field):
            return {key: one(value_field(field), own[key]) for key in own}
        return [one(field, item) for item in own] if field.is_repeated else one(field, own)

    return {field.name: column(field) for field in message.DESCRIPTOR.fields}


def protobuf(name, columns, topic, message, **options):
    own = {"descriptor-set": "set.pb", "message-class-name": message, **options}
    given = {f"protobuf.{key}": value for key, value in own.items()}
    sql = table(name, columns, topic, format="protobuf", scan_bounded_mode="latest-offset", **given)
    return sql.replace(" () ", " ")


class ProtobufTest(KafkaTest, JobTest):
    def compile(self, text, name="shop.proto"):
        self.write(name, text)
        self.write(
            "money.proto", 'syntax = "proto3"; package shop; message Money { sint64 cents = 1; }'
        )
        command = [Path(sys.executable).with_name("protoc"), "--include_imports", "-oset.pb", name]
        subprocess.run(command, cwd=self.folder, check=True)
        found = descriptor_pb2.FileDescriptorSet.FromString((self.folder / "set.pb").read_bytes())
        return message_factory.GetMessages(found.file)

    def read(self, topic, message, columns="", **options):
        shutil.rmtree(self.folder / "o", ignore_errors=True)
        self.run_sql(protobuf("i", columns, topic, message, **options) + TO_JSON)
        return self.rows("o")

    def test_random_messages_agree_both_ways(self):
        for seed in seeds(30):
            with self.subTest(seed=seed):
                random, is_proto3 = Random(seed), seed % 2
                text = random_message(random, "Top", is_proto3)
                top = self.compile(f'syntax = "proto{2 + is_proto3}";\n{text}')["Top"]
                row, theirs, ours = row_type(top.DESCRIPTOR), self.topic(), self.topic()
                # Two messages end to end are one that has merged them.
                parts = [fill(random, top()).SerializeToString() for _ in range(60)]
                sent = parts + [a + b for a, b in itertools.pairwise(parts)]
                messages = [top.FromString(data) for data in sent]
                self.send(theirs, sent)
                defaults = seed % 3 == 0
                self.read(theirs, "Top", **{"read-default-values": str(defaults)})
                found = oracles.from_json_lines(row, self.lines("o"))
                self.assert_same(found, [row_of(message, defaults) for message in messages])
                self.write("i", oracles.json_lines(row, [row_of(m, False) for m in messages]))
                sql = files("i", row.columns, "json") + protobuf("o", row.columns, ours, "Top")
                self.run_sql(sql + COPY, "-p", 1)
                self.assert_same([top.FromString(m.value()) for m in self.messages(ours)], messages)

    def test_proto2s_defaults_and_groups(self):
        top = self.compile(
            r"""syntax = "proto2"; message Top {
            enum E { A = 3; B = 4; }
            optional int32 n = 1 [default = -5]; optional E e = 2; optional E f = 3 [default = B];
            optional bytes b = 4 [default = "\001\n\\"]; optional float x = 5 [default = 1.5];
            repeated group G = 6 { required string s = 7; } }"""
        )["Top"]
        theirs, ours = self.topic(), self.topic()
        message = top(g=[{"s": "a"}, {"s": "b"}])
        self.send(theirs, [message.SerializeToString()])
        (row,) = self.read(theirs, "Top", **{"read-default-values": "true"})
        self.assertEqual([*row.values()], [-5, "A", "B", "AQpc", 1.5, [{"s": "a"}, {"s": "b"}]])
        self.run_sql(protobuf("i", "", theirs, "Top") + protobuf("o", "", ours, "Top") + COPY)
        self.assertEqual(top.FromString(self.messages(ours)[0].value()), message)

    def test_well_known_types_and_the_registrys_prefix(self):
        order = self.compile(SHOP)["shop.Order"]
        theirs, ours, name = self.topic(), self.topic(), "com.shop.Shop$Order"
        message = order(id=2**32 - 1, state=9, at={"seconds": -1, "nanos": 5}, stars={"value": 0})
        message.items[-3].name, message.price.cents = "tea", 250
        self.send(theirs, [message.SerializeToString()])
        sink = protobuf("o", "", ours, name, url=registry.URL)
        self.run_sql(protobuf("i", "", theirs, name) + sink + COPY)
        data = self.messages(ours)[0].value()
        self.assertEqual((data[5:7], order.FromString(data[7:])), (b"\2\2", message))
        self.assertEqual(registry.schema_of(data)["schemaType"], "PROTOBUF")
        columns = "id BIGINT, state STRING, `at` TIMESTAMP_LTZ(9), stars INT, price ROW<cents INT>"
        values = [2**32 - 1, "9", "1969-12-31 23:59:59.000000005Z", 0, {"cents": 250}]
        self.assertEqual([*self.read(ours, name, columns)[0].values()], values)
        said = self.run_sql(protobuf("i", "", ours, "shop.Other") + "SELECT * FROM i;", status=1)
        self.assertIn(f"{ours}-0@0: the message's prefix names another message", said.stderr)

    def test_what_does_not_fit_is_named(self):
        self.compile(SHOP)
        topic = self.topic()
        self.send(topic, [b"\x08\xff\xff\xff\xff\x0f", b"\x0a\x01a"])
        for columns, message, wanted in (
            ("id INT", "shop.Order", "@0: the value in column 'id' (INT) is out of range"),
            ("id BIGINT", "shop.Order", "@1: the message is damaged, or is no 'shop.Order'"),
            ("stat STRING", "shop.Order", "no field for column 'stat'; did you mean 'state'?"),
            ("price INT", "shop.Order", "declare it as ROW<"),
            ("", "shop.Odrer", "there is no message 'shop.Odrer'; there are 'shop.Money'"),
        ):
            sql = protobuf("i", columns, topic, message) + "SELECT * FROM i;"
            self.assertIn(wanted, self.run_sql(sql, status=1).stderr)
        for columns, values, wanted in (
            ("id INT", "-1", "a value out of range in column 'id'"),
            ("state STRING", "'LOST'", "none of the enum's names"),
            ("card STRING, cash STRING", "'a', 'b'", "a second value for a oneof in column 'cash'"),
        ):
            sql = protobuf("o", columns, topic, "shop.Order") + f"INSERT INTO o VALUES ({values});"
            self.assertIn(wanted, self.run_sql(sql, status=1).stderr)
        sql = protobuf("i", "", topic, "shop.Order", **{"descriptor-set": "shop.proto"})
        self.assertIn(
            "shop.proto: this is no descriptor set", self.run_sql(sql + TO_JSON, status=1).stderr
        )
