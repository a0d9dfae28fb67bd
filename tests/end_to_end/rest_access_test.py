"""Who may call the HTTP server, and its limits."""

import socket
from pathlib import Path

from tests.support.rest import TOUR_JOB
from tests.support.served import ServedTest
from tests.support.weir import MAY_PASS

TOKEN = "0123456789abcdef-token"


class RestAccessTest(ServedTest):
    def connect(self, rest, sent=b""):
        connection = socket.create_connection((rest.host, rest.port), timeout=60)
        self.addCleanup(connection.close)
        connection.sendall(sent)
        return connection

    def read_all(self, connection):
        with connection.makefile("rb") as reply:
            return reply.read().decode()

    def test_it_listens_only_when_asked_and_only_on_loopback(self):
        def listeners(process):
            own = {path.resolve().name for path in Path(f"/proc/{process.pid}/fd").iterdir()}
            rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
            return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]

        self.write("job.sql", TOUR_JOB)
        silent = self.start("run", "job.sql")
        self.wait_until(lambda: "running" in self.log())
        self.assertEqual(listeners(silent), [])
        rest = self.serve(TOUR_JOB, folder=None)
        rest.job_path()
        self.assertEqual(listeners(self.process), [f"0100007F:{rest.port:04X}"])
        taken = self.weir("run", f"-Drest.port={rest.port}", "job.sql", status=MAY_PASS)
        self.assertIn("change rest.port", taken.stderr)

    def test_a_start_that_would_be_unsafe_is_refused(self):
        self.environment["SHORT"] = "hunter2"
        for setting, reason in (
            ("rest.bind-address=127.0.0.2", "needs a token"),
            ("rest.bind-address=somewhere", "must be an IP address"),
            (f"rest.token={TOKEN}", "must not be written out"),
            ("rest.token=${env:SHORT}", "at least 16"),
            ("rest.token=${env:WEIR_NOT_SET}", "WEIR_NOT_SET"),
        ):
            with self.subTest(setting):
                said = self.run_sql(TOUR_JOB, "-Drest.port=0", f"-D{setting}", status=1).stderr
                self.assertIn(reason, said)
                self.assertNotRegex(said, f"{TOKEN}|hunter2|serving")

    def test_with_a_token_only_the_page_and_health_are_open_and_no_secret_is_shown(self):
        self.write("token", TOKEN + "\n")
        settings = ["rest.token=${file:token}", "security.ssl.rest.key-password=hunter2"]
        rest = self.serve(TOUR_JOB, "rest.bind-address=127.0.0.2", *settings)
        self.assertEqual(rest.host, "127.0.0.2")
        rest.poll("/health", lambda it: it["healthy"])
        self.assertEqual(rest.call("GET", "/").status, 200)
        right = {"Authorization": f"Bearer {TOKEN}"}
        job = "/jobs/" + rest.call("GET", "/jobs", headers=right).json["jobs"][0]["id"]
        for wrong in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": "Bearer "}):
            self.assertEqual(rest.call("POST", f"{job}/stop", {}, wrong).status, 401)
            self.assertEqual(rest.call("PATCH", job, None, wrong).status, 401)
            self.assertEqual(rest.call("POST", f"{job}/query", {}, wrong).status, 401)
            for path in ("/jobs", "/metrics", job, "/v1/jobs/overview"):
                self.assertEqual(rest.call("GET", path, headers=wrong).status, 401)
        for path in ("/config", "/metrics", job, f"{job}/config", f"{job}/checkpoints/config"):
            reply = rest.call("GET", path, headers=right)
            self.assertEqual(reply.status, 200)
            self.assertNotRegex(reply.text + self.log(), f"{TOKEN}|hunter2")

    def test_another_web_page_can_neither_act_nor_read(self):
        rest = self.serve(TOUR_JOB, interval="1h")
        job = rest.job_path()
        for headers in (
            {"Host": f"other.example:{rest.port}"},
            {"Host": "localhost.other.example"},
            {"Origin": "http://other.example"},
            {"Origin": f"http://127.0.0.1:{rest.port + 1}"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            for method, path in (("GET", job), ("POST", f"{job}/stop"), ("OPTIONS", job)):
                reply = rest.call(method, path, {}, headers)
                self.assertEqual(reply.status, 403, (headers, method))
                self.assertNotIn("Access-Control-Allow-Origin", reply.headers)
        for kind in ("text/plain", "text/plain; application/json", "multipart/form-data"):
            reply = rest.call("POST", f"{job}/stop", {}, {"Content-Type": kind})
            self.assertEqual(reply.status, 415)
        self.assertEqual(rest.call("POST", f"{job}/stop").status, 415)

        page = rest.call("GET", "/", headers={"Sec-Fetch-Site": "cross-site"})
        self.assertEqual(page.status, 200)
        self.assertIn("frame-ancestors 'none'", page.headers["Content-Security-Policy"])
        tunnel = {"Host": "localhost:9", "Origin": "http://localhost:9"}
        rest.outcome(f"{job}/checkpoints", rest.call("POST", f"{job}/checkpoints", {}, tunnel))
        self.assertEqual(rest.get(f"{job}/checkpoints")["counts"]["total"], 1)

    def test_a_request_past_a_limit_is_refused_at_once_by_the_settings_name(self):
        rest = self.serve(TOUR_JOB, "rest.server.max-content-length=1kb")
        job = rest.job_path()
        start = f"POST {job}/stop HTTP/1.1\r\nHost: localhost\r\n"
        for unfinished, refusal in (
            ("Content-Length: 1025\r\n\r\n", "413 .*max-content-length"),
            ("Transfer-Encoding: chunked\r\n\r\nffff\r\n" + "x" * 2000, "413 .*max-content-length"),
            (f"Content-Length: 9\r\nCookie: {'x' * 20000}\r\n\r\n", "431 .*max-header-size"),
        ):
            reply = self.read_all(self.connect(rest, (start + unfinished).encode()))
            self.assertRegex(reply, "(?s)^HTTP/1.1 " + refusal)
        self.assertEqual(rest.call("POST", f"{job}/stop", b" " * 4_000_000).status, 413)
        self.assertEqual(rest.call("POST", f"{job}/checkpoints", b"{}".ljust(1024)).status, 202)

    def test_a_connection_past_the_limit_is_told_so_and_a_quiet_one_is_closed(self):
        rest = self.serve(TOUR_JOB, "rest.server.max-connections=2")
        held = [self.connect(rest) for _ in range(2)]
        reply = rest.call("GET", "/jobs")
        self.assertEqual(reply.status, 503)
        self.assertIn("rest.server.max-connections", reply.text)
        held[0].close()
        rest.job_path()

        rest = self.serve(TOUR_JOB, "rest.server.idle-timeout=1s", folder=None)
        self.assertEqual(self.read_all(self.connect(rest, b"GET / HT")), "")

    def test_stuck_clients_hold_up_neither_checkpoints_nor_other_clients_nor_a_stop(self):
        rest = self.serve(TOUR_JOB, "rest.server.idle-timeout=1h", interval="20ms")
        job = rest.job_path()
        self.connect(rest, b"GET /metr")
        self.connect(rest, b"POST /jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        self.connect(rest, b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500)  # never read
        seen = rest.get(f"{job}/checkpoints")["counts"]["completed"]
        rest.poll(f"{job}/checkpoints", lambda it: it["counts"]["completed"] > seen + 10)
        self.weir("stop", "checkpoints")
        self.assertEqual(self.process.wait(), 0)
