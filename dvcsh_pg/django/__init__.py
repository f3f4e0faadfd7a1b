"""Django: migration operations, searches on a QuerySet, a field for codes, and the command `maintain`."""

from ..extras import require

require("django", "django")

from .connections import connect  # noqa: E402
from .fields import CodeField, HammingDistance  # noqa: E402
from .operations import CreateSearchIndex, DropSearchIndex  # noqa: E402
from .querysets import SearchQuerySet  # noqa: E402

__all__ = ["CodeField", "CreateSearchIndex", "DropSearchIndex", "HammingDistance", "SearchQuerySet", "connect"]
