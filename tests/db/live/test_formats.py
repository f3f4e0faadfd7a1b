"""The formats that must keep opening."""

import json
from pathlib import Path

import pytest
from live_table import code_texts

import dvcsh_pg as dv

FORMATS = Path(__file__).parents[2] / "formats"


@pytest.mark.parametrize("path", sorted(FORMATS.glob("model-*.npz")), ids=lambda path: path.name)
def test_a_frozen_model_gives_its_codes(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert code_texts(dv.load(path), expected["vectors"]) == expected["codes"]
