"""Labels, and filters, on a field of a column of JSON."""

import numpy as np
import pytest

import dvcsh_pg as dv

pytestmark = pytest.mark.no_pgvector

KEY = "it's 100% $$"


def test_labels_come_from_a_field_of_one_value_or_several(db, brief_training):
    rng = np.random.default_rng(0)
    y = np.arange(800) % 4
    X = 3 * np.eye(8)[y] + rng.normal(scale=0.5, size=(800, 8))
    db.ingest("items", X, columns={"class": y})
    db.execute("ALTER TABLE items ADD attrs json")
    db.execute(
        """UPDATE items SET attrs = json_build_object('about', json_build_object($1::text, CASE
            WHEN id % 5 = 0 THEN (ARRAY['null', '{}', '[]', '[null]'])[class + 1]::json
            WHEN id % 5 = 1 THEN json_build_array(class, class) ELSE to_json(class) END))""",
        KEY,
    )
    arguments = {"table": "items", "vector": "embedding", "n_bits": 32, "if_not_exists": True}
    index = db.create_index("items_idx", labels=f"attrs.about.{KEY}", **arguments)
    assert index.status().quality["label_precision"] > 0.9
    assert {guess.label for guess in index.predict(X[0], k=9, where={"class": [0, 1]})} <= {"0", "1"}
    assert len(index.search(X[0], k=800, where={f"attrs.about.{KEY}": 2})) == sum((y == 2) & (np.arange(800) % 5 > 1))

    db.execute(db.index_sql("items_idx", labels=f"attrs.about.{KEY}", **arguments))
    with pytest.raises(dv.InputError, match="another label column"):
        db.execute(db.index_sql("items_idx", labels="attrs.about", **arguments))
    with pytest.raises(dv.InputError, match="another label column"):
        db.create_index("items_idx", labels="attrs.about", **arguments)
    with pytest.raises(dv.InputError, match="Name a field of it"):
        db.create_index("other_idx", labels="attrs", **arguments)

    db.execute("ALTER TABLE items RENAME attrs TO renamed")
    assert index.predict(X[3])[0].label == "3"
    assert index.maintain().actions == []
