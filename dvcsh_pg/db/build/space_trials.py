"""Starts the trials of an index's query spaces for a generation, and records what they found."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from ...model.query_map import QueryMap
from ..client.steps import Compute, Operation, Query
from ..layouts import SpaceTrial
from ..store import spaces
from ..store.coder import Coder
from ..store.models import DamagedModelError
from ..store.spaces import StoredSpace, TrialExamples


def begin(coder: Coder) -> Operation[dict[StoredSpace, SpaceTrial]]:
    """A trial for each stored space that fits the generation. No space can make a build fail."""
    definition, trials = coder.definition, {}
    for space in (yield from spaces.listed(definition)):
        examples = yield from spaces.load_examples(definition, space.name)
        if space.row_dimensions == coder.generation.dimensions and examples.queries.shape[1:] == (space.dimensions,):
            with suppress(DamagedModelError):
                query_map = yield from spaces.load_map(definition, space)
                trials[space] = yield Compute(partial(trial_of, coder, query_map, examples))
    return trials


def trial_of(coder: Coder, query_map: QueryMap, examples: TrialExamples) -> SpaceTrial:
    assert coder.encoder
    vectors = np.nan_to_num(query_map(examples.queries))
    return SpaceTrial(coder.definition, coder.encoder, coder.layout, vectors, examples.keys)


def record(coder: Coder, trials: Mapping[StoredSpace, SpaceTrial]) -> Operation[None]:
    """For trials that have seen every row."""
    for space, trial in trials.items():
        yield from save(coder, space, (yield Compute(trial.outcome)))


def save(coder: Coder, space: StoredSpace, outcome: tuple[object, object] | None) -> Operation[None]:
    yield Query(coder.sql("spaces/queries.forget_old_trials"))
    if outcome:
        parameters = (space.name, space.digest, coder.generation.number, *map(json.dumps, outcome))
        yield Query(coder.sql("spaces/queries.add_trial"), parameters)
