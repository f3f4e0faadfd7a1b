"""`dvcsh train` and `dvcsh encode`, which need no database."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from .file_options import Bits, File, reads_file
from .output import Json, counted, plain, print_json, say

if TYPE_CHECKING:
    from ..learn import Hasher

Method = Annotated[str | None, typer.Option(metavar="NAME", help="By default dvcsh. Others include itq, sdh and ksh.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Makes training repeatable.")]


@reads_file
def train(
    file: File,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.npz", help="Where to save the model.")],
    method: Method = None,
    n_bits: Bits = None,
    seed: Seed = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Train a model on a file, and save it."""
    from .. import files
    from ..db.progress import progress

    check_output(output, file)
    model = estimator(method, n_bits, seed)
    with progress("Training"):
        X, y = files.read_arrays(file, **reading)
        model.fit(X, y).save(output)
    labelled = sum(label is not None for label in y or ())
    if as_json:
        print_json({"model": output, "rows": len(X), "labelled": labelled, "n_bits": model.n_bits})
    else:
        say(f"Trained {model.n_bits}-bit codes on {counted(len(X), 'row')}, {labelled:,} with labels. Saved {output}.")


@reads_file
def encode(
    file: File,
    model: Annotated[Path, typer.Option(metavar="MODEL.npz", help="A saved model.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="CODES.npy", help="Save packed codes, and print none.")
    ] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Print the key and the code of each row of a file."""
    import numpy as np

    from .. import bits
    from ..db.progress import progress
    from ..model.encoder import load

    encoder = load(model)
    if output:
        check_output(output, file, model)
        parts = []
        with progress("Encoding") as advance:
            for _, part in per_block(file, reading, encoder.transform):
                parts.append(part)
                advance(len(part))
        with output.open("wb") as saved:
            np.save(saved, codes := np.concatenate(parts))
        if as_json:
            print_json({"output": output, "rows": len(codes), "n_bits": encoder.n_bits})
        else:
            say(f"Saved {counted(len(codes), 'code')} of {encoder.n_bits} bits in {output}.")
        return
    for keys, part in per_block(file, reading, encoder.transform):
        for key, code in zip(keys, part, strict=True):
            if as_json:
                print_json({"id": key, "code": bits.to_string(code, encoder.n_bits)})
            else:
                print(plain(key), bits.to_string(code, encoder.n_bits), sep="\t")


def estimator(method: str | None, n_bits: int | None, seed: int | None) -> "Hasher":
    from ..learn import METHODS

    if (method := method or "dvcsh") not in METHODS:
        raise InputError(f"There is no method {method!r}.", hint=f"The methods are {', '.join(METHODS)}.")
    return METHODS[method](random_state=seed).set_params(**({} if n_bits is None else {"n_bits": n_bits}))


def per_block(file: Path, reading: dict[str, Any], work: Callable[[Any], Any]) -> Iterator[tuple[list[Any], Any]]:
    """For each block of a file, its keys or else its row numbers, and what `work` makes of its vectors."""
    from .. import files
    from ..inputs.batches import KEY, Checker, hinting_width

    checker = Checker()
    for batch in files.read(file, **reading):
        for block in checker.blocks(batch):
            keys = block.plain.get(KEY, range(checker.rows - len(block), checker.rows))
            if block.vectors is None:
                raise InputError(f"The file {file} holds no vectors.")
            with hinting_width(batch):
                result = work(block.vectors)
            yield keys.tolist() if hasattr(keys, "tolist") else list(keys), result


def check_output(output: Path, *inputs: Path) -> None:
    """Refuse an output that cannot be written or is also an input. Call this before any long work."""
    if output.is_dir() or not os.access(output.parent, os.W_OK):
        raise InputError(f"Cannot write the file {output}.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input, and would be overwritten.")
