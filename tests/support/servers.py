"""The three SQL servers of scripts/services, through their own command-line clients. Each test has
a schema of its own, which in MySQL is a database."""

import json
import os
import secrets
import subprocess
import time
import unittest
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

Options = Mapping[str, object]
ROOT = Path(__file__).resolve().parents[2]
SERVICES = Path(os.environ.get("WEIR_SERVICES", f"/tmp/weir-services-{os.getuid()}"))


def with_options(options: Options) -> str:
    pairs = (
        f"'{k}' = '{str(v).replace(chr(39), chr(39) * 2)}'"
        for k, v in options.items()
        if v is not None
    )
    return f"WITH ({', '.join(pairs)})"


class Server(ABC):
    name: str
    json_array: str
    prelude: str

    def __init__(self, home: Path = SERVICES, schema: str | None = None) -> None:
        self.folder = home / self.name
        self.password = (self.folder / "password").read_text().strip()
        self.port = int((self.folder / "port").read_text())
        self.schema = schema or "s" + secrets.token_hex(6)

    @abstractmethod
    def command(self) -> tuple[list[str], dict[str, str]]:
        """Its client, and that one's environment."""

    @abstractmethod
    def numbers(self, count: int) -> str:
        """A table with `n` from 1 to `count`."""

    @abstractmethod
    def url(self, port: int | None = None) -> str: ...

    @abstractmethod
    def capture_options(self, name: str) -> dict[str, object]: ...

    def service(self, action: str, home: Path | None = None) -> None:
        environment = os.environ | {"WEIR_SERVICES": str(home or self.folder.parent)}
        subprocess.run(
            [ROOT / "scripts" / "services", action, self.name], check=True, env=environment
        )

    def another(self, test: unittest.TestCase, suffix: str = "") -> Self:
        """A new server of the same kind, with the same schema, for as long as the test."""
        home = self.folder.parent / (self.schema + suffix)
        test.addCleanup(home.rmdir)
        test.addCleanup(self.service, "clean", home)
        self.service("start", home)
        return type(self)(home, self.schema)

    def client(self, **options: Any) -> subprocess.Popen[str]:
        command, environment = self.command()
        return subprocess.Popen(
            command,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )

    def run(self, sql: str) -> str:
        client = self.client(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = client.communicate(self.prelude + sql + ";\n")
        assert client.returncode == 0, errors
        return output.strip()

    def rows(self, columns: str, rest: str) -> Counter[tuple[object, ...]]:
        """The rows of a query, counted, with their values as JSON has them."""
        lines = self.run(f"SELECT {self.json_array}({columns}) FROM {rest}").split("\n")
        return Counter(tuple(json.loads(line)) for line in lines if line)

    def table(self, name: str, columns: str, options: Options) -> str:
        given: Options = {"table-name": name, **self.login(), **options}
        return f"CREATE TABLE {name} {columns and f'({columns})'} {with_options(given)};\n"

    def jdbc(self, name: str, columns: str, options: Options | None = None) -> str:
        return self.table(
            name, columns, {"connector": "jdbc", "url": self.url(), **(options or {})}
        )

    def capture(self, name: str, columns: str, options: Options | None = None) -> str:
        given = {"hostname": "127.0.0.1", "port": self.port, **self.capture_options(name)}
        return self.table(name, columns, {**given, **(options or {})})

    def login(self) -> dict[str, object]:
        return {"username": "weir", "password": "${env:DB_PASSWORD}"}


class Postgres(Server):
    name, json_array, text_key = "postgres", "jsonb_build_array", 'text COLLATE "und-x-icu"'

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.prelude = f"SET search_path = {self.schema};\n"
        self.run(f"CREATE SCHEMA {self.schema}")

    def command(self) -> tuple[list[str], dict[str, str]]:
        psql = str(max(Path("/usr/lib/postgresql").glob("*/bin/psql")))
        command = [psql, "-XqAt", "-vON_ERROR_STOP=1", f"host=127.0.0.1 port={self.port} user=weir"]
        return command, {"PGPASSWORD": self.password, "PGTZ": "UTC", "PGCLIENTENCODING": "UTF8"}

    def drop(self) -> None:
        own = f"FROM pg_replication_slots WHERE slot_name LIKE '{self.schema}%'"
        self.run(f"""SELECT pg_terminate_backend(active_pid, 10000) {own};
            SELECT pg_drop_replication_slot(slot_name) {own}; DROP SCHEMA {self.schema} CASCADE""")

    def numbers(self, count: int) -> str:
        return f"generate_series(1, {count}) AS numbers (n)"

    def url(self, port: int | None = None) -> str:
        return f"{self.base_url(port)}/weir?currentSchema={self.schema}"

    def base_url(self, port: int | None = None) -> str:
        return f"jdbc:postgresql://127.0.0.1:{port or self.port}"

    def capture_options(self, name: str) -> dict[str, object]:
        options = {"connector": "postgres-cdc", "database-name": "weir", "schema-name": self.schema}
        return {**options, "slot.name": f"{self.schema}_{name}"}


class MySQL(Server):
    name, json_array, text_key = "mysql", "JSON_ARRAY", "VARCHAR(40)"
    FOLLOW = """SET GLOBAL server_id = 2; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1',
        SOURCE_PORT = {0.port},
        SOURCE_USER = 'weir', SOURCE_PASSWORD = '{0.password}', SOURCE_SSL = 1,
        SOURCE_AUTO_POSITION = 1"""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.prelude = ""
        self.run(f"CREATE DATABASE {self.schema}")
        self.prelude = f"USE {self.schema}; SET time_zone = '+00:00';\n"

    def command(self) -> tuple[list[str], dict[str, str]]:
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

    def drop(self) -> None:
        self.run(f"DROP DATABASE {self.schema}")

    def numbers(self, count: int) -> str:
        digits = " UNION ALL ".join(f"SELECT {d} AS d" for d in range(10))
        places = range(len(str(count - 1)))
        total = " + ".join(f"d{p}.d * {10**p}" for p in places)
        tables = ", ".join(f"({digits}) d{p}" for p in places)
        return (
            f"(SELECT * FROM (SELECT 1 + {total} AS n FROM {tables}) a WHERE n <= {count}) numbers"
        )

    def url(self, port: int | None = None) -> str:
        return f"{self.base_url(port)}/{self.schema}"

    def base_url(self, port: int | None = None) -> str:
        return f"jdbc:{self.name}://127.0.0.1:{port or self.port}"

    def capture_options(self, name: str) -> dict[str, object]:
        return {"connector": "mysql-cdc", "database-name": self.schema}

    def follow(self, source: Server) -> None:
        """Becomes a replica of a server that is as new."""
        self.run(
            f"""SET sql_log_bin = 0; DROP DATABASE {self.schema}; {self.FOLLOW.format(source)};
            START REPLICA"""
        )
        prelude, self.prelude = self.prelude, ""
        while self.schema not in self.run("SHOW DATABASES"):
            time.sleep(0.05)
        self.prelude = prelude


class MariaDB(MySQL):
    name = "mariadb"
    FOLLOW = """SET GLOBAL server_id = 2; RESET MASTER;
        CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {0.port},
        MASTER_USER = 'weir', MASTER_PASSWORD = '{0.password}', MASTER_USE_GTID = slave_pos"""
