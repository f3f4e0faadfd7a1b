"""A generation: one model with the codes that it gives, as the tables `generations` and `reports` describe it."""

from dataclasses import dataclass, field
from typing import Any

SLOTS = ("a", "b")

_OWN_COLUMNS = ("slot", "state", "n_bits", "dimensions", "model", "layers", "encodes_in_sql", "writes_at_once")
_REPORT_COLUMNS = ("recipe", "report", "partitions")


@dataclass(frozen=True)
class Generation:
    number: int
    slot: str
    n_bits: int
    dimensions: int | None
    # The encoder's description, and each of its layers with the rank of its weights. None for ready codes.
    model: dict[str, Any] | None
    layers: list[dict[str, Any]] | None
    # The row's other columns, from which a layout reads its own.
    settings: dict[str, Any]
    encodes_in_sql: bool = False
    writes_at_once: bool = False
    state: str = "filling"
    # The rest is read only for the index's owner. The recipe is what a rebuild trains with; None keeps the model.
    recipe: dict[str, Any] | None = None
    report: dict[str, Any] = field(default_factory=dict)
    partitions: dict[str, int] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of dimensions, or bits, of a row that can be indexed."""
        return self.dimensions or self.n_bits

    @property
    def stores_weights(self) -> bool:
        return self.model is not None and not self.encodes_in_sql

    @property
    def searches_by_vector(self) -> bool:
        """Whether a plain search that reranks has no use for the query's code."""
        return self.encodes_in_sql and bool(self.settings.get("vector_probes"))

    @property
    def centres_can_be_codes(self) -> bool:
        return bool(self.settings["cells"]) and not self.settings.get("blended")

    @property
    def keeps_training_rows(self) -> bool:
        return bool(self.model and self.model["keeps_training_rows"])

    def to_rows(self) -> tuple[dict[str, Any], dict[str, Any]]:
        row, report = (
            {"generation": self.number, **{name: getattr(self, name) for name in names}}
            for names in (_OWN_COLUMNS, _REPORT_COLUMNS)
        )
        return {**self.settings, **row}, report

    @classmethod
    def from_rows(cls, row: dict[str, Any], report: dict[str, Any] | None) -> "Generation":
        return cls(
            number=row["generation"],
            settings={name: setting for name, setting in row.items() if name not in (*_OWN_COLUMNS, "generation")},
            **{name: row[name] for name in _OWN_COLUMNS},
            **{name: report[name] for name in _REPORT_COLUMNS if report},
        )


def next_slot(current: Generation | None) -> str:
    return "b" if current and current.slot == "a" else "a"
