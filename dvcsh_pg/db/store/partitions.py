"""Notices partitions that were attached, detached or truncated, none of which fires a trigger."""

import json
from typing import NamedTuple

from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..client.steps import Operation, Query, value
from .coder import Coder
from .rows import with_reading_settings


class Partition(NamedTuple):
    # The oid of its copy of our trigger, as text.
    trigger: str
    file: int
    oid: int


class Changes(NamedTuple):
    present: list[Partition]
    attached: list[Partition]
    # Truncated ones too.
    rewritten: list[Partition]


def present(definition: Definition) -> Operation[list[Partition]]:
    if not definition.partitioned:
        return []
    return [Partition(*row) for row in (yield Query(definition.sql("checks.partitions")))]


def changes(definition: Definition, generation: Generation) -> Operation[Changes | None]:
    """What has happened to the partitions since they were recorded, if anything."""
    now = yield from present(definition)
    if generation.partitions == _files(now):
        return None
    known = generation.partitions
    return Changes(
        now,
        attached=[partition for partition in now if partition.trigger not in known],
        rewritten=[partition for partition in now if known.get(partition.trigger, partition.file) != partition.file],
    )


def bounds(definition: Definition, partition: Partition) -> Operation[str | None]:
    """The condition that picks a partition's rows from the table. Reading it directly would need a grant of its own."""
    return with_reading_settings(definition, value(definition.sql("checks.partition_bounds"), partition.oid))


def record(coder: Coder, partitions: list[Partition]) -> Operation[None]:
    if coder.definition.partitioned:
        yield Query(coder.sql("checks.record_partitions"), (coder.generation.number, json.dumps(_files(partitions))))


def _files(partitions: list[Partition]) -> dict[str, int]:
    return {partition.trigger: partition.file for partition in partitions}
