"""The places where an index is kept: one server, or several shards and their coordinator."""

from dataclasses import dataclass

from ..catalog import stored
from ..catalog.definition import Definition, Source
from ..client.nodes import Node
from ..client.steps import Operation


@dataclass(frozen=True)
class Site:
    node: Node
    definition: Definition
    source: Source


def existing_site(node: Node, name: str) -> Operation[Site]:
    definition = (yield from stored.read(name, to_maintain=True)).definition
    return Site(node, definition, (yield from stored.read_source(definition)))
