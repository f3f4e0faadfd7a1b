"""The DDL of an index. It follows from the definition alone, so no build changes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..catalog.definition import Definition, Source
from ..catalog.generation import SLOTS
from ..catalog.tables import find_pgvector
from ..catalog.templates import inert_ident
from ..client.steps import Operation
from ..layouts import Places

_FILTERS = ("filters/values", "filters/fields", "filters/columns", "filters/tree", "filters/rows")
_PREDICTIONS = ("predict/labels", "predict/nearest", "predict/voting", "predict/predict", "predict/novelty")
_WRITES = ("writes/changes", "writes/follow", "writes/on_write", "writes/on_truncate")


@dataclass(frozen=True)
class Scripts:
    """Renders the scripts of one index. `pgvector` is that extension's schema, if it can encode."""

    definition: Definition
    source: Source
    pgvector: str | None

    def __hash__(self) -> int:
        """The fields hold lists, which have no hash. Equality still compares them all."""
        return hash(self.definition.name)

    def whole(self, n_bits: int | None = None) -> str:
        """Everything, for a new index. `n_bits` is the width of its first codes, if a build is under way."""
        coordinates = self.definition.coordinates
        return self._joined(
            self.once("index/schema", "index/types"),
            self.once("shards/coordinator") if coordinates else "",
            self.once("index/source", "index/tables"),
            self.each_slot("index/slot_tables", "layouts/tables", "layouts/indexes"),
            self.once("spaces/tables") if self.definition.learned else "",
            self.pgvector_columns(),
            self.functions(),
            self.codes_view(n_bits or self.definition.default_bits),
            "" if coordinates else self.once("writes/triggers"),
            self.privileges([]),
        )

    def pgvector_columns(self) -> str:
        return self.once("index/pgvector_columns") if self._encodes else ""

    def functions(self) -> str:
        """All that `upgrade` renews: functions, policies, and the views that only our functions read."""
        definition, places = self.definition, Places.of(self.definition)
        learned, coordinates = definition.learned, definition.coordinates
        return self._joined(
            self.once("index/definition", "index/keys", "index/values", "search/distances"),
            self.once("index/partitions") if definition.partitioned and not coordinates else "",
            self.once("shards/health" if coordinates else "index/health", "index/generation"),
            self.each_slot("index/policies"),
            self.once("index/copies") + self.each_slot("index/copy_views") if definition.copies else "",
            self.once("index/pgvector", "index/layers") if self._encodes else "",
            self.each_slot("index/units", "index/encode", "predict/top_logit") if self._encodes else "",
            self.once(*places.shared_scripts(self._encodes)),
            self.each_slot(*places.slot_scripts(self._encodes)),
            "" if coordinates else self.each_slot("index/slot_health", "writes/slot") + self.once(*_WRITES),
            self.once("writes/copies") if definition.copies else "",
            self.once("search/code_forms", *_FILTERS),
            self.once("search/narrowing") + self.each_slot("layouts/narrowed") if definition.copies else "",
            self.once("search/rerank") if learned else "",
            self.each_slot("layouts/shards") + self.once("shards/foreign_tables", "shards/asking", "shards/planned")
            if coordinates
            else "",
            self.each_slot("shards/find" if coordinates else "search/find"),
            self.once("search/scan", "shards/codes" if coordinates else "search/codes"),
            self.once("search/uncoded") if learned and not coordinates else "",
            self.once("search/scopes") if definition.scope else "",
            self.once("search/pages", "search/answer", "search/exact", "search/neighbors"),
            self.once("search/duplicate_rows", "search/duplicates"),
            self.each_slot("layouts/plain") if learned and not definition.reranks else "",
            self.once("search/search", "spaces/maps", "spaces/search") if learned else "",
            self.once(*_PREDICTIONS) if learned else "",
            self.each_slot("shards/member", "layouts/shards") if definition.shard else "",
        )

    def codes_view(self, n_bits: int | None) -> str:
        return self.once("index/codes_view", n_bits=n_bits)

    def privileges(self, searchers: Sequence[str]) -> str:
        return self.once("index/privileges", searchers=searchers)

    def once(self, *paths: str, **context: Any) -> str:
        shared = {
            "source": self.source,
            "places": Places.of(self.definition),
            "pgvector": self.pgvector and inert_ident(self.pgvector),
            # The type in which differing bits are counted.
            "bit_count": "float8" if self.pgvector else "bigint",
        }
        return self._joined(*(self.definition.script(path, **shared, **context) for path in paths))

    def each_slot(self, *paths: str) -> str:
        return self._joined(*(self.once(*paths, slot=slot) for slot in SLOTS))

    @property
    def _encodes(self) -> bool:
        return bool(self.pgvector and self.definition.learned)

    @staticmethod
    def _joined(*scripts: str) -> str:
        return "".join(script.strip() + "\n\n" for script in scripts if script)


def scripts_for(definition: Definition, source: Source) -> Operation[Scripts]:
    pgvector = yield from find_pgvector()
    return Scripts(definition, source, pgvector.schema if pgvector and pgvector.can_encode else None)
