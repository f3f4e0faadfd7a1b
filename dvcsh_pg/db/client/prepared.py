"""Runs searches straight through libpq, as prepared statements. A cursor would add a tenth to their time."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import psycopg
from psycopg import abc, adapt
from psycopg.errors import InternalError_, error_from_result
from psycopg.generators import execute, fetch_many, send
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from .session import IDLE
from .steps import Query

_FAILED = int(ExecStatus.FATAL_ERROR)
# What a stale statement can raise. psycopg deallocates all statements after a DROP or a ROLLBACK. And if an index is
# made again with another type of key, the types of the result and of the parameters no longer fit, or no longer exist.
STALE = (psycopg.ProgrammingError, psycopg.NotSupportedError, psycopg.DataError, InternalError_)
_MAX_STATEMENTS = 100
_SAVEPOINT = (b"SAVEPOINT dvcsh_search", b"RELEASE dvcsh_search")


class PreparedStatements:
    """Its generators are for `connection.wait`, blocking or asyncio, under the connection's lock."""

    def __init__(self, connection: psycopg.BaseConnection[Any], context: abc.AdaptContext) -> None:
        self._connection, self._pgconn = connection, connection.pgconn
        self._transformer = adapt.Transformer(context)
        self._names: dict[tuple[str, Sequence[int]], bytes] = {}
        # The statement whose result the transformer has the loaders for.
        self._loaded: bytes | None = None
        self.heeds_threshold = True

    def rows(self, query: Query, may_prepare: bool) -> abc.PQGen[list[Any]]:
        pgconn, transformer = self._pgconn, self._transformer
        text, values = query.text, query.params or ()
        formats: Any
        if query.ready:
            types, formats = tuple([value.oid for value in values]), [Format.BINARY] * len(values)
        else:
            values = transformer.dump_sequence(values, [adapt.PyFormat.AUTO] * len(values))
            types, formats = transformer.types or (), transformer.formats
        result = name = None
        # The statements of a pipeline share a transaction, and so a local setting.
        limit = query.timeout_ms and [b"SELECT set_config('statement_timeout', '%d', true)" % query.timeout_ms]
        if may_prepare and (name := self._names.get((text, types)) or (yield from self._prepare(text, types))):
            in_transaction = pgconn.transaction_status != IDLE
            try:
                if in_transaction or limit:
                    # A stale statement must not abort the caller's transaction.
                    statement = partial(pgconn.send_query_prepared, name, values, formats, query.binary)
                    result = yield from self._amid(statement, *(limit or _SAVEPOINT))
                else:
                    pgconn.send_query_prepared(name, values, formats, query.binary)
                    result = yield from result_of(self._connection)
            except STALE:
                if in_transaction:
                    yield from command(self._connection, b"ROLLBACK TO dvcsh_search; RELEASE dvcsh_search")
                yield from self._forget((text, types))
        if result is None:
            name = None
            encoded = text.encode(transformer.encoding)
            statement = partial(pgconn.send_query_params, encoded, values, types, formats, query.binary)
            if limit:
                result = yield from self._amid(statement, *limit)
            else:
                statement()
                result = yield from result_of(self._connection)
        transformer.set_pgresult(result, set_loaders=name is None or name != self._loaded)
        self._loaded = name
        return transformer.load_rows(0, result.ntuples, tuple)

    def _prepare(self, text: str, types: Sequence[int]) -> abc.PQGen[bytes | None]:
        if self._connection.prepare_threshold is None and self.heeds_threshold:
            return None
        if len(self._names) >= _MAX_STATEMENTS:
            yield from self._forget(next(iter(self._names)))
        name = f"dvcsh_{uuid.uuid4().hex}".encode()
        self._pgconn.send_prepare(name, text.encode(self._transformer.encoding), types)
        yield from result_of(self._connection)
        self._names[text, types] = name
        return name

    def _forget(self, statement: tuple[str, Sequence[int]]) -> abc.PQGen[None]:
        name = self._names.pop(statement)
        listed = yield from command(self._connection, b"SELECT FROM pg_prepared_statements WHERE name = '%s'" % name)
        if listed.ntuples:
            yield from command(self._connection, b"DEALLOCATE " + name)

    def _amid(self, send_statement: Callable[[], None], before: bytes, *after: bytes) -> abc.PQGen[PGresult]:
        """A statement's result. A pipeline keeps it and the commands around it to one round trip."""
        pgconn = self._pgconn
        pgconn.enter_pipeline_mode()
        pgconn.send_query_params(before, None)
        send_statement()
        for text in after:
            pgconn.send_query_params(text, None)
        pgconn.pipeline_sync()
        yield from send(pgconn)
        results: list[PGresult] = []
        for _ in range(3 + len(after)):  # one answer for each statement, and one for the sync
            results += yield from fetch_many(pgconn)
        pgconn.exit_pipeline_mode()
        for result in results:
            _checked(self._connection, result)
        return results[1]


def command(connection: psycopg.BaseConnection[Any], text: bytes) -> abc.PQGen[PGresult]:
    connection.pgconn.send_query(text)
    return (yield from result_of(connection))


def result_of(connection: psycopg.BaseConnection[Any]) -> abc.PQGen[PGresult]:
    return _checked(connection, (yield from execute(connection.pgconn))[0])


def _checked(connection: psycopg.BaseConnection[Any], result: PGresult) -> PGresult:
    if result.status == _FAILED:
        raise error_from_result(result, connection.info.encoding)
    return result
