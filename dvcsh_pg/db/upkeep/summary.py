"""One report from those of all shards."""

from dataclasses import replace
from typing import Any

from .status import Status
from .verify import Verification


def combined_status(shards: list[Status], searchers: list[str]) -> Status:
    def over(combine: Any, *names: str) -> dict[str, Any]:
        known = {name: [x for shard in shards if (x := getattr(shard, name)) is not None] for name in names}
        return {name: combine(values) if values else None for name, values in known.items()}

    return replace(
        shards[0],
        **over(sum, "rows", "pending", "refused", "nulls", "missing", "size_bytes"),
        **over(max, "largest_cell", "imbalance", "growth", "drift", "needs_rebuild"),
        refused_rows={key: reason for shard in shards for key, reason in shard.refused_rows.items()},
        encoding="queue" if any(shard.encoding == "queue" for shard in shards) else "database",
        searchers=searchers,
        advice=[f"Shard {number}: {line}" for number, shard in enumerate(shards, 1) for line in shard.advice],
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
