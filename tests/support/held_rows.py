"""For tests that ask a running job for a table's rows."""

import json
import re

from tests.support.jobs import ALIGNED, JobTest
from tests.support.rest import Rest


class QueryTest(JobTest):
    def serve_rows(self, sql, *args):
        slower = "-Dexecution.checkpointing.interval=100ms"
        self.job = self.launch(sql, "-Drest.port=0", ALIGNED, slower, *args)
        self.rest = Rest(int(re.findall(r"serving http://.*:(\d+)/", self.log())[-1]))
        self.path = self.rest.job_path()

    def query(self, *words):
        said = self.weir("query", "ck", *words).stdout
        return [json.loads(line) for line in said.split("\n") if line]

    def post(self, **body):
        return self.rest.call("POST", f"{self.path}/query", body)

    def pages(self, table, cursor=None, **body):
        while True:
            reply = self.post(table=table, cursor=cursor, **body)
            self.assertEqual(reply.status, 200, reply.text)
            yield reply.json["rows"]
            if not (cursor := reply.json["cursor"]):
                return

    def paged(self, table, **body):
        return [row for page in self.pages(table, **body) for row in page]
