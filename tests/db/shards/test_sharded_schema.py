"""The objects of a coordinator and of a shard, and the command that adds one."""

import pytest
from schema_checks import check_objects
from spread import deal_vectors, sharded_index

import dvcsh_pg as dv
from dvcsh_pg.cli import main

pytestmark = [pytest.mark.usefixtures("brief_calibration"), pytest.mark.long]


def test_every_object_is_listed_on_each_server(head, shards, capfd):
    deal_vectors(shards)
    sharded_index(head, shards[:2], model="lsh")
    shards[2].run("CREATE PUBLICATION everything FOR ALL TABLES", user="postgres")
    for flags, status in (([], 1), (["--subscribers-ready"], 0)):
        with pytest.raises(SystemExit) as stop:
            main(["index", "add-shard", "ix", shards[2].dsn(), "--dsn", head.dsn, *flags])
        assert (stop.value.code, "publication everything" in capfd.readouterr().err) == (status, not flags)
    for dsn in (head.dsn, *(shard.dsn() for shard in shards)):
        with dv.connect(dsn) as db:
            check_objects(db)
