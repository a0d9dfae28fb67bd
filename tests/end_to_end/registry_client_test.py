"""Outages, logins and TLS of a schema registry, against one that the test plays."""

import base64
import json
import socket
import ssl
import struct
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import control
from tests.support.jobs import JobTest, sink
from tests.support.network import free_port, table

COPY = sink("o", "n BIGINT") + "INSERT INTO o SELECT n FROM i;"
SCHEMA = {"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.paths.append(self.path)
        status, body = 200, {"schema": json.dumps(SCHEMA), "id": 1}
        if self.headers["Authorization"] != server.login:
            status, body = 401, {"error_code": 401}
        elif server.is_down:
            status, body = 503, {}
        elif self.path.rpartition("/")[2] not in server.known:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class RegistryClientTest(JobTest):
    def serve(self, login=None, context=None):
        server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        vars(server).update(login=login, is_down=False, known={"1", "latest"}, paths=[])
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.shutdown)
        server.url = f"http{'s' * bool(context)}://127.0.0.1:{server.server_port}"
        return server

    def source(self, port, url, columns="n BIGINT", **options):
        given = {f"avro-confluent.{key}": value for key, value in {"url": url, **options}.items()}
        sql = table("i", columns, port, format="avro-confluent", protocol="udp", **given)
        return sql.replace(" () ", " ")

    def explain(self, url, status=0, subject="s", **options):
        """It asks the registry for the table's columns."""
        self.write("job.sql", self.source(9, url, "", subject=subject, **options) + COPY)
        said = self.weir("explain", "job.sql", status=status)
        return said.stdout + said.stderr

    def test_messages_wait_for_their_schema_in_order_through_checkpoints_and_a_rescale(self):
        server, port = self.serve(), free_port(socket.SOCK_DGRAM)
        sender = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        job = self.launch(self.source(port, server.url) + COPY, "-Ddiagnosis.answer-threshold=50ms")

        def send(*ids):
            for id in ids:
                sender.sendto(struct.pack(">bib", 0, id, 2 * id), ("127.0.0.1", port))

        def wait_for_cause(cause):
            self.wait_until(lambda: cause in control.call(job.pid, "why")["text"], cause)

        send(1)
        self.wait_on(job, lambda: self.lines("o"), "it gave a row")
        server.is_down = True
        send(2, 1, 2)
        wait_for_cause("table 'i': the schema registry is unavailable")
        server.is_down = False
        wait_for_cause("messages with the schema id 2 wait")
        self.weir("rescale", "-p", 2, "ck")
        self.wait_for_checkpoints(job)
        self.assertEqual(self.lines("o"), ["1"])
        server.known.add("2")
        self.wait_on(job, lambda: len(self.lines("o")) == 4, "it gave the rest")
        self.assertEqual(self.lines("o"), ["1", "2", "1", "2"])

    def test_logins_are_sent_and_never_shown(self):
        basic = self.serve("Basic " + base64.b64encode(b"ann:sword@fish").decode())
        self.environment["LOGIN"] = "ann:sword@fish"
        said = self.explain(basic.url, **{"basic-auth.user-info": "${env:LOGIN}"})
        said += self.explain(basic.url.replace("//", "//ann:sword%40fish@"))
        said += self.explain(self.serve("Bearer sword").url, **{"bearer-auth.token": "sword"})
        said += self.explain(basic.url.replace("//", "//ann:sword@"), status=1)
        self.assertEqual(said.count("`n` BIGINT"), 3)
        self.assertIn("status 401; check 'avro-confluent.basic-auth.user-info'", said)
        self.assertNotIn("sword", said)

    def test_the_next_url_is_tried_and_a_subject_stays_a_name(self):
        down, up = self.serve(), self.serve()
        down.is_down = True
        self.assertIn("`n` BIGINT", self.explain(f"{down.url}, {up.url}/", subject="../a b?#"))
        self.assertEqual(up.paths, ["/subjects/..%2Fa%20b%3F%23/versions/latest"])

    def test_tls_with_certificates_on_both_sides(self):
        def openssl(arguments):
            command = ["openssl", *arguments.split()]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

        openssl(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
            " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
        )
        openssl("pkcs12 -export -in ca.pem -inkey key.pem -passout pass:fish -out both.p12")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.folder / "ca.pem")
        context.load_cert_chain(self.folder / "ca.pem", self.folder / "key.pem")
        context.verify_mode = ssl.CERT_REQUIRED
        url = self.serve(context=context).url
        self.write(
            "both.pem", "".join((self.folder / n).read_text() for n in ("ca.pem", "key.pem"))
        )
        for name in "both.pem", "both.p12":
            stores = {f"ssl.{store}store.location": name for store in ("trust", "key")}
            stores |= {f"ssl.{store}store.password": "fish" for store in ("trust", "key")}
            self.assertIn("`n` BIGINT", self.explain(url, **stores))
        self.assertIn("check the host's name and 'avro-confluent.ssl.trust", self.explain(url, 1))
