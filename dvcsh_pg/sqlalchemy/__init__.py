"""SQLAlchemy 2: a column type for codes, searches as selectables, and options for Alembic."""

from ..extras import require

require("sqlalchemy", "sqlalchemy")

from . import dropping  # noqa: E402, F401
from .autogenerate import alembic_options  # noqa: E402
from .code import Code  # noqa: E402
from .searches import SearchIndex  # noqa: E402

__all__ = ["Code", "SearchIndex", "alembic_options"]
