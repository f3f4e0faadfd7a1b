"""What listing "dvcsh_pg.django" in INSTALLED_APPS adds to each PostgreSQL connection, whatever its backend."""

from functools import cache
from typing import Any

import psycopg
from django.apps import AppConfig
from django.db import connections
from django.db.backends.signals import connection_created

from .flushing import FlushesIndexes
from .guards import GuardsIndexes


class DVCSHConfig(AppConfig):
    name = "dvcsh_pg.django"
    label = "dvcsh_pg"

    def ready(self) -> None:
        connection_created.connect(_extend)
        for connection in connections.all(initialized_only=True):
            _extend(connection)


def _extend(connection: Any, **_: Any) -> None:
    if getattr(connection, "Database", None) is psycopg:
        connection.SchemaEditorClass = _mixed(GuardsIndexes, connection.SchemaEditorClass)
        connection.ops.__class__ = _mixed(FlushesIndexes, connection.ops.__class__)


@cache
def _mixed(mixin: type, base: type) -> type:
    return base if issubclass(base, mixin) else type(base.__name__, (mixin, base), {})
