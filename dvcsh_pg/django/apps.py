"""What listing "dvcsh_pg.django" in INSTALLED_APPS sets up."""

from django.apps import AppConfig
from django.db import connections
from django.db.backends.signals import connection_created

from .guards import guard_migrations


class DVCSHConfig(AppConfig):
    name = "dvcsh_pg.django"
    label = "dvcsh_pg"

    def ready(self) -> None:
        connection_created.connect(guard_migrations)
        for connection in connections.all(initialized_only=True):
            guard_migrations(connection)
