"""A private PostgreSQL server that needs no installation."""

from .server import Server

__all__ = ["Server"]
