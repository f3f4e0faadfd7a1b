"""The numbers by which NumPy and SQL both treat cells of vectors."""

from typing import NamedTuple


class Rules(NamedTuple):
    leaf_rows: int = 100
    # Shorter vectors are padded with zeros, so that they have enough signs.
    least_width: int = 128
    # The rotation mixes each coordinate with 2**rounds others.
    rounds: int = 6
    # A row this many times farther out than the usual one counts as no farther, so that it fits in half precision.
    max_length: float = 1e4
    # Taking the origin from a longer vector could overflow.
    max_centred: float = 1e37
    # A query's coordinates are rounded to whole steps, this many to their root mean square.
    weight_scale: float = 3.0
    # A rough estimate takes each coordinate to be as large as the root mean square, times this.
    rough_scale: float = 1.25
    # A query's crowding is its distance from the nearest leaf, over that from the leaf of this rank.
    crowding_rank: int = 16
    # The bounds of a query's number of leaves, against that of the usual query.
    least_share: float = 0.25
    most_share: float = 2.5
    # The near copies of a query that lies between cells are spread over them.
    least_leaves: int = 3
    # Every row is estimated in full in the first leaves: so many, or one in `first_share`. In the others, a row's rough
    # estimate must be as good as the candidates found so far, down to this share of them.
    first_leaves: int = 1
    first_share: int = 12
    bounding_share: float = 0.8
    # An estimate's error grows with the distance from the centre. So estimates cannot rank the rows whose squared
    # distance from the query is under this share of the nearest centre's. While even the last candidate is such a row,
    # a search takes `candidate_growth` times as many, until it has `ample_candidates`.
    blurred_share: float = 0.5
    candidate_growth: int = 4
    ample_candidates: int = 1000
    # The default candidates serve a query whose squared distance from the origin, over that from the nearest centre,
    # is at most this many times their number.
    remoteness_a_candidate: float = 2.0


RULES = Rules()
