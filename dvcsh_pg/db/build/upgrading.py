"""Brings an index to this release's format and functions, without training again."""

from ..catalog import stored
from ..catalog.definition import FORMAT_VERSION
from ..catalog.templates import ident
from ..client.steps import Operation, Query, atomic
from ..store import migrations, schemas
from ..store.locks import with_brief_locks


def upgrade(name: str, subscribers_ready: bool) -> Operation[None]:
    schema = yield from stored.find_index(name, to_maintain=True)
    if (yield from stored.read_format(schema))[0] < FORMAT_VERSION and not subscribers_ready:
        yield Query(schemas.publication_check(name))

    def attempt() -> Operation[None]:
        yield from migrations.migrate(schema)
        index = yield from stored.read(name, to_maintain=True)
        source = yield from stored.read_source(index.definition)
        yield from schemas.as_owner(index, schemas.renew(index.definition, source))

    yield from with_brief_locks(lambda: atomic(attempt()), f"index {ident(name)} and its table")
