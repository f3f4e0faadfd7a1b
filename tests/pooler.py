"""PgBouncer in transaction mode, in front of one database."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from dvcsh_pg.db.embedded.account import Account, is_root


@contextmanager
def pgbouncer(dsn, forgetful=True):
    """Gives the pooled DSN. A forgetful pooler resets the session after each transaction, so that no state lasts."""
    program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    assert program, "This test needs pgbouncer."
    target, account = conninfo_to_dict(dsn), Account.for_server()
    server = " ".join(f"{name}={target[name]}" for name in ("host", "port", "dbname"))
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "users").write_text('"{user}" "{password}"\n'.format(**target))
        Path(folder, "ini").write_text(
            f"[databases]\npooled = {server}\n[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\n"
            f"auth_type = scram-sha-256\nauth_file = {folder}/users\n"
            f"pool_mode = transaction\nserver_reset_query_always = {int(forgetful)}\n"
        )
        account.take(Path(folder))
        identity = {"user": account.uid, "group": account.gid} if is_root() else {}
        with subprocess.Popen([program, "-q", Path(folder, "ini")], cwd=folder, **identity) as pooler:
            try:
                while not Path(folder, ".s.PGSQL.6432").exists():
                    assert pooler.poll() is None
                    time.sleep(0.01)
                yield make_conninfo(dsn, host=folder, port=6432, dbname="pooled")
            finally:
                pooler.terminate()
