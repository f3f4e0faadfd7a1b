"""Writes rows' codes with a generation's model and layout."""

from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from ...bits import Codes
from ...model.encoder import WEIGHT_PLANES, Encoder, weight_planes
from .. import layouts
from ..catalog.definition import Definition, Source
from ..catalog.generation import Generation
from ..client.steps import Compute, Copy, Operation, value
from ..client.wire import bit_texts
from .models import fits_pgvector, load_encoder
from .rows import Reader, Rows

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


@dataclass(frozen=True)
class Coded:
    codes: Codes
    # The values of the layout's columns.
    places: list[Any]
    planes: Codes | None


@dataclass(frozen=True)
class Coder:
    definition: Definition
    source: Source
    generation: Generation
    encoder: Encoder | None
    layout: layouts.Layout

    @property
    def reader(self) -> Reader:
        return Reader(self.definition, self.generation.width)

    @property
    def copies(self) -> list[str]:
        """What the rows for `write` must have after their key and their value, as SQL on the relation rows.source."""
        return [self.sql("rows.copy_as_text", column=column) for column in self.definition.copy_columns]

    def sql(self, query: str, /, **context: Any) -> str:
        """A named query on this generation's slot."""
        return self.definition.sql(query, slot=self.generation.slot, **context)

    def having(self, **fields: Any) -> "Coder":
        """The same coder, with other `fields` in its generation."""
        return replace(self, generation=replace(self.generation, **fields))

    def noting(self, notes: dict[str, Any]) -> "Coder":
        """The same coder, with `notes` added to the report that its generation will be stored with."""
        return self.having(report=self.generation.report | notes)

    def encode(self, values: Any) -> Coded:
        codes, planes = values, None
        if self.encoder and self.generation.stores_weights:
            codes, weights = self.encoder.queries(values)
            planes = weight_planes(weights)
        elif self.encoder:
            codes = self.encoder.transform(values)
        return Coded(codes, self.layout.place(codes, values), planes)

    def write(self, rows: Rows) -> Operation[Coded]:
        """Store the codes of rows that have none."""
        coded, columns, text = yield Compute(lambda: self._copy_text(rows))
        yield Copy(self.sql("model.copy_codes", columns=columns), [text])
        return coded

    def _copy_text(self, rows: Rows) -> tuple[Coded, list[str], bytes]:
        coded, n_bits = self.encode(rows.values), self.generation.n_bits
        fields: dict[str, list[Any]] = {"id": _escaped(rows.keys), "code": bit_texts(coded.codes, n_bits)}
        fields |= zip(self.layout.columns, self.layout.texts(coded.places), strict=True)
        for place, column in enumerate(self.definition.copy_columns, 2):
            fields[column] = ["\\N" if row[place] is None else row[place].translate(_ESCAPES) for row in rows.fetched]
        if coded.planes is not None:
            fields["weights"] = bit_texts(coded.planes, WEIGHT_PLANES * n_bits)
        if not self.generation.writes_at_once:
            # As SQL's digest_of, by which a restore's writes find that they need not be queued.
            fields["digest"] = [int.from_bytes(sha256(row[1]).digest()[:8], signed=True) for row in rows.fetched]
        line = "\t".join(["{}"] * len(fields)) + "\n"
        return coded, list(fields), "".join(map(line.format, *fields.values())).encode()


def for_site(coder: Coder, definition: Definition, source: Source) -> Operation[Coder]:
    """`coder` for the index on this server, which encodes for itself if it can."""
    encoder = coder.encoder
    in_sql = bool(encoder and fits_pgvector(encoder) and (yield from value(definition.sql("schema.uses_pgvector"))))
    at_once = (in_sql or not encoder) and not definition.queue
    generation = replace(coder.generation, encodes_in_sql=in_sql, writes_at_once=at_once, state="filling")
    return replace(coder, definition=definition, source=source, generation=generation)


def load_coder(definition: Definition, source: Source, generation: Generation) -> Operation[Coder]:
    encoder = yield from load_encoder(definition, generation)
    return Coder(definition, source, generation, encoder, (yield from layouts.load(definition, generation)))


def _escaped(keys: list[str]) -> list[str]:
    joined = "".join(keys)
    return keys if joined.translate(_ESCAPES) == joined else [key.translate(_ESCAPES) for key in keys]
