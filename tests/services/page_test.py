"""The page in Chromium, and the metrics in promtool."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.browser import Browser
from tests.support.served import AWKWARD_NAME, BLOCKED_JOB, WINDOW_JOB, ServedTest
from tests.support.weir import ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PROMTOOL = shutil.which("promtool") or CACHE / "weir-promtool" / "promtool"


class PageTest(ServedTest):
    def visit(self, rest):
        self.browser = Browser()
        self.addCleanup(self.browser.close)
        url = f"http://{rest.host}:{rest.port}/"
        self.browser.open(url)
        return url

    def wait_for(self, selector, text=""):
        self.wait_until(lambda: any(text in it for it in self.browser.texts(selector)), selector)

    def test_the_page_shows_the_job_with_names_as_text_and_loads_nothing_else(self):
        rest = self.serve(WINDOW_JOB, interval="1h")
        job = rest.job_path()
        for _ in range(2):
            rest.outcome(f"{job}/checkpoints", rest.call("POST", f"{job}/checkpoints", {}))
        url, browser = self.visit(rest), self.browser
        self.wait_for("#latency .series.p9999")
        self.assertEqual(browser.texts("#name"), [AWKWARD_NAME])
        self.assertIn("<b>orders</b>", browser.texts(".vertex")[0])
        self.assertIn("<b>orders</b>", browser.texts("#subtasks tbody th")[0])
        self.assertEqual(browser.texts("img[onerror], b b, th b"), [])
        vertices = rest.get(job)["vertices"]
        self.assertEqual(len(browser.texts(".vertex")), len(vertices))
        self.assertEqual(len(browser.texts(".edge")), len(vertices) - 1)
        self.assertEqual(len(browser.texts("#subtasks .bar")), 2 * len(vertices))
        self.assertIn("Guarantee", browser.texts("#diagnosis")[0])
        self.assertEqual(browser.texts("#history button"), ["2", "1"])
        self.assertEqual(browser.texts("#chosen"), ["Checkpoint 2"])
        browser.click("#checkpoint-1")
        self.wait_for("#chosen", "Checkpoint 1")
        rest.call("POST", f"{job}/savepoints", {})
        self.wait_for("#latency path.pin.savepoint")
        browser.click("#follow")
        self.wait_for("#chosen", "Savepoint 3")

        self.assertEqual(browser.complaints(), [])
        loaded = {it["request"]["url"] for it in browser.seen("Network.requestWillBeSent")}
        self.assertEqual({it[: len(url)] for it in loaded}, {url})
        self.kill(self.process)
        self.wait_for("#state", "not answering")

    def test_the_page_shows_a_tables_rows_as_text_by_key_and_page_by_page(self):
        rest = self.serve("""
            CREATE TABLE g (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '5000',
                'fields.n.min' = '1', 'fields.n.max' = '60');
            CREATE TABLE totals (k STRING, n BIGINT) WITH ('connector' = 'blackhole');
            CREATE TABLE copies (n INT) WITH ('connector' = 'blackhole');
            INSERT INTO totals SELECT '<b>' || CAST(n AS STRING), MAX(9007199254740993) FROM g
            GROUP BY '<b>' || CAST(n AS STRING);
            INSERT INTO copies SELECT n FROM g;""")
        route = f"{rest.job_path()}/query"
        self.wait_until(
            lambda: len(rest.call("POST", route, {"table": "totals"}).json["rows"]) > 59
        )
        self.visit(rest)
        browser = self.browser
        self.wait_for("#rows-note", "Give k to look up one key")
        browser.click("#rows-show")
        self.wait_for("#rows-note", "50 rows")
        keys = browser.texts("#rows td:first-child")
        browser.click("#rows-next")
        self.wait_for("#rows-note", "10 rows")
        keys += browser.texts("#rows td:first-child")
        self.assertCountEqual(keys, [f"<b>{n}" for n in range(1, 61)])
        browser.evaluate("document.querySelector('#rows-where input').value = '<b>7'")
        browser.click("#rows-show")
        self.wait_for("#rows-note", "1 row")
        self.assertEqual(browser.texts("#rows td"), ["<b>7", "9007199254740993"])
        browser.evaluate("""const menu = document.querySelector('#rows-table');
            menu.selectedIndex = 1; menu.dispatchEvent(new Event('change'))""")
        self.wait_for("#rows-note", "no state holds the rows of table 'copies'")
        self.assertEqual(browser.complaints(), [])

    def test_the_page_asks_for_the_token_and_shows_backpressure_and_its_cause(self):
        self.environment["TOKEN"] = token = "0123456789abcdef"
        self.visit(self.serve(BLOCKED_JOB, "rest.token=${env:TOKEN}", unread=True, folder=None))
        self.wait_for("#state", "locked")
        for given, place, text in (
            ("wrong", "#login-fault", "not the token"),
            (token, "#facts", "up"),
        ):
            self.browser.evaluate(f"document.getElementById('token').value = '{given}'")
            self.browser.click("#login button")
            self.wait_for(place, text)
        self.wait_for(".vertex.backpressured", "orders")
        self.wait_for("#diagnosis.trouble", "totals")
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])

    def test_the_alerts_fire_for_each_cause_that_lasts(self):
        command = [PROMTOOL, "test", "rules", ROOT / "tests/services/alerts.yml"]
        checked = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(checked.returncode, 0, checked.stdout + checked.stderr)

    def test_promtool_finds_no_fault_in_the_metrics(self):
        rest = self.serve(WINDOW_JOB)
        rest.poll(f"{rest.job_path()}/checkpoints", lambda it: it["counts"]["completed"])

        def scrape():
            text = rest.call("GET", "/metrics").text
            return "weir_job_recent_latency_seconds{" in text and text

        text = self.wait_until(scrape)
        checked = subprocess.run(
            [PROMTOOL, "check", "metrics"], input=text, capture_output=True, text=True
        )
        self.assertEqual((checked.returncode, checked.stdout + checked.stderr), (0, ""))
        series = [line.rsplit(" ", 1)[0] for line in text.splitlines() if line[0] != "#"]
        self.assertEqual(len(series), len(set(series)))
