"""The stated limits, in a process whose memory is capped."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.long
SCRIPT = """
import resource, sys
import numpy as np, pytest
import dvcsh_pg as dv
from dvcsh_pg.limits import *

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
db, rng = dv.connect(sys.argv[1]), np.random.default_rng(0)

def refused(call, *arguments, **options):
    with pytest.raises(dv.InputError):
        call(*arguments, **options)

X = rng.normal(size=(40, MAX_DIMENSIONS)).astype("f4")
db.execute("CREATE TABLE wide (id serial PRIMARY KEY, embedding real[])")
db.ingest("wide", X)
wide = db.create_index("wide_idx", table="wide", vector="embedding", model="lsh", n_bits=16)
assert len(wide.search(X[0], MAX_K, rerank=False)) == 40
refused(db.ingest, "wider", np.ones((2, MAX_DIMENSIONS + 1)))

db.ingest("narrow", X[:, :4])
options = dict(table="narrow", vector="embedding", model="lsh")
long = db.create_index("long_idx", n_bits=MAX_BITS, **options)
assert long.search(X[3, :4], 1)[0].id == 3
refused(db.create_index, "longer", n_bits=MAX_BITS + 1, **options)
refused(long.search, X[0, :4], MAX_K + 1)

small = db.create_index("small_idx", n_bits=16, **options)
Q = rng.normal(size=(MAX_BATCH + 1, 4))
assert len(small.search_many(Q[1:], 1, rerank=False)) == MAX_BATCH
refused(small.search_many, Q, 1)
refused(small.search_many, Q[1:], MAX_BATCH_HITS // MAX_BATCH + 1)
"""


@pytest.mark.pgvector
def test_limits_are_reached_within_a_gigabyte_and_not_passed(dsn):
    subprocess.run([sys.executable, "-c", SCRIPT, dsn], check=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
