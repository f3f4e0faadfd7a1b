"""A load in parts loses no column and no row."""

import distributed
import numpy as np
import pandas as pd
import pytest

import dvcsh_pg as dv
from dvcsh_pg.files import load_parts

pytestmark = pytest.mark.no_pgvector

ROWS = [(0, None, "a/b"), (1, 7, "007"), (2, -8, "a/b"), (3, 7, "5")]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", protocol="tcp", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_folder_names_become_columns(db, client, tmp_path):
    frame = pd.DataFrame(ROWS, columns=["id", "Shop", "kind"]).astype({"Shop": "Int64"})
    frame.assign(embedding=list(np.eye(4))).to_parquet(tmp_path, partition_cols=["Shop", "kind"])
    load_parts(db, "items", tmp_path, workers=client)
    assert db.execute("SELECT id, shop, kind FROM items ORDER BY id") == ROWS
    load_parts(db, "labelled", tmp_path / "Shop=7", workers=client, labels="kind", skip=["shop"])
    assert db.execute("SELECT to_jsonb(t) - 'embedding' FROM labelled AS t ORDER BY id") == [
        ({"id": 1, "label": "007"},),
        ({"id": 3, "label": "5"},),
    ]


def test_a_key_in_two_files_is_refused_before_anything_is_written(db, client, tmp_path):
    for shop in (1, 2):
        (folder := tmp_path / f"shop={shop}").mkdir()
        pd.DataFrame({"id": [shop, 9], "embedding": list(np.eye(2))}).to_parquet(folder / "0.parquet")
    for table, key in (("items", "id"), ("by_shop", "shop, id")):
        db.execute(f"CREATE TABLE {table} (id int, shop int, embedding real[], PRIMARY KEY ({key}))")
    with pytest.raises(dv.InputError, match=r"key '9' occurs in .*shop=1.* and again in .*shop=2"):
        load_parts(db, "items", tmp_path, workers=client)
    assert db.execute("SELECT FROM items") == []
    assert load_parts(db, "by_shop", tmp_path, workers=client) == 4
