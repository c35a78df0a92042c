"""Imports of the libraries that are extras."""

import importlib
from types import ModuleType

from tensorzip.errors import MissingLibraryError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which install command provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingLibraryError(
            f'{purpose} needs {module}: run pip install ".[{extra}]" in the tensorzip folder'
        ) from error
