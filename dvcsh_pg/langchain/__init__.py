"""LangChain: a vector store on a table of its own, or on one of langchain-postgres."""

from ..extras import require

require("langchain_core", "langchain")

from .store import DVCSHVectorStore  # noqa: E402

__all__ = ["DVCSHVectorStore"]
