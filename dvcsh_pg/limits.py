"""The stated limits, and the check of a whole-number argument against them."""

from numbers import Integral

from .errors import InputError

MAX_DIMENSIONS = 16_000  # the widest vector that pgvector stores
MAX_BITS = 4096
MAX_K = 1_000_000
# A build tunes one route through the cells for each of these numbers of results.
DEPTHS = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, MAX_K)
# On each level of the tree of cells, a row chooses among the children of this many nodes.
BEAM = 4
# A search for more leaves than this keeps at least as many nodes. Under BEAM nodes it would miss the nearest of them.
WIDE_BEAM = 8
# A search that is filtered on copied columns reads at least this many leaves.
NARROWED_LEAVES = 8
# If it keeps 1/s of the rows, it reads s to this power times the usual leaves, unless a trial has shown otherwise.
THINNING = 0.6
# It reads on until it expects this many matches for each result, or has read this share of the leaves that it wants.
MATCHES_A_RESULT = 3
ENOUGH_LEAVES = 2 / 3
# Finding and entering a leaf takes as long as reading this many codes.
LEAF_COST = 16
# A coordinator keeps plans for asking its shards for these numbers of rows.
PLANNED_LIMITS = (10, 20, 50, 100)
# How deep $and, $or and $not may nest, and how many keys may lead to a field of a JSON document.
MAX_FILTER_DEPTH = 32
MAX_BATCH = 10_000
MAX_BATCH_HITS = 10_000_000
MAX_MODEL_BYTES = 1 << 30
# The dimensions of a query space times those of the table.
MAX_MAP_WEIGHTS = 1 << 24
# A mapped query's bit worths are rounded to whole steps, this many to their root mean square.
WORTH_SCALE = 3.0


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int, or refuse it by `name` if it is not a whole number from `low` to `high`."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, bool) or not isinstance(value, int | Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)
