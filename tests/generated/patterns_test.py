"""Random patterns over random rows, against the oracle of patterns.py."""

from collections import Counter, defaultdict

from tests.generated.patterns import Case, sink
from tests.generated.values import seeds
from tests.support.weir import WeirTest

SEEDS_IN_A_JOB = 50


class PatternsTest(WeirTest):
    def test_every_pattern_finds_what_a_full_search_finds(self):
        all_seeds, match_count = seeds(600), 0
        for first in range(0, len(all_seeds), SEEDS_IN_A_JOB):
            cases = [Case(seed) for seed in all_seeds[first : first + SEEDS_IN_A_JOB]]
            for case in cases:
                self.write(f"t{case.seed}", case.input_text())
            sql = sink(f"out{first}") + "".join(case.sql() for case in cases)
            self.run_sql(sql, f"-p{1 + first // SEEDS_IN_A_JOB % 2}", "-Dmemory.prefault=1mb")
            found = defaultdict(Counter)
            for row in self.rows(f"out{first}"):
                seed, *values = row.values()
                found[seed][tuple(values)] += 1
            for case in cases:
                match_count += found[case.seed].total()
                self.assertEqual(
                    found[case.seed], case.expected(), f"WEIR_SEED={case.seed}: {case.sql()}"
                )
        self.assertTrue(match_count > len(all_seeds) or len(all_seeds) < SEEDS_IN_A_JOB)
