"""Packages that the base install leaves out."""

import shlex
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .errors import Error


def require(module: str, extra: str) -> Any:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise Error(
            f"This needs the package {error.name or module}, from the extra '{extra}'.",
            hint=f"Install it with: {_install_command(extra)}",
        ) from error


def _install_command(extra: str) -> str:
    """Names the extra's own requirements, because no package index has dvcsh_pg itself."""
    from importlib.metadata import requires  # slow to import, and needed only here

    declared = (line.partition(";") for line in requires("dvcsh_pg") or ())
    requirements = [requirement for requirement, _, marker in declared if f"extra == '{extra}'" in marker]
    # uv leaves pip out of the environments that it makes.
    pip, uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*(pip if find_spec("pip") else uv), *requirements])
