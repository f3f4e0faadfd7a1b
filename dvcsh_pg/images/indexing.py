"""Brings a collection into step with its folder."""

import os
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..db.database import Database
from ..db.progress import progress
from ..db.upkeep.maintaining import Maintenance
from ..errors import InputError
from . import pictures
from .collection import Collection, Extractor
from .network import Network
from .pictures import OnSkip, Picture
from .sift import VOCABULARY_PICTURES, BagOfWords

DEFAULT_FEATURES = "facebook/dinov2-small"
# Each batch is committed, so a run that is interrupted goes on from there.
_BATCH = 32


class Changes(NamedTuple):
    added: int
    updated: int
    removed: int
    unchanged: int
    # The reason, by path.
    skipped: dict[str, str]


def index_folder(
    db: Database,
    folder: str | os.PathLike[str],
    name: str = "images",
    *,
    features: str | None = None,
    fresh: bool = False,
    on_upkeep: Callable[[Maintenance], None] | None = None,
) -> Changes:
    """Index the images under `folder`, each labelled by the subfolder that holds it. Files are only read.

    `features` is "sift" or a network's name; by default, what the collection already uses. A later run handles
    only the files that changed, unless `fresh` makes it start over. It ends with `Index.maintain`, and gives the
    result to `on_upkeep` if there is anything to tell.
    """
    root, skipped = Path(folder).resolve(), dict[str, str]()
    if not root.is_dir():
        raise InputError(f"{os.fspath(folder)} is not a folder.")
    stamps = pictures.find(root, skipped.__setitem__)
    if not stamps:
        raise InputError(f"There are no images in {root}.")
    collection = Collection(db, name)
    _prepare(collection, root, list(stamps), features, fresh)
    stored = dict(collection.run("stamps") if collection.has_table(collection.table) else ())
    changed = [path for path in stamps if stamps[path] != stored.get(path)]
    with progress("Reading the images", len(changed)) as advance:
        for start in range(0, len(changed), _BATCH):
            paths = changed[start : start + _BATCH]
            if batch := dict(_readable(root, paths, skipped.__setitem__)):
                db.ingest(
                    name,
                    collection.extractor.vectors(list(batch.values())),
                    ids=list(batch),
                    labels=[path.rpartition("/")[0] or None for path in batch],
                    columns={"stamp": [stamps[path] for path in batch]},
                )
            advance(len(paths))
    present = stamps.keys() - skipped.keys()
    if not present:
        raise InputError(f"None of the images in {root} can be read.", detail=f"{changed[0]}: {skipped[changed[0]]}")
    if gone := list(stored.keys() - present):
        collection.run("delete", gone)
    added, updated = len(present - stored.keys()), len(present & stored.keys() & set(changed))
    # This also finishes a build that was interrupted.
    index = db.create_index(collection.index_name, table=name, vector="embedding", labels="label", if_not_exists=True)
    done = index.maintain()
    if on_upkeep and (done.actions or done.advice):
        on_upkeep(done)
    return Changes(added, updated, len(gone), len(present) - added - updated, skipped)


def _prepare(collection: Collection, root: Path, paths: list[str], features: str | None, fresh: bool) -> None:
    """Put the folder on record, with an extractor that fits the arguments."""
    db, settings_table = collection.db, collection.settings_table
    is_ours = collection.has_table(settings_table)
    if not is_ours and collection.has_table(collection.table):
        raise InputError(f"Table {collection.table} holds something else.", hint="Choose another with --table.")
    if is_ours and not fresh and collection.has_table(collection.table):
        folder, extractor, _ = collection.settings
        hint = "Choose another table with --table, or start over with --fresh."
        if features and extractor not in (features, Network.full_name(features)):
            raise InputError(f"Table {collection.table} holds features from {extractor}.", hint=hint)
        if folder != str(root):
            if os.path.isdir(folder):
                raise InputError(f"Table {collection.table} holds the images of {folder}.", hint=hint)
            collection.run("move_folder", str(root))
        return
    # Made first, so that a misspelt name costs nothing.
    made = _new_extractor(features or (collection.settings.extractor if is_ours else DEFAULT_FEATURES), root, paths)
    if is_ours and collection.index_name in db.indexes():
        collection.index.drop()
    if is_ours:
        collection.run("drop")
    collection.run("create_settings", str(root), made.name, made.state)
    collection.extractor = made


def _new_extractor(features: str, root: Path, paths: list[str]) -> Extractor:
    if features != BagOfWords.name:
        return Network(features)
    sample = random.Random(0).sample(paths, min(len(paths), VOCABULARY_PICTURES))
    with progress("Learning visual words"):
        return BagOfWords.learn(picture for _, picture in _readable(root, sample, lambda *_: None))


def _readable(root: Path, paths: Iterable[str], on_skip: OnSkip) -> Iterator[tuple[str, Picture]]:
    for path in paths:
        try:
            yield path, pictures.read(root / path)
        except InputError as error:
            on_skip(path, str(error))
