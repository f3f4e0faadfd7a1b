import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline

import dvcsh_pg as dv
from dvcsh_pg.evaluate import ClassifierRanking, FloatSearch, Split, Task, standard_split
from dvcsh_pg.evaluate import task as task_module

X, y = (part[:700] for part in load_digits(return_X_y=True))
SPLIT = standard_split(700, 40, 300, shuffle=0)
TASK = Task(X, y, SPLIT)
ITQ = dv.METHODS["itq"](n_bits=12, random_state=0)


def test_scores_match_brute_force_on_overlapping_labels(monkeypatch):
    monkeypatch.setattr(task_module, "_BLOCK_DISTANCES", 1000)
    rng = np.random.default_rng(0)
    rows, labels, distances = rng.normal(size=(230, 6)), rng.random((230, 5)) < 0.3, rng.random((30, 200))
    scores = Task(rows, labels, standard_split(230, 30, 0), ks=[25]).score_distances(distances)

    kept = labels[:30].any(axis=1)
    relevant, distances = (labels[:30] @ labels[30:].T)[kept], distances[kept]
    cosine, top = cdist(rows[:30], rows[30:], "cosine")[kept], np.argsort(distances)[:, :25]

    def recall(truth):
        return np.mean([np.isin(nearest, found) for nearest, found in zip(np.argsort(truth)[:, :10], top, strict=True)])

    assert scores.n_queries == kept.sum() < 30
    assert scores.map == pytest.approx(average_precision_score(relevant, -distances, average="samples"))
    assert scores.precision == pytest.approx({25: np.take_along_axis(relevant, top, axis=1).mean()})
    assert scores.neighbor_recall == pytest.approx({25: recall(cosine)})
    assert scores.class_neighbor_recall == pytest.approx({25: recall(np.where(relevant, cosine, 9))})
    assert scores.radius_precision is None
    assert json.loads(json.dumps(asdict(scores)))["map"] == scores.map


def test_the_order_of_the_rows_changes_nothing():
    by_class = Task(X, y, Split(SPLIT.queries, SPLIT.train, SPLIT.database[np.argsort(y[SPLIT.database])]))
    model = TASK.fit(dv.METHODS["lsh"](n_bits=3, random_state=0))
    first, second = by_class.score(model), TASK.score(model)
    assert (first.map, first.precision, first.precision_recall) == (
        second.map,
        second.precision,
        second.precision_recall,
    )


def test_radius_precision_includes_the_radius_and_counts_an_empty_ball_as_zero():
    task = Task(None, list("aaaba"), standard_split(5, 2, 0))
    codes = np.array([[0b0], [0b11111000], [0b11], [0b1], [0b111]], np.uint8)
    assert task.score_codes(codes[:2], codes[2:]).radius_precision == (1 / 2 + 0) / 2


@pytest.mark.parametrize(
    "form", [lambda z: z, lambda z: z > 0, lambda z: np.where(z > 0, 1, -1), lambda z: (z > 0).astype(np.uint8)]
)
def test_every_form_of_code_scores_alike(form):
    model = TASK.fit(ITQ)
    codes = [form(model.encoder_.project(X[rows])) for rows in (SPLIT.queries, SPLIT.database)]
    assert TASK.score_codes(*codes) == TASK.score(model, weighted=False)


def test_weighted_scores_rank_as_search_does():
    model = TASK.fit(ITQ)
    expected = TASK.score_distances(model.distances(X[SPLIT.queries], model.transform(X[SPLIT.database]))).map
    assert TASK.score(model).map == TASK.score(model.encoder_).map == expected != TASK.score(model, False).map


def test_a_foreign_estimator_is_scored_by_the_signs_of_its_output():
    model = TASK.fit(PCA(8))
    assert TASK.score(model) == TASK.score_codes(*(model.transform(X[rows]) > 0 for rows in SPLIT[::2]))


def test_a_pipeline_keeps_the_weights_of_its_last_step():
    model = TASK.fit(make_pipeline(PCA(20), ITQ))
    assert TASK.score(model).map == pytest.approx(Task(model[0].transform(X), y, SPLIT).score(model[1]).map)


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (pd.DataFrame(X, index=np.arange(700)[::-1]), pd.Series(y, index=np.arange(700)[::-1]).astype(str)),
        (sparse.coo_matrix(X), sparse.coo_array(np.eye(10)[y])),
        (X.tolist(), [{label} for label in y]),
    ],
)
@pytest.mark.parametrize("estimator", [ITQ, FloatSearch()])
def test_data_frames_sparse_matrices_and_lists(rows, labels, estimator):
    task = Task(rows, labels, SPLIT)
    assert task.score(task.fit(estimator)).map == pytest.approx(TASK.score(TASK.fit(estimator)).map, abs=1e-4)


def test_float_search_finds_every_true_neighbour_and_a_classifier_more_of_the_class():
    exact, by_class = (TASK.score(TASK.fit(model)) for model in (FloatSearch(), ClassifierRanking(random_state=0)))
    assert exact.neighbor_recall[10] == pytest.approx(1)
    assert by_class.map > exact.map + 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TASK.score_codes(np.ones((39, 8)), np.ones((360, 8))), "40 query codes"),
        (lambda: TASK.score_codes(np.ones((40, 7)), np.ones((360, 8))), "7 columns"),
        (lambda: TASK.score_codes(np.full((40, 8), 200), np.ones((360, 8))), "no bit"),
        (lambda: TASK.score_distances(np.ones((360, 40))), "shape"),
        (lambda: TASK.score_distances(np.full((40, 360), np.nan)), "query 0 hold NaN"),
        (lambda: Task(None, y, SPLIT).fit(ITQ), "no vectors"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(dv.InputError, match=message):
        call()


def test_each_querys_average_precision_is_given():
    task = Task(None, [0, 0, 0, 0, 1, 0, 1], standard_split(7, 3, 2))
    # The one right row comes first for two queries and second for the third.
    assert task.score_distances([[0, 1], [0, 1], [1, 0]]).average_precisions == [1, 1, 0.5]
