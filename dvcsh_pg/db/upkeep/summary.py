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

    reasons = _reasons_to_rebuild(shards, generation)
    # A shard cannot scan its table for a coordinator that asks for codes.
    meanwhile = "Until then, searches on the coordinator fail." if generation else SCANNING
    advice = [
        f"Shard {number}: {line.replace(SCANNING, meanwhile)}"
        for number, shard in enumerate(shards, 1)
        for line in shard.advice
    ]
    return replace(
        shards[0],
        **over(sum, "rows", "pending", "refused", "nulls", "missing", "size_bytes"),
        **over(max, "largest_cell", "imbalance", "growth", "drift"),
        trained=bool(generation),
        generation=generation,
        needs_rebuild=bool(reasons) or any(shard.needs_rebuild for shard in shards),
        refused_rows={key: reason for shard in shards for key, reason in shard.refused_rows.items()},
        encoding="queue" if any(shard.encoding == "queue" for shard in shards) else "database",
        searchers=searchers,
        advice=[f"Rebuild: {reason}." for reason in reasons] + advice,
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


def _reasons_to_rebuild(shards: list[Status], generation: int) -> list[str]:
    """Those that no shard can see by itself. They come about when one of the servers is restored."""
    if not generation:
        trained = any(shard.trained for shard in shards)
        return ["the coordinator is untrained, so searches scan the shards' tables"] if trained else []
    return [
        f"shard {number} does not have the coordinator's generation, so searches fail"
        for number, shard in enumerate(shards, 1)
        if shard.generation != generation
    ]
