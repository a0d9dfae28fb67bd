"""Random nested tables, and their values as JSON, Arrow and Avro have them. It shares no code with
weir. A test that imports this runs in the Python of scripts/services.d/oracles.

A DATE is a count of days, a TIME one of milliseconds, and a timestamp one of its own unit. A ROW
and a MAP are dicts, and a DECIMAL is a Decimal."""

import base64
import io
import json
import shutil
import struct
from datetime import date, datetime, timedelta
from decimal import Decimal, getcontext
from typing import NamedTuple

import fastavro
import pyarrow as pa

from tests.support.jobs import JobTest

getcontext().prec = 80
# Times stay counts, since Python's own have no nanoseconds.
for logical in [name for name in fastavro.read.LOGICAL_READERS if "decimal" not in name]:
    del fastavro.read.LOGICAL_READERS[logical]

BITS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}
SCALARS = [*BITS, "BOOLEAN", "FLOAT", "DOUBLE", "DECIMAL", "STRING", "BYTES", "DATE", "TIME"]
TIMESTAMPS = ["TIMESTAMP", "TIMESTAMP_LTZ"]
EPOCH = datetime(1970, 1, 1)
COPY = "INSERT INTO o SELECT * FROM i;"
JSON_SINK = "CREATE TABLE o WITH ('connector' = 'filesystem', 'path' = 'o', 'format' = 'json')"
TO_JSON = f"{JSON_SINK} AS SELECT * FROM i;"


class Type(NamedTuple):
    kind: str
    precision: int = 0
    scale: int = 0
    fields: tuple = ()  # of names and types; an ARRAY and a MAP have one

    @property
    def item(self):
        return self.fields[0][1]

    @property
    def columns(self):
        return ", ".join(f"`{name}` {type}" for name, type in self.fields)

    def __str__(self):
        if self.fields:
            inner = {"ROW": self.columns, "ARRAY": self.item, "MAP": f"STRING, {self.item}"}
            return f"{self.kind}<{inner[self.kind]}>"
        if self.kind == "DECIMAL":
            return f"DECIMAL({self.precision}, {self.scale})"
        return f"{self.kind}({self.precision})" if self.precision else self.kind


def random_row_type(random, depth=0):
    count = random.randint(1, 4 if depth else 9)
    return Type(
        "ROW", fields=tuple((f"f{i}", random_type(random, depth + 1)) for i in range(count))
    )


def random_type(random, depth):
    kind = random.choice(SCALARS + TIMESTAMPS + ["ROW", "ARRAY", "MAP"] * (4 - depth))
    if kind == "ROW":
        return random_row_type(random, depth)
    if kind in ("ARRAY", "MAP"):
        return Type(kind, fields=(("item", random_type(random, depth + 1)),))
    if kind == "DECIMAL":
        precision = random.choice([1, 5, 9, 10, 18, 19, 28, 38])
        return Type(kind, precision, random.randint(0, precision))
    return Type(kind, random.choice([3, 6, 9]) if kind in TIMESTAMPS else 3 * (kind == "TIME"))


def random_integer(random, least, most):
    small = random.randint(max(least, -3), min(most, 3))
    some = random.randint(least, most)
    return random.choice([least, most, small, some, some >> random.randrange(64)])


def random_text(random):
    return "".join(random.choices('abc é€😀"\\\n\0', k=random.choice([0, 1, 2, 5, 17, 300])))


def random_scalar(random, type):
    if type.kind in BITS:
        return random_integer(random, -(most := 2 ** (BITS[type.kind] - 1)), most - 1)
    if type.kind == "DECIMAL":
        most = 10**type.precision - 1
        return Decimal(random_integer(random, -most, most)).scaleb(-type.scale)
    if type.kind in TIMESTAMPS:
        seconds = (-(2**33), 2**33) if type.precision == 9 else (-62135596800, 253402300799)
        return random_integer(random, *(second * 10**type.precision for second in seconds))
    number = random.choice([0, 1.5, random.uniform(-1, 1) * 10 ** random.randint(-30, 30)])
    return {
        "BOOLEAN": lambda: random.random() < 0.5,
        "FLOAT": lambda: to_float(number),
        "DOUBLE": lambda: float(number),
        "STRING": lambda: random_text(random),
        "BYTES": lambda: random.randbytes(random.choice([0, 1, 4, 200])),
        "DATE": lambda: random_integer(random, -719162, 2932896),
        "TIME": lambda: random_integer(random, 0, 86_399_999),
    }[type.kind]()


def to_float(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def random_value(random, type, null_share):
    if random.random() < null_share:
        return None
    if not type.fields:
        return random_scalar(random, type)
    if type.kind == "ROW":
        return {name: random_value(random, inner, null_share) for name, inner in type.fields}
    items = [random_value(random, type.item, null_share) for _ in range(random.randrange(4))]
    return items if type.kind == "ARRAY" else {random_text(random): item for item in items}


def random_rows(random, row):
    """Some tables repeat their rows, as dictionaries and runs like it."""
    share, count = random.choice([0, 0.1, 0.6]), random.choice([1, 40, 2500])
    rows = [
        {name: random_value(random, type, share) for name, type in row.fields}
        for _ in range(min(count, random.choice([3, 150, 1200])))
    ]
    step = random.choice([1, 20])
    return [rows[i // step % len(rows)] for i in range(count)]


def mapped(type, value, scalar, make_map=dict):
    """The value with each scalar that is not NULL replaced."""
    if value is None or not type.fields:
        return value if value is None else scalar(type, value)
    if type.kind == "ROW":
        return {name: mapped(inner, value[name], scalar, make_map) for name, inner in type.fields}
    if type.kind == "ARRAY":
        return [mapped(type.item, item, scalar, make_map) for item in value]
    return make_map((k, mapped(type.item, v, scalar, make_map)) for k, v in dict(value).items())


def scalar_to_json(type, value):
    if type.kind in ("TIME", *TIMESTAMPS):
        seconds, fraction = divmod(value, 10**type.precision)
        text = f"{(EPOCH + timedelta(seconds=seconds)).isoformat(' ')}.{fraction:0{type.precision}}"
        return text[11:] if type.kind == "TIME" else text + "Z" * type.kind.endswith("LTZ")
    if type.kind == "DATE":
        return str(EPOCH.date() + timedelta(value))
    if type.kind == "BYTES":
        return base64.b64encode(value).decode()
    return f"{value:f}" if type.kind == "DECIMAL" else value


def scalar_from_json(type, value):
    if type.kind in ("TIME", *TIMESTAMPS):
        whole, _, fraction = value.removesuffix("Z").partition(".")
        moment = datetime.fromisoformat("1970-01-01 " * (type.kind == "TIME") + whole)
        seconds = (moment - EPOCH) // timedelta(seconds=1)
        return seconds * 10**type.precision + int(fraction.ljust(type.precision, "0"))
    if type.kind == "DATE":
        return (date.fromisoformat(value) - EPOCH.date()).days
    convert = {"BYTES": base64.b64decode, "FLOAT": to_float, "DOUBLE": float, "DECIMAL": Decimal}
    return convert.get(type.kind, lambda same: same)(value)


def json_lines(row, rows):
    return "".join(json.dumps(mapped(row, each, scalar_to_json)) + "\n" for each in rows)


def from_json_lines(row, lines):
    return [mapped(row, json.loads(line, parse_float=Decimal), scalar_from_json) for line in lines]


def arrow_type(type, as_counts=False):
    if type.kind == "ROW":
        return pa.struct([(name, arrow_type(inner, as_counts)) for name, inner in type.fields])
    if type.fields:
        item = arrow_type(type.item, as_counts)
        return pa.list_(item) if type.kind == "ARRAY" else pa.map_(pa.string(), item)
    if type.kind == "DECIMAL":
        return pa.decimal128(type.precision, type.scale)
    if type.kind in TIMESTAMPS:
        unit = {3: "ms", 6: "us", 9: "ns"}[type.precision]
        zone = "UTC" if type.kind.endswith("LTZ") else None
        return pa.int64() if as_counts else pa.timestamp(unit, zone)
    times = {"DATE": "date32", "TIME": "time32[ms]"}
    names = {"BOOLEAN": "bool", "BYTES": "binary"} | {kind: f"int{n}" for kind, n in BITS.items()}
    name = "int32" if as_counts and type.kind in times else (names | times).get(type.kind)
    return pa.type_for_alias(name or type.kind.lower())


def to_arrow(row, rows):
    listed = [mapped(row, each, lambda _, same: same, list) for each in rows]
    return pa.Table.from_struct_array(pa.array(listed, arrow_type(row)))


def from_arrow(row, table):
    rows = table.cast(pa.schema(arrow_type(row, as_counts=True))).to_pylist()
    return [mapped(row, each, lambda _, same: same) for each in rows]


def avro_type(type, name="r", null_first=lambda: True):
    def optional(inner, inner_name):
        return ["null", avro_type(inner, inner_name, null_first)][:: 1 if null_first() else -1]

    if type.kind == "ROW":
        fields = [{"name": n, "type": optional(inner, f"{name}_{n}")} for n, inner in type.fields]
        return {"type": "record", "name": name, "fields": fields}
    if type.fields:
        key = "items" if type.kind == "ARRAY" else "values"
        return {"type": type.kind.lower(), key: optional(type.item, name)}
    if type.kind == "DECIMAL":
        digits = {"precision": type.precision, "scale": type.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    if type.kind in TIMESTAMPS:
        unit = {3: "millis", 6: "micros", 9: "nanos"}[type.precision]
        return {"type": "long", "logicalType": f"timestamp-{unit}"}
    if type.kind in ("DATE", "TIME"):
        return {"type": "int", "logicalType": "date" if type.kind == "DATE" else "time-millis"}
    return "long" if type.kind == "BIGINT" else "int" if type.kind in BITS else type.kind.lower()


def avro_file(schema, rows, **options):
    out = io.BytesIO()
    fastavro.writer(out, schema, rows, **options)
    return out.getvalue()


def avro_message(schema, row, named=None):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, fastavro.parse_schema(schema, dict(named or {})), row)
    return out.getvalue()


def files(name, columns, format, more=""):
    return f"""CREATE TABLE {name} {f"({columns})" if columns else ""}
        WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = '{format}' {more});"""


class FileFormatTest(JobTest):
    """Jobs from the file or folder `i` to the folder `o`."""

    FORMAT = ""

    def run_copy(self, sql, *args, **options):
        shutil.rmtree(self.folder / "o", ignore_errors=True)
        return self.run_sql(sql, *args, **options)

    def select(self, columns, query="SELECT * FROM i", *args, more=""):
        """Through a JSON sink."""
        self.run_copy(f"{files('i', columns, self.FORMAT, more)} {JSON_SINK} AS {query};", *args)
        return self.rows("o")
