"""Draws a bounded sample of the table, and gets from it a generation's model and layout."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...limits import MAX_BITS, whole_number
from ...model.encoder import Encoder
from ..catalog import layout
from ..catalog.definition import Generation, Source
from ..catalog.templates import ident
from ..client.nodes import on_each
from ..client.steps import Compute, Operation, Query, atomic, run
from ..progress import progress
from .coder import Coder, describe
from .rows import Reader, Rows, usual_width
from .sites import Site
from .trial import TRIAL_ROWS, Trial

_LABELLED_BITS = 256
_UNLABELLED_BITS = 512
_MAX_SAMPLE_ROWS = 50_000
_MAX_SAMPLE_VALUES = 1 << 25
# Unlabelled rows teach less: they get at most this share of the sample while there are labelled rows to take.
_UNLABELLED_SHARE = 0.2
_MAX_SHARE_HELD_BACK = 0.05
# True neighbours spread over more cells than rows of one label do, so smaller cells pay.
_UNLABELLED_CELLS_PER_ROOT = 3.0


class Counts(NamedTuple):
    rows: int
    labelled: int
    nulls: int


@dataclass(frozen=True)
class Plan:
    # For the first site. `adapted` makes it fit each.
    coder: Coder
    counts: list[Counts]
    trial: Trial | None


@dataclass(frozen=True)
class _Sampler:
    sites: Sequence[Site]
    width: int
    counts: Counts
    strict: bool

    @property
    def source(self) -> Source:
        return self.sites[0].source

    def each_batch(self, labelled_share: float, other_share: float, keep: Any) -> Operation[None]:
        def handle(site: Site, rows: Rows) -> Operation[None]:
            if self.strict:
                rows.raise_on_fault(site.source.table)
            yield Compute(lambda: keep(rows))

        share = f"CASE WHEN t.labels IS NULL THEN {other_share} ELSE {labelled_share} END"
        share = str(other_share) if labelled_share == other_share else share
        for site in self.sites:
            columns = ("t.labels", "t.lot") if site.definition.learned else ()
            reader = Reader(site.definition, self.width)
            batches = reader.each_batch(partial(handle, site), _relation(site), columns, f"t.lot < {share}")
            yield from site.server.run(batches)


def plan(sites: Sequence[Site], number: int, model: Any, n_bits: int | None, *, strict: bool) -> Operation[Plan]:
    """Everything that generation `number` needs before its first code. `strict` refuses bad rows."""
    if n_bits is not None:
        whole_number("n_bits", n_bits, 1, MAX_BITS)
    definition, source = sites[0].definition, sites[0].source
    each_count = yield from on_each((site.server, count(site)) for site in sites)
    counts = total(each_count)
    if not counts.rows:
        cause = f"only NULL in column {ident(source.value)}" if counts.nulls else "no rows"
        raise InputError(
            f"Table {source.table} is empty: it has {cause}.", hint="An index learns from the rows it finds."
        )
    encoder = _fitted(model)
    largest = sites[each_count.index(max(each_count))]
    width = yield from largest.server.run(usual_width(largest.definition, _relation(largest), source.table))
    if encoder and encoder.dimensions != width:
        raise InputError(f"The model takes {encoder.dimensions} dimensions, but table {source.table} holds {width}.")
    given_bits = encoder.n_bits if encoder else None if definition.learned else width
    if given_bits and n_bits not in (None, given_bits):
        raise InputError(f"n_bits is {n_bits}, but the codes have {given_bits} bits.")
    sampler = _Sampler(sites, width, counts, strict)

    trial = recipe = None
    if definition.learned:
        with progress("Training"):
            encoder, recipe, trial = yield from _train(sampler, encoder or model, n_bits)
    with progress("Arranging the codes"):
        arranged, centres = yield from _arrange(sampler, encoder)
    generation = Generation(
        index=definition.name,
        number=number,
        n_bits=arranged.n_bits,
        dimensions=width if encoder else None,
        layout=arranged,
        model=describe(encoder) if encoder else None,
        recipe=recipe,
        runs_in_sql=False,
        writes_at_once=False,
    )
    return Plan(Coder(definition, generation, encoder, centres), each_count, trial)


def count(site: Site) -> Operation[Counts]:
    rows = yield from atomic(run(Query(site.definition.queries("rows").counts(site.source))), row_security="on")
    return Counts(*rows[0])


def total(counts: Sequence[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def _relation(site: Site) -> str:
    return site.definition.queries("rows").table(site.source)


def estimator_of(recipe: dict[str, Any]) -> Any:
    from ...learn import METHODS

    if recipe["method"] not in METHODS:
        raise InputError(f"There is no method {recipe['method']!r}.", hint=f"The methods are {', '.join(METHODS)}.")
    return METHODS[recipe["method"]](**recipe["parameters"])


def _fitted(model: Any) -> Encoder | None:
    if isinstance(model, Encoder | None):
        return model
    if not isinstance(model, str | dict) and not hasattr(model, "takes_pairs"):
        raise InputError(f"model must be one of our estimators, a loaded model or a method's name, not {model!r}.")
    return getattr(model, "encoder_", None)


def _train(sampler: _Sampler, model: Any, n_bits: int | None) -> Operation[tuple[Encoder, Any, Trial]]:
    counts, metric = sampler.counts, sampler.sites[0].definition.metric
    size = TRIAL_ROWS if isinstance(model, Encoder) else min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // sampler.width)
    others = counts.rows - counts.labelled
    labelled = min(counts.labelled, size - min(others, _UNLABELLED_SHARE * size))
    others_taken = _UNLABELLED_SHARE * size if counts.labelled else size / 2
    # The trial needs an even draw, whatever the labels.
    even_share = min(1.0, 1.2 * TRIAL_ROWS / counts.rows)
    shares = [
        max(even_share, min(1.0, n / max(total, 1)))
        for n, total in ((labelled, counts.labelled), (others_taken, others))
    ]
    batches: list[Rows] = []
    yield from sampler.each_batch(
        shares[0], shares[1], lambda rows: batches.append(replace(rows, fetched=[row[2:] for row in rows.fetched]))
    )

    def fit() -> tuple[Encoder, Any, Trial]:
        keys = [key for rows in batches for key in rows.keys]
        if not keys:
            raise InputError(f"No row in the sample of table {sampler.source.table} can be indexed.")
        labels = [row[0] and frozenset(row[0]) for rows in batches for row in rows.fetched]
        lots = np.array([row[1] for rows in batches for row in rows.fetched])
        X = np.concatenate([rows.values for rows in batches])
        batches.clear()
        tried: layout.Ints = np.argsort(lots)[:TRIAL_ROWS]
        held_back = _held_back(tried, labels, trained=not isinstance(model, Encoder))
        if len(held_back) >= TRIAL_ROWS // 2:
            tried = held_back
        queries, encoder, recipe = X[tried], model, None
        if not isinstance(model, Encoder):
            kept = np.setdiff1d(np.arange(len(X)), held_back)
            X = X[kept]
            y = [labels[row] for row in kept] if counts.labelled else None
            if y and not sampler.source.label_sets:
                y = [label and next(iter(label)) for label in y]
            encoder, recipe = _fit(model, n_bits, metric, X, y)
        tried_labels = [labels[row] if row in held_back else None for row in tried]
        return (
            encoder,
            recipe,
            Trial(encoder, metric, [keys[row] for row in tried], queries, tried_labels),
        )

    return (yield Compute(fit))


def _held_back(tried: layout.Ints, labels: list[Any], trained: bool) -> layout.Ints:
    """The first trial rows, as many as training can spare."""
    if not trained:
        return tried
    labelled = sum(label is not None for label in labels)
    costs = np.cumsum([labels[row] is not None or not labelled for row in tried])
    return tried[costs <= int(_MAX_SHARE_HELD_BACK * (labelled or len(labels)))][: len(labels) // 2]


def _fit(model: Any, n_bits: int | None, metric: str, X: Any, y: Any) -> tuple[Encoder, dict[str, Any] | None]:
    from sklearn.base import clone

    if model is None or isinstance(model, str):
        bits = _LABELLED_BITS if y else _UNLABELLED_BITS
        estimator = estimator_of({"method": model or "dvcsh", "parameters": {"n_bits": bits, "random_state": 0}})
        if "normalize" in estimator.get_params():
            estimator.set_params(normalize=metric != "l2")  # an inner product ranks alike at any length of the query
    else:
        estimator = estimator_of(model) if isinstance(model, dict) else clone(model)
    if n_bits is not None:
        estimator.set_params(n_bits=n_bits)
    if estimator.unlabelled is not None:
        estimator.set_params(unlabelled=str(estimator.unlabelled))  # labels are read as text
    encoder = estimator.fit(X, y).encoder_
    # A parameter that JSON cannot hold, such as a random generator, is left to its default next time.
    plain = json.loads(json.dumps(estimator.get_params(deep=False), default=lambda _: {}))
    parameters = {name: setting for name, setting in plain.items() if setting != {}}
    return encoder, {"method": encoder.method, "parameters": parameters}


def _arrange(sampler: _Sampler, encoder: Encoder | None) -> Operation[tuple[layout.Layout, Any]]:
    rows = sampler.counts.rows
    cells = layout.cell_count(rows, 1.0 if not encoder or encoder.supervised else _UNLABELLED_CELLS_PER_ROOT)
    share = min(1.0, layout.SAMPLE_PER_CELL * max(cells, 100) / rows)
    parts: list[Any] = []
    yield from sampler.each_batch(
        share, share, lambda batch: parts.append(encoder.transform(batch.values) if encoder else batch.values)
    )
    sample = np.concatenate(parts)
    if not len(sample):
        raise InputError(f"No row in the sample of table {sampler.source.table} can be indexed.")
    if encoder:
        return (yield Compute(lambda: layout.in_cells(sample, encoder.n_bits, rows, cells)))
    return (yield Compute(lambda: layout.best_for(sample, sampler.width, rows)))
