"""The model file: an .npz of float32 arrays and one JSON description, with no pickle."""

import json
import os
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from lzma import LZMAError
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from ..errors import InputError
from ..limits import MAX_MODEL_BYTES
from ..vectors import Floats

FORMAT_VERSION = 2

Model = TypeVar("Model")

# What zipfile, NumPy and JSON raise on bytes that are not what they expect.
_DAMAGE = (
    ArithmeticError, AttributeError, BadZipFile, EOFError, LookupError, LZMAError, MemoryError, OSError, RuntimeError,
    SyntaxError, TokenError, TypeError, ValueError, zlib.error,
)  # fmt: skip


def write(path: str | os.PathLike[str], description: dict[str, Any], arrays: dict[str, Floats]) -> None:
    """Replace `path` in one step, so that a failure leaves an earlier file whole."""
    target = Path(path)
    draft = target.parent / f".{uuid.uuid4().hex}.npz"
    # The list of arrays shows up a file whose zip directory has lost one.
    header = {"format_version": FORMAT_VERSION, "arrays": list(arrays), "model": description}
    contents: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
    try:
        np.savez(draft, **contents)
        if (size := draft.stat().st_size) > MAX_MODEL_BYTES:
            raise InputError(f"The model takes {size:,} bytes, and the limit is {MAX_MODEL_BYTES:,}.")
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write the model to {target}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Any], dict[str, Floats]], Model]) -> Model:
    try:
        with open(path, "rb") as file, NpzFile(file) as archive:
            assert archive.zip is not None
            size = sum(member.file_size for member in archive.zip.infolist())
            if size > MAX_MODEL_BYTES:
                raise InputError(f"it unpacks to {size:,} bytes, and the limit is {MAX_MODEL_BYTES:,}.")
            # NumPy trusts an array's own header, and stops short of the checksum if that claims too few bytes.
            if damaged := archive.zip.testzip():
                raise BadZipFile(f"{damaged} fails its checksum")
            header = json.loads(archive["header"].tobytes())
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"its format version {header['format_version']} is newer than this release reads "
                    f"({FORMAT_VERSION}). Upgrade dvcsh_pg."
                )
            arrays = {name: archive[name] for name in set(header["arrays"])}
            if any(array.dtype.type != np.float32 for array in arrays.values()):
                raise TypeError("its arrays are not float32")
            return build(header["model"], arrays)
    except (InputError, FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot load the model {os.fspath(path)}: {error}") from error
    except _DAMAGE as error:
        raise InputError(f"{os.fspath(path)} is damaged or is not a dvcsh_pg model ({error}).") from error
