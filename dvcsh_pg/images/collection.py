"""A folder's images in the database: their table, its index, and the extractor that made their vectors."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..db.catalog.templates import checked_name, ident, sql
from ..db.database import Database
from ..db.index import Index
from ..db.search.request import Hit
from ..errors import Error, InputError
from . import pictures
from .network import Network
from .sift import BagOfWords

Extractor = BagOfWords | Network
T = TypeVar("T")


class Match(NamedTuple):
    """An image, by its path within the folder."""

    path: str
    label: str | None
    distance: float | None


class Settings(NamedTuple):
    folder: str
    extractor: str
    # SIFT's vocabulary, or the commit of a network.
    state: bytes


class Collection:
    """The table `name`, the index `name_idx`, and the one row of `name_extractor`.

    It follows what other processes do to them, such as starting over or recording a new folder.
    """

    def __init__(self, db: Database, name: str = "images") -> None:
        self.db, self.name = db, name
        self.table = ident(checked_name("a table", name))
        self.settings_table = ident(checked_name("a table", f"{name}_extractor"))
        self.index_name = f"{name}_idx"
        self._extracting = threading.RLock()
        # Each with the OID of the relation that it was loaded for. Starting over makes new relations.
        self._extractor: tuple[int | None, Extractor] | None = None
        self._index: tuple[int | None, Index] | None = None

    def run(self, query: str, *params: Any) -> list[tuple[Any, ...]]:
        """Run a query of sql/queries/images.sql on this collection's tables."""
        return self.db.execute(sql(f"images.{query}", table=self.table, settings=self.settings_table), *params)

    def has_table(self, quoted_name: str) -> bool:
        return self._oid(quoted_name) is not None

    @property
    def settings(self) -> Settings:
        if not self.has_table(self.settings_table):
            raise InputError(f"No images are indexed in table {self.table}.", hint="Run: dvcsh images index FOLDER")
        return Settings(*self.run("settings")[0])

    @property
    def extractor(self) -> Extractor:
        with self._extracting:
            oid = self._oid(self.settings_table)
            if not self._extractor or self._extractor[0] != oid:
                _, name, state = self.settings
                self._extractor = oid, BagOfWords(state) if name == BagOfWords.name else Network(name, state)
            return self._extractor[1]

    @extractor.setter
    def extractor(self, recorded: Extractor) -> None:
        self._extractor = self._oid(self.settings_table), recorded

    @property
    def index(self) -> Index:
        oid, opened = self._codes_oid(), self._index
        if not opened or opened[0] != oid:
            opened = self._index = oid, self.db.index(self.index_name)
        return opened[1]

    def search(self, photo: pictures.ImageFile, k: int = 10) -> list[Match]:
        """The `k` indexed images most like `photo`, a path or an open binary file."""
        with self._extracting:  # one at a time bounds the memory
            try:
                picture = pictures.read(photo)
            except InputError as error:
                which = os.fspath(photo) if isinstance(photo, str | os.PathLike) else "this file"
                raise InputError(f"Cannot search for {which}. {error}") from error
            return self._from_one_index(
                lambda: self._matches(self.index.search(self.extractor.vectors([picture])[0], k))
            )

    def similar(self, path: str, k: int = 10) -> list[Match]:
        """The `k` images most like the indexed one at `path`, which is left out."""

        def neighbors() -> list[Match]:
            if not self.run("labels", [path]):
                raise InputError(f"There is no photo {path!r} among the indexed ones.")
            return self._matches(self.index.neighbors(path, k))

        return self._from_one_index(neighbors)

    def sample(self, k: int) -> list[Match]:
        return [Match(path, label, None) for path, label in self._from_one_index(lambda: self.run("sample", k))]

    def file(self, path: str) -> Path | None:
        """Where the image `path` lies, if it is indexed and is still the file that was indexed."""
        for folder, stamp in self.run("file", path):
            if stamp == pictures.stamp(file := Path(folder, path)):
                return file
        return None

    def _from_one_index(self, read: Callable[[], T]) -> T:
        """Calls `read` again if the index was replaced meanwhile, as it may have mixed the old with the new."""
        while oid := self._codes_oid():
            try:
                result = read()
                if self._codes_oid() == oid:
                    return result
            except Error:
                if self._codes_oid() == oid:
                    raise
        raise InputError(
            f"The images of {self.settings.folder} are not indexed yet.",
            hint="Wait for 'dvcsh images index' to finish, or run it again.",
        )

    def _codes_oid(self) -> int | None:
        return self._oid(f"{ident(self.index_name)}.codes")

    def _oid(self, quoted_name: str) -> int | None:
        return self.db.execute("SELECT to_regclass($1)::oid", quoted_name)[0][0]

    def _matches(self, hits: list[Hit]) -> list[Match]:
        paths = [hit.id for hit in hits]
        labels = dict(self.run("labels", paths))
        return [Match(path, labels.get(path), distance) for path, distance in hits]
