"""The faker connector. tests/generated/faker_test.py has its regular expressions and ranges."""

import ipaddress
import re
import uuid
from datetime import UTC, date, datetime, timedelta

from tests.support.faker import FakerTest, faker_table
from tests.support.jobs import FAST, sink
from tests.support.weir import ROOT


class FakerConnectorTest(FakerTest):
    def values(self, expressions, kind="STRING", options=None, *args):
        """The set of each expression's values."""
        named = {f"c{i}": text for i, text in enumerate(expressions)}
        rows = self.faked(", ".join(f"{name} {kind}" for name in named), named, options, *args)
        return [{row[name] for row in rows} for name in named]

    def test_calls_give_text_of_their_shape(self):
        shapes = {
            "-": "-",
            "": "",
            r"#{regexify '(GET|PUT){1}'} #{regexify '^a\.b|c\ \&$'}": r"(GET|PUT) (a\.b|c &)",
            "#{numerify 'é_##?'}#{letterify '#?'}#{bothify '#?'}": r"é_\d\d\?#[a-z]\d[a-z]",
            "#{ NUMBER.number_between '9' , '7' }": "[78]",
            "#{number.numberBetween '4','4'}": "4",
            "#{number.randomNumber '3','true'} #{number.randomNumber '2'}": r"[1-9]\d\d \d\d?",
            "#{number.randomNumber} #{number.digits '4'}": r"\d{1,9} \d{4}",
            "#{number.positive} #{number.negative}": r"[1-9]\d* -[1-9]\d*",
            "#{Internet.emailAddress}": r"[a-z.\d]+@example\.(com|net|org)",
            "#{internet.URL}": r"https://www\.[a-z]+\.(example|test)/[a-z]+",
            "#{Name.firstName} #{Name.lastName}": "[A-Z][a-z]+ [A-Z][a-z]+",
            "#{Currency.code}": "[A-Z]{3}",
        }
        for shape, values in zip(shapes.values(), self.values(shapes), strict=True):
            self.assertEqual([text for text in values if not re.fullmatch(shape, text)], [], shape)

    def test_options_may_hold_quotes_commas_and_calls(self):
        (values,) = self.values(["#{Options.option 'it''s', ',','','#{regexify ''a|}''}')}"])
        self.assertEqual(values, {"it's", ",", "", "a", "}"})

    def test_ids_and_addresses_are_valid(self):
        names = ("UUID", "publicIpV4Address", "privateIpV4Address", "ipV6Address")
        ids, *addresses = self.values([f"#{{Internet.{name}}}" for name in names])
        self.assertEqual([uuid.UUID(text).version for text in ids], [4] * 1000)
        for each in addresses:
            self.assertEqual({ipaddress.ip_address(text).is_global for text in each}, {False})

    def test_each_documented_value_has_a_list_of_its_own(self):
        page = (ROOT / "docs/connectors.md").read_text()
        calls = [
            f"#{{{provider}{name}}}"
            for provider, names in re.findall(r"^\| `(\w+\.)` \| (.*)", page, re.MULTILINE)
            for name in re.findall(r"`(\w+)`", names)
        ]
        self.assertGreater(len(calls), 30)
        for call, values in zip(calls, self.values(calls), strict=True):
            self.assertNotIn(len(values), (1, 20), call)

    def test_other_providers_draw_from_words_that_depend_only_on_the_name(self):
        calls = ["#{harry_potter.spell}", "#{HarryPotter.SPELL}", "#{superhero.name}"]
        spells, same, heroes = self.values(calls)
        self.assertEqual((len(spells), spells), (20, same))
        self.assertLessEqual({"Hinize", "Yolived", "Namuz"}, spells)
        self.assertEqual(spells & heroes, set())
        self.assertEqual(self.values(calls[2:], "STRING", {"seed": 9}), [heroes])

    def test_text_becomes_the_type_of_its_column(self):
        for kind, expression, expected in (
            ("BOOLEAN", "#{bool.bool}", {False, True}),
            ("INT", "#{regexify '20[01]|404'}", {200, 201, 404}),
            ("TINYINT", "#{numerify '-1#'}", set(range(-19, -9))),
            ("FLOAT", "#{Options.option '1e3','0.5'}", {1000, 0.5}),
            ("DECIMAL(2, 1)", "1.2#{number.digit}", {1.2, 1.3}),
            ("DATE", "2024-02-2#{regexify '[89]'}", {"2024-02-28", "2024-02-29"}),
            ("CHAR(2)", "#{regexify 'é[ab]'}", {"éa", "éb"}),
        ):
            with self.subTest(kind):
                self.assertEqual(self.values([expression], kind), [expected])

    def test_times_follow_the_clock_in_the_zone_of_the_job(self):
        expressions = {"t": "#{date.past '15','5','SECONDS'}", "born": "#{date.birthday}"}
        before = datetime.now(UTC).replace(microsecond=0)
        zone = "-Dtable.local-time-zone=+08:00"
        rows = self.faked("t TIMESTAMP(3), born DATE", expressions, None, zone)
        times = [datetime.fromisoformat(row["t"] + "+08:00") for row in rows]
        self.assertGreaterEqual(min(times), before - timedelta(seconds=15))
        self.assertLessEqual(max(times), datetime.now(UTC) - timedelta(seconds=5))
        ages = [(before.date() - date.fromisoformat(row["born"])).days / 365.25 for row in rows]
        self.assertEqual((round(min(ages)), round(max(ages))), (18, 65))

    def test_nested_columns_take_an_expression_for_each_part(self):
        columns = """a ARRAY<INT>, one ARRAY<ROW<x INT>>, m MAP<STRING, INT>, s MULTISET<STRING>,
            r ROW<x INT, y ARRAY<STRING>>"""
        letter = "#{regexify '[ab]'}"
        expressions = {"a": "#{number.digit}", "one.element.x": "3", "m.key": letter}
        expressions |= {"m.value": "7", "s": letter, "r.x": "1", "r.y": "z"}
        options = {"fields.a.length": 3, "fields.m.length": 2, "fields.s.length": 5}
        rows = self.faked(columns, expressions, options | {"fields.a.null-rate": 0.5})
        self.assertEqual({row["a"] and len(set(row["a"])) for row in rows}, {None, 1, 2, 3})
        self.assertEqual({n for row in rows for n in row["a"] or ()}, set(range(10)))
        self.assertEqual({tuple(row["m"].values()) for row in rows}, {(7,), (7, 7)})
        self.assertEqual({sum(row["s"].values()) for row in rows}, {5})
        self.assertEqual({row["s"].get("a", 0) for row in rows}, set(range(6)))
        self.assertEqual((rows[0]["one"], rows[0]["r"]), ([{"x": 3}], {"x": 1, "y": ["z"]}))

    def test_a_lookup_finds_one_lasting_row_for_any_key(self):
        key = {"k": "#{number.numberBetween '100','120'}"}
        tables = faker_table("t", "k INT, p AS PROCTIME()", key, {"number-of-rows": 500})
        tables += faker_table("d", "id STRING, k INT", {"k": "0", "id": "#{Internet.uuid}"})
        select = "SELECT d.k, id FROM t JOIN d FOR SYSTEM_TIME AS OF t.p ON t.k = d.k"
        rows = self.query(tables, "k INT, id STRING", select, "-p", 2)
        pairs = {(row["k"], row["id"]) for row in rows}
        self.assertEqual(len(rows), 500)
        self.assertEqual(sorted(k for k, _ in pairs), list(range(100, 120)))
        self.assertEqual(len({name for _, name in pairs}), 20)

    def test_kills_and_rescales_give_the_rows_of_one_run(self):
        def job(rate, folder):
            columns = "id STRING, who STRING, n INT"
            expressions = {"id": "#{Internet.uuid}", "who": "#{Name.name} of #{planet.name}"}
            expressions["n"] = "#{number.numberBetween '0','1000'}"
            options = {"rows-per-second": rate, "number-of-rows": 20000, "fields.n.null-rate": 0.2}
            table = faker_table("t", columns, expressions, options)
            return f"{table} {sink(folder, columns)} INSERT INTO {folder} SELECT * FROM t;"

        self.run_sql(job(FAST, "whole"))
        for parallelism in (2, 3, 1):
            running = self.launch(job(200, "pieces"), "-p", parallelism)
            self.wait_for_checkpoints(running, 1)
            before = len(self.lines("pieces"))
            self.wait_on(running, lambda n=before: len(self.lines("pieces")) > n, "it wrote rows")
            self.kill(running)
        self.finish(job(FAST, "pieces"), "-p", 2)
        self.assertEqual(len(set(self.lines("whole"))), 20000)
        self.assert_same(sorted(self.lines("pieces")), sorted(self.lines("whole")))

    def refusal(self, columns, expressions, options=None):
        self.write("job.sql", faker_table("t", columns, expressions, options) + "SELECT * FROM t;")
        return self.weir("explain", "job.sql", status=1).stderr

    def test_a_bad_expression_is_refused_with_its_place(self):
        regexes = {
            "(a": "character 2 of the regular expression, a '(' is not closed",
            "a)": "closes no group",
            "[a": "'[' is not closed",
            "[b-a]": "runs backwards",
            "[a[b]]": "cannot be combined",
            "[^ -~]": "leaves no printable",
            "a**": "nothing to repeat",
            "a$b": "anchor",
            "a{2": "count is malformed",
            "a{3,2}": "runs backwards",
            "a{99999999999}": "over 10000",
            "((){9999}){9999}": "over 65536 bytes",
            r"(a)\1": "escape is not supported",
            "(?=a)": "kind of group",
            "(" * 99: "over 32 deep",
        }
        cases = [("STRING", f"#{{regexify '{text}'}}", said) for text, said in regexes.items()]
        cases += [
            ("STRING", "#{Name.name", "malformed"),
            ("STRING", "#{Options.option 'a' 'b'}", "malformed"),
            ("STRING", "#{numerify '#}", "quote is not closed"),
            ("STRING", "#{regexfy 'a'}", "did you mean 'regexify'"),
            ("STRING", "#{number.numberBetwen '1','2'}", "did you mean 'number.numberBetween'"),
            ("STRING", "#{lorem.words '3'}", "takes no arguments"),
            ("STRING", "#{number.numberBetween '1'}", "it takes 'least','end'"),
            ("STRING", "#{number.numberBetween '1','x'}", "'x' must be a whole number"),
            ("STRING", "#{date.past '1','WEEKS'}", "HOURS or DAYS"),
            ("STRING", "#{date.past '5','15','SECONDS'}", "from 0 to 5"),
            ("VARCHAR(35)", "#{Internet.uuid}", "36 characters"),
            ("INT", "#{Name.firstName}", "which is no INT"),
            ("INT", "#{regexify '1|2|x'}", "'x', which is no INT"),
            ("INT", "#{regexify '[0-9]*'}", "'', which is no INT"),
            ("INT", "#{numerify '##########'}", "'9999999999'"),
            ("INT", "#{number.randomDouble '2','1','5'}", "'5.00'"),
            ("TINYINT", "#{number.numberBetween '-129','0'}", "'-129'"),
            ("DECIMAL(3, 2)", "#{number.randomDouble '2','0','10'}", "'10.00'"),
            ("DECIMAL(3, 0)", "1000e-#{number.digit}", "too many values"),
            ("DOUBLE", "#{regexify '(1|2){30}'}", "too many values"),
            ("DATE", "2023-02-2#{number.digit}", "'2023-02-29'"),
            ("BIGINT", "#{date.past '1','DAYS'}", "it gives a time"),
            ("DATE", "#{date.past '1','DAYS'}Z", "stand alone"),
            ("BYTES", "a", "faker makes no"),
        ]
        for kind, expression, message in cases:
            with self.subTest(expression):
                said = self.refusal(f"c {kind}", {"c": expression})
                self.assertIn("job.sql:2:1: 'fields.c.expression': ", said)
                self.assertIn(message, said)

    def test_options_that_cannot_apply_are_refused(self):
        for columns, options, message in (
            ("c INT, d ARRAY<INT>", {}, "'fields.d.expression' is missing"),
            ("c INT", {"fields.c.min": 1}, "fields.c.min"),
            ("c INT", {"fields.c.length": 2}, "does not apply to this INT column"),
            ("c INT, p AS PROCTIME()", {"fields.p.expression": 1}, "no physical column"),
            ("c INT NOT NULL", {"fields.c.null-rate": 0.5}, "0 for a NOT NULL column"),
            ("c ARRAY<INT>", {"fields.c.length": 10**9}, "over 16 MB"),
        ):
            with self.subTest(message):
                self.assertIn(message, self.refusal(columns, {"c": "1"}, options))
