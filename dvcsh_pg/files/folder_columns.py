"""Spark, Dask and pyarrow keep a column that they partition by only in the names of folders, such as shop=7."""

import os
import re
from collections.abc import Iterator, Sequence, Sized
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..errors import InputError
from ..inputs.batches import LABEL, Batch
from .reading import read

_NULL = "__HIVE_DEFAULT_PARTITION__"
_BIGINT = re.compile(r"0|-?[1-9][0-9]{0,17}")


class PartReader:
    """Reads each of `paths` as `read` does, with the columns that its folders give it."""

    def __init__(self, paths: Sequence[Path], options: dict[str, Any]) -> None:
        self._root = Path(os.path.commonpath([path.parent for path in paths]))
        values = [_values_of(path, self._root) for path in paths]
        names = {name for own in values for name in own}
        skip = [skip] if isinstance(skip := options.get("skip", ()), str) else list(skip)
        self._skipped = names & {name.lower() for name in skip}
        self._options: dict[str, Any] = options | {"skip": [name for name in skip if name.lower() not in names]}
        self._label_names: tuple[str, ...] = ("label", "labels")
        if (labels := options.get("labels")) is not None:
            self._label_names = (labels.lower(),)
            self._options["labels"] = None if labels.lower() in names else labels
        # The first file makes the table, so all files decide a column's type.
        self._texts = {name for own in values for name, text in own.items() if text and not _BIGINT.fullmatch(text)}

    def __call__(self, path: Path) -> Iterator[Batch]:
        values = _values_of(path, self._root)
        for batch in read(path, **self._options):
            yield self._completed(batch, values) if values and isinstance(batch.ids, Sized) else batch

    def _completed(self, batch: Batch, values: dict[str, str | None]) -> Batch:
        assert isinstance(batch.ids, Sized)
        columns = {name: column for name, column in (batch.columns or {}).items() if name not in self._skipped}
        labels, types, origins = batch.labels, dict(batch.types), dict(batch.origins)
        for name, text in values.items():
            # Some writers keep the column in the files too.
            if name in self._skipped or name in batch.origins.values():
                continue
            if name not in columns:
                is_text = name in self._texts
                columns[name] = [text if is_text or text is None else int(text)] * len(batch.ids)
                types[name] = "text" if is_text else "bigint"
            if name in self._label_names and labels is None:
                labels, origins[LABEL] = columns.pop(name), name
                types |= {LABEL: types[name]} if name in types else {}
            elif name in self._label_names:
                raise InputError(f"Both the folders and the files give labels: {name!r} and {origins.get(LABEL)!r}.")
        return replace(batch, labels=labels, columns=columns, types=types, origins=origins)


def _values_of(path: Path, root: Path) -> dict[str, str | None]:
    """A folder above `root` counts only if no ordinary one lies between."""
    above = list(takewhile(lambda folder: "=" in folder.name, (root, *root.parents)))
    names = [folder.name for folder in reversed(above)] + list(path.parent.relative_to(root).parts)
    named = [name.split("=", 1) for name in names if "=" in name[1:]]
    return {unquote(name).lower(): None if text in (_NULL, "") else unquote(text) for name, text in named}
