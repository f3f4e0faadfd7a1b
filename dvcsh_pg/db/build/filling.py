"""Writes a new generation's codes, from this process or from Dask workers."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

from ..client.nodes import run_at
from ..client.steps import Compute, Operation, Query, atomic, run, value
from ..workers import Workers
from .coder import Coder
from .rows import Rows, require_every_row, seeing_all
from .sites import Site
from .trial import Trial

# A range is one transaction, and its lock on the table holds up DDL.
_MAX_RANGE_ROWS = 200_000
_MIN_RANGE_ROWS = 1000
_RANGES_A_THREAD = 4

# The parts of a key, as text.
Bound = list[str] | None


@dataclass(frozen=True)
class Filling:
    """`strict` refuses a row that cannot be indexed."""

    site: Site
    coder: Coder
    strict: bool

    def here(
        self, trial: Trial | None, advance: Callable[[int], None], condition: str = "true", write: bool = True
    ) -> Operation[None]:
        coder, definition = self.coder, self.site.definition

        def handle(rows: Rows) -> Operation[None]:
            yield from require_every_row(definition)
            if self.strict:
                rows.raise_on_fault(self.site.source.table)
            coded = (yield from coder.write(rows)) if write else coder.encode(rows.values)
            if trial:
                yield Compute(lambda: trial.see(rows.keys, rows.values, coded.codes, coded.places[0]))
            advance(len(rows.keys))

        return coder.reader.each_batch(handle, f"{definition.schema}.source()", condition=condition)

    def on_workers(
        self, workers: Workers, rows: int, trial: Trial | None, advance: Callable[[int], None]
    ) -> Operation[None]:
        definition, generation = self.site.definition, self.coder.generation
        step = max(_MIN_RANGE_ROWS, min(_MAX_RANGE_ROWS, rows // (_RANGES_A_THREAD * workers.threads) + 1))
        found = yield from seeing_all(definition, run(Query(definition.queries("rows").boundaries(), (step,))))
        bounds: list[Bound] = [None, *(row[0] for row in found), None]
        ranges = [(number, bounds[number], bounds[number + 1]) for number in range(len(bounds) - 1)]
        yield Query(definition.render("generation/ranges.sql", g=generation))

        def gather() -> None:
            for count, seen in workers.map(_fill_range, (self, trial and trial.blank()), ranges):
                advance(count)
                if trial:
                    trial.merge(seen)

        yield Compute(gather)
        yield Query(f"DROP TABLE {generation.ranges}")

    def one_range(self, number: int, after: Bound, last: Bound, trial: Trial | None) -> Operation[int]:
        """A range's codes commit together with its number, so a task that runs again writes nothing."""
        claim = f"INSERT INTO {self.coder.generation.ranges} VALUES ($1) ON CONFLICT DO NOTHING RETURNING true"
        is_first = yield from value(claim, number)
        counts: list[int] = []
        condition = self.site.definition.queries("rows").between(after, last)
        yield from self.here(trial, counts.append, condition, write=bool(is_first))
        return sum(counts)


def _fill_range(shared: tuple[Filling, Trial | None], key_range: tuple[int, Bound, Bound]) -> tuple[int, Trial | None]:
    filling, trial = shared[0], deepcopy(shared[1])
    return run_at(filling.site.server.dsn or "", atomic(filling.one_range(*key_range, trial))), trial
