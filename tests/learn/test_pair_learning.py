"""Learning from pairs: how they are read and sampled, and what becomes of them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import dvcsh_pg as dv
from dvcsh_pg.layers import Layer
from dvcsh_pg.learn.labels import parse_labels
from dvcsh_pg.learn.links import Links, parse_links
from dvcsh_pg.learn.pairs import from_pairs

RNG = np.random.default_rng(0)
# Twelve classes show in eight dimensions, and the other eight hold louder noise.
CLASSES = np.arange(960) % 12
NOISE = np.repeat([0.4, 3], 8)
X = (RNG.standard_normal((12, 16))[CLASSES] + NOISE * RNG.standard_normal((960, 16))).astype(np.float32)
FIRST = RNG.integers(960, size=1500)
RIGHT = np.c_[FIRST, (FIRST + 12 * RNG.integers(80, size=1500)) % 960]
RANDOM = RNG.integers(960, size=(3000, 2))


def taught(rows=X, y=None, **pairs):
    labels = parse_labels(y, len(rows), **pairs)
    return from_pairs(rows, Layer((0,)), labels, np.random.default_rng(0))


def purity(matrix, truth=CLASSES):
    return (matrix.T @ np.eye(truth.max() + 1)[truth]).max(axis=1).sum() / matrix.nnz


def test_repeats_add_up_and_contradictions_cancel():
    must = [(0, 1, 1), (1, 0, 2), (2, 2, 1), (0, 2, 1), (0, 3, 1), (1, 3, 0)]
    links = parse_links(must, [(2, 0, 1), (3, 0, 3), (1, 1, 1)], 4)
    assert links.pairs.tolist() == [[0, 1], [0, 3]]
    assert links.weights.tolist() == [3, -2]


@pytest.mark.parametrize("n_pairs", [3000, 20_000, 200_000])
def test_a_sample_keeps_partners_together(n_pairs):
    rng = np.random.default_rng(0)
    links = parse_links(rng.integers(20_000, size=(n_pairs, 2)), None, 20_000)
    rows = links.connected_rows(1000, rng.random(20_000))
    kept = links.within(rows, 20_000)
    assert 999 <= len(rows) == len(np.unique(kept.pairs)) <= 1000
    groups = connected_components(sparse.coo_array((kept.weights, kept.pairs.T), (len(rows),) * 2), directed=False)[0]
    assert len(rows) / groups > (2 if n_pairs < 20_000 else 8)


def test_a_sample_of_one_row_s_many_pairs_is_full():
    star = Links(np.c_[np.zeros(5000, np.intp), np.arange(1, 5001)], np.ones(5000, np.float32))
    assert len(star.connected_rows(1000, np.random.default_rng(0).random(5001))) >= 999


def test_classes_are_found_despite_wrong_and_contradictory_pairs():
    labels, metric = taught(
        must_link=np.vstack([RIGHT, RANDOM[:150]]), cannot_link=np.vstack([RIGHT[:20], RANDOM[150:]])
    )
    assert metric is None
    assert purity(labels.matrix) > 0.9


def test_random_pairs_teach_nothing():
    labels, metric = taught(must_link=RANDOM)
    assert metric is None and not labels.n_classes


def test_weights_tell_right_pairs_from_many_wrong_ones():
    weighted = np.c_[np.vstack([RIGHT, RANDOM]), np.repeat([50, 1], [len(RIGHT), len(RANDOM)])]
    assert purity(taught(must_link=weighted).labels.matrix) > 0.9


def test_pairs_spread_a_few_labels_and_add_the_classes_that_have_none():
    y = [label if row < 48 and label < 8 else None for row, label in enumerate(CLASSES)]
    matrix = taught(y=y, must_link=RIGHT).labels.matrix.tocoo()
    assert matrix.nnz > 800
    assert purity(matrix) > 0.9
    assert (matrix.col == CLASSES[matrix.row])[CLASSES[matrix.row] < 8].mean() > 0.85


def test_pairs_split_labels_that_are_coarser():
    matrix = taught(y=CLASSES % 2, must_link=RIGHT).labels.matrix
    assert purity(matrix, CLASSES % 2) == 1
    assert purity(matrix) > 0.85


def test_pairs_with_no_class_behind_them_teach_a_metric():
    rng = np.random.default_rng(0)
    things = rng.standard_normal((700, 16))
    first, second = (things + NOISE * rng.standard_normal(things.shape) for _ in range(2))
    rows, pairs = np.vstack([first[:500], second[:500]]), np.arange(1000).reshape(2, 500).T

    def found(**known):
        model = dv.DVCSH(128, random_state=0).fit(rows, **known)
        return (model.distances(first[500:], model.transform(second[500:])).argmin(axis=1) == np.arange(200)).mean()

    assert found(must_link=pairs) > found() + 0.3


@pytest.mark.parametrize(
    ("rows", "known"),
    [
        (X[:2], {"must_link": [(0, 1)]}),
        (X[:2], {"cannot_link": [(0, 1)]}),
        (X[:3], {"y": [0, 1, None], "must_link": [(0, 2)]}),
        (X[:3], {"y": [0, 1, 2], "cannot_link": [(0, 2)]}),
        (X[:200], {"cannot_link": RANDOM % 200}),
        (X[:200, :1], {"must_link": RANDOM % 200}),
        (X[:200], {"y": [0] * 200, "must_link": RIGHT % 192}),
        (X[:192], {"y": [{c % 2, 2 + c % 3} for c in CLASSES[:192]], "must_link": RIGHT % 192}),
        (X[:200] * 1e30, {"must_link": [(row, row + 1, 10.0 ** (3 * row - 300)) for row in range(199)]}),
        (np.zeros((200, 4)), {"must_link": RANDOM % 200}),
        (np.tile(X[:100], (2, 1)), {"must_link": np.arange(200).reshape(2, 100).T}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_odd_pairs(rows, known):
    model = dv.DVCSH(8, n_hidden=8, random_state=0).fit(rows, **known)
    assert not model.distances(rows, model.transform(rows)).diagonal().any()
