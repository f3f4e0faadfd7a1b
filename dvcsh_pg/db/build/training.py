"""Draws a bounded sample of the table, and gets from it a generation's model and layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...limits import MAX_BITS, whole_number
from ...model.encoder import Encoder
from ...outliers import Bulk
from ...vectors import Floats
from .. import layouts
from ..catalog.definition import Source
from ..catalog.generation import Generation
from ..catalog.tables import find_pgvector
from ..catalog.templates import sql
from ..client.nodes import on_each
from ..client.steps import Compute, Operation
from ..layouts import TRIAL_ROWS, Ints, Layout, Trial
from ..progress import progress
from ..store.coder import Coder
from ..store.models import describe, fits_pgvector
from ..store.pairs import UnreadablePairsError
from ..store.rows import Counts, Reader, Rows, by_name, count_rows, usual_width
from ..store.sites import Site
from . import pair_sample, recipes
from .comparing import HELD_BACK, PAIR_COUNTS, RANKED_ROWS, Comparison, Mask, Serving, fingerprints
from .pair_sample import PairSample

_MAX_SAMPLE_ROWS = 50_000
_MAX_SAMPLE_VALUES = 1 << 25
# Unlabelled rows teach less: they get at most this share of the sample while there are labelled rows to take.
_UNLABELLED_SHARE = 0.2
_MAX_SHARE_HELD_BACK = 0.05
_TRIAL_SHARE_LABELLED = 0.75


@dataclass(frozen=True)
class Plan:
    # For the first site. `for_site` makes it fit each.
    coder: Coder
    counts: list[Counts]
    trial: Trial | None
    queries: "TrialQueries | None"


class TrialQueries(NamedTuple):
    keys: list[str]
    vectors: Any
    # None for a row that has no label, or that training saw.
    labels: list[frozenset[str] | None]
    scopes: list[str | None]


class _Trained(NamedTuple):
    encoder: Encoder
    recipe: Any
    queries: TrialQueries
    # What the generation's report keeps about the training.
    report: dict[str, Any]


@dataclass(frozen=True)
class _Sampler:
    sites: Sequence[Site]
    width: int
    counts: Counts
    strict: bool

    @property
    def source(self) -> Source:
        return self.sites[0].source

    def each_batch(
        self, labelled_share: float, other_share: float, keep: Any, pairs: PairSample | None = None
    ) -> Operation[None]:
        def handle(site: Site, rows: Rows) -> Operation[None]:
            if self.strict:
                rows.raise_on_fault(site.source.described.sql)
            yield Compute(lambda: keep(rows))

        for site in self.sites:
            definition = site.definition
            columns = ["t.labels", "t.lot", "t.scope"] if definition.learned else []
            drawn = definition.sql("rows.sampled", labelled=labelled_share, others=other_share)
            if pairs:
                columns, drawn = [*columns, sql("pairs.digest")], f"({drawn} OR {pairs.condition})"
            reader = Reader(definition, self.width)
            yield from site.node.run(
                reader.each_batch(partial(handle, site), by_name(definition, site.source), columns, drawn)
            )


def count(sites: Sequence[Site]) -> Operation[list[Counts]]:
    return on_each((site.node, count_rows(site.definition, site.source)) for site in sites)


def total(counts: Sequence[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def sample_limit(dimensions: int) -> int:
    """The most rows that a model is trained on."""
    return min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // dimensions)


def plan(
    sites: Sequence[Site],
    each_count: list[Counts],
    number: int,
    slot: str,
    model: Any,
    n_bits: int | None,
    strict: bool,
    serving: Serving | None = None,
) -> Operation[Plan | None]:
    """All that generation `number` needs before its first code, or None if that takes rows and there are none.

    `strict` refuses rows that cannot be indexed. A model that is clearly worse than `serving` raises RebuildRejected.
    """
    if n_bits is not None:
        whole_number("n_bits", n_bits, 1, MAX_BITS)
    definition, source, counts = sites[0].definition, sites[0].source, total(each_count)
    encoder = recipes.trained(model)
    if counts.rows:
        largest = sites[each_count.index(max(each_count))]
        width = yield from largest.node.run(usual_width(largest.definition, largest.source))
    elif known := encoder.dimensions if encoder else not definition.learned and (n_bits or definition.n_bits):
        width = known
    else:
        return None
    if encoder and encoder.dimensions != width:
        raise InputError(
            f"The model takes {encoder.dimensions} dimensions, but table {source.described.sql} holds {width}."
        )
    given_bits = encoder.n_bits if encoder else None if definition.learned else width
    if given_bits and n_bits not in (None, given_bits):
        raise InputError(f"n_bits is {n_bits}, but the codes have {given_bits} bits.")
    sampler = _Sampler(sites, width, counts, strict)

    queries = recipe = None
    report: dict[str, Any] = {}
    if definition.learned and counts.rows:
        with progress("Training"):
            encoder, recipe, queries, report = yield from _train(sampler, encoder or model, n_bits, serving)
    if serving and encoder and serving.has(encoder):
        report |= {
            name: serving.report[name]
            for name in (HELD_BACK, PAIR_COUNTS)
            if name not in report and name in serving.report
        }
    n_bits = encoder.n_bits if encoder else width
    with progress("Arranging the codes"):
        layout = yield from _arrange(sampler, encoder, n_bits, queries and queries.vectors)
    trial = (yield Compute(lambda: Trial(definition, encoder, layout, *queries))) if encoder and queries else None
    # Searchers can read this, so it is rounded too much to tell the number of rows.
    few_matches = max(1000, round(3 * isqrt(counts.rows), -2))
    settings = {**layout.settings(), "few_matches": few_matches}
    generation = Generation(
        number, slot, n_bits, width if encoder else None, *describe(encoder), settings, recipe=recipe, report=report
    )
    return Plan(Coder(definition, source, generation, encoder, layout), each_count, trial, queries)


def trial_queries(sites: Sequence[Site], counts: Counts, encoder: Encoder) -> Operation[TrialQueries]:
    """The rows that a build with this model would try."""
    return (yield from _train(_Sampler(sites, encoder.dimensions, counts, strict=False), encoder, None, None)).queries


def _train(sampler: _Sampler, model: Any, n_bits: int | None, serving: Serving | None) -> Operation[_Trained]:
    counts, definition = sampler.counts, sampler.sites[0].definition
    given = isinstance(model, Encoder)
    if serving and (serving.force or (given and serving.has(model)) or serving.encoder.dimensions != sampler.width):
        serving = None
    size = sample_limit(sampler.width)
    if given:
        size = min(size, RANKED_ROWS) if serving else TRIAL_ROWS
    others = counts.rows - counts.labelled
    pairs = yield from _draw_pairs(sampler, size, given, bool(serving))
    paired = len(pairs.digests) if pairs else 0
    labelled = min(counts.labelled, size - paired - min(others, _UNLABELLED_SHARE * size))
    others_taken = _UNLABELLED_SHARE * size if counts.labelled or paired > size / 4 else size / 2
    # The trial needs an even draw, whatever the labels.
    even_share = min(1.0, 1.2 * TRIAL_ROWS / counts.rows)
    shares = [
        max(even_share, min(1.0, n / max(total, 1)))
        for n, total in ((labelled, counts.labelled), (others_taken, others))
    ]
    batches: list[Rows] = []
    yield from sampler.each_batch(
        shares[0],
        shares[1],
        lambda rows: batches.append(replace(rows, fetched=[row[2:] for row in rows.fetched])),
        pairs,
    )

    def fit() -> _Trained:
        keys = [key for rows in batches for key in rows.keys]
        if not keys:
            raise InputError(f"No row in the sample of table {sampler.source.described.sql} can be indexed.")
        labels = [row[0] and frozenset(row[0]) for rows in batches for row in rows.fetched]
        lots = np.array([row[1] for rows in batches for row in rows.fetched])
        scopes = [row[2] for rows in batches for row in rows.fetched]
        X = np.concatenate([rows.values for rows in batches])
        links = pairs.among(np.array([row[3] for rows in batches for row in rows.fetched])) if pairs else None
        batches.clear()
        has_label = np.array([bool(label) for label in labels])
        has_pair = np.isin(np.arange(len(X)), links.pairs if links else [])
        favours = has_label * _favour(counts.rows, counts.labelled), has_pair * _favour(counts.rows, has_pair.sum())
        tried = _trial_rows(X, np.argsort(lots / np.maximum(np.maximum(*favours), 1)), definition.metric)
        held_back = tried if given else _held_back(tried, has_label, has_pair)
        if len(held_back) >= TRIAL_ROWS // 2:
            tried = held_back
        queries, encoder, recipe = X[tried], model, None
        comparisons = [Comparison.draw(serving, X, labels, scopes, held_back)] if serving else []
        if serving and links and links.must:
            comparisons.append(Comparison.of_pairs(serving, X, links.must.pairs, scopes, held_back))
        report: dict[str, Any] = {}
        if not given:
            report = {HELD_BACK: fingerprints(X[held_back])} | ({PAIR_COUNTS: pairs.counts} if pairs else {})
            kept = np.setdiff1d(np.arange(len(X)), held_back)
            X, links = X[kept], links and links.within(kept.astype(np.intp), len(X))
            y = [labels[row] for row in kept] if counts.labelled else None
            if y and not sampler.source.label_sets:
                y = [label and next(iter(label)) for label in y]
            encoder, recipe = recipes.fit(definition, model, n_bits, X, y, [scopes[row] for row in kept], links)
        for comparison in comparisons:
            comparison.judge(encoder, recipe)
        tried_labels = [labels[row] if row in held_back else None for row in tried]
        tried_keys, tried_scopes = ([column[row] for row in tried] for column in (keys, scopes))
        return _Trained(encoder, recipe, TrialQueries(tried_keys, queries, tried_labels, tried_scopes), report)

    return (yield Compute(fit))


def _draw_pairs(sampler: _Sampler, size: int, given: bool, compares: bool) -> Operation[PairSample | None]:
    """Paired rows share with the labelled ones a sample of `size`. A `given` model needs them only to be judged."""
    if not sampler.sites[0].definition.pairs or (given and not compares):
        return None
    room = (1 - _UNLABELLED_SHARE) * size
    try:
        return (yield from pair_sample.draw(sampler.sites, int(room - min(sampler.counts.labelled, room / 2))))
    except UnreadablePairsError:
        if given:
            return None
        raise


def _favour(rows: int, taught: int) -> float:
    """How much likelier the trial is to take a row with a label, or with a pair, since only those judge a model."""
    wanted = min(_TRIAL_SHARE_LABELLED * TRIAL_ROWS, _MAX_SHARE_HELD_BACK * taught)
    return max(1, wanted / (TRIAL_ROWS - wanted) * (rows - taught) / max(taught, 1))


def _trial_rows(X: Floats, order: Ints, metric: str) -> Ints:
    """The first rows in `order` that are no outliers, whose distances would outweigh those of all other queries."""
    first = order[: 2 * TRIAL_ROWS]
    if metric != "cosine":
        first = first[~Bulk.of(X[first]).outliers(X[first])]
    return first[:TRIAL_ROWS]


def _held_back(tried: Ints, has_label: Mask, has_pair: Mask) -> Ints:
    """The first trial rows, as many as training can spare."""
    kinds = [kind for kind in (has_label, has_pair) if kind.any()] or [np.ones_like(has_label)]
    can_spare = [np.cumsum(kind[tried]) <= int(_MAX_SHARE_HELD_BACK * kind.sum()) for kind in kinds]
    return tried[np.all(can_spare, axis=0)][: len(has_label) // 2]


def _arrange(sampler: _Sampler, encoder: Encoder | None, n_bits: int, vectors: Any) -> Operation[Layout]:
    """`vectors` are a few of the table's rows, if it has a model."""
    definition, rows = sampler.sites[0].definition, sampler.counts.rows
    in_sql = bool(encoder and fits_pgvector(encoder))
    if in_sql:
        extensions = yield from on_each((site.node, find_pgvector()) for site in sampler.sites)
        in_sql = all(found and found.can_encode for found in extensions)
    sample = layouts.Sample(definition, encoder, n_bits, rows, vectors if in_sql else None)
    if rows:
        yield from sampler.each_batch(sample.share, sample.share, lambda batch: sample.add(batch.values))
        if not len(sample):
            raise InputError(f"No row in the sample of table {sampler.source.described.sql} can be indexed.")
    secured = any(site.source.described.secured for site in sampler.sites)
    return (yield Compute(lambda: sample.layout(secured)))
