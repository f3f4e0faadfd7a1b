"""A table with columns to copy, and a check of the copies that owes nothing to `verify`."""

from live_table import VECTOR, Items, check, current_slot

TABLE = f"CREATE TABLE items (id int PRIMARY KEY, v real[] DEFAULT {VECTOR}, tenant text, price int DEFAULT 5)"
COPYING = {"scope": "tenant", "include": ["price"]}


def priced(db, rows=60, create=TABLE):
    items = Items(db, rows, create)
    db.execute("UPDATE items SET price = id % 10")
    return items


def check_copies(db, index, columns="tenant, price"):
    check(db, index)
    copies = ", ".join(f"copy_{number}" for number in range(1, columns.count(",") + 2))
    stored = db.execute(f"SELECT id, ROW({copies})::text FROM ix.codes_{current_slot(db)} ORDER BY id")
    assert stored == db.execute(f"SELECT id, ROW({columns})::text FROM items WHERE v IS NOT NULL ORDER BY id")


def found(index, where, k=10_000):
    return sorted(hit.id for hit in index.search([1.0] * 8, k, where=where))


def matching(db, condition):
    return [key for (key,) in db.execute(f"SELECT id FROM items WHERE v IS NOT NULL AND ({condition}) ORDER BY id")]
