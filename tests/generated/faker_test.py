"""faker's values, against Python's `re` and against counting.

Each text must match its regular expression. Where the possible values are few and none is rare,
every one of them must appear.
"""

import math
import random
import re
import string
from datetime import datetime, timedelta
from decimal import Decimal

from tests.generated.values import seeds
from tests.support.faker import FakerTest

SEEDS_PER_JOB = 50
ROWS = 2000
LEAST_CHANCE = 0.015  # such a value is missed once in 10^13 tries
PRINTABLE = "".join(map(chr, range(32, 127)))
LITERALS = "abcXYZ019 _-/,'#}é語😀.*+?()[]{|^$\\"
CLASSES = ("a-c", "x", "0-3", "é-ë", r"\d", r"\w", r"\s", r"\D", r"\W", r"\S", r"\]", r"\-", ".")
COUNTS = {"?": (0, 1), "*": (0, 8), "+": (1, 9), "{0}": (0, 0), "{1}": (1, 1), "{2}": (2, 2)}
COUNTS |= {"{1,3}": (1, 3), "{2,}": (2, 10)}
UNITS = {"MILLISECONDS": 1, "seconds": 1000, "MINUTES": 60_000, "HOURS": 3_600_000}
START = datetime(2024, 3, 1)


def likely(chances):
    return {text: chance for text, chance in chances.items() if chance >= LEAST_CHANCE}


def joined(left, right):
    return likely({a + b: p * q for a, p in left.items() for b, q in right.items()})


def draw_regex(rng, depth, may_repeat=True):
    """A pattern, and a lower bound on the chance of each of its likely texts."""
    kind = rng.randrange(5 if depth else 2)
    if kind == 0:
        character = rng.choice(LITERALS)
        return re.escape(character), {character: 1}
    if kind == 1:
        items = rng.sample(CLASSES, rng.randint(1, 2))
        pattern = f"[{''.join(items)}]"
        members = [c for item in items for c in re.findall(f"[{item}]", PRINTABLE, re.ASCII)]
        members += "éêë" * ("é-ë" in items)
        others = [c for c in PRINTABLE if c not in members]
        if others and rng.random() < 0.2:
            pattern, members = f"[^{pattern[1:]}", others
        return pattern, dict.fromkeys(members, 1 / len(members))
    if kind == 2 and may_repeat:
        # A repeat within a repeat can take `re` exponential time.
        inner, once = draw_regex(rng, depth - 1, False)
        sign, (least, most) = rng.choice(list(COUNTS.items()))
        chances, run = {}, {"": 1 / (most - least + 1)}
        for count in range(most + 1):
            chances |= run if count >= least else {}
            run = joined(run, once)
        return f"(?:{inner}){sign}", chances
    parts = [draw_regex(rng, depth - 1, may_repeat) for _ in range(rng.randint(2, 3))]
    if kind == 3:
        chances = {text: p / len(parts) for _, each in parts for text, p in each.items()}
        return f"({'|'.join(pattern for pattern, _ in parts)})", chances
    chances = {"": 1}
    for _, each in parts:
        chances = joined(chances, each)
    return "".join(pattern for pattern, _ in parts), chances


def regex_case(rng):
    """Each case is a type, an expression, a test of a value, and the values that must appear."""
    pattern, chances = draw_regex(rng, 3)
    before, after = (rng.choice(("", "", rng.choice(string.ascii_letters))) for _ in range(2))
    whole = re.compile(before + pattern + after, re.ASCII)
    expression = before + "#{regexify '" + pattern.replace("'", "''") + "'}" + after
    return "STRING", expression, whole.fullmatch, {before + t + after for t in likely(chances)}


def integer_case(rng):
    name, bits = rng.choice((("TINYINT", 7), ("SMALLINT", 15), ("INT", 31), ("BIGINT", 63)))
    width = rng.choice((1, 2, 30, 2**bits))
    least = rng.choice((-(2**bits), 2**bits - 1 - width, -width // 2))
    allowed = range(least, least + width)
    expression = f"#{{number.numberBetween '{least}','{least + width}'}}"
    return name, expression, lambda n: n in allowed, set(allowed) if width <= 30 else set()


def fraction_case(rng):
    scale, least, width = rng.randint(0, 4), rng.randint(-50, 50), rng.randint(0, 3)
    allowed = range(least * 10**scale, (least + width) * 10**scale + 1)

    def fits(value):
        units = Decimal(str(value)).scaleb(scale)
        return units == int(units) and int(units) in allowed

    return (
        rng.choice(("DOUBLE", "DECIMAL(6, 4)")),
        f"#{{Number.randomDouble '{scale}','{least}','{least + width}'}}",
        fits,
        {units / 10**scale for units in allowed} if len(allowed) < 40 else set(),
    )


def time_case(rng):
    (unit, size), (name, sign) = (
        rng.choice(list(UNITS.items())),
        rng.choice((("past", -1), ("future", 1))),
    )
    least = rng.choice((0, 5))
    most = least + rng.randint(0, 20)
    counts = f"'{most}','{least}'" if least else f"'{most}'"

    def fits(text):
        millis = sign * (datetime.fromisoformat(text) - START) / timedelta(milliseconds=1)
        return least * size <= millis <= most * size

    times = (START + timedelta(milliseconds=sign * n) for n in range(least, most + 1))
    texts = {time.isoformat(" ", "milliseconds") for time in times}
    kind = rng.choice(("TIMESTAMP(3)", "STRING"))
    expected = texts if size == 1 and kind == "STRING" else set()
    return kind, f"#{{date.{name} {counts},'{unit}'}}", fits, expected


class FakerValuesTest(FakerTest):
    def check_seeds(self, chosen):
        cases = {}
        # At this rate, all rows lie in the first millisecond.
        options = {"seed": chosen[0], "start-time": START, "rows-per-second": 10**9}
        for seed in chosen:
            rng = random.Random(seed)
            cases[f"r{seed}"] = regex_case(rng)
            cases[f"n{seed}"] = rng.choice((integer_case, fraction_case, time_case))(rng)
            options[f"fields.n{seed}.null-rate"] = rng.choice((0, 0, 0.1, 0.4))
        columns = ", ".join(f"{name} {case[0]}" for name, case in cases.items())
        expressions = {name: case[1] for name, case in cases.items()}
        rows = self.faked(columns, expressions, options, rows=ROWS)
        for name, (_, expression, fits, expected) in cases.items():
            about = f"WEIR_SEED={name[1:]}: {expression}"
            values = [row[name] for row in rows if row[name] is not None]
            self.assertEqual([value for value in set(values) if not fits(value)][:3], [], about)
            self.assertEqual(expected - set(values), set(), about)
            rate = options.get(f"fields.{name}.null-rate", 0)
            spread = 7 * math.sqrt(ROWS * rate * (1 - rate))
            self.assertLessEqual(abs(ROWS - len(values) - ROWS * rate), spread, about)

    def test_values_keep_to_their_expressions_and_cover_them(self):
        chosen = seeds(300)
        for start in range(0, len(chosen), SEEDS_PER_JOB):
            self.check_seeds(chosen[start : start + SEEDS_PER_JOB])
