"""Brute-force answers to compare searches with, and seeded data to search.

Codes are 0/1 arrays here, one value a bit, so that nothing depends on the package's own packing or distances.
A row's key is its position, unless `ids` is given.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components


def hamming(query, rows, weights=1):
    return ((rows != query) * np.asarray(weights)).sum(axis=1)


def true_distances(query, X, metric):
    query, X = np.asarray(query, float), np.asarray(X, float)
    if metric == "l2":
        return np.linalg.norm(X - query, axis=1)
    if metric == "ip":
        return -X @ query
    return 1 - X @ query / np.linalg.norm(X, axis=1) / np.linalg.norm(query)


def ranked(distances, k=None, *, radius=np.inf, keep=True, ids=None):
    """The first `k` of (key, distance), by distance and then key, of the rows in `radius` that the mask `keep` has."""
    places = np.flatnonzero((distances <= radius) & keep)
    keys = places.tolist() if ids is None else [ids[place] for place in places]
    return [(key, distance) for distance, key in sorted(zip(distances[places].tolist(), keys, strict=True))[:k]]


def recall(hits, best):
    """The share of `best` that `hits` matches. Any row tied with the last of `best` counts."""
    return sum(distance <= best[-1][1] for _, distance in hits) / len(best)


def near_pairs(rows, radius):
    """Each (key, higher key, distance) within `radius`, in order."""
    return [
        (key, other, distance)
        for key, row in enumerate(rows)
        for other, distance in sorted(ranked(hamming(row, rows), radius=radius))
        if key < other
    ]


def near_groups(rows, radius):
    """The keys that chains of near pairs connect, in order."""
    return _groups(np.array([hamming(row, rows) <= radius for row in rows]))


def pairs_between(rows, radius, first, second):
    """Each (key, other key, distance) within `radius` from one mask of rows to another, once, and their groups."""
    distances = np.array([hamming(row, rows) for row in rows])
    near = (distances <= radius) & np.outer(first, second) & ~np.eye(len(rows), dtype=bool)
    near &= ~np.tril(near.T)
    return [(key, other, distances[key, other]) for key, other in np.argwhere(near).tolist()], _groups(near)


def _groups(links):
    _, group_of = connected_components(links)
    return sorted(np.flatnonzero(group_of == group).tolist() for group in np.flatnonzero(np.bincount(group_of) > 1))


def bit_text(row):
    return "".join(map(str, np.asarray(row, int).tolist()))


def bit_row(text):
    return np.array(list(text), np.uint8)


def flipped(row, count, rng):
    """`row` with exactly `count` of its bits changed."""
    return row ^ (rng.permutation(len(row)) < count)


def uniform_codes(rows, n_bits, seed=0):
    return np.random.default_rng(seed).integers(0, 2, (rows, n_bits), np.uint8)


def clustered_codes(rows, n_bits, seed=0, clusters=20, noise=0.05):
    rng = np.random.default_rng([seed, 1])
    return uniform_codes(clusters, n_bits, seed)[rng.integers(0, clusters, rows)] ^ (rng.random((rows, n_bits)) < noise)


def labelled_vectors(rows, dimensions=16, classes=8, seed=0, spread=0.6):
    """float32 vectors around one centre a class, and their classes."""
    rng = np.random.default_rng(seed)
    centres, y = rng.normal(size=(classes, dimensions)), rng.integers(0, classes, rows)
    return (centres[y] + spread * rng.normal(size=(rows, dimensions))).astype(np.float32), y


# The share of the rows, a factor on each, and what is added to one of its coordinates.
SPOILERS = {
    "one huge": (0, 1e5, 0),
    "huge": (0.03, 1e5, 0),
    "large": (0.03, 10, 0),
    "vast": (0.03, 1e30, 0),
    "tiny": (0.03, 1e-5, 0),
    "spikes": (0.03, 1, -1e6),
}


def spoiled(X, spoiler):
    """`X` with its first rows turned into outliers."""
    share, factor, spike = SPOILERS[spoiler]
    X, count = X.astype(np.float32), max(1, round(share * len(X)))
    X[:count] *= factor
    X[:count, 3] += spike
    return X


def pgvector_version(db):
    """As a tuple, empty without pgvector. From (0, 7) there is halfvec, and the database can encode."""
    rows = db.execute("SELECT string_to_array(extversion, '.')::int[] FROM pg_extension WHERE extname = 'vector'")
    return tuple(rows[0][0]) if rows else ()
