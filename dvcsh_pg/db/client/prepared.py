"""Runs searches straight through libpq, as prepared statements where that is safe. A cursor would add a tenth."""

import uuid
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import abc, adapt
from psycopg.errors import FeatureNotSupported, InvalidSqlStatementName, error_from_result
from psycopg.generators import execute
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from .steps import Query

_FAILED = int(ExecStatus.FATAL_ERROR)
_MAX_STATEMENTS = 100


class PreparedStatements:
    """Its generators are for `connection.wait`, blocking or asyncio, under the connection's lock."""

    def __init__(self, connection: psycopg.BaseConnection[Any], context: abc.AdaptContext) -> None:
        self._connection, self._pgconn = connection, connection.pgconn
        self._transformer = adapt.Transformer(context)
        self._names: dict[tuple[str, Sequence[int]], bytes] = {}

    def rows(self, query: Query, may_prepare: bool) -> abc.PQGen[list[Any]]:
        """A prepared statement can go stale, and fails then. So `may_prepare` must be false inside a transaction."""
        pgconn, transformer = self._pgconn, self._transformer
        text, values = query.text, query.params or ()
        formats: Any
        if query.ready:
            types, formats = tuple([value.oid for value in values]), [Format.BINARY] * len(values)
        else:
            values = transformer.dump_sequence(values, [adapt.PyFormat.AUTO] * len(values))
            types, formats = transformer.types or (), transformer.formats
        result = None
        if may_prepare and (name := self._names.get((text, types)) or (yield from self._prepare(text, types))):
            pgconn.send_query_prepared(name, values, formats, query.binary)
            try:
                result = yield from result_of(self._connection)
            except InvalidSqlStatementName:  # psycopg deallocates all statements after a DROP or a ROLLBACK
                self._names.clear()
            except FeatureNotSupported:  # "cached plan must not change result type": the index has another key now
                del self._names[text, types]
                yield from command(self._connection, b"DEALLOCATE " + name)
        if result is None:
            pgconn.send_query_params(text.encode(transformer.encoding), values, types, formats, query.binary)
            result = yield from result_of(self._connection)
        transformer.set_pgresult(result)
        return transformer.load_rows(0, result.ntuples, tuple)

    def _prepare(self, text: str, types: Sequence[int]) -> abc.PQGen[bytes | None]:
        if self._connection.prepare_threshold is None:
            return None
        if len(self._names) >= _MAX_STATEMENTS:
            self._pgconn.send_query(b"DEALLOCATE " + self._names.pop(next(iter(self._names))))
            yield from execute(self._pgconn)  # it may be gone already
        name = f"dvcsh_{uuid.uuid4().hex}".encode()
        self._pgconn.send_prepare(name, text.encode(self._transformer.encoding), types)
        yield from result_of(self._connection)
        self._names[text, types] = name
        return name


def command(connection: psycopg.BaseConnection[Any], text: bytes) -> abc.PQGen[PGresult]:
    connection.pgconn.send_query(text)
    return (yield from result_of(connection))


def result_of(connection: psycopg.BaseConnection[Any]) -> abc.PQGen[PGresult]:
    result = (yield from execute(connection.pgconn))[0]
    if result.status == _FAILED:
        raise error_from_result(result, connection.info.encoding)
    return result
