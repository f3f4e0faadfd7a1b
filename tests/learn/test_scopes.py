"""Which labels of different scopes are taken for one class."""

import numpy as np
import pytest
from oracle import labelled_vectors

from dvcsh_pg.learn.scopes import classes_across

X, Y = labelled_vectors(3000, classes=12, spread=0.4)
ANYONE = np.random.default_rng(0).integers(6, size=len(Y))


def found_classes(labels, scopes):
    return [own for (own,) in classes_across(X, [[str(label)] for label in labels], list(scopes))]


@pytest.mark.parametrize(
    ("labels", "scopes"),
    [(Y // 4, Y % 4), ((Y + ANYONE) % 12, ANYONE), (Y, ANYONE), (Y, np.arange(len(Y)) // 3), (Y, Y * 0)],
    ids=["own classes", "own numbers", "shared", "tiny scopes", "one scope"],
)
def test_the_true_classes_are_found(labels, scopes):
    classes = found_classes(labels, scopes)
    assert len(set(classes)) == len(set(zip(classes, Y, strict=True))) == 12


def test_labels_of_one_scope_stay_apart_however_alike():
    labels = np.random.default_rng(1).integers(5, size=len(Y))
    assert len(set(zip(ANYONE, found_classes(labels, ANYONE), strict=True))) == 6 * 5


def test_rows_with_several_labels_or_none():
    labels = [[] if row % 3 == 0 else [f"fine {y}", f"coarse {y % 2}"] for row, y in enumerate(Y)]
    classes = classes_across(X, labels, [scope or None for scope in ANYONE])
    assert list(map(len, classes)) == list(map(len, labels))
    assert len({number for own in classes for number in own}) == 14


def test_rows_that_are_all_alike():
    assert len(classes_across(np.zeros((4, 3), np.float32), [["a"], ["b"], ["a"], []], [1, 1, 2, 3])) == 4
