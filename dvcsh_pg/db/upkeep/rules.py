"""When a table has changed enough to call for a new model, or for new cells. Nothing here asks the database."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..build.training import sample_limit
from ..layouts import DRIFT_LIMIT
from ..store.lessons import Labelled, Lesson, class_sizes
from ..store.pairs import Sketch
from .advice import Findings

ENOUGH_TO_TRAIN = 100
ENOUGH_PAIRS = 50
DRIFTED = "newer rows differ from those that the build saw"


class _Limits(NamedTuple):
    # A change has to concern so many labelled rows.
    rows: int
    # The shares of the labelled rows that are in new classes, and that have had their labels replaced.
    new_rows: float
    replaced: float


# A small table is rebuilt in seconds.
_SMALL_TABLE = 4000
_EAGER = _Limits(rows=5, new_rows=0.02, replaced=0.05)
_PATIENT = _Limits(rows=30, new_rows=0.04, replaced=0.1)
# The factor by which a new model has to know more labels. Twice as many gave CIFAR-100 8% more precision at 50 labels
# a class, and WordNet 2 to 4% at several hundred.
_LABEL_GROWTH, _SCARCE_LABEL_GROWTH = 1.8, 1.4
_SCARCE_A_CLASS = 100
# A class is new if its share of the labels has grown by this factor, and learnable from so many rows.
_CLASS_GROWTH = 4
_CLASS_ROWS = 5
# Queries resemble the newest rows, and those in a new class lose more than half their precision. So a smaller share of
# all labels is enough if it makes up a larger one of the recent labels. So are many small classes.
_NEW_ROWS_IF_RECENT, _NEW_AMONG_RECENT = 0.012, 0.13
_MANY_CLASSES, _MANY_CLASSES_SHARE = 5, 0.06
# A share of new pairs that is worth a training, whether they were added or took the place of others.
_NEW_PAIRS = 0.4
# A model without labels gains less from more rows.
_ROW_GROWTH = 4
# A search reads a fixed number of cells, so that part of its time grows with them.
_CELL_GROWTH = 1.8
_SMALL_CELL_GROWTH = 4
_IMBALANCE_GROWTH = 2
_TOO_FEW_TO_AVERAGE = 30


@dataclass(frozen=True)
class Table:
    """The user's table as it is now, over all shards."""

    rows: int
    dimensions: int
    sample: Sequence[Labelled]
    witnesses: Mapping[str, list[int]]
    # None if the index has no pairs, or cannot read them.
    pairs: Sketch | None = None

    @property
    def labelled(self) -> int:
        return round(sum(row.weight for row in self.sample))

    @property
    def limits(self) -> _Limits:
        return _EAGER if self.rows < _SMALL_TABLE else _PATIENT


def changed_labels(then: Lesson, now: Table) -> list[str]:
    """How the labels differ in kind from those of `then`."""
    if len(class_sizes(now.sample)) < 2:
        return []
    return [reason for reason in (_new_classes(then, now), _replaced(then, now)) if reason]


def more_labels(then: Lesson, now: Table) -> list[str]:
    """Whether a training would now see many labels that it did not `then`. It takes only a sample of a large table."""
    limit, limits = sample_limit(now.dimensions), now.limits
    known, knowable = _share_left(then, now) * min(then.labelled, limit), min(now.labelled, limit)
    growth = _SCARCE_LABEL_GROWTH if known < _SCARCE_A_CLASS * len(then.classes) else _LABEL_GROWTH
    if len(class_sizes(now.sample)) < 2 or knowable < max(growth * known, known + 4 * limits.rows):
        return []
    return [f"{_about(now.labelled, now)} rows have labels, and the model saw {round(known):,} of them"]


def more_pairs(then: Lesson, now: Table) -> list[str]:
    """Whether many pairs have come, or changed their sign, since `then`."""
    share = now.pairs.share_not_in(then.sketch) if now.pairs else 0
    if not now.pairs or share < _NEW_PAIRS or (count := round(share * now.pairs.count)) < ENOUGH_PAIRS:
        return []
    return [f"{_rounded(count, now.pairs.is_exact and then.sketch.is_exact)} pairs are new since the model was trained"]


def more_paired_rows(then: Lesson, counts: Mapping[str, int], now: Table) -> list[str]:
    """Pairs may come before their rows. `counts` is what the last training found."""
    waiting, used = counts.get("unknown", 0), counts.get("must_links", 0) + counts.get("cannot_links", 0)
    if waiting < max(ENOUGH_PAIRS, _NEW_PAIRS * (waiting + used)) or now.rows < _SCARCE_LABEL_GROWTH * then.rows:
        return []
    return [f"the table has grown, and {waiting:,} pairs had an unknown key when the model was trained"]


def more_rows(then: Lesson, now: Table) -> list[str]:
    """The same for a model that learns from the vectors alone."""
    if min(now.rows, sample_limit(now.dimensions) // 2) < max(_ROW_GROWTH * then.rows, ENOUGH_TO_TRAIN):
        return []
    return [f"the table has grown {now.rows / max(then.rows, 1):.0f}-fold since the model was trained"]


def has_drifted(found: Findings) -> bool:
    return found.rows >= _TOO_FEW_TO_AVERAGE and (found.drift or 0) >= DRIFT_LIMIT


def outgrown_cells(found: Findings) -> list[str]:
    """Why the cells no longer suit one server's rows."""
    growth, before = found.growth, found.built.get("imbalance")
    if found.balance.mean_ring is None:
        # Parts suit any number of codes, but a few codes cannot show whether cells would suit them better.
        is_blind_choice = found.built.get("rows", 0) < _SMALL_TABLE <= found.rows and growth >= _SMALL_CELL_GROWTH
        return ["the codes were arranged while the table had few rows"] if is_blind_choice else []
    if found.rows >= ENOUGH_TO_TRAIN and growth >= (_SMALL_CELL_GROWTH if found.rows < _SMALL_TABLE else _CELL_GROWTH):
        return [f"the table has grown {round(growth, 1 if growth < 10 else None):g}-fold"]
    if found.built.get("rows", 0) >= _SMALL_TABLE and growth <= 1 / _SMALL_CELL_GROWTH:
        return [f"the table has shrunk to {growth:.0%} of its rows"]
    if found.rows >= _TOO_FEW_TO_AVERAGE and before and (found.balance.imbalance or 0) >= _IMBALANCE_GROWTH * before:
        return ["rows have piled up in a few cells"]
    return []


def _new_classes(then: Lesson, now: Table) -> str | None:
    if not then.classes:
        return None
    before, limits = dict(then.classes), now.limits
    sizes = {number: size for number, size in class_sizes(now.sample).items() if then.covers(number)}
    sightings = Counter(number for row in now.sample for number in row.classes)
    scale = now.labelled / then.labelled
    new = {
        number
        for number, size in sizes.items()
        # A rare class is in a sample once or twice by chance.
        if size >= _CLASS_ROWS
        and sightings[number] >= (4 if number in before else 2)
        and size >= _CLASS_GROWTH * max(scale, 1) * before.get(number, 0)
    }
    rows = round(sum(sizes[number] for number in new))
    if rows < limits.rows:
        return None
    share, unseen = rows / sum(sizes.values()), 1 - _share_left(then, now) / scale
    newest = [number for row in now.sample if row.is_newest for number in row.classes if then.covers(number)]
    is_recent = share >= _NEW_AMONG_RECENT * unseen or sum(n in new for n in newest) > _NEW_AMONG_RECENT * len(newest)
    is_many = len(new) >= max(_MANY_CLASSES, _MANY_CLASSES_SHARE * len(before))
    if not (is_many or share >= (_NEW_ROWS_IF_RECENT if is_recent else limits.new_rows)):
        return None
    classes = "1 class" if len(new) == 1 else f"{len(new):,} classes"
    return f"the labels have {classes} that the model hardly knows, on {_about(rows, now)} rows"


def _replaced(then: Lesson, now: Table) -> str | None:
    """One more label on a row that has several is a smaller change than another label."""
    pairs = [(set(classes), set(now.witnesses[key])) for key, classes in then.witnesses.items() if key in now.witnesses]
    changed = sum(len(old ^ new) / len(old | new) for old, new in pairs)
    rows = changed * then.labelled / max(len(then.witnesses), 1)
    if changed < max(_CLASS_ROWS, now.limits.replaced * len(pairs)) or rows < now.limits.rows:
        return None
    return f"{changed / len(pairs):.0%} of the labels have been replaced since the model was trained"


def _share_left(then: Lesson, now: Table) -> float:
    """Of the rows that had labels `then`, the share that is still there and labelled."""
    return len(then.witnesses.keys() & now.witnesses.keys()) / len(then.witnesses) if then.witnesses else 1


def _about(count: int, now: Table) -> str:
    return _rounded(count, all(row.weight == 1 for row in now.sample))


def _rounded(count: int, is_exact: bool) -> str:
    return f"{count:,}" if is_exact else f"about {float(f'{count:.2g}'):,.0f}"
