"""What only SQL has: the shared distances, and encoding in the database."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from search_checks import seeded

import dvcsh_pg as dv
from dvcsh_pg.layers import ACTIVATIONS, Layer


@pytest.fixture
def shared(site):
    site.db.install()
    return site.db


def as_text(vector, brackets="[]"):
    return brackets[0] + ",".join(map(str, vector)) + brackets[1]


def can_encode(site, index):
    """Without pgvector 0.7, the database has to say that it cannot."""
    if not site.can_encode:
        for function in ("encode", "search"):
            with pytest.raises(dv.Error, match=r"needs pgvector 0\.7.*search_code"):
                site.db.execute(f"SELECT {index.name}.{function}($1)", as_text(index.X[0]))
    return site.can_encode


def test_weights_tell_apart_codes_at_equal_hamming_distance(shared):
    call = "SELECT dvcsh.hamming(B'1010', $1), dvcsh.weighted_hamming(B'1010', $1, ARRAY[0.5, 0.125, 0.25, 0.125])"
    assert shared.execute(call, "1111") == [(2, 0.25)]
    assert shared.execute(call, "0000") == [(2, 0.75)]
    assert shared.execute(call, None) == [(None, None)]


@seeded
@given(n_bits=st.integers(1, 600), seed=st.integers(0, 99))
def test_shared_distances_match_brute_force(shared, n_bits, seed):
    rows, weights = oracle.uniform_codes(2, n_bits, seed), np.random.default_rng(seed).random(n_bits)
    call = "SELECT dvcsh.hamming($1, $2), dvcsh.weighted_hamming($1, $2, $3)"
    [found] = shared.execute(call, *map(oracle.bit_text, rows), as_text(weights, "{}"))
    assert found == pytest.approx((oracle.hamming(rows[0], rows)[1], oracle.hamming(rows[0], rows, weights)[1]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("hamming('101', '1010')", "3 bits with one of 4"),
        ("weighted_hamming('1010', '101', '{1,1,1,1}')", "4 bits with one of 3"),
        ("weighted_hamming('10', '10', '{1}')", "as many weights, not 1"),
        ("weighted_hamming('10', '10', '{1,1,1}')", "as many weights, not 3"),
        ("weighted_hamming('10', '10', '{1,NULL}')", "weight 2"),
        ("weighted_hamming('10', '10', '{NaN,1}')", "weight 1"),
    ],
)
def test_shared_distances_refuse_what_does_not_fit(shared, call, cause):
    with pytest.raises(dv.InputError, match=cause):
        shared.execute(f"SELECT dvcsh.{call}")


def test_the_codes_view_holds_the_models_codes(learned):
    values = learned.model.project(learned.X)
    assert (learned.rows == (values > 0))[np.abs(values) > 1e-5].all()
    declared = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = $1::regclass ORDER BY attnum"
    assert learned.db.execute(declared, f"{learned.name}.codes") == [("bigint",), ("bit(64)",)]


def check_encoding(site, model):
    X = oracle.labelled_vectors(24, model.dimensions)[0]
    X[1] = 0
    X[2] *= 300  # past where exponents are clipped
    index = site.of_vectors(X, model=model)
    if not can_encode(site, index):
        return
    for query, expected in zip(X, model.distances(X, model.transform(X)), strict=True):
        [(code,)] = site.db.execute(f"SELECT {index.name}.encode($1)::text", as_text(query))
        assert code == model.query(query)[0]
        call = f"SELECT * FROM {index.name}.search($1, 24, rerank => false)"
        assert site.db.execute(call, as_text(query)) == oracle.ranked(expected)


@pytest.mark.pgvector
@pytest.mark.parametrize("rank", [0, 1, 2])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.partly_long
def test_sql_encodes_and_weighs_as_numpy_does(site, activation, rank):
    normal = np.random.default_rng(rank).normal
    weights, bias = (normal(size=(6,) * rank), normal(size=6)) if rank else (None, None)
    layers = [
        Layer((0,), weights, bias, activation),
        Layer((0,), weights, bias, activation, unit=True),
        Layer((1, 2), normal(size=(21, 12)), normal(size=21)),
        Layer((2, 0), normal(size=(21, 12))),
    ]
    check_encoding(site, dv.Encoder(6, layers, projection=3, guide=4, guide_share=0.7))


@pytest.mark.pgvector
@pytest.mark.parametrize(("first", "unit"), [("identity", True), ("signed_sqrt", True), ("identity", False)])
@pytest.mark.parametrize(
    ("shape", "bias"),
    [
        *[(shape, 0) for shape in ("linear", "hidden", "sigmoid")],
        *[(shape, bias) for shape in ("open_exp", "shifted_exp") for bias in (-2, -60, 60)],
    ],
)
@pytest.mark.partly_long
def test_sql_runs_the_default_learners_shapes_as_numpy_does(site, first, unit, shape, bias):
    """Models of format 1 have shifted_exp where later ones have open_exp."""
    normal = np.random.default_rng(0).normal
    layers = [
        Layer((0,), activation=first, unit=unit),
        Layer((1,), normal(size=(9, 6)), normal(size=9), "identity" if shape == "linear" else "relu"),
    ]
    if shape == "hidden":
        layers.append(Layer((2, 1), normal(size=(21, 15)), normal(size=21)))
    if shape in ("linear", "hidden"):
        return check_encoding(site, dv.Encoder(6, layers, projection=len(layers)))
    layers += [
        Layer((2,), normal(size=(4, 9)), normal(bias, size=4), shape, unit=shape == "shifted_exp"),
        Layer((3, 1), normal(size=(21, 10)), normal(size=21)),
        Layer((3,), normal(size=(21, 4)), normal(size=21)),
    ]
    slack = 0 if shape == "shifted_exp" else 4
    check_encoding(site, dv.Encoder(6, layers, projection=4, guide=5, guide_share=0.7, guide_slack=slack))


@pytest.mark.parametrize("weight_scale", [0, 3, 9])
@pytest.mark.partly_long
def test_sql_weighs_without_a_guide(site, weight_scale):
    check_encoding(site, dv.Encoder(13, [Layer((0,))], 1, weight_scale=weight_scale))


def test_sql_search_takes_every_form_of_vector(site, learned):
    if not can_encode(site, learned):
        return
    query = learned.Q[0].astype(np.float16).astype(float)
    forms = [("", "[]"), ("", "{}"), ("::real[]", "{}"), ("::float8[]", "{}"), ("::numeric[]", "{}")]
    for cast, brackets in [*forms, ("::vector", "[]"), ("::halfvec", "[]")]:
        text = as_text(query, brackets)
        call = f"SELECT * FROM {learned.name}.search($1{cast}, $2, filter => $3, exact => $4)"
        assert site.db.execute(call, text, "5", "{}", "false") == learned.index.search(query, 5)
        assert site.db.execute(f"SELECT {learned.name}.encode($1{cast})", text) == [(learned.model.query(query)[0],)]
        assert site.db.execute(f"SELECT * FROM {learned.name}.search(NULL{cast})") == []


def test_sql_search_takes_text_that_pgvector_would_refuse(site, learned):
    if can_encode(site, learned):
        quoted = as_text([f'"{value}"' for value in learned.Q[0]])
        assert site.db.execute(f"SELECT * FROM {learned.name}.search($1)", quoted) == learned.index.search(learned.Q[0])


def test_sql_search_many_numbers_its_queries(site, learned):
    if can_encode(site, learned):
        texts = [as_text(learned.Q[0]), None, as_text(learned.Q[1])]
        expected = [(place, *hit) for place, row in ((1, 0), (3, 1)) for hit in learned.index.search(learned.Q[row], 3)]
        assert site.db.execute(f"SELECT * FROM {learned.name}.search_many($1, 3)", texts) == expected


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([1] * 15, "16 dimensions, got 15"),
        (["NaN"] * 16, "NaN"),
        (["Infinity"] * 16, "infinit"),
        (["NULL"] * 16, "null"),
    ],
)
def test_sql_refuses_bad_vectors(site, values, cause):
    learned = site.labelled
    code, weights = learned.model.query(learned.Q[0])
    calls = [f"search_code('{code}', '{weights}', rerank => true, vector => $1)"]
    for call in calls + (["search($1)", "search($1::real[])", "encode($1)"] if site.can_encode else []):
        with pytest.raises(dv.InputError, match=cause):
            site.db.execute(f"SELECT * FROM {learned.name}.{call}", as_text(values, "{}"))


def test_search_code_checks_its_arguments(learned):
    code, weights = learned.model.query(learned.Q[0])

    def search_code(*arguments, options=""):
        return learned.db.execute(f"SELECT * FROM {learned.name}.search_code($1, $2, 5{options})", *arguments)

    expected, generation = learned.index.search(learned.Q[0], 5, rerank=False), learned.index.status().generation
    assert search_code(code, weights, options=f", generation => {generation}") == expected
    assert search_code(code, None) == learned.knn(code, 5)
    assert search_code(None, None) == search_code(code, weights, options=", generation => 0, quiet => true") == []
    for arguments, options, cause in [
        ((code[1:], weights), "", "64 bits, got 63"),
        ((code, weights + "0"), "", "192 bits, got 193"),
        ((code, weights), ", rerank => true", "vector"),
        ((code, weights), ", after_id => 1", "after_distance"),
        ((code, weights), ", generation => 0", "generation 0"),
    ]:
        with pytest.raises(dv.Error, match=cause):
            search_code(*arguments, options=options)
