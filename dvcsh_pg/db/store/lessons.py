"""A short record of what a table had to teach when its model was trained, to compare the table with later."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple
from zlib import crc32

from ..catalog.definition import Definition, Source
from ..catalog.generation import Generation
from ..catalog.templates import sql
from ..client.nodes import on_each
from ..client.steps import Operation, Query, run, value
from . import pairs
from .pairs import Sketch, UnreadablePairsError
from .rows import by_name, with_reading_settings
from .sites import Site

# With fewer rows, a table says little about a model that was given, and its cells fit it too well to show drift.
TELLING_ROWS = 300

_CENSUS_ROWS = 20_000
_WITNESSES = 300
_MOST_CLASSES = 1000


class Labelled(NamedTuple):
    """A row of a sample, which stands for `weight` rows of the table."""

    classes: list[int]
    weight: float
    key: str = ""
    lot: float = 0.0
    # Whether it is known to be among the rows that came last.
    is_newest: bool = False


@dataclass(frozen=True)
class Lesson:
    rows: int = 0
    labelled: int = 0
    # Each class with its number of rows, in the order of the classes. Of very many, only the first are kept.
    classes: list[tuple[int, int]] = field(default_factory=list)
    # The classes of some labelled rows, by key.
    witnesses: dict[str, list[int]] = field(default_factory=dict)
    # The table's count of written rows.
    writes: int = 0
    # Set when a rebuild keeps a model although the rows have drifted, which the new cells no longer show.
    drifted: bool = False
    # The fields of a `Sketch` of the pairs.
    pairs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_census(cls, rows: int, census: Sequence[Labelled], writes: int) -> "Lesson":
        classes = [(number, round(size)) for number, size in sorted(class_sizes(census).items())[:_MOST_CLASSES]]
        witnesses = {row.key: row.classes for row in sorted(census, key=lambda row: row.lot)[:_WITNESSES]}
        return cls(rows, round(sum(row.weight for row in census)), classes, witnesses, writes)

    @classmethod
    def of(cls, generation: Generation) -> "Lesson":
        """A generation of format 1 has only its counts."""
        report = generation.report
        return cls(**report.get("lesson") or {name: report.get(name, 0) for name in ("rows", "labelled")})

    @property
    def sketch(self) -> Sketch:
        return Sketch(**self.pairs)

    def covers(self, number: int) -> bool:
        """Whether `classes` would have this class if the table had."""
        return len(self.classes) < _MOST_CLASSES or number <= self.classes[-1][0]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def classes_of(scope: str | None, labels: Iterable[str]) -> list[int]:
    """A label belongs to its scope. It is kept as a number, so the record stays short and holds no text of it."""
    return sorted({crc32(f"{scope}\0{label}".encode()) for label in labels})


def class_sizes(sample: Iterable[Labelled]) -> dict[int, float]:
    sizes: Counter[int] = Counter()
    for row in sample:
        sizes.update(dict.fromkeys(row.classes, row.weight))
    return dict(sizes)


def take(sites: Sequence[Site], rows: int) -> Operation[Lesson]:
    """What the table of so many `rows` has to teach now."""
    writes = yield from on_each((site.node, count_writes(site.source)) for site in sites)
    lesson = Lesson.of_census(rows, (yield from census(sites)), sum(writes))
    if sites[0].definition.pairs:
        # Only a training has to fail for want of them.
        with suppress(UnreadablePairsError):
            lesson = replace(lesson, pairs=asdict((yield from pairs.sketch(sites))))
    return lesson


def is_missing(definition: Definition, generation: Generation, labelled: float = 0) -> bool:
    """Format 1 recorded no labels, and a given model may have come before the table had any. Now it has `labelled`."""
    if not generation.model or definition.shard:
        return False
    was_early = not generation.recipe and not Lesson.of(generation).classes and labelled >= TELLING_ROWS
    return was_early or "lesson" not in generation.report


def catch_up(definition: Definition, generation: Generation, sites: Sequence[Site]) -> Operation[None]:
    """Take the present labels for those that the model has learned. It keeps its counts, so growth still shows."""
    built = Lesson.of(generation)
    lesson = replace((yield from take(sites, built.rows)), drifted=built.drifted)
    if generation.recipe and built.labelled < lesson.labelled:
        share = built.labelled / lesson.labelled
        classes = [(number, round(share * size)) for number, size in lesson.classes if share]
        lesson = replace(lesson, labelled=built.labelled, classes=classes)
    yield from note(definition, generation, lesson=lesson.to_json())


def count_writes(source: Source) -> Operation[int]:
    return value(sql("upkeep.writes"), source.described.oid)


def census(sites: Sequence[Site]) -> Operation[list[Labelled]]:
    """An even draw from the labelled rows, however few they are. It reads every row's label."""
    each = yield from on_each(
        (site.node, _census(site.definition, site.source)) for site in sites if site.source.labels
    )
    return [row for rows in each for row in rows]


def note(definition: Definition, generation: Generation, **notes: Any) -> Operation[None]:
    """Add to a generation's report."""
    yield Query(definition.sql("upkeep.note"), (generation.number, json.dumps(notes)))


def _census(definition: Definition, source: Source) -> Operation[list[Labelled]]:
    query = Query(definition.sql("upkeep.labelled_rows", relation=by_name(definition, source)), (_CENSUS_ROWS,))
    rows = yield from with_reading_settings(definition, run(query))
    weight = 1 / rows[-1][-1] if len(rows) == _CENSUS_ROWS else 1.0
    return [Labelled(classes_of(scope, labels), weight, key, lot) for key, scope, labels, lot in rows]
