"""The reader that `napari.yaml` names. It loads the rest only for a file that it takes."""

import os
from collections.abc import Callable
from typing import Any


def reader_for(path: Any) -> Callable[[Any], list[Any]] | None:
    names = [os.fspath(each).partition("?")[0].lower() for each in _listed(path)]
    return _read if all(name.endswith(".tzp") for name in names) else None


def _read(path: Any) -> list[Any]:
    from tensorzip.integrations.napari_layers import layers_of

    return [layer for each in _listed(path) for layer in layers_of(os.fspath(each))]


def _listed(path: Any) -> list[Any]:
    return path if isinstance(path, list) else [path]
