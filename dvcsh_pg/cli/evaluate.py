"""`dvcsh evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from .connection import Dsn, database, perform
from .file_options import reads_file
from .models import check_output
from .output import Json, note, print_json, print_table, say

if TYPE_CHECKING:
    from ..evaluate import Experiment

_TABLE_OPTIONS = ("vector", "labels", "ids")


def _number(help: str) -> Any:
    return typer.Option(metavar="N", help=help)


@reads_file
def evaluate(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Vectors with labels.")] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Sample this table, instead of a file.")] = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="PAGE.html", help="The JSON goes beside it. A .json gives no page."),
    ] = Path("dvcsh-report.html"),
    methods: Annotated[str, typer.Option(metavar="A,B", help="Names of methods, msidx, default or all.")] = "default",
    bits: Annotated[str | None, typer.Option(metavar="N,N", help="Code lengths. By default 16,32,64.")] = None,
    protocol: Annotated[
        str, typer.Option(metavar="NAME", help="standard, or paper: 21 labels, 100 queries each, ten runs.")
    ] = "standard",
    runs: Annotated[int | None, _number("Repeats, each with its own split. By default 2.")] = None,
    queries: Annotated[int | None, _number("By default 1,000. The paper's protocol counts them by label.")] = None,
    train: Annotated[int | None, _number("Training rows. By default 5,000.")] = None,
    max_rows: Annotated[int | None, _number("Sample the labelled rows down to this. By default 100,000.")] = None,
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="The first rows are the queries, and the next the training rows.")
    ] = False,
    seed: Annotated[int, _number("The first run's seed.")] = 0,
    dsn: Dsn = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Compare methods and code lengths on your data, and write a report."""
    from .. import files
    from ..evaluate import Experiment
    from ..evaluate.methods import chosen_methods
    from ..evaluate.protocols import row_limit

    chosen, lengths, limit = chosen_methods(_items(methods)), _lengths(bits), row_limit(protocol, max_rows)
    outputs = _outputs(output, [path for path in (file, reading.get("label_file")) if path])
    if file and not table:
        note(f"Reading {file}.")
        name, (X, y), notices = file.name, files.read_arrays(file, **reading), []
    elif table and not file:
        name, (X, y, notices) = table, _sample(table, dsn, limit, reading)
    else:
        raise InputError("Give either a FILE or --table.")
    experiment = Experiment(
        X,
        y,
        chosen,
        protocol=protocol,
        bits=lengths,
        runs=runs,
        n_queries=queries,
        n_train=train,
        max_rows=limit,
        shuffle=not keep_order,
        seed=seed,
        name=name,
        notices=notices,
    )
    results = _run(experiment, outputs)
    if as_json:
        print_json(results)
        return
    _print_results(results)
    say(f"Wrote {' and '.join(map(str, outputs))}.")


def _items(listed: str) -> list[str]:
    return listed.replace(",", " ").split()


def _lengths(bits: str | None) -> list[int] | None:
    try:
        return None if bits is None else list(map(int, _items(bits) or [bits]))
    except ValueError:
        raise InputError(f"--bits takes numbers such as 32,64, not {bits!r}.") from None


def _outputs(output: Path, inputs: list[Path]) -> list[Path]:
    from ..evaluate.report import check_can_render

    if output.suffix.lower() not in (".html", ".htm", ".json"):
        raise InputError(f"The name of the output must end in .html or .json, not {output}.")
    outputs = [output]
    if output.suffix.lower() != ".json":
        check_can_render()
        outputs.insert(0, output.with_suffix(".json"))
    for path in outputs:
        check_output(path, *inputs)
    return outputs


def _sample(table: str, dsn: str | None, max_rows: int, reading: dict[str, Any]) -> Any:
    from ..db.sampling import sample_table

    for option in reading:
        if option not in _TABLE_OPTIONS:
            raise InputError(f"--{option.replace('_', '-')} is for a file, not for --table.")
    vector, labels, key = reading.get("vector", "embedding"), reading.get("labels", "label"), reading.get("ids")
    with database(dsn) as db:
        return perform(db, sample_table(table, vector, labels, key, max_rows))


def _run(experiment: "Experiment", outputs: list[Path]) -> dict[str, Any]:
    """Saves after each run, so that an interruption costs only the run in progress."""
    from ..db.progress import progress
    from ..evaluate.experiment import describe

    for notice in experiment.notices:
        note(notice)
    trials, total = [], experiment.runs * experiment.trials_per_run
    with progress("Evaluating", total) as advance:
        for trial in experiment.trials():
            trials.append(trial)
            outcome = trial.get("error") or f"mAP {trial['map']:.3f}, fitted in {trial['fit_seconds']:.1f} s"
            note(f"[{len(trials)}/{total}] Run {trial['run']}, {describe(trial)}: {outcome}")
            advance(1)
            if len(trials) % experiment.trials_per_run == 0:
                _save(results := experiment.results(trials), outputs)
    return results


def _save(results: dict[str, Any], outputs: list[Path]) -> None:
    from tempfile import TemporaryDirectory

    from ..evaluate import render_report

    for path in outputs:
        text = json.dumps(results) if path.suffix.lower() == ".json" else render_report(results)
        with TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
            draft.replace(path)


def _print_results(results: dict[str, Any]) -> None:
    from ..evaluate.methods import YARDSTICKS, title
    from ..evaluate.summary import Summary

    summary, lengths = Summary(results["summary"]), results["settings"]["bits"]

    def cell(method: str, n_bits: int, measure: str) -> str | None:
        row = summary.row(method) if method in YARDSTICKS else summary.row(method, n_bits)
        if not (score := row and row.get("map" if method in YARDSTICKS else measure)):
            return None
        return f"{score['mean']:.3f}" + ("" if score["sd"] is None else f" ± {score['sd']:.3f}")

    def print_by_length(heading: str, measure: str) -> None:
        names = (*results["settings"]["methods"], *YARDSTICKS)
        print_table(
            [heading, *(f"{n_bits} bits" for n_bits in lengths)],
            ([title(name), *(cell(name, n_bits, measure) for n_bits in lengths)] for name in names),
        )
        say()

    print_by_length("mAP, plain Hamming", "map")
    if advice := results["recommendation"]:
        print_by_length("mAP, weighted as in an index", "weighted_map")
        say(advice["headline"])
        for reason in advice["reasons"]:
            say(f"- {reason}")
