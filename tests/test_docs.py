"""Runs the examples of README.md and docs/*.md, and follows the links between all pages.

A page's `python` and `sql` blocks run in order against a fresh database, with and without pgvector, in an empty
working folder. The Python blocks share one namespace, in which `dsn` is defined. The SQL blocks share one autocommit
connection. A word after the language changes that, and readers do not see it:

    ```python no-run     is never run
    ```sql pgvector      is run only in a database that has pgvector 0.7 or newer

An `output` block holds what the block before it must give, spacing aside: what Python prints, or the result of the last
SQL statement as psql lays it out, without the row count.

With DVCSH_DOCS set to a revision of Git, that revision's examples run on today's package.
"""

import os
import re
import subprocess
from contextlib import redirect_stdout
from io import StringIO
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
from markdown_it import MarkdownIt
from oracle import pgvector_version

import dvcsh_pg as dv

ROOT = Path(__file__).parents[1]


def examples(text):
    """Each runnable block, with its language, its marks and the output that follows it, if any."""
    blocks = [token for token in MarkdownIt().parse(text) if token.type == "fence" and token.info]
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        language, *marks = block.info.split()
        if language in ("python", "sql") and "no-run" not in marks:
            yield block, language, marks, following.content if following and following.info == "output" else None


def run_sql(connection, text):
    cursor = connection.execute(text)
    while cursor.nextset():
        pass
    result, columns = cursor.pgresult, cursor.description or ()
    rows = [[bytes(result.get_value(i, j) or b"").decode() for j in range(len(columns))] for i in range(result.ntuples)]
    return "\n".join(" | ".join(row) for row in [[column.name for column in columns], *rows])


def run_python(namespace, code):
    with redirect_stdout(StringIO()) as printed:
        exec(code, namespace)
    return printed.getvalue()


def words_by_line(text):
    return [line.split() for line in text.splitlines() if not re.fullmatch(r"[-+\s]*", line)]


def texts_by_page(revision):
    if not revision:
        return {page: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=ROOT, encoding="utf-8")

    names = git("ls-tree", "--name-only", revision, "README.md", "docs/").splitlines()
    return {Path(revision, name): git("show", f"{revision}:{name}") for name in names if name.endswith(".md")}


PAGES = {page: text for page, text in texts_by_page(os.environ.get("DVCSH_DOCS")).items() if any(examples(text))}


@pytest.mark.partly_long
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, dsn, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    can_encode = pgvector_version(db) >= (0, 7)
    namespace = {"dsn": dsn, "__name__": "__main__"}
    with psycopg.connect(dsn, autocommit=True) as connection:
        for block, language, marks, expected in examples(PAGES[page]):
            line = block.map[0] + 1
            assert set(marks) <= {"pgvector"}, f"{page.name}, line {line}: unknown mark"
            if marks and not can_encode:
                continue
            if language == "sql":
                output = run_sql(connection, block.content)
            else:  # the blank lines make a traceback point into the page
                output = run_python(namespace, compile("\n" * line + block.content, page, "exec"))
            if expected is not None:
                assert words_by_line(output) == words_by_line(expected), f"{page.name}, line {line} gave:\n{output}"
    for value in namespace.values():
        if isinstance(value, dv.Database | psycopg.Connection):
            value.close()


def anchors(page):
    """The names that GitHub gives a page's headings."""
    tokens = MarkdownIt().parse(page.read_text())
    headings = [text.content for before, text in pairwise(tokens) if before.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for block in MarkdownIt().enable("table").parse(page.read_text()):
        for token in block.children or ():
            if token.type in ("link_open", "image"):
                yield urlsplit(token.attrs.get("href") or token.attrs["src"])


def test_links_and_their_anchors_resolve():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "sql/README.md"]:
        for link in links(page) if "node_modules" not in page.parts else ():
            target = page.parent / link.path if link.path else page
            if not link.scheme and (not target.exists() or (link.fragment and link.fragment not in anchors(target))):
                broken.append(f"{page.name}: {link.geturl()}")
    assert broken == []


def test_the_pages_that_the_source_names_exist():
    for folder in ("dvcsh_pg", "sql", "tests", "benchmarks"):
        for source in [*ROOT.glob(f"{folder}/**/*.py"), *ROOT.glob(f"{folder}/**/*.sql")]:
            for page in re.findall(r"docs/[\w/-]+\.md", source.read_text()):
                assert (ROOT / page).exists(), f"{source} names {page}"


def test_the_manual_names_everything_public():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    names = [*dv.__all__, *dv.evaluate.__all__, *dv.METHODS, *dir(dv.Database), *dir(dv.Index)]
    assert [name for name in names if name[0] != "_" and not re.search(rf"[`. ]{name}[`(,\n]", manual)] == []
