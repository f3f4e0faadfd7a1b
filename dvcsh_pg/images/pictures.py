"""Finds image files, and reads each as the upright RGB picture that a viewer would show."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..errors import InputError

Picture = Image.Image
ImageFile = str | os.PathLike[str] | IO[bytes]
OnSkip = Callable[[str, str], None]

# Pillow knows more formats, but hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
# HEIC is listed so that such photos are reported, not passed over.
_SUFFIXES = {f".{end}" for end in "jpg jpeg jfif png webp avif gif bmp tif tiff ppm pgm heic heif".split()}  # noqa: SIM905
_LONGEST_SIDE = 1024


def find(folder: Path, on_skip: OnSkip) -> dict[str, str]:
    """The stamp of each image file under `folder`, by relative path. Hidden files and folders are left out."""

    def unreadable(error: OSError) -> None:
        on_skip(os.path.relpath(error.filename, folder), str(error.strerror))

    stamps = {}
    for parent, folders, files in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            if path.suffix.lower() not in _SUFFIXES:
                continue
            name = path.relative_to(folder).as_posix()
            if name.encode(errors="replace").decode() != name:
                on_skip(name, "Its name is not valid UTF-8.")
            elif found := stamp(path):
                stamps[name] = found
            else:
                on_skip(name, "It is not a file that can be opened.")
    return stamps


def stamp(path: Path) -> str | None:
    """What changes when a file does. None for anything but a regular file."""
    if not os.path.isfile(path):
        return None
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def read(file: ImageFile, longest_side: int = _LONGEST_SIDE) -> Picture:
    """The first frame, turned as its EXIF data says, on white, and shrunk to `longest_side` if it is larger."""
    try:
        with Image.open(file, formats=_FORMATS) as opened:
            opened.draft(None, (longest_side, longest_side))
            picture = _in_rgb(ImageOps.exif_transpose(opened))
    except UnidentifiedImageError:
        raise InputError(f"It is not an image in one of the formats {', '.join(_FORMATS)}.") from None
    except Image.DecompressionBombError:
        raise InputError(f"It has more than {2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6} million pixels.") from None
    except Exception as error:  # a damaged file can make a decoder raise nearly anything
        raise InputError(f"It cannot be read: {getattr(error, 'strerror', None) or error}") from error
    picture.thumbnail((longest_side, longest_side))
    return picture


def _in_rgb(picture: Picture) -> Picture:
    if picture.mode.startswith("I"):
        # Pillow's own conversion would clip 16-bit grey to white.
        picture = Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
