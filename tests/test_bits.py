import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imagehash import ImageHash
from pgvector.utils import Bit

import dvcsh_pg as dv
from dvcsh_pg import bits

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
BYTE = np.zeros(1, np.uint8)


def test_the_first_bit_is_the_highest():
    assert bits.pack([1, 0, 0, 0, 0, 0, 1, 0, 1]).tolist() == [0b10000010, 0b10000000]


@seeded
@given(st.text("01", min_size=1, max_size=130))
def test_every_form_of_a_code_means_the_same(text):
    n_bits, row = len(text), oracle.bit_row(text)
    code = bits.pack(row)
    assert bits.unpack(code, n_bits).tolist() == row.tolist()
    assert bits.to_string(code, n_bits) == text
    assert bits.to_int(code, n_bits) == int(text, 2)
    forms = [text, code, code[None], code.tobytes(), bytearray(code), memoryview(code.tobytes())]
    signs = 2 * row.astype(np.int8) - 1
    unpacked = [row.astype(bool).tolist(), row.tolist(), signs, signs / 1, ImageHash(row.astype(bool)[None]), Bit(text)]
    for form in unpacked:
        assert (bits.to_string(form), bits.to_int(form)) == (text, int(text, 2))
        assert bits.pack([form, form]).tolist() == [code.tolist()] * 2
        assert bits.hamming(form, [form, -signs]).tolist() == [[0, n_bits]]
    forms += [*unpacked, row.astype(np.uint8)]
    if n_bits <= 64:
        forms += [int(text, 2), np.uint64(int(text, 2))]
    if n_bits % 4 == 0:
        digits = f"{int(text, 2):0{n_bits // 4}x}"
        assert bits.to_hex(code, n_bits) == digits
        forms += [digits, digits.upper()]
    for form in forms:
        assert bits.as_code(form, n_bits, hexadecimal=True).tolist() == code.tolist()


def test_the_length_of_uint8_values_tells_whether_they_are_packed():
    values = np.array([0, 1, 1, 0, 0, 0, 0, 1], np.uint8)
    assert bits.to_hex(bits.as_code(values, 8)) == "61"
    assert bits.to_hex(bits.as_code(values, 64)) == "0001010000000001"


@pytest.mark.parametrize(
    ("number", "digits"),
    [
        (0, "0000000000000000"),
        (2**63 - 1, "7fffffffffffffff"),
        (2**63, "8000000000000000"),
        (-(2**63), "8000000000000000"),
        (2**64 - 1, "ffffffffffffffff"),
        (-1, "ffffffffffffffff"),
        (np.int64(-2), "fffffffffffffffe"),
    ],
)
def test_integers_keep_all_64_bits(number, digits):
    assert bits.to_hex(bits.from_int(number)) == digits


@pytest.mark.parametrize(
    ("code", "n_bits"),
    [
        ("0" * 63, 64),
        ("0" * 65, 64),
        ("0" * 16, 64),
        ("012", 3),
        ("01\n", 3),
        (bytes(7), 64),
        (bytes(9), 64),
        (b"\x00\x01", 12),
        (2**64, 64),
        (-(2**63) - 1, 64),
        (4096, 12),
        (-1, 12),
        (1, 65),
        (True, 8),
        (1.0, 8),
        (None, 8),
        (np.full(8, 2, np.uint8), 8),
        (bytes(8), 8),
        ([0, 1] * 4, 64),
        (np.ones(8, bool), 64),
        ([True] * 12, 16),
        ([-1, 0, 1], 3),
        (ImageHash(np.ones((4, 4), bool)), 64),
        (np.zeros(1, np.int64), 8),
        (np.zeros((2, 1), np.uint8), 8),
    ],
)
def test_a_code_is_never_padded_cut_or_guessed(code, n_bits):
    with pytest.raises(dv.InputError):
        bits.as_code(code, n_bits)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (bits.pack, ([0, 2],), "0 and 1"),
        (bits.pack, ([-1, 0, 1],), "0 and 1"),
        (bits.pack, ([np.nan],), "0 and 1"),
        (bits.pack, ("01",), "0 and 1"),
        (bits.pack, (1,), "0 and 1"),
        (bits.pack, ([[0], [0, 1]],), "different lengths"),
        (bits.unpack, (BYTE, 9), "9 bits"),
        (bits.from_hex, ("0x1f",), "hex"),
        (bits.from_hex, ("1f 2e",), "hex"),
        (bits.from_hex, (31,), "hex"),
        (bits.from_string, ("",), "0 and 1"),
        (bits.from_int, (1.5,), "whole number"),
        (bits.from_int, (0, 0), "n_bits"),
        (bits.to_int, ([BYTE, BYTE],), "one code"),
        (bits.to_hex, ([BYTE, BYTE],), "one code"),
        (bits.to_string, ([BYTE, BYTE],), "one code"),
        (bits.hamming, (BYTE, np.zeros(2, np.uint8)), "1 and 2 bytes"),
        (bits.hamming, ([True] * 12, [True] * 16), "12 bits, got 16"),
        (bits.hamming, ([[BYTE]], BYTE), "shape"),
        (bits.weighted_hamming, (BYTE, BYTE, np.ones(9)), "9 bits"),
        (bits.weighted_hamming, (BYTE, BYTE, np.ones((2, 8))), "shape"),
        (bits.weighted_hamming, (BYTE, BYTE, [np.nan] * 8), "finite"),
        (bits.weighted_hamming, (BYTE, BYTE, [2**30] * 8), "add up"),
    ],
)
def test_bad_values_are_refused_with_the_cause(function, arguments, cause):
    with pytest.raises(dv.InputError, match=cause):
        function(*arguments)


@seeded
@given(st.integers(1, 200), st.integers(0, 5), st.integers(0, 20), st.sampled_from([2, 8, 10**7]), st.integers(0, 99))
def test_distances_match_brute_force(n_bits, n_queries, n_rows, weight_limit, seed):
    queries, rows = oracle.uniform_codes(n_queries, n_bits, seed), oracle.uniform_codes(n_rows, n_bits, seed + 1)
    weights = np.random.default_rng(seed).integers(0, weight_limit, queries.shape)
    packed = bits.pack(queries), bits.pack(rows)
    assert bits.hamming(*packed).tolist() == [oracle.hamming(query, rows).tolist() for query in queries]
    expected = [oracle.hamming(query, rows, each).tolist() for query, each in zip(queries, weights, strict=True)]
    assert bits.weighted_hamming(*packed, weights).tolist() == expected
    np.testing.assert_allclose(bits.weighted_hamming(*packed, weights / 3).ravel(), np.ravel(expected) / 3)


def test_distances_span_blocks():
    rows = oracle.uniform_codes(2100, 4096)
    assert bits.hamming(bits.pack(rows[0]), bits.pack(rows))[0].tolist() == oracle.hamming(rows[0], rows).tolist()


def test_equal_codes_are_at_distance_zero_under_fractional_weights():
    codes = bits.pack(oracle.uniform_codes(50, 200))
    assert not bits.weighted_hamming(codes, codes, np.random.default_rng(0).random(200)).diagonal().any()
