"""A small table to write to, and a check of an index that owes nothing to `verify`."""

import time

import numpy as np
from oracle import bit_text

from dvcsh_pg.db.build import assembly, recipes
from dvcsh_pg.layers import Layer
from dvcsh_pg.model.encoder import Encoder

DIMENSIONS = 8
# Whole numbers, and a bias of a half, so that no rounding can flip a bit.
VECTOR = "ARRAY[" + ", ".join(["floor(random() * 19 - 9)"] * DIMENSIONS) + "]::real[]"


def model(seed=0, n_bits=24):
    weights = np.random.default_rng(seed).integers(-9, 10, (n_bits, DIMENSIONS)).astype(np.float32)
    layer = Layer((0,), weights, np.full(n_bits, 0.5, np.float32), "identity", False)
    return Encoder(DIMENSIONS, [layer], projection=1, supervised=True)


def vector(seed):
    return np.random.default_rng(seed).integers(-9, 10, DIMENSIONS).astype(float).tolist()


def code_texts(encoder, vectors):
    X = np.array(vectors, np.float32).reshape(-1, DIMENSIONS)
    return [bit_text(row) for row in encoder.project(X) > 0]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def before_state(monkeypatch, wanted, action):
    """Call `action` when a build is about to give its generation the state `wanted`."""
    set_state = assembly.set_state

    def hooked(name, generation, state):
        if state == wanted:
            monkeypatch.setattr(assembly, "set_state", set_state)
            action()
        return set_state(name, generation, state)

    monkeypatch.setattr(assembly, "set_state", hooked)


def misled_training(monkeypatch):
    """From now on, builds see each row far from where it is, and with another row's labels."""
    fit = recipes.fit

    def misled(definition, model, n_bits, X, y, scopes, links):
        return fit(definition, model, n_bits, np.random.default_rng(0).permutation(X) + 100, y, scopes, links)

    monkeypatch.setattr(recipes, "fit", misled)


class Items:
    def __init__(self, db, rows=60, create="CREATE TABLE items (id int PRIMARY KEY, v real[], tenant text)"):
        self.db = db
        db.execute(create)
        db.execute("SELECT setseed(0)")
        self.insert(1, rows)

    def insert(self, first, last, through=None):
        rows = f"SELECT i, {VECTOR}, 't' || i % 3 FROM generate_series({first}, {last}) AS i"
        (through or self.db).execute(f"INSERT INTO items (id, v, tenant) {rows}")

    def index(self, name="ix", **options):
        return self.db.create_index(name, **{"table": "items", "vector": "v", "model": model(), **options})


def check(db, index, rows="SELECT id::text, v FROM items", schema="ix"):
    """Until a sync, only queued rows may lack their code, and none has a wrong one. Afterwards none lacks it."""
    table = dict(db.execute(f"SELECT * FROM ({rows}) AS t (id, v) WHERE v IS NOT NULL"))
    fresh = dict(zip(table, code_texts(index.model, list(table.values())), strict=True))

    def stored():
        return db.execute(f"SELECT id::text, code::text FROM {schema}.codes")

    assert set(stored()) <= fresh.items()
    assert {hit.distance for hit in index.knn("0" * index.model.n_bits, 10_000)} == {
        code.count("1") for _, code in stored()
    }
    if index.status().encoding == "queue":
        index.sync()
    assert sorted(stored()) == sorted(fresh.items())
    assert len(index.search(vector(0), 10_000)) == len(fresh)
    verification = index.verify()
    assert verification.ok, verification


def generations(db):
    """The states of the generations of index ix, if no slot has rows without one."""
    slots = dict(db.execute("SELECT slot, state FROM ix.generations ORDER BY generation"))
    for slot in {"a", "b"} - set(slots):
        assert not db.execute(f"SELECT FROM ix.codes_{slot} UNION ALL SELECT FROM ix.units_{slot}")
    return list(slots.values())


def current_slot(db):
    return db.execute("SELECT slot FROM ix.generations WHERE state = 'current'")[0][0]
