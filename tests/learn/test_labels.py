"""Every form of labels and pairs, and the DVC weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dvcsh_pg as dv
from dvcsh_pg.learn.dvc import cardinalities, dvc_weights
from dvcsh_pg.learn.labels import parse_labels

SINGLE = [[1, 0], [0, 0], [0, 1], [1, 0]]
SEVERAL = [[1, 0], [0, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("y", "unlabelled", "expected"),
    [
        (["b", None, "a", "b"], None, SINGLE),
        (np.array([-1, np.nan, 3, -1]), None, SINGLE),
        (np.array([7, -1, 3, 7]), -1, SINGLE),
        (pd.Series([7, pd.NA, 3, 7], dtype="Int64"), None, SINGLE),
        (pd.Series(["x", None, "y", "x"], dtype="category"), None, SINGLE),
        (pd.DataFrame({"label": [1, None, 0, 1]}), None, SINGLE),
        ([("a", 1), None, ("a", 2), ("a", 1)], None, SINGLE),
        ([{"a"}, set(), {"b", "a"}, "b"], None, SEVERAL),
        ([["a", "a"], None, ["b", "a"], ["b", None]], None, SEVERAL),
        ([frozenset({0}), frozenset(), frozenset({0, 1}), frozenset({1})], None, SEVERAL),
        (SEVERAL, None, SEVERAL),
        (np.array(SEVERAL, bool), None, SEVERAL),
        (sparse.csr_matrix(np.c_[np.zeros(4), SEVERAL]), None, SEVERAL),
        (np.array([[1, 0], [-1, -1], [1, 1], [0, 1]]), -1, SEVERAL),
        (None, None, [[]] * 4),
    ],
)
def test_forms(y, unlabelled, expected):
    assert parse_labels(y, 4, unlabelled).matrix.toarray().tolist() == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": [1, 2]}, "3 vectors but labels for 2"),
        ({"y": "abc"}, "sequence"),
        ({"y": [1, {"a": 1}, 2]}, "Row 1"),
        ({"y": np.array([[0, 1], [1, 0], [2, 0]])}, "Row 2 has 2"),
        ({"must_link": [(0, 3)]}, "row 3"),
        ({"must_link": [0, 1]}, "pairs of row numbers"),
        ({"must_link": [(0, 1.5)]}, "pairs of row numbers"),
        ({"cannot_link": [(0, 1, 1), (0, 2, -1)]}, "Pair 1 of cannot_link has the weight -1"),
        ({"must_link": [(0, 1, np.nan)]}, "weight nan"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(dv.InputError, match=message):
        parse_labels(**{"y": None, "n_rows": 3, **given})


def test_take_renumbers_pairs_and_drops_empty_classes():
    taken = parse_labels(list("abca"), 4, must_link=[(3, 0), (0, 1)]).take(np.array([0, 2, 3]))
    assert taken.must_link.tolist() == [[0, 2]]
    assert taken.matrix.toarray().tolist() == [[1, 0], [0, 1], [1, 0]]


def test_integers_count_as_they_are_and_reals_after_rounding():
    assert cardinalities(np.array([[0, 5], [1, 5], [100_000, 5]], np.float32)).tolist() == [3, 1]
    reals = np.array([[0.0], [0.0001], [0.5], [1.0]], np.float32)
    assert [cardinalities(reals, digits)[0] for digits in (3, 5)] == [3, 4]


def test_both_readings_of_equation_2():
    X = np.array([[1, 0], [2, 0], [3, 0], [4, 7]], np.float32)
    assert dvc_weights(X).tolist() == [1, 0.5]
    assert dvc_weights(X, "idf") == pytest.approx([4 * np.log(5 / 4) / (2 * np.log(5)), 1])
