"""A bounded, repeatable sample of a table's labelled rows."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..vectors import Floats
from .catalog.definition import Arguments, define
from .catalog.tables import TableName, existing_table
from .catalog.templates import ident
from .client.steps import Operation
from .store.rows import Reader, Rows, by_name, count_rows, hides_rows, usual_width

_MAX_VALUES = 1 << 28  # 1 GB


class Sample(NamedTuple):
    X: Floats
    y: list[set[str]]
    notices: list[str]


def sample_table(table: TableName, vector: str, labels: str, key: str | None, max_rows: int) -> Operation[Sample]:
    """At most `max_rows` rows, in key order. A hash of the key draws them, so the same table gives the same rows."""
    described = yield from existing_table(table)
    definition, source = define("evaluate", described, Arguments(vector=vector, labels=labels, key=key))
    relation = by_name(definition, source)
    n_rows, n_labelled, _ = yield from count_rows(definition, source)
    if not n_labelled:
        raise InputError(f"No row of table {described.sql} has both a vector and a label in {ident(labels)}.")
    reader = Reader(definition, (yield from usual_width(definition, source)))
    size = min(max_rows, _MAX_VALUES // reader.width)
    vectors: list[Floats] = []
    y: list[set[str]] = []
    lots: list[float] = []

    def keep(rows: Rows) -> Operation[None]:
        rows.raise_on_fault(described.sql)
        vectors.append(rows.values)
        y.extend(set(row[2]) for row in rows.fetched)
        lots.extend(row[3] for row in rows.fetched)
        yield from ()

    # Five standard deviations more than needed, so that the draw does not fall short.
    share = min(1.0, (size + 5 * size**0.5) / n_labelled)
    yield from reader.each_batch(
        keep, relation, ("t.labels", "t.lot"), definition.sql("rows.sampled", labelled=share, others=0)
    )
    drawn = np.sort(np.argsort(lots, kind="stable")[:size])
    X = np.concatenate(vectors)
    vectors.clear()

    notices = []
    if n_labelled < n_rows:
        notices.append(f"Rows with no label were not read: {n_rows - n_labelled:,} of the table's {n_rows:,}.")
    if len(drawn) < n_labelled:
        notices.append(f"Scaled down to a sample of {len(drawn):,} of the table's {n_labelled:,} labelled rows.")
    if (yield from hides_rows(source)):
        notices.append("Row-level security applies, so only the rows that this role may read were counted.")
    return Sample(X if len(drawn) == len(X) else X[drawn], [y[row] for row in drawn], notices)
