"""What makes each published method itself, against brute force where there is one."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

import dvcsh_pg as dv
from dvcsh_pg.learn.baselines import agh, belief, bre, fasth, graph_cuts, ksh, mlh, rbm
from dvcsh_pg.learn.baselines.linear import top_eigenvector
from dvcsh_pg.learn.labels import parse_labels
from dvcsh_pg.learn.paper.label_similarity import LabelSimilarity
from dvcsh_pg.model.numpy_layers import Forest

X, y = (part[:180] for part in load_digits(return_X_y=True))
UNIT = normalize(X).astype(np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(method, n_bits, rows=X, labels=y, **pairs):
    return dv.METHODS[method](n_bits, random_state=0).fit(rows, labels, **pairs)


def corners(width):
    return np.array(list(product([-1.0, 1.0], repeat=width)))


def test_klsh_bits_collide_by_the_angle_in_the_kernels_space():
    model = fit("klsh", 4096)
    squares = cdist(UNIT, UNIT, "sqeuclidean")
    centring = np.eye(len(X)) - 1 / len(X)
    gram = centring @ np.exp(-squares / squares.mean() / model.settings_["width"]) @ centring
    angles = np.arccos(gram[0, 1:] / np.sqrt(gram[0, 0] * gram.diagonal()[1:]))
    differing = model.distances(X[:1], model.transform(X[1:]), weighted=False)[0]
    assert differing / 4096 == pytest.approx(angles / np.pi, abs=0.04)


def test_spectral_bits_are_ever_faster_waves_along_a_long_axis():
    line = np.c_[np.linspace(-0.1, 0.1, 150), np.ones(150)]
    bits = fit("spectral", 5, line, None).encoder_.project(line) > 0
    assert np.diff(bits, axis=0).sum(axis=0).tolist() == [1, 2, 3, 4, 5]


def test_agh_embeds_by_the_top_eigenvectors_of_the_anchor_graph(rng):
    Z = normalize(rng.random((40, 9)) ** 6, "l1")
    graph = Z / Z.sum(axis=0) @ Z.T
    Y = Z @ agh.graph_eigenvectors(sparse.csr_array(Z), 3)
    assert graph @ Y == pytest.approx(Y * np.linalg.eigvalsh(graph)[-2:-5:-1])
    above, below = agh.second_thresholds(sparse.csr_array(Z), Y)
    assert np.where(Y > 0, Y - above, below - Y).mean(axis=0) == pytest.approx(0, abs=1e-9)


def test_agh_links_a_row_to_its_nearest_anchors_alone():
    model = fit("agh", 8)
    links = dv.Encoder(64, model.encoder_.layers[:3], projection=3).project(X)
    assert (np.count_nonzero(links, axis=1) == model.settings_["nearest"]).all()


@pytest.mark.parametrize("labels", [y, None])
def test_bre_never_raises_its_reconstruction_error(labels):
    losses = fit("bre", 8, labels=labels).losses_
    assert (np.diff(losses) <= 1e-6).all()
    assert losses[-1] < 0.8 * losses[0]


def test_bre_takes_the_best_step(rng):
    (z, change), partners, costs = rng.normal(size=(2, 30)), rng.integers(30, size=(30, 4)), rng.normal(size=(30, 4))

    def cost(step):
        flipped = (z + step * change) * z < 0
        return costs[flipped[:, None] != flipped[partners]].sum()

    times = np.sort((-z / change)[z * change < 0])
    assert cost(bre.best_step(z, change, partners, costs)) == min(map(cost, [0, *(times[1:] + times[:-1]) / 2])) < 0


def test_contrastive_divergence_learns_to_reconstruct(rng):
    rows = np.tile(X > 8, (5, 1)).astype(np.float32)
    machine = belief.contrastive_divergence(rows, 32, False, rng)
    assert np.mean((machine.down(machine.up(rows)) - rows) ** 2) < 0.6 * rows.var(axis=0).mean()


def test_rbm_follows_the_gradient_of_neighbourhood_components_analysis(rng):
    rows, alike = rng.normal(size=(8, 3)), np.arange(8) % 2 == np.arange(8)[:, None] % 2
    layers = [(rng.normal(size=(3, 4)), np.ones(4)), (rng.normal(size=(4, 2)), np.ones(2))]

    def loss(weights):
        top = belief.forward([(weights.reshape(3, 4), layers[0][1]), layers[1]], rows)[-1]
        chances = softmax(-0.7 * cdist(top, top, "sqeuclidean") - 1e9 * np.eye(8), axis=1)
        return -np.log((chances * alike).sum(axis=1)).sum()

    values = belief.forward(layers, rows)
    gradients, _ = belief.backward(layers, values, rbm.neighbor_gradient(values[-1], alike, 0.7))
    assert gradients[0].ravel() == pytest.approx(approx_fprime(layers[0][0].ravel(), loss), abs=1e-4)


def test_semantic_hashing_lowers_its_reconstruction_error():
    losses = fit("semantic", 32).losses_
    assert np.mean(losses[-5:]) < 0.9 * np.mean(losses[:5])


@pytest.mark.parametrize(("method", "orthogonal"), [("ssh", True), ("ssh-nonorthogonal", False)])
def test_only_plain_ssh_is_orthogonal(method, orthogonal):
    weights = fit(method, 12).encoder_.layers[-1].weights
    assert np.allclose(weights @ weights.T, np.eye(12), atol=1e-4) == orthogonal


def test_ssh_follows_pairs_against_the_variance(rng):
    side = np.arange(100) % 2
    rows = np.c_[side - 0.5, rng.normal(size=100), np.full(100, 9)]
    pairs = np.array(list(product(range(30), range(30, 60))))
    same = side[pairs[:, 0]] == side[pairs[:, 1]]
    bits = fit("ssh", 1, rows, None, must_link=pairs[same], cannot_link=pairs[~same]).transform(rows)[:, 0] > 0
    assert abs(np.corrcoef(bits, side)[0, 1]) > 0.6  # the axis of most variance gives about 0


def test_mlh_finds_the_codes_that_violate_its_bound_most(rng):
    first, second, losses = rng.normal(size=(20, 4)), rng.normal(size=(20, 4)), 3 * rng.random((20, 5))
    codes = corners(4)
    distances = (codes[:, None] != codes).sum(axis=2)
    for a, b, loss, g, h in zip(first, second, losses, *mlh.worst_codes(first, second, losses), strict=True):
        most = ((codes @ a)[:, None] + codes @ b + loss[distances]).max()
        assert g @ a + h @ b + loss[(g != h).sum()] == pytest.approx(most)


def test_each_ksh_bit_brings_inner_products_nearer_to_the_labels(rng):
    F = np.linalg.svd(UNIT - UNIT.mean(axis=0), full_matrices=False)[0][:, :40]
    B = np.sign(F @ ksh.greedy_bits(F, LabelSimilarity(parse_labels(y % 4, len(y))), 6, rng))
    S = np.where(y % 4 == y[:, None] % 4, 6, -6)
    assert (np.diff([np.linalg.norm(B[:, :k] @ B[:, :k].T - S) for k in range(7)]) < 0).all()


def test_lanczos_finds_the_largest_eigenvalue_and_not_the_most_negative():
    values = np.array([-9, 1, 3, 2], np.float32)
    assert abs(top_eigenvector(values.__mul__, np.ones(4, np.float32))) == pytest.approx([0, 0, 1, 0], abs=1e-4)


def test_a_graph_cut_finds_the_best_bits_of_a_block(rng):
    for _ in range(10):
        attraction, pull = np.triu(rng.random((7, 7)) ** 4, 1), rng.normal(size=7)
        attraction += attraction.T
        best = max(corners(7), key=lambda z: z @ attraction @ z / 2 + pull @ z)
        assert graph_cuts.best_signs(attraction, pull).tolist() == best.tolist()


def test_boosted_trees_learn_what_no_hyperplane_can(rng):
    rows = rng.normal(size=(400, 3)).astype(np.float32)
    wanted = np.sign(rows[:, :2] * rows[:, 1:])
    forest = Forest((0,), fasth.boost(rows[:300].T, wanted[:300].T, rng))
    assert np.mean(np.sign(forest([rows[300:]])) == wanted[300:]) > 0.9


def test_a_forest_equals_a_walk_down_its_trees(rng):
    trees = np.concatenate([rng.integers(5, size=(3, 4, 15)), rng.normal(size=(3, 4, 31))], axis=2)
    rows = rng.normal(size=(300, 5))

    def walk(tree, row, node=0):
        while node < 15:
            node = 2 * node + 1 + (row[int(tree[node])] > tree[15 + node])
        return tree[15 + node]

    model = dv.Encoder(5, [Forest((0,), trees.reshape(3, -1), np.ones(3))], projection=1)
    expected = [[1 + sum(walk(tree, row) for tree in unit) for unit in trees] for row in rows]
    assert model.project(rows) == pytest.approx(np.array(expected), abs=1e-5)
    with pytest.raises(dv.InputError, match="not among its 4 inputs"):
        dv.Encoder(4, model.layers, projection=1)


def test_ndh_cuts_between_neighbours_of_different_labels(rng):
    side = np.arange(400) % 2
    rows = np.c_[side - 0.5, rng.normal(size=400), np.full(400, 20)]
    bits = fit("ndh", 1, rows, side).transform(rows)[:, 0] > 0
    assert abs(np.corrcoef(bits, side)[0, 1]) > 0.95


def test_bsh_shares_each_bit_among_some_labels():
    shares = fit("bsh", 32).shares_
    assert shares.any(axis=0).all()
    assert shares.any(axis=1).all()
    assert not shares.all()


def test_the_surveys_example_of_weighted_hamming():
    query, rows = dv.bits.pack(np.array([[1, 0, 1, 0]])), dv.bits.pack(np.array([[1, 1, 1, 1], [0, 0, 0, 0]]))
    assert dv.bits.hamming(query, rows).tolist() == [[2, 2]]
    assert dv.bits.weighted_hamming(query, rows, np.array([[3, 1, 3, 1]], np.uint8)).tolist() == [[2, 6]]
