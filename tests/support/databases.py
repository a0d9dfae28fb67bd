"""The three SQL servers of scripts/services, through their own command-line clients. Each test has
a schema of its own, which in MySQL is a database."""

import json
import os
import secrets
import subprocess
import time
from collections import Counter
from pathlib import Path

from tests.support.jobs import JobTest
from tests.support.weir import ROOT

SERVICES = Path(os.environ.get("WEIR_SERVICES", f"/tmp/weir-services-{os.getuid()}"))


def with_options(options):
    pairs = (
        f"'{k}' = '{str(v).replace(chr(39), chr(39) * 2)}'"
        for k, v in options.items()
        if v is not None
    )
    return f"WITH ({', '.join(pairs)})"


class Server:
    name: str

    def __init__(self, home=SERVICES, schema=None):
        self.folder = home / self.name
        self.password = (self.folder / "password").read_text().strip()
        self.port = int((self.folder / "port").read_text())
        self.schema = schema or "s" + secrets.token_hex(6)

    def service(self, action, home=None):
        environment = os.environ | {"WEIR_SERVICES": str(home or self.folder.parent)}
        subprocess.run(
            [ROOT / "scripts" / "services", action, self.name], check=True, env=environment
        )

    def another(self, test, suffix=""):
        """A new server of the same kind, with the same schema, for as long as the test."""
        home = self.folder.parent / (self.schema + suffix)
        test.addCleanup(home.rmdir)
        test.addCleanup(self.service, "clean", home)
        self.service("start", home)
        return type(self)(home, self.schema)

    def client(self, **options):
        command, environment = self.command()
        return subprocess.Popen(
            command,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )

    def run(self, sql):
        client = self.client(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = client.communicate(self.prelude + sql + ";\n")
        assert client.returncode == 0, errors
        return output.strip()

    def rows(self, columns, rest):
        """The rows of a query, counted, with their values as JSON has them."""
        lines = self.run(f"SELECT {self.json_array}({columns}) FROM {rest}").split("\n")
        return Counter(tuple(json.loads(line)) for line in lines if line)

    def jdbc(self, name, columns, options=None):
        given = {"connector": "jdbc", "url": self.url(), "table-name": name} | self.login()
        return f"CREATE TABLE {name} {columns and f'({columns})'} {with_options(given | (options or {}))};\n"

    def capture(self, name, columns, options=None):
        given = {"hostname": "127.0.0.1", "port": self.port, "table-name": name} | self.login()
        given |= self.capture_options(name) | (options or {})
        return f"CREATE TABLE {name} {columns and f'({columns})'} {with_options(given)};\n"

    def login(self):
        return {"username": "weir", "password": "${env:DB_PASSWORD}"}


class Postgres(Server):
    name, json_array, text_key = "postgres", "jsonb_build_array", 'text COLLATE "und-x-icu"'

    def __init__(self, *args):
        super().__init__(*args)
        self.prelude = f"SET search_path = {self.schema};\n"
        self.run(f"CREATE SCHEMA {self.schema}")

    def command(self):
        psql = max(Path("/usr/lib/postgresql").glob("*/bin/psql"))
        command = [psql, "-XqAt", "-vON_ERROR_STOP=1", f"host=127.0.0.1 port={self.port} user=weir"]
        return command, {"PGPASSWORD": self.password, "PGTZ": "UTC", "PGCLIENTENCODING": "UTF8"}

    def drop(self):
        own = f"FROM pg_replication_slots WHERE slot_name LIKE '{self.schema}%'"
        self.run(f"""SELECT pg_terminate_backend(active_pid, 10000) {own};
            SELECT pg_drop_replication_slot(slot_name) {own}; DROP SCHEMA {self.schema} CASCADE""")

    def numbers(self, count):
        return f"generate_series(1, {count}) AS numbers (n)"

    def url(self, port=None):
        return f"{self.base_url(port)}/weir?currentSchema={self.schema}"

    def base_url(self, port=None):
        return f"jdbc:postgresql://127.0.0.1:{port or self.port}"

    def capture_options(self, name):
        options = {"connector": "postgres-cdc", "database-name": "weir", "schema-name": self.schema}
        return options | {"slot.name": f"{self.schema}_{name}"}


class MySQL(Server):
    name, json_array, text_key = "mysql", "JSON_ARRAY", "VARCHAR(40)"
    FOLLOW = """SET GLOBAL server_id = 2; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {0.port},
        SOURCE_USER = 'weir', SOURCE_PASSWORD = '{0.password}', SOURCE_SSL = 1, SOURCE_AUTO_POSITION = 1"""

    def __init__(self, *args):
        super().__init__(*args)
        self.prelude = ""
        self.run(f"CREATE DATABASE {self.schema}")
        self.prelude = f"USE {self.schema}; SET time_zone = '+00:00';\n"

    def command(self):
        command = [
            "mariadb",
            "--no-defaults",
            "-h127.0.0.1",
            f"-P{self.port}",
            "-uweir",
            "-NBrn",
            "--comments",
        ]
        return [*command, "--default-character-set=utf8mb4"], {"MYSQL_PWD": self.password}

    def drop(self):
        self.run(f"DROP DATABASE {self.schema}")

    def numbers(self, count):
        digits = " UNION ALL ".join(f"SELECT {d} AS d" for d in range(10))
        places = range(len(str(count - 1)))
        total = " + ".join(f"d{p}.d * {10**p}" for p in places)
        tables = ", ".join(f"({digits}) d{p}" for p in places)
        return (
            f"(SELECT * FROM (SELECT 1 + {total} AS n FROM {tables}) a WHERE n <= {count}) numbers"
        )

    def url(self, port=None):
        return f"{self.base_url(port)}/{self.schema}"

    def base_url(self, port=None):
        return f"jdbc:{self.name}://127.0.0.1:{port or self.port}"

    def capture_options(self, name):
        return {"connector": "mysql-cdc", "database-name": self.schema}

    def follow(self, source):
        """Becomes a replica of a server that is as new."""
        self.run(
            f"""SET sql_log_bin = 0; DROP DATABASE {self.schema}; {self.FOLLOW.format(source)}; START REPLICA"""
        )
        prelude, self.prelude = self.prelude, ""
        while self.schema not in self.run("SHOW DATABASES"):
            time.sleep(0.05)
        self.prelude = prelude


class MariaDB(MySQL):
    name = "mariadb"
    FOLLOW = """SET GLOBAL server_id = 2; RESET MASTER; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {0.port},
        MASTER_USER = 'weir', MASTER_PASSWORD = '{0.password}', MASTER_USE_GTID = slave_pos"""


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
