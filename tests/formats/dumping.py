"""A dump that an ordinary role can load through any driver."""

import re
import subprocess

# Lines that need psql, a superuser or PostgreSQL 17.
_LEFT_OUT = r"(?m)^(\\(un)?restrict|CREATE EXTENSION|COMMENT ON EXTENSION|SET transaction_timeout) .*$"


def dump(server, dsn):
    text = subprocess.check_output([server.bin / "pg_dump", "--rows-per-insert=1000", "--no-owner", dsn], text=True)
    return re.sub(_LEFT_OUT, "", text)
