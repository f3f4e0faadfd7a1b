"""Finds a store's table and index, and makes those that are missing."""

from dataclasses import dataclass, replace

from ..db.build import creating
from ..db.build.assembly import BuildOptions
from ..db.catalog import stored
from ..db.catalog.definition import Arguments
from ..db.catalog.tables import Table, TableName, existing_table, find_pgvector, find_table, readings
from ..db.catalog.templates import MAX_NAME_BYTES, ident, sql
from ..db.client.nodes import Node
from ..db.client.steps import Operation, Query, atomic, value
from ..errors import InputError
from .documents import Documents
from .layout import COLLECTION_COLUMN, COLLECTIONS_TABLE, SHARED_TABLE, Layout, Names

_OTHER_INDEX = "Drop it, or name another with index=."


@dataclass(frozen=True)
class Wanted:
    """The arguments of a store. None asks for the default, or for whatever an existing index has."""

    table: TableName | None
    collection: str | None
    names: Names
    index: str | None
    labels: str | None
    metric: str | None
    n_bits: int | None
    language: str | None


def open_documents(wanted: Wanted, here: Node) -> Operation[Documents]:
    table_name = wanted.table or SHARED_TABLE
    table = yield from find_table(table_name)
    short_name = table.name if table else readings(table_name)[-1][1]
    name = wanted.index or short_name.encode()[: MAX_NAME_BYTES - 4].decode(errors="ignore") + "_idx"
    if has_index := (yield from _is_index(name)):
        if (yield from stored.read(name)).definition.coordinates:
            raise InputError(f"Index {ident(name)} has shards, but a vector store needs its table on this server.")
        if not (table := table or (yield from find_table(table_name))):
            raise InputError(f"Index {ident(name)} exists, but table {ident(table_name)} does not.", hint=_OTHER_INDEX)
    table = table or (yield from atomic(_create_table(table_name, wanted)))
    layout = Layout.of(table, wanted.names, wanted.collection)
    if layout.words_columns:
        language = wanted.language or (yield from value(sql("documents.language", layout=layout)))
        layout = replace(layout, language=language)
    labels = None
    if wanted.labels is not None:
        column, path = layout.place_of(wanted.labels)
        labels = ".".join([column, *path])
    if not has_index:
        yield from _create_index(name, layout, labels, wanted, here)
    index = yield from stored.read(name)
    definition, source = index.definition, (yield from stored.read_source(index.definition))
    comparisons = {
        "table": source.described.oid == table.oid,
        "column": source.value == layout.embedding and definition.learned,
        "key": source.key_columns == [layout.id.name],
        "source of labels": labels in (None, definition.labels_argument(source.labels)),
        "metric": wanted.metric in (None, definition.metric),
    }
    for what in (what for what, same in comparisons.items() if not same):
        raise InputError(f"Index {ident(name)} has another {what}.", hint=_OTHER_INDEX)
    return Documents(layout, definition, index.schema.may_maintain)


def _is_index(name: str) -> Operation[bool]:
    """What an interrupted build has left does not count, since the next one clears it away."""
    found = yield from stored.find_schemas(name)
    return bool(found) and found[0].is_index and not (yield from creating.is_leftover(name))


def _create_index(name: str, layout: Layout, labels: str | None, wanted: Wanted, here: Node) -> Operation[None]:
    scope = None if layout.collection is None else COLLECTION_COLUMN
    arguments = Arguments(layout.embedding, None, labels, layout.id.name, wanted.metric or "cosine", scope=scope)
    new = creating.NewIndex.asked(name, (layout.table.schema, layout.table.name), arguments, None, wanted.n_bits)
    # Other collections may have vectors of other lengths.
    new = replace(new, if_not_exists=True, strict=scope is None)
    return creating.create(new, BuildOptions(here, None, wanted.n_bits), None, 0)


def _create_table(name: TableName, wanted: Wanted) -> Operation[Table]:
    yield Query(sql("documents.lock_creation"))
    if found := (yield from find_table(name)):
        return found
    schema, table = readings(name)[-1]
    has_collections = wanted.collection is not None or table == SHARED_TABLE
    if wanted.names.metadata_columns:
        raise InputError(f"Table {ident(name)} does not exist.", hint="Create a table with metadata columns yourself.")
    pgvector = yield from find_pgvector()
    prefix = [schema] if schema else []
    yield Query(
        sql(
            "documents.create_table",
            table=[*prefix, table],
            collections=[*prefix, COLLECTIONS_TABLE] if has_collections else None,
            names=wanted.names.filled(has_collections),
            pgvector=ident(pgvector.schema) if pgvector and pgvector.can_encode else None,
        )
    )
    return (yield from existing_table(name))
