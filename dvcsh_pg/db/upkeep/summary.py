"""One report from those of all shards."""

from dataclasses import replace
from typing import Any

from ..store.health import SCANNING
from .status import Status
from .verify import Verification


def combined_status(shards: list[Status], searchers: list[str], generation: int) -> Status:
    """`generation` is the coordinator's, or 0 if it is untrained."""

    def over(combine: Any, *names: str) -> dict[str, Any]:
        known = {name: [x for shard in shards if (x := getattr(shard, name)) is not None] for name in names}
        return {name: combine(values) if values else None for name, values in known.items()}

    advice = [line for number, own in enumerate(shards, 1) for line in of_shard(own.advice, number, bool(generation))]
    return replace(
        shards[0],
        **over(sum, "rows", "pending", "refused", "nulls", "missing", "size_bytes"),
        **over(max, "largest_cell", "imbalance", "growth", "drift"),
        trained=bool(generation),
        generation=generation,
        refused_rows={key: reason for shard in shards for key, reason in shard.refused_rows.items()},
        encoding="queue" if any(shard.encoding == "queue" for shard in shards) else "database",
        searchers=searchers,
        advice=advice,
        shards=shards,
    )


def combined_verification(shards: list[Verification]) -> Verification:
    return Verification(
        checked=sum(shard.checked for shard in shards),
        missing=sum(shard.missing for shard in shards),
        stale=sum(shard.stale for shard in shards),
        orphaned=sum(shard.orphaned for shard in shards),
        examples=[key for shard in shards for key in shard.examples],
        repaired=any(shard.repaired for shard in shards),
    )


def of_shard(advice: list[str], number: int, is_trained: bool) -> list[str]:
    """A shard's advice, as its coordinator gives it."""
    # A shard cannot scan its table for a coordinator that asks for codes.
    meanwhile = "Until then, searches on the coordinator fail." if is_trained else SCANNING
    return [f"Shard {number}: {line.replace(SCANNING, meanwhile)}" for line in advice]
