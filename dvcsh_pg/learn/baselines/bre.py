"""Binary reconstructive embedding (Kulis and Darrell 2009)."""

import numpy as np

from ...vectors import Floats
from ..labels import Labels, Rows
from ..linalg import signs
from .kernel_hasher import KernelHasher, KernelRegression
from .linear import normalise
from .pairs import PairSampler, nearest_rows
from .tuning import sample_rows

_MOST_ROWS = 20_000
_NEAR = 12
_RANDOM = 20
_SWEEPS = 8
# The share of bits in which rows of different classes should differ. The paper asks for all of them. Many classes
# cannot be much more than half apart, so the error of those pairs would outweigh that of the near ones.
_FAR = 0.6


class BRE(KernelHasher):
    """Kernel hash functions whose Hamming distances reconstruct given distances, on near pairs and random ones.

    With labels the distance is 0 for rows that share one and 0.6 for others. Without, it is the squared distance
    between the centred unit rows, scaled to [0, 1]. The parameters are those of every `KernelHasher`.

    As published, it changes one hash function at a time, by the exactly best step. Our reading: the step follows the
    kernel regression of what the pairs ask of that bit, and not a single weight, which takes far more steps.
    """

    method = "bre"

    def _training_rows(self, labels: Labels, dimensions: int, rng: np.random.Generator) -> Rows:
        rows = labels.labelled if len(labels.labelled) else np.arange(labels.matrix.shape[0])
        return sample_rows(rows, _MOST_ROWS, dimensions, rng)

    def _projection(self, X: Floats, labels: Labels, regression: KernelRegression, rng: np.random.Generator) -> Floats:
        whitening = regression.whitening(self.ridge_)
        F = regression.features @ whitening
        W = F.T @ (X @ rng.standard_normal((X.shape[1], self.n_bits), np.float32))
        self.losses_ = reconstruct(F, W, *_pairs(X, labels, rng))
        return whitening @ W


def _pairs(X: Floats, labels: Labels, rng: np.random.Generator) -> tuple[Rows, Floats]:
    """Each row's partners (n, k), and the distances wanted from them."""
    rows = np.arange(len(X))
    others = rng.integers(len(X), size=(len(X), _RANDOM))
    if len(labels.labelled):
        sampler = PairSampler(labels.matrix, rng)
        partners = np.c_[sampler.partners(rows.repeat(_NEAR)).reshape(-1, _NEAR), others]
        return partners, _FAR * np.stack(
            [~sampler.alike(rows, column) for column in partners.T], axis=1, dtype=np.float32
        )
    centred = X - X.mean(axis=0)
    normalise(centred)
    partners = np.c_[nearest_rows(centred, rows, _NEAR), others]
    return partners, np.stack([(1 - np.vecdot(centred, centred[column])) / 2 for column in partners.T], axis=1)


def reconstruct(F: Floats, W: Floats, partners: Rows, wanted: Floats) -> list[float]:
    """Lower the squared error of the codes sign(F W), changing `W` in place. Returns it before and after each sweep."""
    n_rows, n_bits = len(F), W.shape[1]
    Z = W.T @ F.T
    errors = sum(((z > 0)[:, None] != (z > 0)[partners] for z in Z), -n_bits * wanted)  # in bits
    losses = [float(np.mean(errors**2)) / n_bits**2]
    for _ in range(_SWEEPS):
        for bit, z in enumerate(Z):
            code = signs(z)
            agree = code[:, None] * code[partners]
            costs = 1 + 2 * errors * agree  # of a pair, if just one of its rows flips
            by_row = costs - 1 + agree
            by_row = by_row.sum(axis=1) + np.bincount(partners.ravel(), by_row.ravel(), n_rows).astype(np.float32)
            direction = (by_row * code * (1 - np.tanh(z / (z.std() + 1e-9)) ** 2)) @ F
            change = F @ direction
            step = best_step(z, change, partners, costs)
            W[:, bit] += step * direction
            z += step * change
            code = signs(z)
            errors += (agree - code[:, None] * code[partners]) / 2
        losses.append(float(np.mean(errors**2)) / n_bits**2)
    return losses


def best_step(z: Floats, change: Floats, partners: Rows, costs: Floats) -> float:
    """The t ≥ 0 for which the signs of z + t · change cost least. A pair pays from its first flip to its second."""
    times = np.divide(-z, change, out=np.full(len(z), np.inf), where=z * change < 0)
    order = np.argsort(times)
    ranks = np.empty(len(z), np.intp)
    ranks[order] = np.arange(len(z))
    starts = costs * np.sign(ranks[partners] - ranks[:, None]).astype(np.float32)
    totals = np.cumsum((starts.sum(axis=1) - np.bincount(partners.ravel(), starts.ravel(), len(z)))[order])
    times = times[order]
    gaps = np.flatnonzero(np.isfinite(times[1:]) & (times[1:] > times[:-1] * (1 + 1e-5)))
    if not len(gaps) or totals[gaps].min() >= 0:
        return 0.0
    best = gaps[totals[gaps].argmin()]
    return float(times[best] + times[best + 1]) / 2
