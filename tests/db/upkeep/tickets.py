"""A table of labelled rows that lie around their classes' centres."""

import numpy as np

CENTRES = np.random.default_rng(0).normal(size=(20, 16))


def rows_of(labels, seed=0):
    return CENTRES[labels] + 0.6 * np.random.default_rng(seed).normal(size=(len(labels), CENTRES.shape[1]))


class Tickets:
    def __init__(self, db, first_key=0):
        self.db, self.next_key = db, first_key
        db.execute("CREATE TABLE tickets (id bigint PRIMARY KEY, embedding real[], label integer)")

    def add(self, count, classes=range(6), labelled=True, shift=0):
        labels = np.resize(list(classes), count)
        keys = range(self.next_key, self.next_key + count)
        X = rows_of(labels, self.next_key) + shift
        self.db.ingest("tickets", X, ids=keys, labels=labels if labelled else [None] * count)
        self.next_key += count
        return self

    def index(self, name="ix", **options):
        defaults = {"table": "tickets", "vector": "embedding", "labels": "label", "n_bits": 32}
        return self.db.create_index(name, **defaults | options)


def kinds(done):
    return [action.kind for action in done.actions]


def settles(index, *expected):
    """`maintain` does what `status` foretells, and after that neither sees anything to do. Returns the reasons."""
    assert index.status().needs_rebuild == bool({"train", "regroup"} & {*expected})
    done = index.maintain()
    assert kinds(done) == list(expected), done
    assert not index.maintain() and not index.status().needs_rebuild
    return " ".join(action.reason for action in done.actions)
