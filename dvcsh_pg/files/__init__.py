"""Reads the files that users bring, as batches that `Database.ingest` takes."""

from .parts import load_parts
from .reading import FORMATS, read, read_arrays

__all__ = ["FORMATS", "load_parts", "read", "read_arrays"]
