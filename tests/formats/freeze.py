"""Freezes an index and a model file in the present formats: python tests/formats/freeze.py

Run it after adding a migration or a model format. The files of a released format must never change.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from dumping import dump
from psycopg.conninfo import make_conninfo

import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server, binaries
from dvcsh_pg.model import model_file

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))

from live_table import Items, code_texts, vector  # noqa: E402


def freeze_index():
    # The oldest server's dump loads into every later one.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Server(folder, postgres=binaries.OLDEST) as server,
    ):
        dsn = make_conninfo(server.dsn, dbname="template1")  # which has no pgvector
        with dv.connect(dsn) as db:
            items = Items(db)
            version = items.index().status().format_version
            items.insert(61, 63)
        text = dump(server, dsn)
    (HERE / f"index-{version}.sql.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def freeze_model():
    X = np.array([vector(seed) for seed in range(200)], np.float32)
    path = HERE / f"model-{model_file.FORMAT_VERSION}.npz"
    dv.DVCSH(n_bits=12, random_state=0).fit(X, X[:, :3].argmax(axis=1)).save(path)
    encoder = dv.load(path)
    # Rows far from every threshold have the same code on every machine.
    clearest = X[np.argsort(-np.abs(encoder.project(X)).min(axis=1))[:10]].tolist()
    path.with_suffix(".json").write_text(json.dumps({"vectors": clearest, "codes": code_texts(encoder, clearest)}))


if __name__ == "__main__":
    freeze_index()
    if not (HERE / f"model-{model_file.FORMAT_VERSION}.npz").exists():
        freeze_model()
