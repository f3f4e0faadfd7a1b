"""A look at one server's share of an index. It reads a few thousand rows at most, however large the table is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...errors import InputError
from .. import layouts
from ..catalog import stored
from ..catalog.generation import Generation
from ..catalog.stored import Stored
from ..client.nodes import Node, Shard
from ..client.steps import Operation, Query, atomic, run, value
from ..layouts import Balance
from ..store.generations import on_current
from ..store.lessons import Labelled, classes_of, count_writes
from ..store.rows import by_name, hides_rows, with_reading_settings
from ..store.sites import Site
from .advice import Findings
from .examining import examine

_FIRST_ROWS = 1000
_FIRST_TRIES = 1000
_MOST_TRIES = 100_000
_ROWS_CHECKED_FOR_CODES = 200
# New codes go to the end of their table. This share of it counts as the newest.
_NEWEST = 0.1
# Cells show how uneven they are by the pairs of sampled rows that share one. Fewer than these tell nothing.
_LEAST_PAIRS = 50


@dataclass
class Glance:
    site: Site
    index: Stored
    # All that the catalogs and the queue tell. Its rows and its balance are estimates.
    found: Findings
    # False if the index's owner cannot read every row.
    sees_rows: bool = False
    # The share of the rows that were sampled, and those among them that have labels.
    share: float = 0.0
    labelled: list[Labelled] = field(default_factory=list)
    # The present classes of the witnesses that are here and still have labels.
    witnesses: dict[str, list[int]] = field(default_factory=dict)
    # Whether a code without a row was seen, or a row without a code.
    mismatched: bool = False
    # These two numbers change as the table is written to, and as the triggers are switched off or on.
    writes: int = 0
    trigger_switches: int | None = None

    @property
    def shard(self) -> int | None:
        """Its number, if it is seen from a coordinator."""
        return self.site.node.number if isinstance(self.site.node, Shard) else None


def glance(node: Node, name: str, size: int, witnesses: Sequence[str]) -> Operation[Glance]:
    """Sample about `size` rows. The same table gives the same sample, so `status` and `maintain` see the same."""
    return on_current(name, lambda index: with_reading_settings(index.definition, _look(node, index, size, witnesses)))


def _look(node: Node, index: Stored, size: int, witnesses: Sequence[str]) -> Operation[Glance]:
    definition, generation = index.definition, index.current
    source = yield from stored.read_source(definition)
    found = yield from examine(index, source)
    seen = Glance(Site(node, definition, source), index, found)
    seen.sees_rows = found.readable and not (yield from hides_rows(source))
    if not seen.sees_rows:
        return seen
    if not generation:
        found.rows = yield from value(definition.sql("upkeep.first_usable"), _FIRST_ROWS)
    elif not found.health.fault:
        yield from _sample(seen, generation, size)
        seen.writes = yield from count_writes(source)
        seen.trigger_switches = yield from value(definition.sql("upkeep.trigger_switches"))
        if witnesses and source.labels:
            seen.witnesses = yield from _classes_now(seen.site, witnesses)
    return seen


def _classes_now(site: Site, keys: Sequence[str]) -> Operation[dict[str, list[int]]]:
    query = site.definition.sql("upkeep.labels_of", relation=by_name(site.definition, site.source))
    try:
        rows = yield from atomic(run(Query(query, (list(keys),))))
    except InputError as error:
        # The text of a key can lose its meaning, as when a value of an enum is renamed. Then the rows count as gone.
        if not (error.sqlstate or "").startswith(("22", "23")):
            raise
        return {}
    return {key: classes_of(scope, labels) for key, scope, labels in rows}


def _sample(seen: Glance, generation: Generation, size: int) -> Operation[None]:
    """The rows are drawn from the table of codes, whose rows are narrow and which has no partitions."""
    definition, source, found = seen.site.definition, seen.site.source, seen.found
    draw = definition.sql("upkeep.places", slot=generation.slot)
    [(share, places)] = yield Query(draw, (_FIRST_TRIES,))
    if share < 1:
        [(share, places)] = yield Query(draw, (min(_MOST_TRIES, size * _FIRST_TRIES // max(len(places), 1)),))
    relation = by_name(definition, source)
    rows = yield Query(definition.sql("upkeep.rows_at", slot=generation.slot, relation=relation), (places,))
    orphans = sum(is_orphan for is_orphan, _, _ in rows)
    seen.share, found.rows = share, round((len(rows) - orphans) / share)
    seen.labelled = [
        Labelled(classes_of(scope, labels), 1 / share, is_newest=place >= (1 - _NEWEST) * len(rows))
        for place, (_, scope, labels) in enumerate(rows)
        if labels
    ]
    sampled = yield from layouts.balance(definition, generation, places)
    found.balance = _whole_balance(sampled, len(places), share, generation.settings["cells"])
    percent = min(100, 100 * _ROWS_CHECKED_FOR_CODES / max(found.rows, 1))
    lacks_codes = definition.sql("upkeep.lacks_codes", slot=generation.slot, source=source)
    seen.mismatched = bool(orphans) or (yield from value(lacks_codes, generation.width, percent))


def _whole_balance(sampled: Balance, rows: int, share: float, cells: int) -> Balance:
    """In a sample most cells have one row or none, which alone looks uneven. The pairs within a cell have no bias."""
    if sampled.imbalance is None or share == 1:
        return sampled
    pairs = (sampled.imbalance * rows**2 / cells - rows) / 2
    return sampled._replace(imbalance=(2 * pairs + share * rows) * cells / rows**2 if pairs >= _LEAST_PAIRS else None)
