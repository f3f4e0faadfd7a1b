"""Executes statements that hold a search: fills in their slots, and tries again if a rebuild came in between."""

from typing import Any

from sqlalchemy import Dialect, event

from ..db.client.steps import Operation
from ..db.search.cache import CachedIndex, MaybeOutdated, ModelCache, with_current
from .drivers import Driver
from .requests import Slot

# The server's words for a query that was encoded for another generation, and for a code of another length.
_OUTDATED_STATES = ("55000", "22026")
_SAVEPOINT = "SAVEPOINT dvcsh_search"


def note_search(compiler: Any) -> None:
    """Mark a compiled statement as ours to execute."""
    compiler.holds_dvcsh_search = True


@event.listens_for(Dialect, "do_execute")
def _execute(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
    if not hasattr(getattr(context, "compiled", None), "holds_dvcsh_search"):
        return False
    dialect, driver = context.dialect, Driver(context.root_connection)
    given = parameters.values() if isinstance(parameters, dict) else parameters
    requests = list({item.request: None for item in given if type(item) is Slot})
    caches: list[ModelCache] = [request.caches.of(dialect) for request in requests]
    # An error aborts the transaction. If this statement is its first, nothing is lost by starting over.
    guarded = driver.in_transaction
    if guarded:
        driver.command(_SAVEPOINT)

    def attempt(*indexes: CachedIndex) -> Operation[None]:
        # A server-side cursor fails only once it is read, which is too late to start over. And while an index is
        # untrained, its code may be sent as NULL.
        if context._is_server_side or not all(index.version.generation for index in indexes):
            current = []
            for cache in caches:
                current.append((yield from cache.current()))
            indexes = tuple(current)
        for request, index in zip(requests, indexes, strict=True):
            if request.request.space is not None:
                yield from index.load_map(request.request.space)
        bound = context.compiled_parameters[0]
        values = {request: request.arguments(index, bound) for request, index in zip(requests, indexes, strict=True)}

        def filled(item: Any) -> Any:
            return values[item.request].get(item.argument) if type(item) is Slot else item

        is_named = isinstance(parameters, dict)
        sent = {name: filled(item) for name, item in parameters.items()} if is_named else tuple(map(filled, parameters))
        try:
            dialect.do_execute(cursor, statement, sent, context)
        except dialect.loaded_dbapi.Error as error:
            if getattr(error, "sqlstate", None) not in _OUTDATED_STATES:
                raise
            if guarded:
                driver.command(f"ROLLBACK TO {_SAVEPOINT}")
            else:
                driver.rollback()
            raise MaybeOutdated(error=error) from error

    driver.run(with_current(caches, attempt))
    if guarded:
        driver.command(f"RELEASE {_SAVEPOINT}")
    return True
