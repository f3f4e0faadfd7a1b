"""`dvcsh evaluate` on files and tables, and the page that it writes."""

import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from dvcsh_pg.cli import main
from dvcsh_pg.cli.connection import perform
from dvcsh_pg.db.sampling import sample_table
from dvcsh_pg.evaluate import experiment, render_report
from dvcsh_pg.evaluate.summary import Summary

Y = np.arange(240) % 8
X = (np.random.default_rng(0).standard_normal((240, 8)) + 3 * np.eye(8)[Y]).astype(np.float32)
NASTY = "<img src=x onerror=a()> {{ 7*7 }} $x^$"
QUICK = ("--methods", "lsh", "--bits", "8")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def evaluate(capfd, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns its output and its messages."""
    monkeypatch.chdir(tmp_path)
    np.savez("items.npz", x=X, y=Y)

    def run(*words, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["evaluate", *words])
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return out, err

    return run


@pytest.fixture
def no_classifier(monkeypatch):
    monkeypatch.setattr(experiment, "YARDSTICKS", ("float",))


def test_the_page_is_whole_and_names_stay_text(evaluate):
    np.savez(f"{NASTY}.npz", x=X, y=[f"<script>{label}</script>" for label in Y])
    out, err = evaluate(f"{NASTY}.npz", "--methods", "sdh,dvcsh-paper,msidx", "--bits", "4,8", "--runs", "1")
    assert "[13/13] Run 1, MSIDX at 8 bits among unseen classes: mAP" in err
    results = json.loads(Path("dvcsh-report.json").read_text())
    text = Path("dvcsh-report.html").read_text(encoding="utf-8")
    page = Page(text)
    assert page.tags.count("svg") == 6
    assert not {"script", "img", "iframe"} & set(page.tags)
    assert all(value.startswith(("#", "data:")) for name, value in page.attributes if name.endswith(("href", "src")))
    assert text.count("url(") == text.count("url(#")
    headline = results["recommendation"]["headline"]
    assert headline in out
    assert all(f"{row['weighted_map']['mean']:.3f}" in out for row in Summary(results["summary"]).rows(method="sdh"))
    maps = [f"{row['map']['mean']:.3f}" for row in results["summary"]]
    for expected in (NASTY, "<script>3</script>", "Scaled down from 1,000 queries to 24", headline, *maps):
        assert expected in page.text
    assert render_report(results) == text


def test_the_papers_protocol_reads_the_layout_of_nus_wide(evaluate, no_classifier):
    rng = np.random.default_rng(0)
    y = rng.random((300, 81)) < np.where(np.arange(81) < 21, 0.12, 0.01)
    np.savetxt("BoW_int.dat", rng.poisson(0.5 + y @ rng.random((81, 500))), "%d", newline=" \n")
    np.savetxt("AllLabels81.txt", y, "%d", newline=" \r\n")
    options = ("--label-file", "AllLabels81.txt", "--protocol", "paper", "-o", "nus.json", "--json")
    results = json.loads(evaluate("BoW_int.dat", *options, *QUICK)[0])
    assert {int(label["name"]) for label in results["data"]["labels"]} == set(range(21))
    assert (results["data"]["dimensions"], results["data"]["rows_used"]) == (500, y[:, :21].any(axis=1).sum())
    assert (results["settings"]["runs"], results["settings"]["splits"]["seen"]["queries"]) == (10, 63)
    assert "Scaled down from 100 queries a label to 3, as the data is small." in results["notices"]
    assert not list(Path().glob("*.html"))


def test_a_table_gives_a_bounded_repeatable_sample(evaluate, no_classifier, db, dsn):
    db.ingest(NASTY, X, labels=[None if row < 40 else f"class {label}" for row, label in enumerate(Y)])
    first, second = (perform(db, sample_table(NASTY, "embedding", "label", None, 100)) for _ in range(2))
    rows = [np.flatnonzero((vector == X).all(axis=1))[0] for vector in first.X]
    assert len(set(rows)) == 100 and min(rows) >= 40 and max(rows) > 200
    assert first.y == [{f"class {Y[row]}"} for row in rows]
    assert np.array_equal(first.X, second.X)

    options = ("--table", NASTY, "--dsn", dsn, *QUICK, "-o", "table.json")
    results = json.loads(evaluate(*options, "--max-rows", "100", "--json")[0])
    assert (results["data"]["name"], results["data"]["rows"]) == (NASTY, 100)
    assert "Scaled down to a sample of 100 of the table's 200 labelled rows." in results["notices"]
    assert 'no column "kind"' in evaluate(*options, "--labels", "kind", status=1)[1]


def test_an_interruption_keeps_the_finished_runs(evaluate, no_classifier, monkeypatch):
    def until_the_second_run(method, n_bits, seed, estimator=experiment.estimator):
        if seed:
            raise KeyboardInterrupt
        return estimator(method, n_bits, seed)

    monkeypatch.setattr(experiment, "estimator", until_the_second_run)
    evaluate("items.npz", *QUICK, "--runs", "3", "-o", "part.json", status=130)
    assert "Only 1 of 3 runs had finished" in json.loads(Path("part.json").read_text())["notices"][-1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "either a FILE or --table"),
        ("items.npz --table t", "either a FILE or --table"),
        ("--table t --label-file x", "--label-file is for a file"),
        ("items.npz --bits 8,many", "--bits takes numbers"),
        ("items.npz --methods lsh,nope", "no method 'nope'"),
        ("items.npz --protocol mine", "'standard', 'paper'"),
        ("items.npz -o report.pdf", "must end in .html or .json"),
        ("items.npz -o missing/report.html", "Cannot write"),
        ("items.npz --skip y", "at least 30 labelled rows"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(evaluate, words, message):
    assert message in evaluate(*words.split(), status=1)[1]
    assert [path.name for path in Path().iterdir()] == ["items.npz"]


def test_the_missing_extra_is_named_before_any_work(evaluate, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    _, err = evaluate("items.npz", status=1)
    assert err.startswith("Error:") and "matplotlib>=" in err
