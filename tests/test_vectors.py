"""Which row the checks of vectors blame."""

import numpy as np
import pytest

from dvcsh_pg import InputError
from dvcsh_pg.vectors import as_table, as_vector

GOOD = [1.0, 2.0, 3.0]


@pytest.mark.parametrize(
    ("rows", "dimensions", "row", "cause"),
    [
        ([GOOD, None], None, 1, "not a flat list"),
        ([None, None, GOOD], None, 0, "not a flat list"),
        ([GOOD, [GOOD]], None, 1, "not a flat list"),
        ([GOOD, [np.zeros((2, 2)), np.zeros((2, 3))]], None, 1, "not a flat list"),
        ([GOOD, GOOD[:2], GOOD[:2]], None, 0, "3 dimensions, but most rows have 2"),
        ([GOOD, GOOD[:2], GOOD[:2]], 3, 1, "2 dimensions, but it should have 3"),
    ],
)
def test_ragged_rows_blame_the_faulty_one(rows, dimensions, row, cause):
    with pytest.raises(InputError, match=cause) as raised:
        as_table(rows, dimensions)
    assert raised.value.row == row


def test_an_integer_beyond_any_float_is_bad_input():
    with pytest.raises(InputError, match="too large"):
        as_vector([1, 10**400], 2)
