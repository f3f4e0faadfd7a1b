"""Loads rows into a table, whole or not at all."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from ...errors import Error, InputError
from ...inputs.batches import Batch, Checker
from ..catalog import stored
from ..catalog.tables import Table, TableName, find_table
from ..catalog.templates import checked_name, sql
from ..client.steps import Compute, ConnectionState, Operation, Query, atomic, value
from ..progress import progress
from ..store import health, queue
from ..store.coder import Coder, load_coder
from ..store.rows import require_every_row
from .destination import Destination
from .writing import Writer

_VACUUM_AFTER_ROWS = 2000


def ingest(name: TableName, batches: Iterable[Batch]) -> Operation[int]:
    rows, coders = yield from atomic(_ingest(name, iter(batches)))
    if rows >= _VACUUM_AFTER_ROWS and (yield ConnectionState).may_commit:
        for coder in coders:
            with suppress(Error):  # the rows are in, whatever happens now
                yield queue.tidy(coder)
    return rows


def _ingest(name: TableName, batches: Iterator[Batch]) -> Operation[tuple[int, list[Coder]]]:
    table = yield from find_table(name)
    if table is None:
        return (yield from _load(name, batches, None)), []
    coders, widths = yield from _own_indexes(table)
    writer = Writer(Destination(table, widths), (yield from value(sql("ingest.row_security"), table.oid)))
    # Encoding a batch here is many times as fast as a trigger's encoding of each row.
    batched = "".join(f" {coder.generation.number} " for coder in coders)
    rows = yield from atomic(_load(name, batches, writer), **{"dvcsh.batched": batched})
    for coder in coders:
        with progress("Encoding"), suppress(Error):  # the keys then stay queued
            yield from atomic(queue.drain(coder))
    return rows, coders


def _load(name: TableName, batches: Iterator[Batch], writer: Writer | None) -> Operation[int]:
    checker, targets = Checker(), None
    with progress("Loading") as advance:
        while (batch := (yield Compute(lambda: next(batches, None)))) is not None:
            for column in batch.columns if isinstance(batch.columns, Mapping) else ():
                checked_name("a column", column)
            if writer and batch.codes is not None and not checker.n_bits:
                checker.n_bits = yield from writer.destination.code_bits(batch)
                checker.codes_may_be_decimal = writer.destination.holds_codes_as_numbers(batch)
            blocks = checker.blocks(batch)
            while (block := (yield Compute(partial(next, blocks, None)))) is not None:
                writer = writer or Writer((yield from Destination.create(name, block)), row_security=False)
                targets = yield from writer.destination.targets(block)
                if len(block):
                    yield from writer.write(block, targets)
                advance(len(block))
    if writer is None:
        raise InputError("There is nothing to ingest: the input has no rows.")
    if targets:
        yield from writer.destination.finish(targets)
    return checker.rows


def _own_indexes(table: Table) -> Operation[tuple[list[Coder], dict[str, int]]]:
    """The generations on `table` whose codes this role can write, and the width that each column's index expects."""
    # A rebuild waits for every transaction that holds a writer's lock, so take ours before reading the generations.
    yield Query(sql("ingest.lock", table=table.sql))
    coders, widths = [], {}
    for (name,) in (yield Query(sql("catalog.own_indexes"), (table.oid,))):
        # Whatever ails an index must not fail the load. Its triggers then deal with the rows, as with any write.
        with suppress(Error):
            for coder in (yield from atomic(_coders(name))):
                coders.append(coder)
                widths[coder.source.value] = coder.generation.width
    return coders, widths


def _coders(name: str) -> Operation[list[Coder]]:
    index = yield from stored.read(name)
    source = yield from stored.read_source(index.definition)
    yield from health.require_workable(index.definition)
    yield from require_every_row(source)
    coders = []
    for generation in index.in_state("ready", "current"):
        coders.append((yield from load_coder(index.definition, source, generation)))
    return coders
