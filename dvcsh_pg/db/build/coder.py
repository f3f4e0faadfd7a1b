"""A generation's model and centres: stored in the database, loaded from it, and used to write codes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import bits
from ...bits import Codes
from ...errors import Error
from ...limits import MAX_DIMENSIONS
from ...model.encoder import WEIGHT_PLANES, Encoder, weight_planes
from ..catalog.definition import Definition, Generation
from ..catalog.layout import Ints
from ..catalog.tables import find_pgvector
from ..client import wire
from ..client.steps import Compute, Copy, Operation, Query
from .rows import Reader, Rows

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


@dataclass(frozen=True)
class Coded:
    codes: Codes
    # The values of the layout's columns.
    places: list[Ints]
    planes: Codes | None


@dataclass(frozen=True)
class Coder:
    definition: Definition
    generation: Generation
    encoder: Encoder | None
    centres: Codes

    @property
    def reader(self) -> Reader:
        return Reader(self.definition, self.generation.dimensions or self.generation.n_bits)

    def encode(self, values: Any) -> Coded:
        codes, planes = values, None
        if self.encoder and self.generation.stores_weights:
            codes, weights = self.encoder.queries(values)
            planes = weight_planes(weights)
        elif self.encoder:
            codes = self.encoder.transform(values)
        return Coded(codes, self.generation.layout.place(codes, self.centres), planes)

    def write(self, rows: Rows) -> Operation[Coded]:
        """Store the codes of rows that have none, and the reasons for those that can have none."""
        generation = self.generation
        coded = yield Compute(lambda: self.encode(rows.values))
        fields = [_escaped(rows.keys), *(place.tolist() for place in coded.places)]
        fields.append(_bit_texts(coded.codes, generation.n_bits))
        if coded.planes is not None:
            fields.append(_bit_texts(coded.planes, WEIGHT_PLANES * generation.n_bits))
        yield _copy_text(generation.codes, fields)
        if rows.faults:
            keys = _escaped([row[0] for row, _ in rows.faults])
            yield _copy_text(generation.refused, [keys, [reason for _, reason in rows.faults]])
        return coded

    def store(self) -> Operation[None]:
        generation = self.generation
        yield _copy_text(generation.centres, [range(len(self.centres)), _bit_texts(self.centres, generation.n_bits)])
        for number, layer in enumerate(self.encoder.layers if self.encoder else (), 1):
            if layer.weights is not None and layer.bias is not None:
                weights = layer.weights.reshape(len(layer.bias), -1)
                yield Query(
                    f"INSERT INTO {generation.units} SELECT $1, unit, bias, $3[(unit - 1) * $4 + 1 : unit * $4] "
                    "FROM unnest($2) WITH ORDINALITY AS units (bias, unit)",
                    (number, wire.reals(layer.bias), wire.reals(weights.ravel()), weights.shape[1]),
                )


def describe(encoder: Encoder) -> dict[str, Any]:
    ranks = [0 if layer.weights is None else layer.weights.ndim for layer in encoder.layers]
    return {**encoder.to_parts()[0], "ranks": ranks}


def fits_pgvector(encoder: Encoder) -> bool:
    joined = (sum(encoder.widths[i] for i in layer.inputs) for layer in encoder.layers)
    return max(*joined, *encoder.widths) <= MAX_DIMENSIONS and all(layer.kind == "plain" for layer in encoder.layers)


def adapted(coder: Coder, definition: Definition) -> Operation[Coder]:
    """`coder` for the index `definition` on this server, which encodes for itself if it can."""
    pgvector, encoder = (yield from find_pgvector()), coder.encoder
    runs_in_sql = bool(encoder and pgvector and pgvector.can_encode and fits_pgvector(encoder))
    writes_at_once = (runs_in_sql or not encoder) and not definition.queue
    generation = replace(coder.generation, runs_in_sql=runs_in_sql, writes_at_once=writes_at_once, state="filling")
    return replace(coder, definition=definition, generation=generation)


def load_encoder(generation: Generation) -> Operation[Encoder | None]:
    if generation.model is None:
        return None
    rows = yield Query(
        "SELECT layer, string_agg(float4send(bias), '' ORDER BY unit), "
        f"string_agg(substring(array_send(weights::real[]) FROM 21), '' ORDER BY unit) "
        f"FROM {generation.units} GROUP BY 1",
        binary=True,
    )
    description = dict(generation.model)
    ranks = description.pop("ranks")
    try:
        arrays = {}
        for number, biases, elements in rows:
            bias = arrays[f"bias_{number}"] = np.frombuffer(biases, ">f4").astype(np.float32)
            weights = np.frombuffer(elements, ">f4")[1::2].astype(np.float32)  # each value follows its length
            arrays[f"weights_{number}"] = weights.reshape(len(bias), -1) if ranks[number - 1] == 2 else weights
        encoder = Encoder.from_parts(description, arrays)
        if describe(encoder)["ranks"] != ranks or encoder.n_bits != generation.n_bits:
            raise ValueError("rows are missing")
    except (LookupError, TypeError, ValueError) as error:
        raise Error(f"The model in {generation.units} is damaged ({error}).", hint="Rebuild the index.") from error
    return encoder


def load_coder(definition: Definition, generation: Generation) -> Operation[Coder]:
    encoder = yield from load_encoder(generation)
    rows = yield Query(f"SELECT substring(varbit_send(centre) FROM 5) FROM {generation.centres} ORDER BY cell")
    centres = np.frombuffer(b"".join(row[0] for row in rows), np.uint8).reshape(-1, (generation.n_bits + 7) // 8)
    return Coder(definition, generation, encoder, centres)


def _copy_text(table: str, fields: list[Any]) -> Copy:
    line = "\t".join(["{}"] * len(fields)) + "\n"
    return Copy(f"COPY {table} FROM STDIN (ENCODING 'UTF8')", ["".join(map(line.format, *fields)).encode()])


def _escaped(keys: list[str]) -> list[str]:
    joined = "".join(keys)
    return keys if joined.translate(_ESCAPES) == joined else [key.translate(_ESCAPES) for key in keys]


def _bit_texts(packed: Codes, n_bits: int) -> list[str]:
    if n_bits % 8:
        return (bits.unpack(packed, n_bits) + ord("0")).view(f"S{n_bits}").ravel().astype(str).tolist()
    return ("x" + packed.tobytes().hex(" ", n_bits // 8).replace(" ", " x")).split() if len(packed) else []
