"""What a caller may connect with. The blocking and the asyncio connections share these checks."""

import os
from inspect import iscoroutinefunction
from typing import Any

import psycopg

from ...errors import Error, InputError
from . import forks


def is_asynchronous(target: Any) -> bool:
    return any(iscoroutinefunction(getattr(target, call, None)) for call in ("commit", "getconn", "raw_connection"))


def kind_of(target: Any, *, asynchronous: bool) -> str:
    if isinstance(target, str):
        return "dsn"
    name, prefix = type(target).__name__, "Async" if asynchronous else ""
    is_async = is_asynchronous(target)
    if is_async and not asynchronous:
        raise InputError(f"An {name} needs connect_async.")
    if is_async == asynchronous:
        if isinstance(target, psycopg.BaseConnection):
            return "connection"
        if hasattr(target, "getconn"):
            return "pool"
        if hasattr(target, "dialect"):
            if target.dialect.driver != "psycopg":
                raise InputError(f"The engine uses {target.dialect.driver}. Create it with postgresql+psycopg://.")
            return "engine" if hasattr(target, "raw_connection") else "engine connection"
    raise InputError(
        f"Connect with a DSN, a psycopg {prefix}Connection or {prefix}ConnectionPool, "
        f"or a SQLAlchemy {prefix}Engine or {prefix}Connection, not a {name}."
    )


def connection_options(dsn: str) -> dict[str, Any]:
    """What our own connections add to a DSN."""
    try:
        psycopg.conninfo.conninfo_to_dict(dsn)
    except psycopg.Error:
        # libpq's message quotes the part it could not read, which may be the password.
        raise InputError("The DSN is neither a postgresql:// URL nor a list of key=value pairs.") from None
    return {"client_encoding": "utf8", "fallback_application_name": "dvcsh_pg"}


def require_open(connection: Any) -> None:
    """Once a SQLAlchemy connection is closed, the psycopg connection under it is back in the pool."""
    if connection is None or connection.closed:
        raise Error("The SQLAlchemy connection is not open.")


def in_transaction_of(connection: Any) -> Any:
    """The psycopg connection under a SQLAlchemy one, which learns here that it has a transaction to end."""
    require_open(connection)
    if not connection.in_transaction():
        connection.begin()
    return connection.connection.driver_connection


def claim_pool(pool: Any) -> None:
    """A psycopg pool loses its threads in a fork. One that is not open yet may still be opened by the child."""
    if not getattr(pool, "closed", False):
        forks.claim(vars(pool), what="pool")


def claim_engine(engine: Any) -> None:
    """Give an engine a new pool in a forked process, as SQLAlchemy advises, unless the caller has done so."""
    if vars(engine.pool).setdefault("_dvcsh_pid", os.getpid()) != os.getpid():
        engine.dispose(close=False)
