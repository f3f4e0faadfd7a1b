"""Learned binary codes for PostgreSQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Error, InputError, RebuildRejected

if TYPE_CHECKING:
    from . import bits
    from .db.asynchronous import AsyncDatabase, AsyncIndex, connect_async
    from .db.database import Database, connect, embedded
    from .db.index import Index
    from .db.search.predicting import Guess
    from .db.search.request import Hit
    from .db.store.spaces import Space
    from .learn import DVCSH, METHODS
    from .model.encoder import Encoder, load

# Imported on first use: searching must not load scikit-learn, and `dvcsh --help` not even NumPy.
_HOMES = {
    "DVCSH": "learn",
    "METHODS": "learn",
    "Encoder": "model.encoder",
    "load": "model.encoder",
    "AsyncDatabase": "db.asynchronous",
    "AsyncIndex": "db.asynchronous",
    "connect_async": "db.asynchronous",
    "Database": "db.database",
    "Guess": "db.search.predicting",
    "Hit": "db.search.request",
    "Index": "db.index",
    "Space": "db.store.spaces",
    "connect": "db.database",
    "embedded": "db.database",
}
_SUBMODULES = ("bits", "evaluate")

__all__ = [
    "DVCSH",
    "METHODS",
    "AsyncDatabase",
    "AsyncIndex",
    "Database",
    "Encoder",
    "Error",
    "Guess",
    "Hit",
    "Index",
    "InputError",
    "RebuildRejected",
    "Space",
    "bits",
    "connect",
    "connect_async",
    "embedded",
    "load",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
