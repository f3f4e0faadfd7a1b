"""A project on the server that test_django.py names. Django's runner makes its databases and drops them."""

import os

from psycopg.conninfo import conninfo_to_dict

PGVECTOR = os.environ["SITE_PGVECTOR"] == "True"
INSTALLED_APPS = ["dvcsh_pg.django", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"


def database(suffix, **options):
    login = conninfo_to_dict(os.environ["SITE_DSN"])
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": login.pop("dbname"),
        "OPTIONS": login | options,
        "TEST": {"NAME": os.environ["SITE_DATABASE"] + suffix, "TEMPLATE": "template0", "CHARSET": "UTF8"},
    }


class Router:
    def allow_migrate(self, db, app_label, model_name=None, **hints):
        return (db == "archive") == (model_name == "file")

    def db_for_read(self, model, **hints):
        return "archive" if model._meta.model_name == "file" else None

    db_for_write = db_for_read


# Between them, the two runs try both ways of binding parameters on both databases.
DATABASES = {
    "default": database("", server_side_binding=not PGVECTOR),
    "archive": database("_archive", server_side_binding=PGVECTOR),
}
DATABASE_ROUTERS = [Router()]
