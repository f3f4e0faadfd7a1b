"""Indexes that the search tests share, and a handle that searches from Python and from SQL at once."""

import itertools
import json
from contextlib import ExitStack, suppress
from functools import cache, cached_property

import numpy as np
import oracle
import pytest

import dvcsh_pg as dv


class Twice:
    """An index whose searches run through Python and through SQL with text parameters, and must agree."""

    def __init__(self, db, index, **facts):
        self.db, self.index, self.name, self.model = db, index, index.name, index.model
        vars(self).update(facts)

    def __getattr__(self, function):
        def search(*arguments, **options):
            hits = getattr(self.index, function)(*arguments, **options)
            assert self.in_sql(function, *arguments, **options) == hits
            return hits

        return search

    def refuses(self, cause, function, *arguments, **options):
        with pytest.raises(dv.InputError, match=cause):
            getattr(self.index, function)(*arguments, **options)
        with pytest.raises(dv.InputError, match=cause):
            self.in_sql(function, *arguments, **options)

    def in_sql(self, function, query, *arguments, where=None, ids=None, after=None, **options):
        if where is not None:
            options["filter"] = json.dumps(where, default=str)
        if ids is not None:
            options["ids"] = [None if key is None else str(key) for key in ids]
        if after is not None:
            options["after_id"], options["after_distance"] = after
        positional = [query, *arguments]
        if function == "search":
            function, positional = "search_code", [*self.model.query(query), *arguments]
            options["vector"] = [str(value) for value in query]
        values = [*positional, *options.values()]
        names = [""] * len(positional) + [f"{name} => " for name in options]
        call = ", ".join(f"{name}${place}" for place, name in enumerate(names, 1))
        texts = [value if isinstance(value, list | None) else str(value) for value in values]
        return self.db.execute(f"SELECT id, distance FROM {self.name}.{function}({call})", *texts)


@cache
def trained(labelled):
    X, y = oracle.labelled_vectors(4000)
    X, y = X[:1000], y[:1000]
    return dv.DVCSH(n_bits=64, random_state=0).fit(X, y if labelled else None)


class Site:
    """A database that lasts the whole run. What a test makes under `new_name` goes when it ends, unless it is kept."""

    def __init__(self, db):
        self.db = db
        self.can_encode = oracle.pgvector_version(db) >= (0, 7)
        self._numbers = itertools.count()
        self._shared = {}
        self._passing = []

    def new_name(self):
        self._passing.append(f"t{next(self._numbers)}")
        return self._passing[-1]

    def keep(self, index):
        self._passing = [name for name in self._passing if name not in (index.name, index.table)]
        return index

    def tidy(self):
        if names := ", ".join(self._passing):
            # A session keeps the plans of dropped functions, and checks them all at each later CREATE or DROP. That
            # grows to seconds a test, so this session ends. The handle opens another by itself.
            with suppress(dv.Error):
                self.db.execute("SELECT pg_terminate_backend(pg_backend_pid())")
            self.db.execute(f"DROP SCHEMA IF EXISTS {names} CASCADE; DROP TABLE IF EXISTS {names} CASCADE")
        self._passing.clear()

    def create_index(self, table, facts=None, **options):
        index = self.db.create_index(self.new_name(), table=table, **options)
        return Twice(self.db, index, table=table, **(facts or {}))

    def of_codes(self, rows, **columns):
        table = self.new_name()
        self.db.ingest(table, codes=np.packbits(rows, axis=1), n_bits=rows.shape[1], columns=columns or None)
        return self.create_index(table, {"rows": rows, **columns}, code="code")

    def of_vectors(self, X, y=None, columns=None, **options):
        table = self.new_name()
        self.db.ingest(table, X, labels=y, columns=columns)
        return self.create_index(table, {"X": X, "y": y, **(columns or {})}, vector="embedding", **options)

    def hashes(self, layout):
        """4,000 codes of 64 bits, with near copies among them, arranged in "cells" or "parts"."""
        if layout not in self._shared:
            rows = (oracle.clustered_codes if layout == "cells" else oracle.uniform_codes)(4000, 64)
            rng = np.random.default_rng(0)
            rows[:300] = [oracle.flipped(rows[-1 - key % 30], key % 11, rng) for key in range(300)]
            self._shared[layout] = self.keep(self.of_codes(rows, lot=rng.permutation(len(rows))))
            assert getattr(self._shared[layout].index.status(), layout)
        return self._shared[layout]

    @cached_property
    def labelled(self):
        return self._learned(labelled=True)

    @cached_property
    def unlabelled(self):
        return self._learned(labelled=False)

    def _learned(self, labelled):
        """3,000 rows, and 1,000 further vectors `Q` of the same kind. `lot` numbers the rows in a random order."""
        X, y = oracle.labelled_vectors(4000)
        columns = {"lot": np.random.default_rng(0).permutation(3000)}
        learned = self.of_vectors(
            X[:3000], y[:3000], columns, model=trained(labelled), labels="label" if labelled else None
        )
        stored = self.db.execute(f"SELECT code::text FROM {learned.name}.codes ORDER BY id")
        learned.Q, learned.rows = X[3000:], np.array([oracle.bit_row(code) for (code,) in stored])
        return self.keep(learned)


@pytest.fixture(scope="session")
def _sites(cluster):
    with ExitStack() as stack:
        yield cache(
            lambda pgvector: Site(stack.enter_context(dv.connect(stack.enter_context(cluster.fresh_dsn(pgvector)))))
        )


@pytest.fixture
def site(_sites, with_pgvector):
    yield _sites(with_pgvector)
    _sites(with_pgvector).tidy()


@pytest.fixture(params=["cells", "parts"])
def hashes(site, request):
    return site.hashes(request.param)


@pytest.fixture(params=["labelled", "unlabelled"])
def learned(site, request):
    return getattr(site, request.param)
