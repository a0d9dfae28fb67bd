"""Canal's and Maxwell's events, of a table that the test changes at random."""

import json
from collections import Counter
from random import Random

from tests.generated.values import seeds
from tests.support.jobs import JobTest, sink

COLUMNS = "id INT, name STRING, n BIGINT"


def changes(format, columns=COLUMNS, more=""):
    return f"""CREATE TABLE i ({columns})
        WITH ('connector' = 'filesystem', 'path' = 'i', 'format' = '{format}' {more});"""


def canal(kind, rows, olds, table="t"):
    def quoted(row):
        return {key: None if value is None else str(value) for key, value in row.items()}

    event = {
        "data": [*map(quoted, rows)],
        "old": olds and [*map(quoted, olds)],
        "ts": 1500,
        "es": 1000,
    }
    return [event | {"type": kind, "database": "d", "table": table, "pkNames": ["id"]}]


def maxwell(kind, rows, olds, table="t"):
    head = {"database": "d", "table": table, "type": kind.lower(), "ts": 2}
    return [head | {"data": row} | ({"old": olds[i]} if olds else {}) for i, row in enumerate(rows)]


def random_events(random, spell):
    """Returns the table at the end, too."""
    table, events, next_id = {}, [], 0

    def values():
        return {"name": random.choice([None, "a", "é\n"]), "n": random.choice([None, 0, -(2**63)])}

    for _ in range(40):
        count = random.choice([1, 1, 3, 3, 3000 if random.random() < 0.1 else 9])
        kind, olds = random.choice(["INSERT", "UPDATE", "DELETE"]), None
        if kind == "INSERT":
            rows = [{"id": next_id + i, **values()} for i in range(count)]
        else:
            rows = [table.pop(id) for id in random.sample(sorted(table), min(count, len(table)))]
        if kind == "UPDATE":
            before = rows
            moved = [{"id": next_id + i} if random.random() < 0.2 else {} for i in range(len(rows))]
            rows = [row | values() | move for row, move in zip(before, moved, strict=True)]
            pairs = zip(before, rows, strict=True)
            olds = [{key: old[key] for key in old if old[key] != new[key]} for old, new in pairs]
        next_id += count
        table |= {} if kind == "DELETE" else {row["id"]: row for row in rows}
        events += spell(kind, rows, olds) + spell("INSERT", [{"id": "no number"}], None, "tt")
    return events, Counter(tuple(row.values()) for row in table.values())


class BinlogTest(JobTest):
    def put(self, events, indent=None):
        self.write("i", "".join(json.dumps(event, indent=indent) + "\n" for event in events))

    def test_the_result_is_the_table(self):
        for seed in seeds(12):
            with self.subTest(seed=seed):
                spell = [canal, maxwell][seed % 2]
                events, table = random_events(Random(seed), spell)
                self.put(events, [None, 1][seed % 3 == 0])
                format, key = f"{spell.__name__}-json", ", PRIMARY KEY (id) NOT ENFORCED"
                sql = changes(
                    format, COLUMNS + key * (seed % 4 < 2), f", '{format}.table.include' = 't'"
                )
                sql += sink(f"o{seed}", COLUMNS, "debezium-json")
                self.run_sql(sql + f"INSERT INTO o{seed} SELECT * FROM i;", "-p", 2)
                self.assertEqual(self.final_table(f"o{seed}"), table)

    def test_metadata(self):
        columns = """id INT, db STRING METADATA FROM 'value.database',
            t TIMESTAMP_LTZ(3) METADATA FROM 'value.ingestion-timestamp'"""
        for spell, time in (canal, "00:00:01.500"), (maxwell, "00:00:02.000"):
            self.put(spell("INSERT", [{"id": 1}], None))
            said = self.run_sql(changes(f"{spell.__name__}-json", columns) + "SELECT * FROM i;")
            self.assertRegex(said.stdout, f"1 \\| d +\\| 1970-01-01 {time}")

    def test_an_event_gives_all_of_its_rows_or_none(self):
        ddl = {"type": "ALTER", "data": None, "isDdl": True}
        self.put(
            [
                ddl,
                *canal("INSERT", [{"id": 1}, {"id": "x"}], None),
                *canal("INSERT", [{"id": 3}], None),
            ]
        )
        sql = (
            changes("canal-json")
            + sink("o", "id INT", "debezium-json")
            + "INSERT INTO o SELECT id FROM i;"
        )
        self.assertIn("i:2:", self.run_sql(sql, status=1).stderr)
        self.run_sql(sql, "-Dtable.exec.bad-rows=skip")
        self.assertEqual(self.final_table("o"), {(3,): 1})
        for event, message in (
            (ddl | {"type": "TRUNCATE"}, "the source table was truncated"),
            ({"type": "UPDATE", "data": [{"id": 1}]}, "set the server's binlog_row_image to FULL"),
            ({"type": "INSERT", "data": {"id": 1}}, "try the format 'maxwell-json'"),
            ({"id": 1}, "not INSERT, UPDATE or DELETE"),
        ):
            self.put([event])
            self.assertIn(message, self.run_sql(sql, status=1).stderr)
