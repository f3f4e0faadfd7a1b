"""What a search through Django costs beyond the plain search and Django's own fetch of the same ten rows by key.

python benchmarks/frameworks_django.py DATA --set wordnet
"""

from collections.abc import Callable
from itertools import count, repeat
from typing import Any

import django
import numpy as np
from arena import K, arena, parser_for, race, show
from corpus import add_arguments, from_arguments
from django.conf import settings
from django.db import connection, models, transaction
from pgvector.django import VectorField
from psycopg.conninfo import conninfo_to_dict

import dvcsh_pg as dv
from dvcsh_pg.django import SearchQuerySet

QUERIES = 200


def rows_of(dsn: str, table: str) -> tuple[SearchQuerySet, SearchQuerySet]:
    """The table as a model, and as one whose tenant is a foreign key. The connection has Django's defaults."""
    login = conninfo_to_dict(dsn)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": login.pop("dbname"), "OPTIONS": login}
    settings.configure(DATABASES={"default": database})
    django.setup()

    class Columns(models.Model):
        id = models.BigIntegerField(primary_key=True)
        embedding = VectorField()
        label = models.BigIntegerField(null=True)
        lot = models.BigIntegerField()

        class Meta:
            abstract, app_label, db_table = True, "benchmark", table

    class Tenant(models.Model):
        id = models.BigIntegerField(primary_key=True)
        name = models.TextField()

        class Meta:
            app_label, db_table = "benchmark", f"{table}_tenants"

    class Row(Columns):
        tenant = models.BigIntegerField()

    class TenantsRow(Columns):
        tenant = models.ForeignKey(Tenant, models.CASCADE, db_column="tenant")

    return SearchQuerySet(Row), SearchQuerySet(TenantsRow)


def tenants_of(table: str) -> str:
    return f"""
        CREATE TABLE {table}_tenants (id bigint PRIMARY KEY, name text NOT NULL);
        INSERT INTO {table}_tenants SELECT DISTINCT tenant, 'tenant ' || tenant FROM {table};
        ANALYZE {table}_tenants"""


def timed(index: dv.Index, rows: SearchQuerySet, queries: list[Any], where: Any, condition: Any) -> list[float]:
    """`condition` is a Q, or an iterator that has another one for each search."""
    conditions = repeat(condition) if isinstance(condition, models.Q) else condition
    keys = [[hit.id for hit in index.search(query, K, where=where)] for query in queries]
    runners: dict[str, Callable[[int], Any]] = {
        "plain": lambda n: index.search(queries[n], K, where=where),
        "fetch": lambda n: list(rows.filter(pk__in=keys[n])),
        "search": lambda n: list((rows.filter(next(conditions)) if where else rows).search(index.name, queries[n], K)),
    }
    timings = race(runners, range(len(queries)))
    plain, fetch, search = (float(np.median(timing.milliseconds)) for timing in timings.values())
    return [plain, fetch, search, search - plain - fetch]


def main() -> None:
    parser = parser_for(__doc__)
    add_arguments(parser)
    arguments = parser.parse_args()
    corpus = from_arguments(arguments)
    with arena(arguments.keep) as place:
        corpus.load(place)
        name, labels = f"django_{corpus.table}", "label" if corpus.labelled else None
        place.once(name, lambda: place.db.create_index(name, table=corpus.table, vector="embedding", labels=labels))
        place.once(f"{corpus.table}_tenants", tenants_of(corpus.table))
        (whole, owned), queries = rows_of(place.server.dsn, corpus.table), corpus.queries[:QUERIES]
        index, lean, every = place.db.index(name), whole.defer("embedding"), models.Q()
        results = [
            ["whole rows", *timed(index, whole, queries, None, every)],
            ["without the vector", *timed(index, lean, queries, None, every)],
            ["filter on a column", *timed(index, lean, queries, {"tenant": 400}, models.Q(tenant=400))],
        ]
        with transaction.atomic():
            results.append(["in a transaction", *timed(index, lean, queries, None, every)])
        # An expression keeps the same rows, but only Django can test it.
        for share in (0.5, 0.1, 0.005):
            bound = int(1000 * share)
            condition = models.Q(lot__lt=models.Value(bound))
            results.append(
                [f"expression keeps {share:.1%}", *timed(index, lean, queries, {"lot": {"lt": bound}}, condition)]
            )
        # No statement that was prepared for an earlier search can serve these.
        unseen = (models.Q(lot__lt=models.Value(5 + number) - number) for number in count())
        results.append(["the same, with new values", *timed(index, lean, queries, {"lot": {"lt": 5}}, unseen)])
        related = owned.defer("embedding").select_related("tenant")
        for tenant, share in ((400, 0.1), (100, 0.01), (7, 0.001)):
            condition = models.Q(tenant__name=f"tenant {tenant}")
            results.append(
                [f"related lookup keeps {share:.1%}", *timed(index, related, queries, {"tenant": tenant}, condition)]
            )
        connection.close()
    show(f"{corpus.title}: median ms", ["", "plain search", "fetch by key", "Django's search", "extra"], results)


if __name__ == "__main__":
    main()
