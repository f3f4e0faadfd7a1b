import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import pgvector_version
from PIL import Image
from psycopg.conninfo import conninfo_to_dict

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


@pytest.fixture
def run(dsn, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, dsn, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


@pytest.mark.no_pgvector
def test_catalogue(run, brief_training):
    heading, *lines = run("catalogue.py")
    assert len(lines) == 5
    for name, tenant, price in (line.split(", ") for line in lines):
        assert name.split()[0] == heading.split()[1] and tenant == "acme" and float(price) < 50


@pytest.mark.no_pgvector
def test_deduplicate(run, tmp_path):
    for seed in range(5):
        blots = np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)
        photo = Image.fromarray(blots).resize((200, 150))
        photo.save(tmp_path / f"{seed}.png")
    photo.resize((120, 90)).save(tmp_path / "copy.jpg", quality=70)
    (tmp_path / "broken.jpg").touch()
    assert run("deduplicate.py", tmp_path) == [str([str(tmp_path / "4.png"), str(tmp_path / "copy.jpg")])]
    (tmp_path / "copy.jpg").unlink()
    assert run("deduplicate.py", tmp_path) == []


@pytest.mark.no_pgvector
def test_words_to_pictures(run, token_training):
    *_, names = run("words_to_pictures.py", "bold seven leaning right")
    assert names.count("seven") == 5


@pytest.fixture(scope="module")
def node_example(tmp_path_factory):
    folder = shutil.copytree(EXAMPLES / "node", tmp_path_factory.mktemp("examples") / "node")
    subprocess.run(["npm", "install", "--no-package-lock", "--no-audit", "--silent"], cwd=folder, check=True)
    return folder / "search.js"


@pytest.mark.tools
def test_node(run, db, node_example):
    run("catalogue.py")
    options = conninfo_to_dict(db.dsn)
    variables = {f"PG{name.upper()}": value for name, value in options.items()} | {"PGDATABASE": options["dbname"]}
    found = json.loads(subprocess.check_output(["node", node_example, "birch", "7", "80"], env=os.environ | variables))

    index, where = db.index("products_idx"), {"tenant": "birch", "price": {"lt": 80}}
    [(code,)] = db.execute("SELECT code FROM products_idx.codes WHERE id = 7")
    expected = {"neighbors": index.neighbors(7, 5, where=where), "knn": index.knn(code, 5, where=where)}
    if pgvector_version(db) >= (0, 7):
        expected["search"] = db.execute(
            "SELECT h.* FROM products, products_idx.search(embedding, 5, $1) AS h WHERE products.id = 7",
            json.dumps(where),
        )
    assert len(expected["knn"]) == 5
    assert {name: [(int(row["id"]), row["distance"]) for row in rows] for name, rows in found.items()} == expected
