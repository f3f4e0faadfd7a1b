"""What a search through LangChain costs beyond our own search and fetching the same ten documents by their ids.

python benchmarks/vector_store.py DATA --set banking77
"""

import asyncio
from functools import partial
from typing import Any

from arena import Arena, K, arena, parser_for, show
from corpus import Corpus, add_arguments, from_arguments
from interfaces import median_milliseconds
from langchain_core.embeddings import FakeEmbeddings
from psycopg.conninfo import make_conninfo

import dvcsh_pg as dv
from dvcsh_pg.langchain import DVCSHVectorStore

QUERIES = 200
# Each store's arguments, and whether its database has pgvector.
STORES: dict[str, tuple[dict[str, Any], bool]] = {
    "labels": ({"table": "labelled", "labels": "label"}, True),
    "no labels": ({"table": "unlabelled"}, True),
    "labels, a collection": ({"table": "shared", "collection_name": "ours", "labels": "label"}, True),
    "labels, no pgvector": ({"table": "labelled", "labels": "label"}, False),
}


def fill(store: DVCSHVectorStore, corpus: Corpus) -> None:
    for ids, vectors in corpus.blocks():
        metadatas = [
            {"source": f"file {row // 20}", "page": row % 20}
            | ({"label": int(corpus.labels[row])} if row < corpus.labelled else {})
            for row in ids.tolist()
        ]
        store.add_embeddings([f"Text {row}. " * 40 for row in ids], vectors, metadatas)
    store.maintain()


async def measure(place: Arena, corpus: Corpus, name: str) -> list[list[Any]]:
    arguments, with_pgvector = STORES[name]
    database = f"{corpus.table}_{'pgvector' if with_pgvector else 'plain'}"
    place.once(database, f"CREATE DATABASE {database} TEMPLATE template0")
    dsn = make_conninfo(place.server.dsn, dbname=database)
    # The queries are ready vectors, so that the time of an embedding model is left out.
    queries = [query.tolist() for query in corpus.queries[:QUERIES]]
    with dv.connect(dsn) as db:
        if with_pgvector:
            db.execute("CREATE EXTENSION IF NOT EXISTS vector")
        store = DVCSHVectorStore(FakeEmbeddings(size=corpus.width), db, **arguments)
        place.once(f"{corpus.table}: {name}", partial(fill, store, corpus))
        db.execute(f"VACUUM ANALYZE {arguments['table']}")
        where = None
        if "collection_name" in arguments:
            where = {"collection_id": db.execute("SELECT uuid FROM langchain_pg_collection")[0][0]}
        ids = [[found.id for found in store.similarity_search_by_vector(query, K)] for query in queries]
        async with dv.connect_async(dsn) as awaiting:
            index, async_index = (
                db.index(f"{arguments['table']}_idx"),
                await awaiting.index(f"{arguments['table']}_idx"),
            )
            cases = {
                ("blocking", "ours"): lambda n: index.search(queries[n], K, where=where),
                ("blocking", "fetch"): lambda n: store.get_by_ids(ids[n]),
                ("blocking", "store"): lambda n: store.similarity_search_with_score_by_vector(queries[n], K),
                ("asyncio", "ours"): lambda n: async_index.search(queries[n], K, where=where),
                ("asyncio", "fetch"): lambda n: store.aget_by_ids(ids[n]),
                ("asyncio", "store"): lambda n: store.asimilarity_search_with_score_by_vector(queries[n], K),
            }
            ms = await median_milliseconds(cases, len(queries))
        await store.aclose()
    rows = []
    for client in ("blocking", "asyncio"):
        ours, fetch, whole = (ms[client, case] for case in ("ours", "fetch", "store"))
        rows.append([name, client, ours, fetch, whole, whole - ours - fetch])
    return rows


def main() -> None:
    parser = parser_for(__doc__)
    add_arguments(parser)
    arguments = parser.parse_args()
    corpus = from_arguments(arguments)
    with arena(arguments.keep) as place:
        rows = [row for name in STORES for row in asyncio.run(measure(place, corpus, name))]
    show(f"{corpus.title}: median ms", ["store", "client", "our search", "get_by_ids", "LangChain", "extra"], rows)


if __name__ == "__main__":
    main()
