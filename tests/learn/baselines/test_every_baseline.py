"""What all the published methods have in common."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits

import dvcsh_pg as dv
from dvcsh_pg.evaluate import Task, standard_split

X, y = load_digits(return_X_y=True)
TASK = Task(X, y, standard_split(900, 100, 199))
SUPERVISED = ["rbm", "ssh", "ssh-nonorthogonal", "mlh", "ksh", "fasth", "ndh", "bsh"]
UNSUPERVISED = ["klsh", "spectral", "agh", "semantic"]
METHODS = [*SUPERVISED, *UNSUPERVISED, "bre"]


@cache
def fitted(method):
    return TASK.fit(dv.METHODS[method](16, random_state=0))


def score(model):
    return TASK.score(model, weighted=False).map


@pytest.mark.parametrize("method", METHODS)
def test_search_quality(method):
    assert score(fitted(method)) > (0.3 if method in UNSUPERVISED else score(fitted("lsh")) + 0.05)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_gives_the_same_codes_row_by_row(method, tmp_path):
    fitted(method).save(tmp_path / "model.npz")
    loaded = dv.load(tmp_path / "model.npz")
    expected = [dv.bits.to_string(code, 16) for code in fitted(method).transform(X[-9:])]
    assert [loaded.query(row)[0] for row in X[-9:]] == expected
    assert (loaded.method, loaded.supervised) == (method, method not in UNSUPERVISED)
    assert loaded.keeps_training_rows == (method in ("klsh", "agh", "bre", "ksh"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.partly_long(runs=3)
def test_odd_data(method):
    for rows, labels, n_bits in [
        (X[:20], y[:20], 130),
        (X[:40, 20:21], y[:40], 13),
        (X[:30], [0] * 30, 1),
        (X[:30], np.arange(30), 8),
        (X[:1], [0], 8),
        (np.ones((30, 4)), y[:30], 8),
        (np.zeros((30, 4)), y[:30], 8),
        (X[:30] * 1e30, [*y[:20], *[None] * 10], 8),
        (sparse.csr_array(X[:40]), [{label, label // 2} for label in y[:40]], 8),
    ]:
        model = dv.METHODS[method](n_bits, random_state=0).fit(rows, labels)
        codes = model.transform(rows)
        assert codes.shape == (len(labels), (n_bits + 7) // 8)
        assert not model.distances(rows, codes).diagonal().any()
    assert np.array_equal(clone(model).fit(rows, labels).transform(rows), codes)


@pytest.mark.parametrize("method", SUPERVISED)
def test_supervised_methods_refuse_to_learn_without_labels(method):
    with pytest.raises(dv.InputError, match="needs labels"):
        dv.METHODS[method](8).fit(X)


def test_tuning_ignores_the_labels_of_an_unsupervised_method():
    with_labels, without = (dv.METHODS["spectral"](8, random_state=0).fit(X, labels) for labels in (y, None))
    assert np.array_equal(with_labels.transform(X), without.transform(X))


def test_tuning_leaves_the_middle_setting_for_a_better_one():
    class Untuned(dv.METHODS["ssh"]):
        choices = {"eta": (100,)}  # noqa: RUF012

    class Tuned(dv.METHODS["ssh"]):
        choices = {"eta": (0.01, 100, 1000)}  # noqa: RUF012

    task = Task(X, y, standard_split(len(X), 100, 800))
    tuned, untuned = (task.fit(method(6, random_state=0)) for method in (Tuned, Untuned))
    assert tuned.settings_ == {"eta": 0.01}
    assert task.score(tuned).map > task.score(untuned).map
