"""Starts the trials of an index's query spaces for a generation, and records what they found."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ...errors import InputError
from ...model.encoder import Encoder
from ...model.query_map import QueryMap
from ...vectors import Floats
from ..client.steps import Compute, Operation, Query, atomic, run
from ..layouts import SpaceTrial
from ..store import spaces
from ..store.coder import Coder
from ..store.generations import holding
from ..store.models import DamagedModelError
from ..store.rows import Reader, Rows, by_name
from ..store.sites import Site
from ..store.spaces import StoredSpace, TrialExamples

# With fewer rows for each bit, its worth could give a row away. The index's own model then has to do.
_LEAST_ROWS_A_BIT, _ROWS_A_BIT = 4, 24
_MOST_VALUES = 1 << 24


def begin(coder: Coder, sites: Sequence[Site], rows: int) -> Operation[dict[StoredSpace, SpaceTrial]]:
    """A trial for each stored space that fits the generation. No space can make a build fail."""
    definition, trials = coder.definition, {}
    for space in (yield from spaces.listed(definition)):
        examples = yield from spaces.load_examples(definition, space.name)
        if space.row_dimensions == coder.generation.dimensions and examples.queries.shape[1:] == (space.dimensions,):
            with suppress(DamagedModelError, InputError):
                query_map = yield from spaces.load_map(definition, space)
                trials[space] = yield from trial_of(coder, sites, rows, query_map, examples)
    return trials


def trial_of(
    coder: Coder, sites: Sequence[Site], rows: int, query_map: QueryMap, examples: TrialExamples
) -> Operation[SpaceTrial]:
    """`sites` hold the table's `rows`."""
    encoder = yield from _encoder_of_mapped(coder, sites, rows)
    vectors = yield Compute(lambda: np.nan_to_num(query_map(examples.queries)))
    return (yield Compute(partial(SpaceTrial, coder.definition, encoder, coder.layout, vectors, examples.keys)))


def record(coder: Coder, trials: Mapping[StoredSpace, SpaceTrial]) -> Operation[None]:
    """For trials that have seen every row."""
    for space, trial in trials.items():
        yield from save(coder, space, (yield Compute(trial.outcome)))


def save(coder: Coder, space: StoredSpace, outcome: tuple[object, object] | None) -> Operation[None]:
    yield Query(coder.sql("spaces/queries.forget_old_trials"))
    if outcome:
        parameters = (space.name, space.digest, coder.generation.number, *map(json.dumps, outcome))
        yield Query(coder.sql("spaces/queries.add_trial"), parameters)


def _encoder_of_mapped(coder: Coder, sites: Sequence[Site], rows: int) -> Operation[Encoder]:
    """What codes the mapped queries of all spaces. It is fitted once for a generation, when the first needs it."""
    from ...learn.bit_worths import fit_worths

    definition, generation, model = coder.definition, coder.generation, coder.encoder
    assert model
    if known := (yield from spaces.load_worths(definition, generation)):
        return known
    least = _LEAST_ROWS_A_BIT * model.n_bits
    share = max(1.1 * least, min(_ROWS_A_BIT * model.n_bits, _MOST_VALUES // model.dimensions)) / max(rows, 1)
    sample: list[Floats] = []

    def keep(batch: Rows) -> Operation[None]:
        return run(Compute(lambda: sample.append(batch.values)))

    for site in sites:
        drawn = site.definition.sql("rows.sampled", labelled=share, others=share)
        reader = Reader(site.definition, model.dimensions)
        yield from site.node.run(reader.each_batch(keep, by_name(site.definition, site.source), (), drawn))
    if sum(map(len, sample)) < least:
        return model
    worths = yield Compute(lambda: fit_worths(model, np.concatenate(sample), definition.metric))
    yield from atomic(holding(coder, spaces.store_worths(definition, generation, worths)))
    return (yield from spaces.load_worths(definition, generation)) or model
