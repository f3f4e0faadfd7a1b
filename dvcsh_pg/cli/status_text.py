"""An index's status, as the commands print it."""

import shlex
from typing import TYPE_CHECKING, Any

from .output import counted, print_json, print_table, say

if TYPE_CHECKING:
    from ..db.store.spaces import Space
    from ..db.upkeep.maintaining import Maintenance
    from ..db.upkeep.status import Status

_QUALITY = {
    "label_precision": "of the top 10 share a label with the query",
    "neighbour_recall": "of the 10 nearest vectors are in the top 10",
}
_PAIR_COUNTS = {
    "must_links": "together",
    "cannot_links": "apart",
    "unknown": "with an unknown key",
    "nulls": "with a NULL",
    "self_pairs": "with one key twice",
    "repeats": "repeated",
    "contradictions": "contradicted",
}
_ACTIONS = {
    "sync": "synced",
    "repair": "repaired",
    "discard": "cleared up",
    "train": "trained",
    "regroup": "regrouped the cells",
    "rejected": "trained in vain",
}


def print_status(status: "Status", as_json: bool) -> None:
    if as_json:
        print_json(_plain(status))
        return
    codes = f"{status.n_bits} bits, " + (f"by {status.method}" if status.method else "ready-made")
    rows = [
        ("Table", status.table),
        *([("Scope", status.scope)] if status.scope else []),
        *([("Includes", ", ".join(status.include))] if status.include else []),
        *([("Pairs", status.pairs)] if status.pairs else []),
        ("Codes", codes if status.trained else "untrained: searches scan the table"),
        ("Rows with a code" if status.trained else "Rows", f"{status.rows:,}"),
        ("Waiting for sync", f"{status.pending:,}"),
        ("Without a value", "unknown" if status.nulls is None else f"{status.nulls:,}"),
        ("Refused", f"{status.refused:,}"),
        *((f"  key {key}", reason) for key, reason in list(status.refused_rows.items())[:5]),
        ("Writes are encoded", "at once" if status.encoding == "database" else "by dvcsh sync"),
        *((f"  on shard {number}", f"{shard.rows:,} rows") for number, shard in enumerate(status.shards, 1)),
        ("Size", size(status.size_bytes)),
        ("Generation", str(status.generation)),
        *((f"Space {space.name}", space_summary(space)) for space in status.spaces),
        ("Granted to", ", ".join(status.searchers) or "nobody"),
    ]
    print_table(["Index", status.name], rows)
    _say_quality_and_advice(status)


def print_build(status: "Status", as_json: bool) -> None:
    if as_json:
        print_json(_plain(status))
        return
    if not status.trained:
        say(f"{status.name} is untrained, so searches scan {status.table}.")
        say(f"Once the table has rows, run dvcsh maintain, or dvcsh index rebuild {shlex.quote(status.name)}")
        return
    say(
        f"Built {status.name}: {counted(status.rows, 'code')} of {status.n_bits} bits for {status.table}, "
        f"in {size(status.size_bytes)}."
    )
    if status.nulls:
        say(f"Left out: {counted(status.nulls, 'row')} without a value.")
    if status.encoding == "queue":
        say("Rows written by SQL wait for their codes until `dvcsh sync` runs.")
    _say_quality_and_advice(status)


def space_summary(space: "Space") -> str:
    parts = [counted(space.dimensions, "dimension")]
    if space.examples:
        parts.append(counted(space.examples, "example"))
    if (hit_rate := space.quality.get("hit_rate")) is not None:
        parts.append(
            f"{hit_rate:.0%} of held-back queries find their row in the top 10 "
            f"({space.quality['hit_rate_exact']:.0%} by an exact scan)"
        )
    return ", ".join(parts)


def say_maintenance(done: "Maintenance") -> None:
    for kind, reason in done.actions:
        say(f"{done.index}: {_ACTIONS[kind]} ({reason}).")
    for line in done.advice or ([] if done.actions else ["nothing to do."]):
        say(f"{done.index}: {line}")


def _say_quality_and_advice(status: "Status") -> None:
    if counts := status.pair_counts:
        found = [f"{counts[name]:,} {meaning}" for name, meaning in _PAIR_COUNTS.items() if counts[name]]
        say(f"The model was trained when {status.pairs} had {'; '.join([counted(counts['rows'], 'row'), *found])}.")
    figures = status.quality
    lines = [
        f"  {figures[name]:.0%} {meaning}"
        + (f" ({reranked:.0%} with --rerank)." if (reranked := figures.get(f"{name}_reranked")) is not None else ".")
        for name, meaning in _QUALITY.items()
        if figures.get(name) is not None
    ]
    if lines:
        within = " within their scope" if status.scope else ""
        say(f"In trial searches for some of the table's own rows{within}, when it was built:")
    for line in (*lines, *status.advice):
        say(line)


def _plain(status: "Status") -> dict[str, Any]:
    refused = [{"id": key, "reason": reason} for key, reason in status.refused_rows.items()]
    nested = {"shards": list(map(_plain, status.shards)), "spaces": list(map(vars, status.spaces))}
    return {**vars(status), "refused_rows": refused, **nested}


def size(size_bytes: int | None) -> str | None:
    from rich.filesize import decimal

    return None if size_bytes is None else decimal(size_bytes)
