"""Looks at an index's pairs for `status` and `maintain`, but not so often that it would burden the server."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from ..catalog.generation import Generation
from ..catalog.templates import sql
from ..client.steps import Operation, value
from ..store import pairs
from ..store.pairs import Sketch, UnreadablePairsError
from ..store.sites import Site

# A look reads every pair. One that takes this many seconds is good for so many times as long.
_SLOW_SECONDS, _REST = 0.5, 200


class PairLook(NamedTuple):
    sketch: Sketch | None = None
    # Why the pairs cannot be read.
    fault: str | None = None
    # What to note in the report under `pair_look`, if the next looks are to be spared.
    note: dict[str, Any] | None = None


def look(sites: Sequence[Site], generation: Generation | None, thorough: bool) -> Operation[PairLook]:
    last = generation.report.get("pair_look") if generation else None
    start = yield from value(sql("upkeep.now"))
    if last and not thorough and last["start"] <= start < last["until"]:
        return PairLook(Sketch(**last["sketch"]))
    try:
        sketch = yield from pairs.sketch(sites)
    except UnreadablePairsError as error:
        return PairLook(fault=str(error))
    seconds = (yield from value(sql("upkeep.now"))) - start
    note = {"start": start, "until": start + _REST * seconds, "sketch": asdict(sketch)}
    return PairLook(sketch, note=note if seconds >= _SLOW_SECONDS else None)
