from io import StringIO

from django.core.management import call_command
from django.db import connection, migrations, models, transaction
from django.db.migrations.exceptions import IrreversibleError
from django.db.migrations.state import ProjectState
from django.db.migrations.writer import OperationWriter
from django.test import TestCase, tag
from shop.models import Product, vector_field

import dvcsh_pg as dv
import dvcsh_pg.django
from dvcsh_pg.db.catalog import stored
from dvcsh_pg.django import CodeField, CreateSearchIndex, DropSearchIndex, SearchQuerySet, connect

VECTOR = [1.0] * 8
OPTIONS = {"vector": "embedding", "labels": "topic", "scope": "team", "include": ["title"], "metric": "l2"}


def migration(*operations):
    made = migrations.Migration("step", "notes")
    made.operations = operations
    return made


def apply(step, state, backwards=False):
    with connection.schema_editor() as editor:
        return (step.unapply if backwards else step.apply)(state.clone(), editor)


def printed(*arguments):
    return call_command("sqlmigrate", "shop", "0001", *arguments, stdout=StringIO())


class Commands(TestCase):
    databases = frozenset({"default", "archive"})

    def test_migrate_zero_and_the_printed_sql(self):
        if connect().execute("SELECT FROM pg_extension WHERE extname = 'vector' AND to_regtype('halfvec') IS NULL"):
            self.skipTest("a script that is printed before pgvector is installed expects version 0.7")
        for alias, index in (("default", "products %s"), ("archive", "files")):
            db = connect(alias)
            call_command("migrate", "shop", "zero", database=alias, verbosity=0)
            assert db.execute("SELECT FROM pg_namespace WHERE nspname = $1", index) == []
            for arguments, expected in (((), [index]), (("--backwards",), [])):
                script = printed("--database", alias, *arguments)
                db.execute(script.removeprefix("BEGIN;").removesuffix("COMMIT;"))
                assert db.indexes() == expected
        call_command("migrate", verbosity=0)
        assert list(Product.objects.search("products %s", VECTOR)) == []


@tag("any_vector")
class LaterMigrations(TestCase):
    @classmethod
    def setUpTestData(cls):
        fields = {
            "id": models.AutoField(primary_key=True),
            "team": models.ForeignKey("notes.Team", models.CASCADE, db_constraint=False),
            "title": models.CharField(max_length=20),
            "topic": models.CharField(max_length=20),
            "embedding": vector_field(),
        }
        cls.start = migration(
            migrations.CreateModel("Team", [("id", models.AutoField(primary_key=True))]),
            migrations.CreateModel("Note", list(fields.items())),
            CreateSearchIndex("note", "notes", **OPTIONS),
        )
        apply(cls.start, ProjectState())

    def setUp(self):
        self.state = self.start.mutate_state(ProjectState())

    def test_renames_and_harmless_changes_are_followed(self):
        step = migration(
            migrations.RenameField("note", "embedding", "vector"),
            migrations.RenameField("note", "title", "heading"),
            migrations.RenameField("note", "team", "group"),
            migrations.AlterField("note", "heading", models.CharField(max_length=20, null=True)),
            migrations.AlterField("note", "topic", models.TextField()),
            migrations.RemoveField("note", "topic"),
            migrations.RenameModel("Note", "Memo"),
        )
        memos = SearchQuerySet(apply(step, self.state).apps.get_model("notes", "Memo"))
        memo = memos.create(group_id=1, heading="a", vector=VECTOR)
        assert list(memos.search("notes", VECTOR).filter(group=1, heading="a")) == [memo]
        memos.delete()
        apply(step, self.state, backwards=True)
        apply(self.start, ProjectState(), backwards=True)
        assert "notes" not in connect().indexes()

    def test_a_change_that_would_break_the_index_says_what_to_do(self):
        longer = migrations.AlterField("note", "title", models.CharField(max_length=40))
        for operation in (
            longer,
            migrations.AlterField("note", "id", models.BigAutoField(primary_key=True)),
            migrations.AlterField("team", "id", models.BigAutoField(primary_key=True)),
            migrations.RemoveField("note", "embedding"),
            migrations.RemoveField("note", "team"),
            migrations.DeleteModel("Note"),
        ):
            with self.subTest(operation), self.assertRaisesRegex(dv.Error, "'notes'. Put DropSearchIndex"):
                apply(migration(operation), self.state)
        drop = DropSearchIndex("note", "notes", **OPTIONS)
        for step, stays in (
            (migration(drop, longer, CreateSearchIndex("note", "notes", **OPTIONS)), True),
            (migration(drop, migrations.DeleteModel("Note")), False),
        ):
            apply(step, self.state)
            assert ("notes" in connect().indexes()) == stays
            apply(step, self.state, backwards=True)
            status = connect().index("notes").status()
            assert (status.scope, status.include) == ("team_id", ["title"])

    def test_pairs_come_from_a_many_to_many_field_or_a_model(self):
        ends = [(name, models.ForeignKey("notes.Note", models.CASCADE, related_name="+")) for name in ("seen", "other")]
        step = migration(
            migrations.AddField("note", "related", models.ManyToManyField("notes.Note")),
            migrations.CreateModel("Click", [("id", models.AutoField(primary_key=True)), *ends]),
            CreateSearchIndex("note", "by_field", vector="embedding", pairs="related"),
            CreateSearchIndex("note", "by_model", vector="embedding", pairs="Click"),
        )
        with connection.schema_editor(collect_sql=True) as editor:
            step.apply(self.state.clone(), editor, collect_sql=True)
        state = apply(step, self.state)
        for name, table in (("by_field", "notes_note_related"), ("by_model", "notes_click")):
            definition = connect()._connections.run(stored.read(name)).definition
            assert definition.pairs == ["public", table] and definition.to_json() in "".join(editor.collected_sql)
        for operation in (migrations.RenameModel("Note", "Memo"), migrations.DeleteModel("Click")):
            with self.assertRaisesRegex(dv.Error, "'by_.*Put DropSearchIndex"):
                apply(migration(operation), state)

    def test_mistakes_are_named(self):
        with self.assertRaisesRegex(TypeError, "vectors"):
            CreateSearchIndex("note", "other", vectors="embedding")
        with self.assertRaisesRegex(dv.InputError, "no field 'nothing'"), transaction.atomic():
            apply(migration(CreateSearchIndex("note", "other", vector="nothing")), self.state)
        with self.assertRaises(IrreversibleError):
            apply(migration(DropSearchIndex("note", "notes")), self.state, backwards=True)

    def test_operations_and_fields_can_be_written_to_a_file(self):
        text, imports = OperationWriter(self.start.operations[-1], indentation=0).serialize()
        written = eval(text.rstrip(","), {"dvcsh_pg": dvcsh_pg})
        assert written.deconstruct() == self.start.operations[-1].deconstruct() and written.options == OPTIONS
        assert imports == {"import dvcsh_pg.django.operations"}
        assert CodeField(n_bits=9).deconstruct()[1:] == ("dvcsh_pg.django.CodeField", [], {"n_bits": 9})
