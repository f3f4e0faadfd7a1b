"""`manage.py maintain`: `dvcsh maintain` on one of the project's databases."""

from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import typer
from django.core.management.base import BaseCommand, CommandError
from django.db import DEFAULT_DB_ALIAS, connections

from ....cli.syncing import Maintainer
from ....errors import Error
from ...connections import connect


class Command(BaseCommand):
    help = "Sync, repair, train and regroup the search indexes, as far as each is needed."

    def add_arguments(self, parser: Any) -> None:
        parser.add_argument("names", nargs="*", metavar="INDEX", help="By default all that this role owns.")
        parser.add_argument("--database", default=DEFAULT_DB_ALIAS, choices=tuple(connections))
        parser.add_argument("--follow", action="store_true", help="Keep running, until SIGINT or SIGTERM.")
        parser.add_argument("--interval", type=float, default=5.0, metavar="SECONDS", help="Between looks.")

    def handle(self, *, names: list[str], database: str, follow: bool, interval: float, **_: Any) -> None:
        if not interval > 0:
            raise CommandError(f"--interval must be above 0, not {interval}.")
        self.stdout.ending = self.stderr.ending = ""  # print ends its own lines
        try:
            with redirect_stdout(self.stdout), redirect_stderr(self.stderr):
                Maintainer(connect(database), names, as_json=False).work(interval if follow else None)
        except typer.Exit:
            raise CommandError("An index could not be maintained.") from None
        except Error as error:
            raise CommandError(error) from error
        finally:
            self.stdout.ending = self.stderr.ending = "\n"
