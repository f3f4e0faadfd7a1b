"""A table in which row i has the code i, and its answers by brute force."""

ROWS = 40
PAIRS = [(a, b, 1) for a in range(ROWS) for b in range(a + 1, ROWS) if (a ^ b).bit_count() == 1]


def make_index(db, id_type="int", key="id"):
    db.execute(f"CREATE TABLE hashes (id {id_type}, shelf int DEFAULT 7, code bit(8), PRIMARY KEY ({key}))")
    db.execute(f"INSERT INTO hashes (id, code) SELECT i, i::bit(8) FROM generate_series(0, {ROWS - 1}) AS i")
    return db.create_index("ix", table="hashes", code="code")


def code(number):
    return f"{number:08b}"


def nearest(number, k=10):
    return sorted(((i, (i ^ number).bit_count()) for i in range(ROWS)), key=lambda hit: hit[::-1])[:k]


def check_answers(client, index):
    assert client(index.knn(code(5))) == client(index.search(code(5))) == nearest(5)
    assert client(index.within(code(6), 0)) == [(6, 0)]
    assert client(index.neighbors(9)) == nearest(9, 11)[1:]
    assert client(index.search_many([code(1), code(2)])) == [nearest(1), nearest(2)]
    assert client(index.knn(code(5), where={"id": 4})) == [(4, 1)]
    assert sorted(client.rest(index.duplicates(1))) == PAIRS
