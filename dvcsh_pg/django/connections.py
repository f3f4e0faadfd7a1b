"""Runs the client on Django's own connections, and so inside Django's transactions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django.db import DEFAULT_DB_ALIAS, OperationalError, connections

from ..db.catalog.tables import TableName
from ..db.client.connections import Callers, Connections, Loan
from ..db.database import Database
from ..errors import Error, InputError


class Aliased(Connections):
    """Lends the calling thread's connection to one of the DATABASES."""

    def __init__(self, alias: str) -> None:
        super().__init__(None)
        self._alias = alias

    def borrow(self) -> Loan:
        wrapper = connections[self._alias]
        wrapper.validate_no_broken_transaction()
        wrapper.close_if_health_check_failed()
        try:
            wrapper.ensure_connection()
        except OperationalError as error:
            raise error.__cause__ or error from None  # psycopg's, as from any other connection of the client's
        if not isinstance(native := wrapper.connection, psycopg.Connection):
            raise InputError(f"Database {self._alias!r} is not PostgreSQL on psycopg 3.")

        def give_back(_: object) -> None:
            # Django has not seen the error, and would keep a broken connection for good.
            if native.broken:
                wrapper.close()

        try:
            session, _ = Callers(native).borrow()
        except psycopg.Error:
            give_back(None)
            raise
        # Django's default is to prepare nothing. A user's own setting holds for us too.
        if "prepare_threshold" not in wrapper.settings_dict["OPTIONS"]:
            session.prepare_anyway()
        return session, give_back


@contextmanager
def djangos_errors(connection: Any) -> Iterator[None]:
    """A timeout or a lost connection raises what it would in any other query, since applications handle that."""
    try:
        yield
    except Error as error:
        if not isinstance(error.__cause__, psycopg.OperationalError):
            raise
        with connection.wrap_database_errors:
            raise error.__cause__ from None


@contextmanager
def conditions_errors(connection: Any, index: str) -> Iterator[None]:
    """So does a failure of Django's own SQL in a search's statement, which is any outside the index's functions."""
    try:
        yield
    except Error as error:
        cause = error.__cause__
        if not isinstance(cause, psycopg.Error) or index.replace('"', '""') in (cause.diag.context or ""):
            raise
        with connection.wrap_database_errors:
            raise cause from None


def connect(using: str = DEFAULT_DB_ALIAS) -> Database:
    """The plain client on one of the DATABASES. Threads may share it, and it needs no closing."""
    return Database(Aliased(using))


def table_of(model: Any) -> TableName:
    return unquoted(model._meta.db_table)


def unquoted(db_table: str) -> TableName:
    """A db_table may be quoted, and so hold a schema too."""
    schema, _, table = db_table.strip('"').rpartition('"."')
    return (schema, table) if schema else table
