"""Tables of the faker connector."""

import json

from tests.support.jobs import JobTest


def faker_table(name, columns, expressions, options=None):
    pairs = {"connector": "faker", **(options or {})}
    pairs |= {f"fields.{field}.expression": text for field, text in expressions.items()}
    quoted = {key: str(value).replace("'", "''") for key, value in pairs.items()}
    listed = ",\n".join(f"'{key}' = '{value}'" for key, value in quoted.items())
    return f"CREATE TABLE {name} ({columns}) WITH ({listed});\n"


class FakerTest(JobTest):
    def query(self, tables, columns, select, *args):
        """The rows of a query that gives those columns."""
        sql = f"""{tables}
            CREATE TABLE o ({columns}) WITH ('connector' = 'stdout', 'format' = 'json');
            INSERT INTO o {select};"""
        return [json.loads(line) for line in self.run_sql(sql, *args).stdout.split("\n") if line]

    def faked(self, columns, expressions, options=None, *args, rows=1000):
        options = {"number-of-rows": rows, "backlog-rows": rows, **(options or {})}
        table = faker_table("t", columns, expressions, options)
        result = self.query(table, columns, "SELECT * FROM t", *args)
        self.assertEqual(len(result), rows)
        return result
