import asyncio
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo
from servers import NOT_DURABLE

import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server

ROOT = Path(__file__).parents[2]
PASSWORD = "it's $a p@ss"


@pytest.fixture(scope="module")
def server():
    """A private server that is offered the extension, and is set up by the compose file's script."""
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as share:
        os.chmod(share, 0o755)
        subprocess.run(["make", "-sC", ROOT / "sql", "install", f"EXTENSION_DIR={share}/extension"], check=True)
        settings = NOT_DURABLE | {"extension_control_path": f"$system:{share}"}
        with Server(data, postgres=18, settings=settings) as server:
            with dv.connect(server.dsn) as admin:
                admin.execute("CREATE DATABASE app TEMPLATE template0")
            psql = [server.bin / "psql", "-qXv", "ON_ERROR_STOP=1", make_conninfo(server.dsn, dbname="app")]
            environment = os.environ | {"APP_PASSWORD": PASSWORD}
            subprocess.run([*psql, "-f", ROOT / "docker/init.sql"], env=environment, check=True)
            yield server


def test_the_extension_serves_in_place_of_the_installed_functions(server):
    members = "SELECT count(*) FROM pg_depend JOIN pg_extension e ON e.oid = refobjid WHERE extname = 'dvcsh'"
    with dv.connect(make_conninfo(server.dsn, dbname="app", user="app", password=PASSWORD)) as db:
        db.execute("CREATE EXTENSION dvcsh")
        assert db.execute("SELECT dvcsh.hamming('0110', '0011'), '[1]'::vector::text") == [(2, "[1]")]
        db.install()
        db.ingest("files", codes=["0110", "0011"])
        index = db.create_index("files_idx", table="files", code="code")
        assert index.knn("0111", 1) == [(0, 1)]
        assert db.execute(members) == [(2,)]
        index.drop()
        db.uninstall()
        assert db.execute(members) == [(0,)] and db.execute("SELECT to_regnamespace('dvcsh')") == [(None,)]


@pytest.fixture(scope="module")
def checkers(tmp_path_factory):
    """Docker Compose and actionlint, from conda-forge."""
    import rattler

    async def install():
        packages = await rattler.solve(
            ["conda-forge"], ["docker-compose", "actionlint"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(packages, prefix, show_progress=False)

    prefix = tmp_path_factory.mktemp("checkers")
    asyncio.run(install())
    return lambda name: next(path for path in prefix.rglob(name) if path.is_file())


@pytest.mark.tools
def test_the_compose_file(checkers):
    command = [checkers("docker-compose"), "-f", ROOT / "docker/compose.yaml", "config", "--format", "json"]
    assert b"Choose a password" in subprocess.run(command, env={}, capture_output=True).stderr
    passwords = {"POSTGRES_PASSWORD": "one", "APP_PASSWORD": "two"}
    services = json.loads(subprocess.check_output(command, env=passwords))["services"]
    assert [port["host_ip"] for port in services["db"]["ports"]] == ["127.0.0.1"]
    assert Path(services["sync"]["build"]["context"], services["sync"]["build"]["dockerfile"]).is_file()
    assert services["sync"]["environment"]["PGPASSWORD"] == "two"


@pytest.mark.tools
def test_the_compose_file_with_shards(checkers):
    command = [checkers("docker-compose"), "-f", ROOT / "docker/compose.shards.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env={"POSTGRES_PASSWORD": "1", "APP_PASSWORD": "2"}))[
        "services"
    ]
    assert [name for name, service in services.items() if "ports" in service] == ["coordinator"]
    mounted = [volume for service in services.values() for volume in service["volumes"] if volume["type"] == "bind"]
    assert len(mounted) == 4 and all(Path(volume["source"]).is_file() for volume in mounted)


@pytest.mark.tools
def test_the_workflows(checkers):
    subprocess.run([checkers("actionlint"), *ROOT.glob(".github/workflows/*.yml")], check=True)
