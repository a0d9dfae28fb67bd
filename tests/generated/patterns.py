"""Random MATCH_RECOGNIZE queries, and an oracle that tries every way to lay a pattern over rows."""

import random
from collections import Counter
from math import inf
from typing import NamedTuple

MEASURE_COUNT = 5
STOP = -1  # the value of a row that no variable takes
QUANTIFIERS = {
    "": (1, 1),
    "+": (1, inf),
    "*": (0, inf),
    "?": (0, 1),
    "{2}": (2, 2),
    "{2,}": (2, inf),
    "{1,3}": (1, 3),
    "{,2}": (0, 2),
}
AGGREGATES = {
    "COUNT": len,
    "SUM": lambda values: sum(values) if values else None,
    "AVG": lambda values: int(sum(values) / len(values)) if values else None,
    "MIN": lambda values: min(values, default=None),
    "MAX": lambda values: max(values, default=None),
}
MORE_AGGREGATES = {
    "FIRST_VALUE({})": lambda values: values[0] if values else None,
    "LAST_VALUE({})": lambda values: values[-1] if values else None,
    "CHAR_LENGTH(LISTAGG(CAST({} AS STRING), '--'))": lambda values: (
        len("--".join(map(str, values))) or None
    ),
}
COMPARISONS = {
    "<": lambda a, b: a < b,
    "<=": lambda a, b: a <= b,
    ">": lambda a, b: a > b,
    ">=": lambda a, b: a >= b,
    "<>": lambda a, b: a != b,
}


class Row(NamedTuple):
    id: int
    k: int
    v: int
    w: int | None
    t: int  # in seconds


class Variable(NamedTuple):
    name: str
    quantifier: str
    is_reluctant: bool

    @property
    def least(self):
        return QUANTIFIERS[self.quantifier][0]

    @property
    def most(self):
        return QUANTIFIERS[self.quantifier][1]

    @property
    def is_greedy(self):
        return not self.is_reluctant and self.least < self.most and self.quantifier != "?"


class Term(NamedTuple):
    sql: str
    of: object  # of a key's rows, and a list of a variable's name and an index for each row taken


class Case:
    """With `like_flink`, it has only what Flink has, and every key ends in a row that ends all
    partial matches."""

    def __init__(self, seed, like_flink=False):
        self.seed, self.like_flink = seed, like_flink
        self.rng = rng = random.Random(seed)
        self.is_keyed = rng.random() < 0.85
        self.has_ties = rng.random() < 0.4
        self.within = rng.choice([None, None, rng.randint(2, 12)])
        self.draw_variables()
        self.conditions = {
            variable.name: self.draw_condition(variable.name) for variable in self.variables
        }
        self.measures = [Term("FIRST(id)", lambda rows, taken: rows[taken[0][1]].id)]
        self.measures += [self.draw_value(self.names) for _ in range(MEASURE_COUNT - 1)]
        self.draw_skip()
        self.draw_rows()

    def draw_variables(self):
        rng = self.rng
        while True:
            self.variables = []
            for name in "ABCDE"[: rng.randint(1, 5)]:
                quantifier = rng.choice(["", "", *QUANTIFIERS])
                may_be_reluctant = quantifier not in ("", "?") or (
                    quantifier == "?" and not self.like_flink
                )
                self.variables.append(
                    Variable(name, quantifier, may_be_reluctant and rng.random() < 0.4)
                )
            ending = [v for v in self.variables if v.least or v.is_greedy]
            if ending and not ending[-1].is_greedy:
                break
        self.names = [variable.name for variable in self.variables]

    def draw_column(self, names):
        """Its text, and its values in the rows that it stands for."""
        rng = self.rng
        name, column = rng.choice([*names, *names, None]), rng.choice(["v", "v", "w", "id"])
        back = 0 if self.like_flink else rng.choice([0, 0, 0, 1, 2])
        sql = f"{name}.{column}" if name else column

        def values(rows, taken):
            indexes = [index - back for taker, index in taken if name in (taker, None)]
            return [getattr(rows[index], column) if index >= 0 else None for index in indexes]

        return f"PREV({sql}, {back})" if back else sql, values

    def draw_value(self, names):
        rng = self.rng
        sql, values = self.draw_column(names)
        kind, offset = rng.choice(["", "FIRST", "LAST", "all", "all"]), rng.choice([0, 0, 1, 2])
        if kind == "all":
            calls = {f"{name}({{}})": f for name, f in AGGREGATES.items()}
            call, f = rng.choice(
                list((calls | ({} if self.like_flink else MORE_AGGREGATES)).items())
            )
            return Term(
                call.format(sql), lambda *match: f([x for x in values(*match) if x is not None])
            )
        index = offset if kind == "FIRST" else -1 - offset * bool(kind)

        def value(*match):
            found = values(*match)
            return found[index] if -len(found) <= index < len(found) else None

        return Term(f"{kind}({sql}, {offset})" if kind else sql, value)

    def draw_condition(self, name):
        rng = self.rng
        if rng.random() < 0.1 and not self.like_flink and name != "A":
            return None
        sign = rng.choice(list(COMPARISONS))
        constant = rng.randint(2, 7)
        other = Term(str(constant), lambda *_: constant)
        if rng.random() < 0.5:
            other = self.draw_value(self.names[: self.names.index(name) + 1])
        takes_null = rng.random() < 0.7
        test = f"{name}.v {sign} {other.sql}" + f" OR {other.sql} IS NULL" * takes_null

        def holds(rows, taken):
            v, bound = rows[taken[-1][1]].v, other.of(rows, taken)
            return v != STOP and (takes_null if bound is None else COMPARISONS[sign](v, bound))

        return Term(f"{name}.v <> {STOP} AND ({test})", holds)

    def draw_skip(self):
        self.skip = self.rng.choice(["", "TO NEXT ROW", "PAST LAST ROW", "PAST LAST ROW"])
        required = [v.name for v in self.variables if v.least]
        if len(required) > 1 and self.rng.random() < 0.4:
            self.skip = f"TO {self.rng.choice(['FIRST', 'LAST'])} {self.rng.choice(required[1:])}"

    def draw_rows(self):
        rng, self.rows, t = self.rng, [], 100
        keys = range(rng.randint(1, 3))
        for id_ in range(rng.randint(10, 60)):
            t += rng.choice([0, 1, 2] if self.has_ties else [1, 1, 2])
            w = rng.choice([None, *range(4)])
            self.rows.append(Row(id_, rng.choice(keys), rng.randint(0, 9), w, t))
        if self.like_flink:
            self.rows += [Row(100 + k, k, STOP, None, t + 1 + k) for k in keys]

    def input_text(self):
        """Out of order, but never late."""
        shuffled = sorted(self.rows, key=lambda row: row.t + self.rng.random() * 9)
        return "".join(
            f'{{"id": {r.id}, "k": {r.k}, "v": {r.v}, "w": {"null" if r.w is None else r.w}, '
            f'"ts": "1970-01-01 00:{r.t // 60:02}:{r.t % 60:02}"}}\n'
            for r in shuffled
        )

    def sql(self):
        pattern = " ".join(v.name + v.quantifier + "?" * v.is_reluctant for v in self.variables)
        measures = ", ".join(f"{m.sql} AS m{i}" for i, m in enumerate(self.measures))
        defined = ", ".join(f"{name} AS {c.sql}" for name, c in self.conditions.items() if c)
        return f"""CREATE TABLE t{self.seed} (id INT, k INT, v INT, w INT, ts TIMESTAMP(3),
            WATERMARK FOR ts AS ts - INTERVAL '10' SECOND)
            WITH ('connector' = 'filesystem', 'path' = 't{self.seed}', 'format' = 'json');
        INSERT INTO o SELECT {self.seed}, {"k" if self.is_keyed else 0},
            MINUTE(certain) * 60 + SECOND(certain),
            {", ".join(f"m{i}" for i in range(MEASURE_COUNT))}
        FROM t{self.seed} MATCH_RECOGNIZE (
            {"PARTITION BY k" * self.is_keyed} ORDER BY ts{", id DESC" * self.has_ties}
            MEASURES {measures}, MATCH_ROWTIME() AS certain
            {self.skip and "AFTER MATCH SKIP " + self.skip}
            PATTERN ({pattern}) {f"WITHIN INTERVAL '{self.within}' SECOND" * bool(self.within)}
            DEFINE {defined});\n"""

    def layings(self, rows, taken, row, index=0, count=0):
        """Each way in which the rows from `row` on can follow `taken`, best first: the rows taken
        when it is complete, or else the index of the row that ended it."""
        variable, condition = self.variables[index], self.conditions[self.names[index]]
        if (
            taken
            and count >= variable.least
            and not any(v.least for v in self.variables[index + 1 :])
        ):
            yield taken
            return
        if row == len(rows) or (taken and rows[row].t >= self.deadline(rows[taken[0][1]])):
            yield row
            return
        longer = [*taken, (variable.name, row)]
        fits = not condition or condition.of(rows, longer)
        ways = []
        if fits and count < variable.most:
            ways.append((longer, row + 1, index, count + 1))
        if count >= variable.least and not (fits and variable.is_greedy):
            ways.append((taken, row, index + 1, 0))
        yield row
        for way in reversed(ways) if variable.is_reluctant else ways:
            yield from self.layings(rows, *way)

    def deadline(self, first):
        return first.t + self.within if self.within else inf

    def resume(self, taken):
        if self.skip in ("", "TO NEXT ROW"):
            return taken[0][1] + 1
        if self.skip == "PAST LAST ROW":
            return taken[-1][1] + 1
        _, end, name = self.skip.split()
        return [index for taker, index in taken if taker == name][0 if end == "FIRST" else -1]

    def matches(self, rows):
        """The shortest match from each row that is not skipped, and when it is certain."""
        start, certain = 0, 0
        while start < len(rows):
            found = list(self.layings(rows, [], start))
            complete = [each for each in found if isinstance(each, list)]
            if complete:
                taken = min(complete, key=len)
                certain = max(certain, rows[taken[-1][1]].t)
                measures = (measure.of(rows, taken) for measure in self.measures)
                yield rows[-1].t if certain == inf else certain, *measures
                start = self.resume(taken)
                continue
            ended = rows[max(found)].t if max(found) < len(rows) else inf
            certain = max(certain, min(ended, self.deadline(rows[start])))
            start += 1

    def expected(self):
        partitions = {}
        for row in sorted(self.rows, key=lambda row: (row.t, -row.id)):
            partitions.setdefault(row.k * self.is_keyed, []).append(row)
        return Counter(
            (key, *match) for key, rows in partitions.items() for match in self.matches(rows)
        )


def sink(folder):
    measures = ", ".join(f"m{i} BIGINT" for i in range(MEASURE_COUNT))
    return f"""CREATE TABLE o (seed INT, k INT, certain BIGINT, {measures})
        WITH ('connector' = 'filesystem', 'path' = '{folder}', 'format' = 'json');\n"""
