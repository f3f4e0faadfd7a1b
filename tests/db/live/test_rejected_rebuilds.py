"""A rebuild's model goes live unless it is clearly worse than the serving one."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from live_table import generations, misled_training
from oracle import labelled_vectors

import dvcsh_pg as dv
from dvcsh_pg.cli import main
from dvcsh_pg.db.build import assembly
from dvcsh_pg.layers import Layer

pytestmark = [pytest.mark.no_pgvector, pytest.mark.usefixtures("brief_training", "brief_calibration")]

X, y = labelled_vectors(1200, spread=0.9)


def small(seed=0, n_bits=32):
    return dv.DVCSH(n_bits, n_hidden=32, random_state=seed)


def indexed(db, rows=X, labels=y, columns=None, **options):
    db.ingest("items", rows, labels=labels, ids=range(len(rows)), columns=columns)
    options = {"labels": None if labels is None else "label", "model": small(), **options}
    return db.create_index("ix", table="items", vector="embedding", **options)


def goes_live(index, **options):
    before = index.status().generation
    index.rebuild(**options)
    return index.status().generation > before


def blind(encoder):
    """A model that gives every row the same code."""
    layer = Layer((0,), np.zeros((encoder.n_bits, encoder.dimensions)), np.ones(encoder.n_bits))
    return replace(encoder, layers=[layer], projection=1, guide=None)


@pytest.mark.parametrize(
    ("labels", "options", "measure"),
    [(y, {}, "label precision"), (None, {"metric": "l2"}, "recall"), (y, {"scope": "shop"}, "label precision")],
)
@pytest.mark.partly_long(runs=1)
def test_a_bad_training_changes_nothing_unless_forced(db, monkeypatch, labels, options, measure):
    index = indexed(db, labels=labels, columns={"shop": np.arange(len(X)) % 4}, **options)
    before, hits = index.status(), index.search(X[0])
    misled_training(monkeypatch)
    with monkeypatch.context() as patch:
        patch.setattr(assembly, "fill_and_serve", None)
        with pytest.raises(dv.RebuildRejected, match=rf"On 60 held-back rows its {measure}.* against 0\.\d\d.*force"):
            index.rebuild()
    assert generations(db) == ["current"] and index.verify().ok
    assert (index.status().generation, index.search(X[0])) == (before.generation, hits)
    assert goes_live(index, force=True)


@pytest.mark.long
def test_asyncio(db, dsn, monkeypatch):
    indexed(db)
    misled_training(monkeypatch)

    async def insist():
        async with dv.connect_async(dsn) as other:
            index = await other.index("ix")
            with pytest.raises(dv.RebuildRejected):
                await index.rebuild()
            await index.rebuild(force=True)

    asyncio.run(insist())


@pytest.mark.long
def test_the_command(db, dsn, monkeypatch, capfd):
    indexed(db)
    misled_training(monkeypatch)
    for options, status in (([], 1), (["--force"], 0)):
        with pytest.raises(SystemExit) as stop:
            main(["index", "rebuild", "ix", "--dsn", dsn, *options])
        assert (stop.value.code, "--force" in capfd.readouterr().err) == (status, bool(status))


@pytest.mark.long
def test_a_loss_that_was_asked_for_is_only_logged(db, caplog):
    index = indexed(db, labels=None, model=small(n_bits=256))
    assert goes_live(index, n_bits=6) and "worse" in caplog.text
    caplog.clear()
    assert goes_live(index, n_bits=128) and not caplog.text
    assert goes_live(index, model="lsh", n_bits=16) and "worse" in caplog.text


@pytest.mark.long
def test_fewer_bits_do_not_excuse_a_bad_training(db, monkeypatch):
    index = indexed(db)
    misled_training(monkeypatch)
    with pytest.raises(dv.RebuildRejected):
        index.rebuild(n_bits=24)


@pytest.mark.parametrize("labels", [y, None])
@pytest.mark.long
def test_a_given_model_may_be_somewhat_worse(db, labels):
    index = indexed(db, labels=labels)
    assert goes_live(index, model=small(1).fit(X[:40], None if labels is None else y[:40]))
    with pytest.raises(dv.RebuildRejected, match="Check the model"):
        index.rebuild(model=blind(index.model))
    if labels is not None:
        with pytest.raises(dv.RebuildRejected):
            index.rebuild(model=small().fit(X * (np.arange(16) < 3), y))
    assert goes_live(index, model=blind(index.model), force=True)
    assert goes_live(index)


@pytest.mark.long
def test_a_model_that_gives_up_the_labels_is_judged_by_them_too(db):
    """The labels lie in dimensions that hardly count in a distance."""
    noise = np.random.default_rng(0).normal(size=X.shape)
    signs = dv.Encoder(32, [Layer((0,), np.eye(16, 32))], projection=1, supervised=True)
    index = indexed(db, np.hstack([X, 100 * noise]), model=signs)
    with pytest.raises(dv.RebuildRejected, match="label precision"):
        index.rebuild(model="itq")


@pytest.mark.long
def test_a_serving_model_gains_nothing_by_remembering_rows(db):
    """These labels can only be learned by heart. With new keys, other rows are held back."""
    rng = np.random.default_rng(0)
    index = indexed(db, rng.normal(size=(700, 400)), rng.integers(4, size=700))
    db.execute("UPDATE items SET id = id + 1000")
    assert goes_live(index)


@pytest.mark.long
def test_a_loss_that_shows_only_on_new_rows(db, monkeypatch):
    """A model that is right on all its training rows, and on no other."""
    index = indexed(db, np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 900))]))
    fit = dv.DVCSH.fit
    monkeypatch.setattr(dv.DVCSH, "fit", lambda self, X, y: fit(self, X * (np.arange(X.shape[1]) >= 16), y))
    with pytest.raises(dv.RebuildRejected):
        index.rebuild()


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE items SET label = id % 5",
        "UPDATE items SET label = (embedding[1] > 0)::int",
        "UPDATE items SET label = NULL",
        "UPDATE items SET label = NULL WHERE id >= 30",
        "UPDATE items SET label = 1",
        "UPDATE items SET embedding = embedding[1:9]",
        "DELETE FROM items WHERE id >= 3",
        "DELETE FROM ix.units_a",
        "DELETE FROM ix.centres_a",
    ],
)
@pytest.mark.partly_long(runs=1)
def test_a_changed_table_or_a_damaged_index_is_rebuilt(db, change):
    index = indexed(db, X[:500], y[:500])
    before = index.status().generation
    db.execute(change)
    index.rebuild()
    assert index.status().generation > before and index.verify().ok


@pytest.mark.long
def test_the_first_labels_are_taken_up(db):
    index = indexed(db, labels=[0] + [None] * (len(X) - 1))
    db.execute("UPDATE items SET label = (embedding[1] > 0)::int")
    assert goes_live(index) and index.model.supervised


@pytest.mark.parametrize("rows", [25, 150])
@pytest.mark.long
def test_noise_rejects_no_rebuild_of_a_tiny_table(db, rows):
    index = indexed(db, *labelled_vectors(rows, spread=2))
    for _ in range(4):
        db.execute("UPDATE items SET id = id + 1000")
        assert goes_live(index)
