"""Runs the cases in django_site with Django's own runner. It has a process of its own, since settings are global."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from servers import unique_name

SITE = Path(__file__).with_name("django_site")
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def manage(superuser_dsn, with_pgvector):
    environment = {"SITE_DSN": superuser_dsn, "SITE_DATABASE": unique_name(), "SITE_PGVECTOR": str(with_pgvector)}

    def run(folder, *arguments):
        command = [sys.executable, "-m", "django", *arguments, "--no-input", "--settings", "settings"]
        done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stderr

    return run


@pytest.mark.partly_long(runs=1)
def test_the_cases_pass_on_a_fresh_test_database(manage, with_pgvector):
    # The type of the vector field makes no difference to the cases with this tag.
    fewer = ["--exclude-tag", "any_vector"] if with_pgvector else []
    assert "Ran 0" not in manage(SITE, "test", "--pattern", "*_cases.py", *fewer)


@pytest.mark.no_pgvector
def test_the_example_of_the_docs(manage, tmp_path):
    pages = "".join(page.read_text() for page in DOCS.glob("*.md"))
    files = dict(re.findall(r"(?s)```python no-run\n# (shop/\S+)\n(.*?)```", pages))
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "settings.py").write_text((SITE / "settings.py").read_text())
    (tmp_path / "shop/models.py").write_text(files.pop("shop/models.py"))
    manage(tmp_path, "makemigrations", "shop")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert "Ran 1 test" in manage(tmp_path, "test")
