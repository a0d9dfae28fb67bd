"""What the tests of capture and JDBC share, whichever the server."""

from tests.support.jobs import JobTest
from tests.support.servers import Server


def changes(name, columns):
    return f"""CREATE TABLE {name} ({columns})
        WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = 'debezium-json');\n"""


class DatabaseTest(JobTest):
    """A class that derives from this and from some cases names its `SERVER`."""

    SERVER: type[Server]

    def setUp(self):
        super().setUp()
        self.db = self.SERVER()
        self.addCleanup(self.db.drop)
        self.environment["DB_PASSWORD"] = self.db.password

    def copying(self, columns="k INT, v INT", options=None, name="t", more=""):
        """A job that writes each change of a table to `o`."""
        names = ", ".join(column.split()[0] for column in columns.split(", "))
        source = self.db.capture(name, columns + more, options)
        return f"{source} {changes('o', columns)} INSERT INTO o SELECT {names} FROM {name};"

    def history(self, folder="o"):
        """Each change as a sign and a row."""
        sides = (("before", -1), ("after", 1))
        return [
            (sign, tuple(change[side].values()))
            for change in self.rows(folder)
            for side, sign in sides
            if change.get(side)
        ]

    def wait_to_equal(self, job, columns="k, v", rest="t"):
        wanted = self.db.rows(columns, rest)
        self.wait_on(job, lambda: self.final_table("o") == wanted, f"it had {list(wanted)[:5]}")

    def refusal(self, sql=None, *args):
        if sql:
            self.write("job.sql", sql)
        return self.weir(
            "run", "-Dexecution.checkpointing.dir=ck", *args, "job.sql", status=1
        ).stderr

    def failure(self, job):
        self.ended(job, 1)
        return self.log()
