"""Writes a new generation's codes, from this process or from Dask workers."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass

from ..client.nodes import Node, run_at
from ..client.steps import Compute, Operation, Query, atomic, run, value
from ..layouts import Trial
from ..store.coder import Coder
from ..store.generations import holding
from ..store.rows import Rows, require_every_row, with_reading_settings
from ..workers import Workers

# A range is one transaction, and its lock on the table holds up DDL.
_MAX_RANGE_ROWS = 200_000
_MIN_RANGE_ROWS = 1000
_RANGES_A_THREAD = 4

# The text of an array of a key's parts.
Bound = str | None


@dataclass(frozen=True)
class Filling:
    """`strict` refuses a row that cannot be indexed."""

    node: Node
    coder: Coder
    strict: bool

    def here(
        self, trial: Trial | None, advance: Callable[[int], None], condition: str = "true", write: bool = True
    ) -> Operation[None]:
        coder = self.coder
        # The trial looks at one batch while the server sends the next and stores its codes.
        aside = ThreadPoolExecutor(1)
        seeing = aside.submit(lambda: None)

        def handle(rows: Rows) -> Operation[None]:
            nonlocal seeing
            yield from require_every_row(coder.source)
            if self.strict:
                rows.raise_on_fault(coder.source.described.sql)
            coded = (yield from holding(coder, coder.write(rows))) if write else coder.encode(rows.values)
            if trial:
                scopes = [row[2] for row in rows.fetched] if coder.definition.scope else []
                yield Compute(seeing.result)
                seeing = aside.submit(trial.see, rows.keys, rows.values, coded.codes, coded.places, scopes)
            advance(len(rows.keys))

        try:
            yield from coder.reader.each_batch(handle, coder.sql("rows.source"), coder.copies, condition)
            yield Compute(seeing.result)
        finally:
            aside.shutdown(wait=False)

    def on_workers(
        self, workers: Workers, rows: int, trial: Trial | None, advance: Callable[[int], None]
    ) -> Operation[None]:
        coder = self.coder
        step = max(_MIN_RANGE_ROWS, min(_MAX_RANGE_ROWS, rows // (_RANGES_A_THREAD * workers.threads) + 1))
        found = yield from with_reading_settings(coder.definition, run(Query(coder.sql("rows.boundaries"), (step,))))
        bounds: list[Bound] = [None, *(row[0] for row in found), None]
        ranges = [(number, bounds[number], bounds[number + 1]) for number in range(len(bounds) - 1)]

        def gather() -> None:
            for count, seen in workers.map(_fill_range, (self, trial and trial.blank()), ranges):
                advance(count)
                if trial:
                    trial.merge(seen)

        yield Compute(gather)
        yield Query(coder.sql("generations.clear_ranges"), (coder.generation.number,))

    def one_range(self, number: int, after: Bound, last: Bound, trial: Trial | None) -> Operation[int]:
        """A range's codes commit together with its number, so a task that runs again writes nothing."""
        coder = self.coder
        is_first = yield from value(coder.sql("generations.claim_range"), coder.generation.number, number)
        counts: list[int] = []
        condition = coder.sql("rows.between", after=after, last=last)
        yield from self.here(trial, counts.append, condition, write=bool(is_first))
        return sum(counts)


def _fill_range(shared: tuple[Filling, Trial | None], key_range: tuple[int, Bound, Bound]) -> tuple[int, Trial | None]:
    filling, trial = shared[0], deepcopy(shared[1])
    return run_at(filling.node.dsn or "", atomic(filling.one_range(*key_range, trial))), trial
