"""Builds our index on a copy, asks both indexes the same queries, and scores their answers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..db.catalog.tables import TableName, existing_table
from ..db.catalog.templates import ident
from ..db.client.steps import Operation, Query
from ..db.database import Database
from ..db.index import Index
from ..db.progress import progress
from ..db.store.rows import Rows
from ..errors import InputError
from ..limits import MAX_BITS, whole_number
from .peer import MAX_EF_SEARCH, Peer, find_peer
from .scoring import Judge, Row, Scores
from .scratch import Scratch, scratch
from .table import UsersTable

MAX_QUERIES = 10_000
_MAX_K = 100
_MAX_PROBES = 32_768
_TURN_QUERIES = 25
# So that a key is the same text here as when the table is read.
_KEY_SETTINGS = {"DateStyle": "ISO", "extra_float_digits": "3"}

# From some queries to each one's seconds, and the keys that it found.
Search = Callable[[Sequence[Row]], list[tuple[float, list[str]]]]


class Entry(NamedTuple):
    """One index at one setting."""

    is_ours: bool
    setting: str
    # The median of the queries.
    milliseconds: float
    scores: Scores
    size_bytes: int
    rows: int


@dataclass(frozen=True)
class Comparison:
    table: str
    peer: Peer
    rows: int
    queries: int
    k: int
    labels: str | None
    # Whether the planner prefers a scan, and had to be told to use pgvector's index.
    forced: bool
    build_seconds: float
    # pgvector's come first. The first of each side is what the user has, or would get by default.
    entries: list[Entry]


def compare(
    db: Database,
    table: TableName,
    *,
    index: str | None = None,
    vector: str | None = None,
    labels: str | None = None,
    k: int = 10,
    queries: int = 500,
    ef_search: Sequence[int] = (),
    ivfflat_probes: Sequence[int] = (),
    n_bits: int | None = None,
) -> Comparison:
    """`db` must come from a DSN, since the copy needs a connection of its own."""
    k, queries = whole_number("k", k, 1, _MAX_K), whole_number("queries", queries, 10, MAX_QUERIES)
    n_bits = None if n_bits is None else whole_number("n_bits", n_bits, 1, MAX_BITS)
    perform = db._connections.run
    described = perform(existing_table(table))
    peer = perform(find_peer(described, index, vector))
    efforts = perform(peer.efforts(_asked_efforts(peer, ef_search, ivfflat_probes), k))
    users = UsersTable.of(described, peer, labels)
    counts = perform(users.count(k))
    held_back = perform(users.draw_queries(queries, counts))

    # One row more, since the query's own is among them.
    statement = peer.statement(users.source, k + 1)
    settings = {effort: perform(_settings_that_use(peer, statement, held_back[0], effort)) for effort in efforts}
    searches: dict[tuple[bool, str], Search] = {
        (False, f"{peer.setting.partition('.')[2]} {effort}"): partial(_ask_peer, db, peer, statement, chosen, k)
        for effort, chosen in settings.items()
    }
    judge = Judge(held_back, peer.metric, k)
    with scratch(db.dsn or "", users.source) as copy:
        with progress("Copying the rows", counts.rows) as advance:
            perform(users.each_batch(partial(_copy, copy, judge, {query.key for query in held_back}, advance)))
        start = time.perf_counter()
        ours = copy.build(peer.metric, n_bits)
        build_seconds = time.perf_counter() - start
        searches[True, "default"] = partial(_ask_ours, ours, k, None)
        if labels:
            searches[True, "rerank"] = partial(_ask_ours, ours, k, True)
        results = _race(list(searches.values()), held_back)
        known = {query.key: query for query in held_back}
        known |= copy.rows(list({key for _, answers in results for keys in answers for key in keys}))
        sizes = {False: (peer.size_bytes, counts.rows), True: (copy.index_bytes(), counts.rows - len(held_back))}
    entries = [
        Entry(is_ours, setting, milliseconds, judge.scores(answers, known, finds_queries=not is_ours), *sizes[is_ours])
        for (is_ours, setting), (milliseconds, answers) in zip(searches, results, strict=True)
    ]
    forced = "enable_seqscan" in settings[efforts[0]]
    return Comparison(described.sql, peer, counts.rows, len(held_back), k, labels, forced, build_seconds, entries)


def _asked_efforts(peer: Peer, ef_search: Sequence[int], probes: Sequence[int]) -> list[int]:
    if probes if peer.method == "hnsw" else ef_search:
        option = "--ef-search" if peer.method == "hnsw" else "--ivfflat-probes"
        raise InputError(f"Index {ident(peer.name)} uses {peer.method}, so its effort is set with {option}.")
    return [whole_number("ef_search", n, 1, MAX_EF_SEARCH) for n in ef_search] + [
        whole_number("ivfflat_probes", n, 1, _MAX_PROBES) for n in probes
    ]


def _settings_that_use(peer: Peer, statement: str, query: Row, effort: int) -> Operation[dict[str, str]]:
    usual = {peer.setting: str(effort), **_KEY_SETTINGS}
    # The cost of a forbidden plan would call up the JIT compiler.
    for settings in (usual, usual | {"enable_seqscan": "off", "enable_sort": "off", "jit": "off"}):
        if (yield from peer.is_used(statement, query.vector, settings)):
            return settings
    raise InputError(
        f"PostgreSQL does not use index {ident(peer.name)} for a search with {peer.setting} = {effort}.",
        hint="If it prefers another pgvector index on that column, name that one with --index.",
    )


def _copy(copy: Scratch, judge: Judge, held_back: set[str], advance: Callable[[int], None], rows: Rows) -> None:
    if kept := [place for place, key in enumerate(rows.keys) if key not in held_back]:
        vectors = rows.values[kept]
        copy.add([rows.keys[at] for at in kept], vectors, [rows.fetched[at][2] for at in kept])
        judge.see(vectors)
    advance(len(rows.keys))


def _ask_peer(
    db: Database, peer: Peer, statement: str, settings: dict[str, str], k: int, queries: Sequence[Row]
) -> list[tuple[float, list[str]]]:
    """Through the same client as ours, and likewise inside a transaction."""

    def turn() -> Operation[list[tuple[float, list[str]]]]:
        answers = []
        for query in queries:
            start = time.perf_counter()
            rows = yield Query(statement, (peer.parameter(query.vector),), prepare=True, ready=True)
            answers.append((time.perf_counter() - start, [key for (key,) in rows if key != query.key][:k]))
        return answers

    return db._connections.run(peer.having(settings, turn()))


def _ask_ours(index: Index, k: int, rerank: bool | None, queries: Sequence[Row]) -> list[tuple[float, list[str]]]:
    answers = []
    for query in queries:
        start = time.perf_counter()
        hits = index.search(query.vector, k, rerank=rerank)
        answers.append((time.perf_counter() - start, [str(hit.id) for hit in hits]))
    return answers


def _race(searches: Sequence[Search], queries: Sequence[Row]) -> list[tuple[float, list[list[str]]]]:
    """The median milliseconds of each search, and its answers. A first pass warms the caches and does not count.

    The searches take short turns, so that a busy spell of the server falls on all of them.
    """
    with progress("Searching", 2 * len(queries)) as advance:
        for _ in range(2):
            results: list[list[Any]] = [[] for _ in searches]
            for start in range(0, len(queries), _TURN_QUERIES):
                turn = queries[start : start + _TURN_QUERIES]
                for search, answers in zip(searches, results, strict=True):
                    answers += search(turn)
                advance(len(turn))
    return [(1000 * float(np.median([s for s, _ in answers])), [keys for _, keys in answers]) for answers in results]
