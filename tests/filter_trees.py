"""A table with NULLs and odd JSON, seeded random filters on it, and what each means in plain Python."""

import json
import operator
import random
import re
from datetime import date

import oracle

TABLE = """CREATE TABLE things (
    id integer PRIMARY KEY, code bit(32), tenant integer, price integer, state text COLLATE "C", deleted_at date,
    tags text[], sizes integer[], attrs jsonb, "$or" integer, "attrs.size" integer)"""
KEYS = range(400)
CODES = oracle.clustered_codes(len(KEYS), 32)
ORDER = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
MISSING = object()

_TEXTS = ["spam", "Spam", "sp_m", "100%", "it's", 'a"{,}\\', "a.*", "two\nlines", "", "2"]
_PATTERNS = ["sp%", "SP_M", "sp\\_m", "%\\%", "%'%", "%\\\\", "a.*", "%o_l%", "%", "", "_", "(%", "\\s%"]
_SCALARS = [0, 2, 2.0, -1.5, 10**20, True, False, *_TEXTS[:7], "2"]
_NESTED = [[], [2], [2, "spam", None], [[2]], {}, {"n": 2}, {"n": "spam", "0": [2]}, [{"n": 2}]]
_KEYS = ["n", "size", "0", "it's \"$a.b\\"]
_DAYS = [date(2024, 1, day) for day in (1, 2, 3)]
# The values that each column holds. A filter also tries the others of its kind.
_COLUMNS = {
    "tenant": [0, 1, 2],
    "price": list(range(6)),
    "state": _TEXTS,
    "deleted_at": _DAYS,
    "tags": [[], ["spam"], ["spam", "it's", None], ['a"{,}\\', "2"]],
    "sizes": [[], [1], [1, 2], [2, None]],
    "attrs": [],
    "$or": [0, 1],
    "attrs.size": [0, 1],
}


def _row(rng):
    row = {name: rng.choice([*values, None]) for name, values in _COLUMNS.items()}
    document = {key: rng.choice([*_SCALARS, *_NESTED, None, None]) for key in _KEYS if rng.random() < 0.8}
    # MISSING is SQL's NULL here, and None is JSON's.
    return row | {"attrs": rng.choice([document] * 12 + [MISSING, None, 2, "n", ["n", 2], [document]])}


ROWS = [_row(random.Random(key)) for key in KEYS]


def create_table(connection, keys=KEYS):
    connection.execute(TABLE)
    with connection.cursor().copy("COPY things FROM STDIN") as copy:
        for key in keys:
            row = ROWS[key] | {"attrs": None if ROWS[key]["attrs"] is MISSING else json.dumps(ROWS[key]["attrs"])}
            copy.write_row([key, oracle.bit_text(CODES[key]), *row.values()])


def filters(count, seed=0):
    rng = random.Random(seed)
    return [_tree(rng, rng.randrange(4)) for _ in range(count)]


def _tree(rng, depth):
    where = {}
    for _ in range(rng.choice([1, 1, 1, 2])):
        if depth == 0 or rng.random() < 0.2:
            where |= _condition(rng)
        elif (key := rng.choice(["$and", "$or", "$or", "$not"])) == "$not":
            where[key] = _tree(rng, depth - 1)
        else:
            scopes = [{"tenant": rng.randrange(3)} if rng.random() < 0.4 else {} for _ in range(rng.randrange(4))]
            where[key] = [_tree(rng, depth - 1) | scope for scope in scopes]
    return where


def _condition(rng):
    def some(values):
        return rng.sample(values, rng.randrange(3))

    name = rng.choice([*_COLUMNS, "field", "field", "field", "field"])
    options = {"is_null": rng.random() < 0.5}
    if name in ("tags", "sizes"):
        values = _TEXTS if name == "tags" else [1, 2, 2.0, 2.5]
        options |= {"has": rng.choice(values), "overlaps": some(values), "contains": some(values)}
    elif name in ("attrs", "field"):
        values = _SCALARS + _NESTED
        documents = [{rng.choice(_KEYS): rng.choice([*values, None])}] * 20 if name == "attrs" else []
        options |= {"has": rng.choice(values), "overlaps": some(values), "contains": rng.choice(values + documents)}
    else:
        values = _COLUMNS[name] + ([2.0, 2.5] if name == "price" else [])
    if name not in ("tags", "sizes", "attrs"):
        long = list(range(2, 110)) if name in ("field", "price") and rng.random() < 0.2 else []
        options |= {
            "eq": rng.choice(values),
            "ne": rng.choice(values),
            "in": some(values) + long,
            "nin": some(values) + long,
        }
        options[rng.choice(list(ORDER))] = rng.choice(
            [value for value in values if not isinstance(value, bool | list | dict)]
        )
    if name in ("state", "field"):
        options |= {"like": rng.choice(_PATTERNS), "ilike": rng.choice(_PATTERNS)}
    if name == "field":
        options["exists"] = rng.random() < 0.5
    wanted = dict(rng.sample(list(options.items()), rng.choice([1, 1, 1, 2])))
    if name != "field":
        return {"$$or" if name == "$or" else name: wanted}
    path = [rng.choice(_KEYS), *rng.choice([[], [], [], ["n"], ["0"]])]
    return {".".join(["attrs", *path]): wanted} if path[0] in ("n", "0") else {"attrs": {"path": path, **wanted}}


def kept(where):
    """Whether the filter keeps each row."""
    return [_keeps(where, row) for row in ROWS]


def _keeps(where, row):
    def holds(key, wanted):
        if key == "$not":
            return not _keeps(wanted, row)
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(_keeps(part, row) for part in wanted)
        wanted = dict(wanted) if isinstance(wanted, dict) else {"eq": wanted}
        name, *path = [key.replace("$$", "$")] if key.replace("$$", "$") in row else key.split(".")
        path += wanted.pop("path", [])
        value = row[name]
        for step in path:
            value = value.get(step, MISSING) if isinstance(value, dict) else MISSING
        is_null = value is MISSING or (value is None and (name != "attrs" or bool(path)))
        return all(_meets(value, is_null, *condition) for condition in wanted.items())

    return all(holds(*item) for item in where.items())


def _meets(value, is_null, name, operand):
    if name in ("is_null", "exists"):
        return operand == (is_null if name == "is_null" else value is not MISSING)
    if name == "nin" and not operand:
        return True
    if is_null:
        return False
    if name in ("eq", "ne", "in", "nin"):
        found = any(_same(value, each) for each in (operand if name in ("in", "nin") else [operand]))
        return found == (name in ("eq", "in"))
    if name in ORDER:
        return _kind(value) == _kind(operand) and ORDER[name](value, operand)
    if name in ("like", "ilike"):
        pieces = [{"%": ".*", "_": "."}.get(piece, re.escape(piece[-1])) for piece in re.findall(r"\\?.", operand)]
        return isinstance(value, str) and bool(re.fullmatch("".join(pieces), value, re.S | re.I * (name == "ilike")))
    if name == "contains":
        return _contains(value, operand) or (not isinstance(operand, list | dict) and _contains(value, [operand]))
    return any(_contains(value, [each]) for each in (operand if name == "overlaps" else [operand]))


def _kind(value):
    return float if type(value) is int else type(value)


def _same(a, b):
    return _kind(a) == _kind(b) and a == b


def _contains(whole, part):
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and _contains(whole[key], item) for key, item in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return all(any(_contains(own, item) for own in whole) for item in part)
    return _same(whole, part)
