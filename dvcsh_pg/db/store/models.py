"""A generation's model as rows, and back."""

import hashlib
from typing import Any

import numpy as np

from ...errors import Error
from ...layers import Layer
from ...limits import MAX_DIMENSIONS
from ...model.encoder import Encoder
from ...vectors import Floats
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..client import wire
from ..client.steps import Compute, Operation, Query, value


class DamagedModelError(Error):
    """Rows of a model are missing: they were deleted, or the slot has gone to a later generation."""


def describe(encoder: Encoder | None) -> tuple[dict[str, Any] | None, list[dict[str, Any]] | None]:
    """The columns `model` and `layers` of a generation."""
    if encoder is None:
        return None, None
    model, arrays = encoder.to_parts()
    # SQL keeps the weights in a plan. A generation's number alone does not identify them: a restore can bring it again.
    model["digest"] = hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()
    ranks = [0 if layer.weights is None else layer.weights.ndim for layer in encoder.layers]
    layers = zip(model.pop("layers"), ranks, strict=True)
    return model, [{**layer, "inputs": list(layer["inputs"]), "rank": rank} for layer, rank in layers]


def fits_pgvector(encoder: Encoder) -> bool:
    joined = (sum(encoder.widths[i] for i in layer.inputs) for layer in encoder.layers)
    return max(*joined, *encoder.widths) <= MAX_DIMENSIONS and all(layer.kind == "plain" for layer in encoder.layers)


def store_encoder(definition: Definition, generation: Generation, encoder: Encoder) -> Operation[None]:
    for number, layer in enumerate(encoder.layers, 1):
        yield from store_layer(definition, generation, number, layer)


def store_layer(definition: Definition, generation: Generation, number: int, layer: Layer) -> Operation[None]:
    if layer.weights is not None and layer.bias is not None:
        insert = definition.sql("model.store_layer", slot=generation.slot, in_sql=generation.encodes_in_sql)
        width = layer.weights.size // len(layer.bias)
        yield Query(insert, (number, wire.reals(layer.bias), wire.reals(layer.weights.ravel()), width))


def load_encoder(definition: Definition, generation: Generation) -> Operation[Encoder | None]:
    if generation.model is None or generation.layers is None:
        return None
    if generation.encodes_in_sql and not (yield from value(definition.sql("schema.uses_pgvector"))):
        raise DamagedModelError(
            f"The model of index {definition.schema} was dropped with pgvector.", hint="Rebuild the index."
        )
    query = definition.sql("model.layers", slot=generation.slot, in_sql=generation.encodes_in_sql)
    rows = yield Query(query, binary=True)
    return (yield Compute(lambda: _unpacked(definition, generation, rows)))


def array_elements(elements: bytes) -> Floats:
    """The values of a `real[]` in its binary form, without the header. Each follows its length."""
    return np.frombuffer(elements, ">f4")[1::2].astype(np.float32)


def _unpacked(definition: Definition, generation: Generation, rows: list[Any]) -> Encoder:
    assert generation.model and generation.layers
    try:
        arrays = {}
        for number, biases, elements in rows:
            bias = arrays[f"bias_{number}"] = np.frombuffer(biases, ">f4").astype(np.float32)
            weights = array_elements(elements)
            is_matrix = generation.layers[number - 1]["rank"] == 2
            arrays[f"weights_{number}"] = weights.reshape(len(bias), -1) if is_matrix else weights
        description = {name: setting for name, setting in generation.model.items() if name != "digest"}
        encoder = Encoder.from_parts({**description, "layers": generation.layers}, arrays)
        if describe(encoder)[1] != generation.layers or encoder.n_bits != generation.n_bits:
            raise ValueError("rows are missing")
    except (LookupError, TypeError, ValueError) as error:
        raise DamagedModelError(
            f"The model of index {definition.schema} is damaged ({error}).", hint="Rebuild the index."
        ) from error
    return encoder
