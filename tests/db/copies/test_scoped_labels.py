"""Labels belong to their scope, in training and in the trial."""

import numpy as np
import pytest
from oracle import labelled_vectors

import dvcsh_pg as dv


@pytest.mark.no_pgvector
@pytest.mark.long
def test_label_numbers_that_collide(db):
    X, y = labelled_vectors(3300, classes=30, spread=1.6)
    tenants, labels = y % 6, y // 6
    db.ingest(
        "items", X[:3000], ids=range(3000), labels=labels[:3000], columns={"tenant": tenants[:3000], "y": y[:3000]}
    )

    def precisions(name, **options):
        index = db.create_index(name, table="items", vector="embedding", model=dv.DVCSH(64, random_state=0), **options)
        hits = [index.search(X[row], where={"tenant": tenants[row]}) for row in range(3000, 3300)]
        found = y[[[hit.id for hit in own] for own in hits]]
        return np.mean(found == y[3000:, None]), index.status().quality["label_precision"]

    colliding, apart = precisions("colliding", labels="label")[0], precisions("apart", labels="y")[0]
    scoped, reported = precisions("scoped", labels="label", scope="tenant")
    assert scoped > colliding + 0.05 and scoped > apart - 0.02
    assert reported == pytest.approx(scoped, abs=0.08)


@pytest.mark.no_pgvector
@pytest.mark.parametrize("tenant", ["NULL::int", "id", "id % 2"])
@pytest.mark.partly_long(runs=1)
def test_scopes_that_give_the_trial_little(db, token_training, tenant):
    X, y = labelled_vectors(400)
    db.ingest("items", X, ids=range(400), labels=y)
    db.execute(f"ALTER TABLE items ADD tenant int; UPDATE items SET tenant = {tenant}")
    for name, labels in (("labelled", "label"), ("unlabelled", None)):
        index = db.create_index(name, table="items", vector="embedding", labels=labels, scope="tenant", n_bits=32)
        assert index.search(X[0])[0].id == 0 and index.verify().ok
