"""Writes blocks: new rows by COPY, and rows whose key is there already by UPDATE."""

from typing import Any

import numpy as np

from ...errors import Error, InputError
from ...inputs.batches import Block
from ..catalog.templates import ident, sql
from ..client import wire
from ..client.steps import Copy, Operation, Query, atomic, run
from . import copying
from .destination import Destination, Targets

# Bad data, broken constraints, exceeded limits, and what a trigger raises.
_ROW_FAULTS = ("22", "23", "54", "P0")


class Writer:
    def __init__(self, destination: Destination, row_security: bool) -> None:
        self.destination = destination
        self._row_security = row_security
        # The subtransactions that wrote our blocks. A row with one of them as its xmin came from this load, so a
        # repeated key is found without keeping all keys in memory.
        self._writers: set[str] = set()
        # After a block of only new keys, the next skips the look-up. If COPY then meets an old key, `write` retries.
        self._expects_old_keys = not destination.is_new

    def write(self, block: Block, targets: Targets, again: bool = False) -> Operation[None]:
        """A block that fails is written in halves, down to the row at fault.

        That also settles a race with another writer of a key: the second attempt finds its row, and updates it.
        """
        try:
            yield from atomic(self._write(block, targets, look_up=again or self._expects_old_keys))
        except (Error, UnicodeEncodeError) as error:
            state = getattr(error, "sqlstate", None)
            if not (state.startswith(_ROW_FAULTS) if state else isinstance(error, ValueError)):
                raise
            if len(block) == 1 and again:
                raise _row_error(block, error) from error
            for half in np.array_split(np.arange(len(block)), min(2, len(block))):
                yield from self.write(block.take(half), targets, again=True)

    def _write(self, block: Block, targets: Targets, look_up: bool) -> Operation[None]:
        table, rest = self.destination.table.sql, block
        key = [(targets.plain[name].name, operators) for name, operators in targets.key.items()]

        def find(rows: Block) -> Query:
            given, values, params = _given(rows, Targets(None, None, {n: targets.plain[n] for n in targets.key}, {}))
            return Query(sql("ingest.present", table=table, given=given, key=key, values=values), params)

        present = (yield find(block)) if key and look_up else []
        self._expects_old_keys = bool(present)
        if present:
            for place, writer in present:
                if self.destination.is_new or writer in self._writers:
                    shown = ", ".join(str(block.plain[name][place - 1]) for name in targets.key)
                    raise InputError(f"The key {shown:.200} occurs twice in this load.")
            rows = np.array([place - 1 for place, _ in present])
            given, values, params = _given(block.take(rows), targets)
            update = run(Query(sql("ingest.update", table=table, given=given, key=key, values=values), params))
            # Any other join would read the whole table for each block.
            updated = yield from atomic(update, enable_hashjoin="off", enable_mergejoin="off")
            rest = block.take(np.delete(np.arange(len(block)), rows[[place - 1 for (place,) in updated]]))
        if len(rest):
            yield from self._insert(rest, targets)
        if key and not self.destination.is_new:
            # Note the xmin of one inserted and one updated row: they differ, since the update had its own savepoint.
            samples = [rest.take([0])] if len(rest) else []
            samples += [block.take([present[0][0] - 1])] if present else []
            for sample in samples:
                self._writers.update(writer for _, writer in (yield find(sample)))

    def _insert(self, block: Block, targets: Targets) -> Operation[None]:
        table = self.destination.table.sql
        if self._row_security or not all(column.send_function for column in targets.plain.values()):
            given, values, params = _given(block, targets)
            yield Query(sql("ingest.insert", table=table, given=given, values=values), params)
            return
        fields = {}
        for name, column in targets.plain.items():
            fields[column.name] = yield from copying.plain_fields(block.plain[name], column)
        if targets.vector and block.vectors is not None:
            fields[targets.vector.name] = copying.vector_fields(block.vectors, targets.vector)
        if targets.code and block.codes is not None:
            fields[targets.code.name] = copying.code_fields(block.codes, block.n_bits, targets.code)
        statement = sql("ingest.copy", table=table, columns=fields)
        yield Copy(statement, copying.chunks(list(fields.values()), len(block)))


def _given(block: Block, targets: Targets) -> tuple[str, dict[str, str], list[Any]]:
    """A FROM item that holds the block, each column's expression over it, and its parameters."""
    texts: list[Any] = [(column, copying.plain_texts(block.plain[n], column)) for n, column in targets.plain.items()]
    if targets.code and block.codes is not None:
        texts.append((targets.code, copying.code_texts(block.codes, block.n_bits, targets.code)))
    # The casts state no length, so that the assignment refuses a long value where a cast would cut it.
    values = {column.name: f"given.value_{n}::{ident(column.type)}" for n, (column, _) in enumerate(texts)}
    params = [column_texts for _, column_texts in texts]
    arrays = ", ".join(f"${n + 1}::text[]" for n in range(len(params)))
    names = "".join(f"value_{n}, " for n in range(len(params)))
    given = f"unnest({arrays}) WITH ORDINALITY" if params else f"generate_series(1, {len(block)})"
    if targets.vector and block.vectors is not None:
        params.append(wire.reals(block.vectors.ravel()))
        width = block.vectors.shape[1]
        values[targets.vector.name] = f"${len(params)}[(given.place - 1) * {width} + 1 : given.place * {width}]"
    return f"{given} AS given ({names}place)", values, params


def _row_error(block: Block, error: Exception) -> InputError:
    """Why a block of one row could not be written."""
    if not isinstance(error, Error):
        return block.error(0, f": {error}.")
    # The server's own count of lines begins anew with each COPY, and its detail may quote a whole vector.
    primary = getattr(getattr(error.__cause__, "diag", None), "message_primary", None)
    if not primary:
        return block.error(0, f": {error}")
    detail = error.detail and error.detail[:200]
    return block.error(0, f": {primary}.", sqlstate=error.sqlstate, detail=detail, hint=error.hint)
