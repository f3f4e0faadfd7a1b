"""Corrects clusters of paired rows, by belief propagation in a block model (Decelle et al. 2011).

Averaging lets a wrong partner drag a row along. Here each pair is a witness that may be lying, and each row's own
vector is one more.
"""

import numpy as np
from scipy import sparse

from ..vectors import Floats
from .classifier import probabilities
from .links import Links, Mask, Rows
from .pair_clusters import class_logits

_MOST_PAIRS = 60_000
_ROUNDS = 7
# A row keeps only its likeliest clusters in mind, so that the cost does not grow with their number.
_CANDIDATES = 6
# The chance that a pair of the usual weight is right.
_RELIABILITY = 0.9
# A row's vector counts for less than in a classifier, since the clusters were fitted to that same vector.
_SHARPNESS = 0.25
# The chance that a row's vector says nothing about its class.
_STRAY = 0.05
# A row that is less sure of its cluster than this gets none, unless over this share of the rows would.
_SURE, _MOST_UNSURE = 0.8, 0.2
# Two clusters are one if they have this share of the pairs between them that two random halves of a class would have.
_MERGING_SHARE = 0.05
# A cluster is a crumb if it has fewer rows than this, and less than this share of those in a usual row's cluster.
_CRUMB_ROWS, _CRUMB_SHARE = 25, 0.15


def refined(Z: Floats, links: Links, clusters: Rows, rng: np.random.Generator) -> tuple[Rows, Mask]:
    """Better `clusters` for the rows `Z`, and which rows are sure of theirs. Clusters are merged, but never split."""
    links = links.must.at_most(_MOST_PAIRS, rng) + links.cannot.at_most(_MOST_PAIRS // 2, rng)
    clusters = _merged(links, _propagated(Z, links, clusters, np.ones(len(Z), bool))[0])
    # A few rows that are paired only among themselves would keep a cluster of their own for ever.
    sizes = np.bincount(clusters)[clusters]
    clusters, chances = _propagated(
        Z, links, clusters, sizes >= min(_CRUMB_ROWS, _CRUMB_SHARE * float(np.median(sizes)))
    )
    return clusters, chances >= min(_SURE, float(np.quantile(chances, _MOST_UNSURE)))


def _propagated(Z: Floats, links: Links, clusters: Rows, is_placed: Mask) -> tuple[Rows, Floats]:
    """Each row's likeliest cluster, and its chance. Only the rows that `is_placed` marks start in their `clusters`."""
    count = int(clusters.max()) + 1
    # Each pair carries a message in both directions, and rolling by half gives the opposite one.
    senders, receivers = np.concatenate([links.pairs, links.pairs[:, ::-1]]).T
    weights = np.tile(links.weights, 2)[:, None]
    trust = _RELIABILITY * np.minimum(np.abs(weights), 1)
    candidates, beliefs = clusters[:, None], is_placed[:, None].astype(np.float32)
    messages = beliefs[senders] / 2
    for _ in range(_ROUNDS):
        starts = np.arange(len(Z) + 1) * beliefs.shape[1]
        members = sparse.csr_array((beliefs.ravel(), candidates.ravel(), starts), (len(Z), count))
        named, shares = candidates[senders], (members.sum(axis=0) + 0.01) / len(Z)
        evidence = np.log1p(messages * trust * np.where(weights > 0, 1 / (1 - trust) / shares[named], -1))
        logits = np.log((1 - _STRAY) * probabilities(class_logits(Z, members, Z, _SHARPNESS)) + _STRAY * shares)
        np.add.at(logits.reshape(-1), (count * receivers[:, None] + named).ravel(), evidence.ravel())
        candidates = np.argpartition(logits, -min(_CANDIDATES, count), axis=1)[:, -_CANDIDATES:].copy()
        logits = np.take_along_axis(logits, candidates, axis=1)
        beliefs = probabilities(logits)
        # A row does not tell its partner what it has heard from that partner.
        heard = candidates[senders, :, None] == np.roll(named, len(links), axis=0)[:, None]
        messages = probabilities(logits[senders] - (heard * np.roll(evidence, len(links), axis=0)[:, None]).sum(axis=2))
    return candidates[np.arange(len(Z)), beliefs.argmax(axis=1)], beliefs.max(axis=1)


def _merged(links: Links, clusters: Rows) -> Rows:
    """Joins the two clusters with the most must-links between them for their size, for as long as those are many."""
    targets = np.arange(clusters.max() + 1)
    flows = np.zeros((len(targets), len(targets)))
    np.add.at(flows, tuple(clusters[links.must.pairs].T), np.minimum(links.must.weights, 1))
    flows += flows.T
    while True:
        degrees = flows.sum(axis=1) + 1e-9
        products = degrees * degrees[:, None]
        # Wrong pairs and chance explain some of the flow.
        surplus = flows - np.sqrt(flows) - 2 * (1 - _RELIABILITY) * products / degrees.sum()
        shares = surplus * (degrees + degrees[:, None]) / products
        np.fill_diagonal(shares, 0)
        kept, gone = divmod(int(shares.argmax()), len(targets))
        if shares[kept, gone] < _MERGING_SHARE:
            return np.unique(targets[clusters], return_inverse=True)[1]
        for side in (flows, flows.T):
            side[kept] += side[gone]
            side[gone] = 0
        targets[targets == gone] = kept
