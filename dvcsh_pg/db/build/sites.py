"""The places where an index is built: one server, or several shards and their coordinator."""

from dataclasses import dataclass

from ..catalog.definition import Definition, Source
from ..client.nodes import Node


@dataclass(frozen=True)
class Site:
    server: Node
    definition: Definition
    source: Source
