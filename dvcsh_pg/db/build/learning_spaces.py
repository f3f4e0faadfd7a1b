"""Learns a query space, tries it on the current generation, and stores it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import InputError
from ...model.query_map import QueryMap
from ..catalog import stored
from ..catalog.tables import TableName
from ..catalog.templates import checked_name
from ..client.nodes import Node, on_each
from ..client.steps import Compute, Operation, run
from ..layouts import SpaceTrial
from ..progress import progress
from ..shards import coordinator
from ..store import health, spaces
from ..store.coder import Coder, load_coder
from ..store.locks import building_alone, log, require_writable
from ..store.rows import Reader, Rows, require_every_row, usual_width
from ..store.sites import Site, existing_site
from ..store.spaces import Space, StoredSpace, TrialExamples
from . import space_trials, training
from .space_examples import Sample, find_examples

if TYPE_CHECKING:
    from ...learn.spaces import Examples

_HELD_BACK = 600
# With fewer held back, queries that learning saw help to set the effort. They count in no hit rate.
_FEWEST_TRIED = 300


def learn(index_name: str, name: str, relation_name: TableName) -> Operation[Space]:
    checked_name("a space", name)
    index = yield from stored.read(index_name, to_maintain=True)
    definition = index.definition
    if not definition.learned:
        raise InputError(f"Index {definition.schema} holds ready codes, but a query space maps to vectors.")
    if definition.shard:
        raise InputError(f"Index {definition.schema} is shard {definition.shard}.", hint="Use the coordinator.")
    yield from require_writable("learn_space")
    sites = yield from _sites(index)
    relation = yield from find_examples(relation_name, sites[0])
    counts = yield from training.count(sites)
    rows, largest = training.total(counts).rows, sites[counts.index(max(counts))]
    if not rows:
        raise InputError(f"Table {largest.source.described.sql} is empty.", hint="A space learns to find its rows.")
    if index.current:
        width = index.current.width
    else:
        width = yield from largest.node.run(usual_width(largest.definition, largest.source))
    sample = Sample(relation, width)
    with progress("Reading the examples"):
        examples = yield from sample.read(sites, rows)
    if sample.skipped:
        log.warning("Not all examples can be used. %s", sample.faults)
    with progress("Learning the space"):
        query_map, tried = yield Compute(lambda: _fit(examples, list(sample.row_places), definition.metric))
    report = {
        "source": ".".join(relation.name),
        "source_rows": sample.total,
        "examples": int(examples.counts.sum()),
        "skipped": dict(sample.skipped),
    }
    # A rebuild that is under way knows nothing of this space, so its generation has to be waited for.
    work = _try_and_store(index_name, name, query_map, tried, report, rows)
    return (yield from building_alone(index_name, work, wait=True))


def _sites(index: stored.Stored) -> Operation[list[Site]]:
    nodes: Sequence[Node] = (yield from coordinator.shards_to_read(index))[0] or [Node()]
    sites = yield from on_each((node, existing_site(node, index.definition.name)) for node in nodes)
    yield from on_each((site.node, require_every_row(site.source)) for site in sites)
    yield from on_each((site.node, health.require_workable(site.definition)) for site in sites)
    return sites


def _fit(examples: "Examples", keys: list[str], metric: str) -> tuple[QueryMap, TrialExamples]:
    """`keys` are those of `examples.rows`."""
    from ...learn.spaces import fit_map

    rng = np.random.default_rng(0)
    seen, held_back = examples.split(_HELD_BACK, rng)
    wanted: dict[int, list[str]] = {}
    for asked, found in zip(held_back.asked, held_back.found, strict=True):
        wanted.setdefault(asked, []).append(keys[found])
    wanted |= {asked: [] for asked in rng.permutation(np.unique(seen.asked))[: max(0, _FEWEST_TRIED - len(wanted))]}
    return fit_map(seen, metric, rng), TrialExamples(examples.queries[list(wanted)], list(wanted.values()))


def _try_and_store(
    index_name: str, name: str, query_map: QueryMap, tried: TrialExamples, report: dict[str, Any], rows: int
) -> Operation[Space]:
    index = yield from stored.read(index_name, to_maintain=True)
    definition, coder, outcome = index.definition, None, None
    if index.current and index.current.dimensions == query_map.row_dimensions:
        coder = yield from load_coder(definition, (yield from stored.read_source(definition)), index.current)
        with progress("Trying the space"):
            sites = yield from _sites(index)
            trial = yield from space_trials.trial_of(coder, sites, rows, query_map, tried)
            for seen in (yield from on_each((site.node, _look(site, coder, trial.blank())) for site in sites)):
                trial.merge(seen)
            outcome = yield Compute(trial.outcome)

    def store() -> Operation[Space]:
        yield from spaces.replace(definition, name, query_map, tried, report)
        if coder:
            yield from space_trials.save(coder, StoredSpace.of(name, query_map), outcome)
        return next(space for space in (yield from spaces.described(index_name)) if space.name == name)

    return (yield from spaces.changing(index, store))


def _look(site: Site, coder: Coder, trial: SpaceTrial) -> Operation[SpaceTrial]:
    """Show the trial every row of a site, coded as a build would."""

    def see(rows: Rows) -> None:
        if rows.keys:
            coded = coder.encode(rows.values)
            trial.see(rows.keys, rows.values, coded.codes, coded.places)

    reader = Reader(site.definition, coder.generation.width)
    yield from reader.each_batch(lambda rows: run(Compute(lambda: see(rows))), site.definition.sql("rows.source"))
    return trial
