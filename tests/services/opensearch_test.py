"""The OpenSearch sink, against a real server and a relay before it that misbehaves."""

import base64
import json
import os
import subprocess
import threading
import urllib.error
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

from tests.support import control
from tests.support.jobs import FAST, ROWS, JobTest, source
from tests.support.weir import ROOT

URL = f"http://127.0.0.1:{os.environ.get('WEIR_OPENSEARCH_PORT', 19200)}"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
KEYED = "k INT, total BIGINT, PRIMARY KEY (k) NOT ENFORCED"
# A key is deleted whenever its sum is a multiple of three.
SUMS = """INSERT INTO o SELECT MOD(n, 50), SUM(CAST(n AS BIGINT)) FROM g GROUP BY MOD(n, 50)
    HAVING MOD(SUM(CAST(n AS BIGINT)), 3) <> 0;"""


def call(path, body=None, method=None):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    request = urllib.request.Request(
        URL + path, data, {"Content-Type": "application/json"}, method=method
    )
    try:
        with OPENER.open(request) as answer:
            return json.load(answer)
    except urllib.error.HTTPError as refusal:
        return json.load(refusal)


def hits(index):
    call(f"/{index}/_refresh", method="POST")
    return call(f"/{index}/_search?size=10000").get("hits", {}).get("hits", [])


def sums_up_to(rows):
    totals = {k: sum(range(k or 50, rows + 1, 50)) for k in range(50)}
    return {str(k): {"k": k, "total": total} for k, total in totals.items() if total % 3}


class Relay(BaseHTTPRequestHandler):
    """It refuses some items and some requests, loses replies, and delivers requests late."""

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        is_known = self.headers["Authorization"] == self.server.login and self.path == "/search/"
        self.reply(403 if is_known else 401, {})

    def do_POST(self):
        random, path = self.server.random, self.path.removeprefix("/search")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fate = random.choice(["busy", "late", "lost", "partly", *["sound"] * 12])
        self.server.fates.add(fate)
        if fate == "late":
            self.server.late.append((path, body))
        if fate in ("busy", "late"):
            return self.reply(429 if fate == "busy" else 504, {})
        lines, items = iter(body.splitlines(keepends=True)), []
        for line in lines:
            (action,) = json.loads(line)
            items.append((action, line + (b"" if action == "delete" else next(lines))))
        passes = [fate != "partly" or random.random() < 0.5 for _ in items]
        sent = b"".join(text for (_, text), ok in zip(items, passes, strict=True) if ok)
        made = iter(call(path, sent)["items"] if sent else [])
        pairs = zip(items, passes, strict=True)
        outcomes = [next(made) if ok else {action: {"status": 429}} for (action, _), ok in pairs]
        if fate != "lost":
            self.reply(200, {"items": outcomes})

    def log_message(self, *_):
        pass


class OpenSearchTest(JobTest):
    def setUp(self):
        super().setUp()
        self.index = f"i{uuid.uuid4().hex[:12]}"
        self.addCleanup(call, f"/{self.index}*", method="DELETE")

    def table(self, columns, suffix="", **options):
        given = {"connector": "opensearch", "hosts": URL, "index": self.index + suffix, **options}
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in given.items())
        return f"CREATE TABLE o ({columns}) WITH ({pairs});"

    def documents(self):
        return {hit["_id"]: hit["_source"] for hit in hits(self.index)}

    def relayed(self):
        """Returns the relay, and the options of a table that writes through it."""
        relay = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Relay))
        login = "Basic " + base64.b64encode(b"ann:swordfish").decode()
        vars(relay).update(login=login, random=Random(1), late=[], fates=set())
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(relay.shutdown)
        return relay, {
            "hosts": f"http://127.0.0.1:1;http://127.0.0.1:{relay.server_port}",
            "connection.path-prefix": "search/",
            "username": "ann",
            "password": "swordfish",
            "sink.bulk-flush.max-actions": 60,
        }

    def test_the_index_ends_as_the_table_through_kills_and_a_restart_of_the_server(self):
        sink = self.table(KEYED, connector="elasticsearch-7") + SUMS
        for parallelism in 1, 3, 2:
            job = self.launch(source(1000) + sink, "-p", parallelism)
            self.wait_for_checkpoints(job, 10)
            self.kill(job)
        job = self.launch(source(1000) + sink, "-Ddiagnosis.answer-threshold=50ms")
        try:
            subprocess.run([ROOT / "scripts/services", "stop", "opensearch"], check=True)
            cause = "table 'o': its server is unavailable"
            self.wait_until(lambda: cause in control.call(job.pid, "why")["text"], cause)
        finally:
            subprocess.run([ROOT / "scripts/services", "start", "opensearch"], check=True)
        self.wait_for_log(job, "is back after")
        self.kill(job)
        self.finish(source(FAST) + sink)
        self.assertEqual(self.documents(), sums_up_to(ROWS))

    def test_refusals_lost_replies_and_late_requests_leave_no_older_document(self):
        relay, options = self.relayed()
        self.run_sql(source(FAST, 3000) + self.table(KEYED, **options) + SUMS)
        for request in relay.late:
            call(*request)
        self.assertEqual((len(relay.fates), self.documents()), (5, sums_up_to(3000)))

    def test_nor_do_they_repeat_a_row_without_a_key(self):
        relay, options = self.relayed()
        sql = source(FAST, 3000) + self.table("n INT", **options) + "INSERT INTO o SELECT n FROM g;"
        self.run_sql(sql)
        for request in relay.late:
            call(*request)
        self.assert_same(sorted(row["n"] for row in self.documents().values()), range(1, 3001))
        said = self.run_sql(sql.replace("swordfish", "swordfist"), status=1).stderr
        self.assertIn("status 401; check 'username'", said)
        self.assertNotIn("swordf", said)

    def test_a_document_from_a_clock_that_is_ahead_is_replaced(self):
        call(
            f"/{self.index}/_doc/1?version={4 * 10**18}&version_type=external", {"total": 0}, "PUT"
        )
        self.run_sql(self.table(KEYED) + "INSERT INTO o VALUES (1, 2);")
        self.assertEqual(self.documents(), {"1": {"k": 1, "total": 2}})

    def test_a_partial_update_keeps_other_fields(self):
        call(f"/{self.index}/_doc/1", {"total": 0, "note": "a"}, "PUT")
        sink = self.table(KEYED, **{"sink.partial-update": "true"})
        self.run_sql(sink + "INSERT INTO o VALUES (1, 2), (3, 4);")
        expected = {"1": {"total": 2, "note": "a", "k": 1}, "3": {"k": 3, "total": 4}}
        self.assertEqual(self.documents(), expected)

    def test_partial_updates_add_up_and_a_delete_erases_only_the_tables_own_fields(self):
        call(f"/{self.index}/_doc/2", {"note": "a"}, "PUT")
        partial = {"sink.partial-update": "true"}
        counts = """INSERT INTO o SELECT k, COUNT(*)
            FROM (VALUES (1), (2), (2), (3), (3), (3)) AS t(k) GROUP BY k HAVING COUNT(*) <> 2;"""
        self.run_sql(self.table(KEYED, **partial, **{"sink.bulk-flush.max-actions": 1}) + counts)
        self.assertEqual(self.documents()["2"], {"note": "a", "k": 2, "total": None})
        sink = self.table(
            f"a INT, b INT, {KEYED}", **partial, **{"json.encode.ignore-null-fields": "true"}
        )
        self.run_sql(
            sink + "INSERT INTO o (k, a, b) VALUES (3, 1, NULL), (3, NULL, 2), (3, 5, NULL);"
        )
        self.assertEqual(self.documents()["3"], {"k": 3, "total": 3, "a": 5, "b": 2})

    def test_ids_and_names_of_indexes_are_flinks(self):
        columns = """s STRING, b BOOLEAN, t TIMESTAMP(6), d DATE, m DECIMAL(4, 2), c TIME(3),
            x STRING, PRIMARY KEY (s, b, t, d, m, c) NOT ENFORCED"""
        sink = self.table(
            columns, "-{t|yyyy.MM}-{d}-{ x }", **{"json.timestamp-format.standard": "ISO-8601"}
        )
        self.run_sql(
            sink
            + """INSERT INTO o VALUES
            ('a_"é', TRUE, TIMESTAMP '2024-03-01 10:00:00', DATE '2024-01-02', 1.5,
                TIME '01:02:03', 'x'),
            ('', FALSE, TIMESTAMP '2024-04-01 10:00:00.0005', DATE '2024-01-02', 0, TIME '01:02:00',
                CAST(NULL AS STRING));"""
        )
        found = {(h["_index"][13:], h["_id"], h["_source"]["t"]) for h in hits(f"{self.index}*")}
        first = 'a_"é_true_2024-03-01T10:00_2024-01-02_1.50_01:02:03'
        second = "_false_2024-04-01T10:00:00.000500_2024-01-02_0.00_01:02"
        expected = {
            ("-2024.03-2024_01_02-x", first, "2024-03-01T10:00:00"),
            ("-2024.04-2024_01_02-null", second, "2024-04-01T10:00:00.0005"),
        }
        self.assertEqual(found, expected)

    def test_what_would_lose_rows_is_refused(self):
        pair = "a STRING, b STRING, PRIMARY KEY (a, b) NOT ENFORCED"
        twins = "INSERT INTO o VALUES ('a_b', 'c'), ('a', 'b_c');"
        for sql, message in (
            (self.table(pair) + twins, "two keys could get one document"),
            (
                source(FAST) + self.table(KEYED, "-{total}") + SUMS,
                "only name columns of the PRIMARY KEY",
            ),
            (self.table(pair, "-{c}") + twins, "it names 'c', which is no column"),
            (self.table(pair, "-Big") + twins, "a name is in lower case"),
        ):
            self.assertIn(message, self.run_sql(sql, status=1).stderr)
        self.run_sql(self.table(pair, **{"document-id.key-delimiter": "$"}) + twins)
        self.assertEqual(set(self.documents()), {"a_b$c", "a$b_c"})

    def test_rejected_rows_fail_the_job_or_are_skipped_or_kept(self):
        call(f"/{self.index}", {"mappings": {"properties": {"v": {"type": "integer"}}}}, "PUT")
        insert = """INSERT INTO o VALUES
            ('a', '1'), ('b', '2'), ('b', 'text'), (REPEAT('c', 600), '3'), ('d', '4');"""
        columns = "k STRING, v STRING, PRIMARY KEY (k) NOT ENFORCED"
        said = self.run_sql(self.table(columns) + insert, status=1).stderr
        self.assertRegex(said, "rejects document 'b' .* status 400, .mapper_parsing_exception")
        said = self.run_sql(self.table(columns, **{"failure-handler": "ignore"}) + insert).stderr
        self.assertIn("the server rejected 2 rows, skipped", said)
        self.assertEqual([row["v"] for _, row in sorted(self.documents().items())], ["1", "2", "4"])
        keeping = self.table(columns, **{"sink.rejected-rows": "keep"})
        self.run_sql(keeping + insert)
        kept = [hit["_source"] for hit in hits("weir_rejected_rows")]
        values = sorted(
            json.loads(row["record"])["v"] for row in kept if row["target"] == self.index
        )
        self.assertEqual(values, ["3", "text"])
        call(f"/{self.index}/_alias/{self.index}-all", {"is_write_index": False}, "PUT")
        sql = self.table(columns, "-all", **{"sink.rejected-rows": "skip"}) + insert
        self.assertIn("no write index", self.run_sql(sql, status=1).stderr)
        call(f"/{self.index}/_close", method="POST")
        self.assertIn("index_closed_exception", self.run_sql(keeping + insert, status=1).stderr)

    def test_a_request_that_is_too_large_is_halved(self):
        wide = "INSERT INTO o SELECT n, REPEAT('x ', 50000) FROM g;"
        self.run_sql(source(FAST, 30) + self.table("n INT, s STRING") + wide)
        self.assertEqual(sorted(row["n"] for row in self.documents().values()), [*range(1, 31)])
