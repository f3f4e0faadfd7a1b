import json
import zipfile

import numpy as np
import oracle
import pytest
from scipy import sparse

import dvcsh_pg as dv
from dvcsh_pg import bits
from dvcsh_pg.layers import ACTIVATIONS, Layer
from dvcsh_pg.model import model_file
from dvcsh_pg.model.encoder import weight_planes

X = oracle.labelled_vectors(40, 6)[0]


@pytest.fixture
def model():
    rng = np.random.default_rng(0)
    layers = [
        Layer((0,), unit=True),
        Layer((1,), rng.normal(size=(300, 6)), rng.normal(size=300), "relu"),
        Layer((2, 1), rng.normal(size=(12, 306)) / 20),
        Layer((3,), rng.normal(size=12), rng.normal(size=12)),
    ]
    return dv.Encoder(6, layers, projection=3, guide=4, guide_share=0.5, method="mine", supervised=True)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    change(header, arrays)
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def behaviour(model):
    return model.to_parts()[0], model.project(X).tolist(), model.queries(X)[1].tolist()


def test_a_query_worked_by_hand():
    model = dv.Encoder(4, [Layer((0,))], 1, weight_scale=3)
    query = [4, -2, 0, 4]  # its root mean square is 3, so the weights are its magnitudes
    assert bits.to_string(model.transform([query])[0], 4) == "1001"
    assert model.queries([query])[1].tolist() == [[4, 2, 0, 4]]
    assert model.query(query) == ("1001", "0000" + "0100" + "1001")
    codes = bits.pack([[1, 0, 0, 1], [1, 0, 1, 1], [0, 1, 1, 0]])
    assert model.distances([query], codes).tolist() == [[0, 0, 10]]
    assert model.distances([query], codes, weighted=False).tolist() == [[0, 1, 4]]


def test_open_exp_fades_when_no_logit_is_high():
    outputs = Layer((0,), activation="open_exp")([np.log(np.float32([[2, 2], [3e6, 4e6], [3e-6, 4e-6]]))])
    assert outputs == pytest.approx(np.array([[2 / 3, 2 / 3], [0.6, 0.8], [3e-6, 4e-6]]), rel=1e-5)


def test_a_short_guide_counts_for_little():
    layers = [Layer((0,)), Layer((0,), np.array([0.01, -0.01]))]
    weights = [dv.Encoder(2, layers, 1, guide=2, guide_slack=slack).queries([[1, 1]])[1].tolist() for slack in (0, 1)]
    assert weights == [[[4, 0]], [[3, 3]]]


def test_weights_stop_at_seven_and_at_zero():
    opposed = dv.Encoder(2, [Layer((0,)), Layer((0,), np.array([1, -9]))], 1, guide=2, weight_scale=99)
    assert opposed.queries([[1, 1]])[1].tolist() == [[7, 0]]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(activation):
    expected = {
        "identity": [-4, 0, 1],
        "relu": [0, 0, 1],
        "signed_sqrt": [-2, 0, 1],
        "exp": np.exp([-4, 0, 1]),
        "sigmoid": 1 / (1 + np.exp([4, 0, -1])),
        "sine": np.sin([-4, 0, 1]),
        "shifted_exp": np.exp([-5, -1, 0]),
        "open_exp": np.exp([-4, 0, 1]) / np.linalg.norm(np.exp([-4, 0, 1, 0])),
    }
    model = dv.Encoder(3, [Layer((0,), activation=activation)], 1)
    np.testing.assert_allclose(model.project([[-4, 0, 1]])[0], expected[activation], rtol=1e-6)
    assert np.isfinite(model.project([[-1e30, 0, 1e30]])).all()


def test_one_query_equals_its_row_of_a_batch(model):
    for query, code, weights in zip(X, *model.queries(X), strict=True):
        planes = "".join(oracle.bit_text(weights >> plane & 1) for plane in range(3))
        assert model.query(query) == (bits.to_string(code, 12), planes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", ["identity", "signed_sqrt"])
@pytest.mark.parametrize("class_bias", [0, -4, -200, 200])
@pytest.mark.parametrize("guide_size", [1, 0, 1e25])
def test_one_query_through_a_classifier_equals_its_row_of_a_batch(first, class_bias, guide_size):
    normal = np.random.default_rng(0).normal
    layers = [
        Layer((0,), activation=first, unit=True),
        Layer((1,), normal(size=(9, 6)), normal(size=9), "relu"),
        Layer((2,), normal(size=(4, 9)), normal(class_bias, size=4), "open_exp"),
        Layer((3, 1), normal(size=(21, 10)), normal(size=21)),
        Layer((3,), guide_size * normal(size=(21, 4)), guide_size * normal(size=21)),
    ]
    model = dv.Encoder(6, layers, projection=4, guide=5, guide_share=0.7, guide_slack=4)
    rows = X * np.resize(np.float32([1, 1, 0, 1e30, 1e-30]), (len(X), 1))
    codes, weights = model.queries(rows)
    for row, code, planes in zip(rows, codes, weight_planes(weights), strict=True):
        assert model.query(row) == (bits.to_string(code, 21), bits.to_string(planes, 63))


def test_distances_match_brute_force(model):
    rows, weights = model.project(X) > 0, model.queries(X)[1]
    expected = [oracle.hamming(row, rows, each).tolist() for row, each in zip(rows, weights, strict=True)]
    assert model.distances(X, model.transform(X)).tolist() == expected


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.float64, np.asfortranarray, sparse.coo_array, lambda X: X * 1e30, lambda X: X / 1e30]
)
def test_forms_of_input_give_the_same_codes(model, form):
    assert model.transform(form(X)).tolist() == model.transform(X).tolist()


def test_no_rows_and_zero_vectors(model):
    assert model.transform(X[:0]).shape == (0, 2)
    assert model.distances(X[:0], model.transform(X)).shape == (0, 40)
    assert dv.Encoder(2, [Layer((0,), unit=True)], 1).query([0, 0]) == ("00", "000000")


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
def test_a_value_that_is_not_finite_is_named_by_row(model, value):
    rows = np.ones((5000, 6))
    rows[4500, 2] = value
    with pytest.raises(dv.InputError, match=r"Row 4500 .* dimension 2"):
        model.transform(rows)
    with pytest.raises(dv.InputError, match="dimension 2"):
        model.query(rows[4500])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (X[:, :5], "6 dimensions, got 5"),
        (X[0], "2-D"),
        ([[0] * 6, [0] * 5, [0] * 6], "Row 1 has 5"),
        (X * 1j, "real numbers"),
        ([["a"] * 6], "real numbers"),
    ],
)
def test_bad_vectors_are_refused(model, rows, cause):
    with pytest.raises(dv.InputError, match=cause):
        model.transform(rows)


@pytest.mark.parametrize("weighted", [True, False])
def test_codes_of_another_width_are_refused(model, weighted):
    with pytest.raises(dv.InputError, match="12 bits"):
        model.distances(X, np.full((3, 2), 255, np.uint8), weighted)


def test_a_saved_model_comes_back_the_same(model, path):
    assert behaviour(dv.load(path)) == behaviour(model)


def test_saving_keeps_the_name_given(model, tmp_path):
    model.save(str(tmp_path / "model"))
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("target", ["missing/model.npz", "model.npz/model.npz", "folder"])
def test_a_failed_save_leaves_nothing(model, path, tmp_path, target):
    (tmp_path / "folder").mkdir()
    with pytest.raises(dv.InputError, match="Cannot write"):
        model.save(tmp_path / target)
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["folder", "model.npz"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(dv.InputError, match=r"No such file.*absent"):
        dv.load(tmp_path / "absent")


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, lambda header, _: header.update(format_version=model_file.FORMAT_VERSION + 1, model=None))
    with pytest.raises(dv.InputError, match=r"newer.*Upgrade"):
        dv.load(path)


def test_a_truncated_file_is_refused(path):
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 499), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(dv.InputError, match="damaged"):
            dv.load(path)


def test_a_changed_byte_never_gives_another_model(model, path):
    whole, expected, rng = path.read_bytes(), behaviour(model), np.random.default_rng(0)
    # The ends hold the description and the zip directory.
    for place in [*rng.integers(-600, 1000, 200), *rng.integers(0, len(whole), 50)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << int(rng.integers(8))
        path.write_bytes(damaged)
        try:
            loaded = dv.load(path)
        except dv.InputError:
            continue
        assert behaviour(loaded) == expected


def test_damage_that_shortens_an_array_is_noticed(tmp_path):
    path = tmp_path / "model.npz"
    dv.Encoder(1000, [Layer((0,), np.ones((8, 1000)))], 1).save(path)
    path.write_bytes(path.read_bytes().replace(b"<f4", b"<f2", 1))
    with pytest.raises(dv.InputError, match="checksum"):
        dv.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda header, arrays: arrays.pop("bias_2"),
        lambda header, arrays: arrays.update(bias_2=arrays["bias_2"][1:]),
        lambda header, arrays: arrays.update(bias_2=arrays["bias_2"] * np.nan),
        lambda header, arrays: arrays.update(bias_2=arrays["bias_2"].astype(object)),
        lambda header, arrays: arrays.update(bias_2=arrays["bias_2"] * 1j),
        lambda header, arrays: header.pop("model"),
        lambda header, arrays: header["model"].update(dimensions=7),
        lambda header, arrays: header["model"].update(projection=9),
        lambda header, arrays: header["model"].update(guide=2),
        lambda header, arrays: header["model"].update(weight_scale=10**400),
        lambda header, arrays: header["model"]["layers"][0].update(activation="tanh"),
        lambda header, arrays: header["model"]["layers"][0].update(inputs=[1]),
        lambda header, arrays: header["model"]["layers"].append({"inputs": [], "activation": "relu", "unit": False}),
    ],
)
def test_a_file_whose_parts_do_not_fit_is_refused(path, change):
    rewrite(path, change)
    with pytest.raises(dv.InputError, match=r"model\.npz"):
        dv.load(path)


def test_other_kinds_of_file_are_refused(tmp_path):
    np.savez(tmp_path / "data.npz", X=X)
    np.save(tmp_path / "array.npy", X)
    with zipfile.ZipFile(tmp_path / "text.zip", "w") as archive:
        archive.writestr("header", "text")
    for path in tmp_path.iterdir():
        with pytest.raises(dv.InputError, match="not a dvcsh_pg model"):
            dv.load(path)


def test_the_size_limit_counts_unpacked_bytes(path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 100_000)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding.npy", bytes(100_000))
    assert path.stat().st_size < 100_000
    with pytest.raises(dv.InputError, match="limit is 100,000"):
        dv.load(path)


def test_a_model_too_large_to_load_is_not_saved(model, path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(dv.InputError, match="limit is 1,000"):
        model.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_a_small_file_cannot_describe_layers_that_fill_the_memory(path):
    doubling = [{"inputs": [last, last], "activation": "identity", "unit": False} for last in range(4, 44)]
    rewrite(path, lambda header, _: header["model"]["layers"].extend(doubling))
    with pytest.raises(dv.InputError, match=r"model\.npz"):
        dv.load(path)
