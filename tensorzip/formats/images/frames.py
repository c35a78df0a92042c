"""Writes each frame as a picture of its own: for conversions, and for version 1's folders."""

import itertools
import json
import os
from pathlib import Path
from typing import Any

from tensorzip.core.dataset import Source, Variable
from tensorzip.core.regions import Region
from tensorzip.errors import listing
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.sinks import attachment_bytes, frames_of, main_index
from tensorzip.formats.images import plain

_NAME_BYTES = 255


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    index, metadata = main_index(source), plain.fitted_metadata(source)
    file_names, notes = _file_names(source, source.description.variables[index])
    path.mkdir(exist_ok=True)
    named = zip(frames_of(source, index=index), file_names, strict=True)
    list(options.map(lambda each: plain.write(path / each[1], each[0], metadata), named))
    return notes


def _expand(pattern: list[Any], indices: range) -> list[str]:
    prefix, first, digits, ending = pattern
    checks.check_stored(len(prefix) + max(0, digits) + len(ending) <= _NAME_BYTES, "slice name")
    return [prefix + str(first + index).zfill(digits) + ending for index in indices]


def _file_names(source: Source, variable: Variable) -> tuple[list[str], list[str]]:
    exact = ".png" if plain.holds(".png", variable.dtype, variable.colour) else ".tif"
    stored = _stored_names(source, variable)
    if stored is None:
        return _numbered(variable, exact), []
    for name in stored:
        is_bare = Path(name).name == name and "\0" not in name and names.is_slice(name)
        checks.check_stored(is_bare, "slice name")
    changed = {
        suffix
        for suffix in {os.path.splitext(name)[1] for name in stored}
        if not plain.holds(suffix, variable.dtype, variable.colour)
    }
    checks.check_stored(len(set(stored)) == len(stored) == variable.shape[0], "list of slice names")
    if not changed:
        return stored, []
    renamed = [os.path.splitext(name)[0] + exact for name in stored]
    if len(set(renamed)) < len(renamed):
        renamed = [name + exact for name in stored]
    note = f"the slices are {exact} files, as {listing(sorted(changed))} would change them"
    return renamed, [note]


def _stored_names(source: Source, variable: Variable) -> list[str] | None:
    """The name of the first original slice that each frame covers."""
    indices = _indices(variable)[0]
    if "names" in source.description.metadata:
        return _expand(source.description.metadata["names"], indices)
    content = attachment_bytes(source, "names")
    if content is None:
        return None
    listed = json.loads(content)
    return [listed[index] for index in indices]


def _indices(variable: Variable) -> Region:
    return variable.region or tuple(map(range, variable.shape))


def _numbered(variable: Variable, suffix: str) -> list[str]:
    numbers = [
        [f"_{index:0{max(4, len(str(length)))}}" for index in indices]
        for indices, length in zip(_indices(variable)[:-2], variable.full_shape, strict=False)
    ]
    return [f"slice{''.join(parts)}{suffix}" for parts in itertools.product(*numbers)]
