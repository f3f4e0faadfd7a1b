"""psycopg's default loaders and dumpers, whatever the caller has registered on a connection or for the process."""

import json
from typing import Any

import psycopg
from psycopg import postgres
from psycopg.adapt import AdaptersMap
from psycopg.types import TypesRegistry
from psycopg.types.array import register_all_arrays
from psycopg.types.json import set_json_loads

ADAPTERS = AdaptersMap(types=TypesRegistry())
postgres.register_default_types(ADAPTERS.types)
postgres.register_default_adapters(ADAPTERS)
register_all_arrays(ADAPTERS)
set_json_loads(json.loads, ADAPTERS)


class Cursor(psycopg.RawCursor[Any]):
    adapters = ADAPTERS


class AsyncCursor(psycopg.AsyncRawCursor[Any]):
    adapters = ADAPTERS
