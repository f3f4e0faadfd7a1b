"""Fast supervised hashing with decision trees (Lin, Shen, Shi, van den Hengel and Suter 2014)."""

import numpy as np
from numpy.typing import NDArray

from ...layers import Layer
from ...model.encoder import Encoder
from ...model.numpy_layers import TREE_DEPTH, Forest
from ...vectors import Floats
from ..base import Hasher
from ..labels import Labels, Rows
from ..paper.label_similarity import distinct_sets
from .graph_cuts import infer_codes
from .linear import normalise
from .tuning import labelled_rows, sample_rows

_MOST_ROWS = 20_000
_MOST_LABEL_SETS = 2000
_MOST_TREES = 200
_ROWS_A_TREE = 3000
_CANDIDATES = 256
_BITS_AT_ONCE = 64
_SHRINKAGE = 0.3
_LEAF_PRIOR = 10


class FastH(Hasher):
    """Codes that graph cuts fit to the labels, and boosted trees of depth 4 that predict each bit.

    Our reading infers every bit before it grows the trees, where the published method takes turns. The trees of all
    bits can then share each round's random sample of rows and of splits, which makes boosting a matrix product. It
    learns from the rows of the 2,000 most frequent label sets. SQL cannot run the model.
    """

    def _training_rows(self, labels: Labels, dimensions: int, rng: np.random.Generator) -> Rows:
        return sample_rows(labelled_rows(self, labels), _MOST_ROWS, dimensions, rng)

    def _learn(self, X: Floats, labels: Labels, rng: np.random.Generator) -> Encoder:
        normalise(X)
        sets, numbers = distinct_sets(labels.matrix)
        counts = np.bincount(numbers)
        frequent = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LABEL_SETS])
        rows = np.isin(numbers, frequent)
        codes = infer_codes(sets[frequent], counts[frequent], self.n_bits, rng)
        columns, wanted = X[rows].T.copy(), codes.T[:, np.searchsorted(frequent, numbers[rows])]
        groups = np.array_split(wanted, -(-self.n_bits // _BITS_AT_ONCE))
        forest = Forest((1,), np.concatenate([boost(columns, group, rng) for group in groups]))
        return Encoder(X.shape[1], [Layer((0,), unit=True), forest], projection=2, method="fasth", supervised=True)


def boost(columns: Floats, wanted: Floats, rng: np.random.Generator) -> Floats:
    """The weights of a `Forest` that predicts `wanted` (bits, n) from `columns` (D, n)."""
    n_rows = columns.shape[1]
    scores, trees = np.zeros(wanted.shape, np.float32), []
    for _ in range(min(n_rows // 4 + 1, _MOST_TREES)):
        dimensions = rng.integers(len(columns), size=_CANDIDATES)
        # The offset keeps a threshold off the values themselves, which rounding may move.
        thresholds = columns[dimensions, rng.integers(n_rows, size=(2, _CANDIDATES))].mean(axis=0) + np.float32(1e-5)
        right = columns[dimensions] > thresholds[:, None]
        splits, leaves, reached = _grow(right, wanted - np.tanh(scores), rng.permutation(n_rows)[:_ROWS_A_TREE])
        scores += np.take_along_axis(leaves, reached, axis=1)
        trees.append(np.c_[dimensions[splits], thresholds[splits], leaves].astype(np.float32))
    return np.concatenate(trees, axis=1)


def _grow(right: Floats, residuals: Floats, sample: Rows) -> tuple[Rows, Floats, NDArray[np.uint8]]:
    """One regression tree a bit. Returns the candidates that it splits on, its leaves, and the leaf of every row."""
    n_bits, n_rows = residuals.shape
    tests = np.ones((len(right) + 1, len(sample)), np.float32)  # the last sums over a whole node
    tests[:-1] = right[:, sample]
    errors = residuals[:, sample]
    # For each node and bit: the residuals and the rows that pass each test.
    sums = (errors @ tests.T)[None]
    sizes = np.broadcast_to(tests.sum(axis=1), sums.shape)
    nodes, splits = np.zeros((n_bits, n_rows), np.uint8), []
    for level in range(TREE_DEPTH):
        gains = sums**2 / (sizes + _LEAF_PRIOR) + (sums[..., -1:] - sums) ** 2 / (sizes[..., -1:] - sizes + _LEAF_PRIOR)
        best = gains[..., :-1].argmax(axis=2)
        splits.append(best)
        numbers = np.arange(2**level, dtype=np.uint8)[:, None, None]
        moved = right[best] & (nodes == numbers)
        nodes = 2 * nodes + moved.any(axis=0)
        if level < TREE_DEPTH - 1:
            members = moved.take(sample, axis=2).astype(np.float32)
            sizes = _children(sizes, members, tests)
            sums = _children(sums, np.multiply(members, errors, out=members), tests)
    places = (nodes + 2**TREE_DEPTH * np.arange(n_bits)[:, None]).ravel()
    totals, counts = (np.bincount(places, weights, n_bits * 2**TREE_DEPTH) for weights in (residuals.ravel(), None))
    leaves = (_SHRINKAGE * totals / (counts + _LEAF_PRIOR)).astype(np.float32).reshape(n_bits, -1)
    return np.concatenate(splits).T, leaves, nodes


def _children(parents: Floats, values: Floats, tests: Floats) -> Floats:
    """Sums for each node's left and right child in turn, given the `values` of the rows that went right."""
    right = (values.reshape(-1, tests.shape[1]) @ tests.T).reshape(parents.shape)
    return np.stack([parents - right, right], axis=1).reshape(-1, *parents.shape[1:])
