"""Random histories: one at a time against a dictionary, and many at once."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from live_table import code_texts, model, vector

KEYS = st.integers(1, 8)
VALUES = st.one_of(st.integers(0, 99).map(vector), st.sampled_from([None, [1.0]]))


@pytest.mark.partly_long(runs=1)
def test_an_index_behaves_like_a_dictionary(db, items, index):
    at_once = index.status().encoding == "database"

    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.encoder = index.model
            self.truncate()

        @rule()
        def truncate(self):
            db.execute("TRUNCATE items")
            self.rows, self.queued = {}, set()

        @rule(rows=st.dictionaries(KEYS, VALUES, min_size=1))
        def put(self, rows):
            for key, value in rows.items():
                db.execute("INSERT INTO items VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET v = $2", key, value)
                if self.rows.get(key, "absent") != value:
                    self.queued.add(key)
            self.rows |= rows

        @rule(key=KEYS)
        def delete(self, key):
            db.execute("DELETE FROM items WHERE id = $1", key)
            self.rows.pop(key, None)

        @rule(old=KEYS, new=KEYS)
        def change_key(self, old, new):
            if old in self.rows and new not in self.rows:
                db.execute("UPDATE items SET id = $2 WHERE id = $1", old, new)
                self.rows[new] = self.rows.pop(old)
                self.queued.add(new)

        @rule()
        def roll_back(self):
            db.execute("BEGIN; DELETE FROM items; ROLLBACK")

        @rule()
        def sync(self):
            index.sync()
            self.queued.clear()
            assert set(index.status().refused_rows) == {key for key, value in self.rows.items() if value == [1.0]}

        @rule(seed=st.integers(0, 9), n_bits=st.sampled_from([13, 24]))
        def rebuild(self, seed, n_bits):
            # A build takes the number of dimensions from the majority of the rows.
            if len(self.good()) > list(self.rows.values()).count([1.0]):
                self.encoder = model(seed, n_bits)
                db.index("ix").rebuild(model=self.encoder)
                self.queued.clear()

        def good(self):
            return {key: value for key, value in self.rows.items() if value not in (None, [1.0])}

        @invariant()
        def search_ranks_the_rows(self):
            rows = {key: value for key, value in self.good().items() if at_once or key not in self.queued}
            codes = code_texts(self.encoder, list(rows.values()))
            expected = sorted((code.count("1"), key) for key, code in zip(rows, codes, strict=True))
            assert [hit[::-1] for hit in index.knn("0" * self.encoder.n_bits, 5)] == expected[:5]
            assert {hit.id for hit in index.search(vector(0))} == set(rows)

    options = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
    # Shrinking would take minutes of rebuilds, and the histories are short.
    quick = settings(max_examples=6, stateful_step_count=25, phases=[Phase.generate], **options)
    run_state_machine_as_test(History, settings=quick)


@pytest.mark.long
def test_stress():
    script = Path(__file__).parents[3] / "benchmarks" / "stress.py"
    subprocess.run([sys.executable, script, "--operations", "2000"], check=True, timeout=300)
