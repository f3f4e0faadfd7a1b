"""What an administrator does and expects."""

import re

from live_table import VECTOR, check, vector

import dvcsh_pg as dv


def write_in_every_way(connection, first=1000, rows=12):
    """Each kind of statement, on more rows than the trigger writes under its guard."""
    with connection.cursor().copy("COPY items (id, v, tenant) FROM STDIN") as copy:
        for key in range(first, first + rows):
            copy.write_row((key, vector(key), "t0"))
    connection.execute(f"""
        INSERT INTO items (id, v, tenant)
        SELECT i, CASE WHEN i % 2 = 0 THEN {VECTOR} END, 't1'
        FROM generate_series({first + rows}, {first + 2 * rows}) AS i;
        UPDATE items SET v = {VECTOR} WHERE id % 5 = 0;
        UPDATE items SET id = id + 500 WHERE id BETWEEN {first} AND {first + 5};
        DELETE FROM items WHERE id % 7 = {first % 7}""")


def answers(index):
    return index.search(vector(1)), index.neighbors(30), index.knn("0" * index.model.n_bits)


def advice(index):
    """All but the hints at tuning, which a few random rows can call up."""
    try:
        return [line for line in index.status().advice if not re.search("rows differ|piled up|has grown", line)]
    except dv.Error as error:
        assert error.hint, error
        return [error.hint]


def assert_right_or_refused(db, index):
    """A search finds every row that is not queued, and no other, or fails with a reason."""
    try:
        found = {hit.id for hit in index.search(vector(1), 10_000)}
    except dv.Error as error:
        assert error.sqlstate or error.hint
        return
    rows = {key for (key,) in db.execute("SELECT id FROM items WHERE v IS NOT NULL")}
    assert found <= rows
    if found != rows:
        assert rows - found <= {
            key for (key,) in db.execute("SELECT id FROM ix.pending_a UNION SELECT id FROM ix.pending_b")
        }


def follow_advice(db, administrator, make_again=None):
    """Do to index ix what its status says, word for word, and check that it is then right."""
    for _ in range(4):
        index = db.index("ix")
        if not (lines := advice(index)):
            return check(db, index, "SELECT id::text, v::real[] FROM items")
        line = lines[0]
        if "Drop the index and create it again" in line:
            index.drop()
            make_again()
        if script := re.search(r"(?i)run the following[^:]*: (.*)", line):
            administrator.execute(script[1])
        for words, action in (
            (r"db\.upgrade", db.upgrade),
            ("^Rebuild|run it again", index.rebuild),
            ("^Sync|then sync", index.sync),
            ("[Vv]erify and repair", lambda index=index: index.verify(repair=True)),
        ):
            if re.search(words, line):
                action()
    raise AssertionError(lines)
