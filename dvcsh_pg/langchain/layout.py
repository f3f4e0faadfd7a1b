"""Where a table keeps the parts of a document, and the rows that a store's documents become."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.documents import Document

from ..db.catalog.keys import as_stored
from ..db.catalog.tables import VECTOR_KINDS, Column, Table
from ..db.catalog.templates import MAX_KEY_BYTES, ident
from ..db.client import wire
from ..db.search.filters import native
from ..errors import InputError

# The tables of langchain-postgres's PGVector, and the collection that it takes by default.
SHARED_TABLE, COLLECTIONS_TABLE, DEFAULT_COLLECTION = "langchain_pg_embedding", "langchain_pg_collection", "langchain"
COLLECTION_COLUMN = "collection_id"


@dataclass(frozen=True)
class Names:
    """The names of the columns. None stands for the usual one."""

    id: str | None = None
    content: str | None = None
    embedding: str | None = None
    metadata_json: str | None = None
    metadata_columns: Sequence[str] | None = None

    def filled(self, has_collections: bool) -> tuple[str, str, str, str]:
        """The columns of the id, the text, the vector and the metadata: by default PGVector's or PGVectorStore's."""
        return (
            self.id or ("id" if has_collections else "langchain_id"),
            self.content or ("document" if has_collections else "content"),
            self.embedding or "embedding",
            self.metadata_json or ("cmetadata" if has_collections else "langchain_metadata"),
        )


@dataclass(frozen=True)
class Layout:
    table: Table
    id: Column
    content: str
    embedding: str
    # The column for the metadata that has no column of its own.
    metadata_json: str | None
    metadata_columns: Sequence[str]
    # The name of the store's collection, if the table holds several.
    collection: str | None
    # The text search configuration with which `words_columns` are filled.
    language: str | None = None

    @classmethod
    def of(cls, table: Table, names: Names, collection: str | None) -> "Layout":
        if collection is not None:
            table.column(COLLECTION_COLUMN)
        elif {COLLECTION_COLUMN, "cmetadata"} <= table.columns.keys():
            collection = DEFAULT_COLLECTION
        *needed, metadata = names.filled(collection is not None)
        key, content, embedding = map(table.column, needed)
        if content.category != "S":
            raise InputError(f"Column {ident(content.name)} has type {content.declared}, but must hold text.")
        has_json = bool(names.metadata_json) or metadata in table.columns
        if has_json and not table.column(metadata).holds_json:
            raise InputError(f"Column {ident(metadata)} must be json or jsonb to hold metadata.")
        taken = {*needed, metadata} | (set() if collection is None else {COLLECTION_COLUMN})
        if names.metadata_columns is None:
            columns = [c.name for c in table.columns.values() if c.name not in taken and _looks_like_metadata(c)]
        else:
            columns = [table.column(name).name for name in names.metadata_columns]
        for name in taken.intersection(columns):
            raise InputError(f"Column {ident(name)} has another use, so it cannot be a metadata column.")
        return cls(table, key, content.name, embedding.name, metadata if has_json else None, columns, collection)

    @property
    def collections_table(self) -> tuple[str, str]:
        return self.table.schema, COLLECTIONS_TABLE

    @property
    def words_columns(self) -> list[str]:
        """The tsvector columns that a write must fill from the text, such as that of PGVectorStore's hybrid search."""
        return [
            column.name
            for column in self.table.columns.values()
            if column.type_name == "tsvector"
            and not (column.has_default or column.generated or column.name in self.metadata_columns)
            and (column.not_null or column.name == f"{self.content}_tsv")
        ]

    @property
    def document_columns(self) -> list[str]:
        """What `document` takes after the id."""
        return [self.content, *self.metadata_columns, *filter(None, [self.metadata_json])]

    def place_of(self, key: str) -> tuple[str, list[str]]:
        """The column of a metadata key, and the path within it. Dots lead into nested metadata."""
        if key in self.metadata_columns:
            return key, []
        first, *rest = key.split(".")
        if first in self.metadata_columns:
            return first, rest
        if self.metadata_json is None:
            raise InputError(self._no_room_for(key))
        return self.metadata_json, [first, *rest]

    def key_text(self, document_id: Any) -> str | None:
        """An id as the table gives it back, or None if the id column cannot hold it."""
        return as_stored(self.id.type_name, str(document_id))

    def document(self, row: Sequence[Any]) -> Document:
        """`row` begins with the id and the `document_columns`."""
        metadata = (self.metadata_json and row[2 + len(self.metadata_columns)]) or {}
        for name, value in zip(self.metadata_columns, row[2:], strict=False):
            if value is not None:
                metadata[name] = value
        return Document(row[1] or "", id=row[0], metadata=metadata)

    def row(self, place: int, document_id: Any, text: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """The values of a document's columns, but for its vector, as JSON can hold them."""
        if (key := self.key_text(document_id)) is None:
            raise InputError.in_row(place, f"has the id {document_id!r:.80}, which is no {self.id.declared}.")
        if len(key.encode(errors="replace")) > MAX_KEY_BYTES:
            raise InputError.in_row(place, f"has an id of more than {MAX_KEY_BYTES:,} bytes.")
        if not isinstance(text, str) or not isinstance(metadata, Mapping):
            raise InputError.in_row(place, "must have a string as its text, and a dict as its metadata.")
        rest = dict(metadata)
        row = {self.id.name: key, self.content: text}
        try:
            for name in self.metadata_columns:
                row[name] = json.loads(json.dumps(rest.pop(name, None), default=_column_value))
            if self.metadata_json:
                row[self.metadata_json] = json.loads(json.dumps(rest, allow_nan=False, default=_json_value))
            written = json.dumps(row, ensure_ascii=False).encode()
        except (TypeError, ValueError) as error:
            raise InputError.in_row(place, f"cannot be stored: {error}.") from None
        if b"\\u0000" in written.replace(b"\\\\", b""):
            raise InputError.in_row(place, "holds a NUL character, which PostgreSQL cannot store.")
        if rest and not self.metadata_json:
            raise InputError.in_row(place, f": {self._no_room_for(next(iter(rest)))}")
        return row

    def _no_room_for(self, key: str) -> str:
        return f"Table {self.table.sql} has no column for the metadata key {key!r}, and no column of JSON."


def _looks_like_metadata(column: Column) -> bool:
    """A column that fills itself is left alone, and so is one that only serves a search."""
    return not (column.has_default or column.generated or column.type_name in ("tsvector", *VECTOR_KINDS))


def _json_value(value: Any) -> Any:
    if (plain := value.tolist() if hasattr(value, "tolist") else native(value)) is value:
        raise TypeError(f"JSON has no {type(value).__name__}")
    return plain


def _column_value(value: Any) -> Any:
    """A date, say, as the text that its column reads."""
    return value.tolist() if hasattr(value, "tolist") else wire.literal(value)
