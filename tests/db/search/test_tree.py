"""The tree of cells, made as deep on a few rows as it is on millions."""

import numpy as np
import oracle
import pytest
from oracle import hamming, ranked

from dvcsh_pg.db.layouts import tree

pytestmark = pytest.mark.usefixtures("brief_calibration")
LEVELS = {1: 64, 2: 5, 3: 3}


@pytest.fixture(params=LEVELS)
def levels(request, monkeypatch):
    monkeypatch.setattr(tree, "_MAX_FANOUT", LEVELS[request.param])
    return request.param


def shape(index):
    return index.db.execute(f"SELECT levels, cells FROM {index.name}.generations WHERE state = 'current'")[0]


@pytest.mark.partly_long(runs=2)
def test_exact_search_also_finds_rows_that_came_later_and_lie_far_from_every_cell(site, levels):
    rng = np.random.default_rng(0)
    built = oracle.clustered_codes(5000, 70)
    later = np.vstack([oracle.clustered_codes(300, 70, seed=1), [oracle.flipped(row, 9, rng) for row in built[:300]]])
    index, rows = site.of_codes(built), np.vstack([built, later])
    assert shape(index)[0] == levels
    site.db.execute(
        f"INSERT INTO {index.table} (id, code) "
        "SELECT 4999 + n, code FROM unnest($1::varbit[]) WITH ORDINALITY AS r (code, n)",
        list(map(oracle.bit_text, later)),
    )
    assert index.index.verify().ok
    for row in rng.permutation(len(rows))[:20].tolist() + list(range(5000, 5600, 30)):
        query = oracle.flipped(rows[row], row % 12, rng)
        distances, text = hamming(query, rows), oracle.bit_text(query)
        assert index.knn(text, 1 + row % 150) == ranked(distances, 1 + row % 150)
        assert index.within(text, row % 25) == ranked(distances, radius=row % 25)


@pytest.mark.long
def test_a_stored_row_finds_itself_and_enough_probes_read_everything(site, levels):
    X, y = oracle.labelled_vectors(5200, spread=1.5)
    built = site.of_vectors(X[:5000], y[:5000], labels="label", model="itq", n_bits=16)
    index = built.index
    site.db.ingest(built.table, X[5000:], ids=range(5000, 5200))
    index.sync()
    for probes in (None, 1, 9, 20, 40):
        assert {hits[0].distance for hits in index.search_many(X[::7], 1, probes=probes)} == {0}
    assert index.search(X[0], 300, probes=index.status().cells) == index.search(X[0], 300, exact=True)
    assert len(index.search(X[0], 6000)) == 5200


@pytest.mark.parametrize("n_bits", [5, 64, 200])
@pytest.mark.partly_long
def test_nearest_leaves_match_a_plain_descent(levels, n_bits):
    rows = oracle.clustered_codes(3000, n_bits, noise=0.15)
    fitted = tree.Tree.fit(np.packbits(rows, axis=1), 90)
    centres = np.unpackbits(fitted.centres, axis=1, count=n_bits)
    for probes in (1, 6, 9, 40):
        for row, found in zip(rows[:30], fitted.nearest(np.packbits(rows[:30], axis=1), probes), strict=True):
            nodes = [tree.ROOT]
            for count in [tree.beam(probes, fitted.leaves)] * (levels - 1) + [probes]:
                nodes = [node for node, _ in ranked(hamming(row, centres), count, keep=np.isin(fitted.parents, nodes))]
            assert tree.node_of(found[found != tree.NO_NODE]).tolist() == nodes


@pytest.mark.partly_long(runs=1)
def test_the_plain_search_finds_what_the_general_one_does(site, levels):
    X, y = oracle.labelled_vectors(5100)
    index = site.of_vectors(X[:5000], y[:5000], labels="label", model="itq", n_bits=64).index
    site.db.execute(
        f"UPDATE {index.name}.generations SET probes[1:4] = '{{3, 9, 32, 1}}', "
        "reaches = array_fill(NULL::real, '{11}'), slacks = array_fill(NULL::integer, '{11}')"
    )
    for k, probes in ((1, 3), (10, 3), (11, 9), (30, 9), (100, 32), (300, 1)):
        # Any choice of `rerank` takes a search the general way.
        general = index.search_many(X[5000:], k, probes=probes, rerank=False)
        assert index.search_many(X[5000:], k) == general
        assert index.search_many(X[5000:], k, probes=probes) == general
    for probes in (1, 8, 9, 33):
        general = index.search_many(X[5000:], 10, probes=probes, rerank=False)
        assert index.search_many(X[5000:], 10, probes=probes) == general
