"""Reads a folder or glob of slices. Files of one size and kind form a variable."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorzip.core.dataset import Description, Variable, find_variable
from tensorzip.errors import InputError, TensorzipError, UnsupportedError, listing
from tensorzip.formats import opaque
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sinks import interleaved
from tensorzip.formats.common.sources import FileSource, from_frames, scratch_file
from tensorzip.formats.images import listing as files
from tensorzip.formats.images import members, picture

_SMALL_BYTES, _HELD_BYTES = 256 << 10, 32 << 20
"""Opening a small picture costs more than reading it, so its samples are taken at once."""


class _Member(NamedTuple):
    path: Path
    number: int
    """The index that the variable has in the file."""
    samples: list[np.ndarray] | None


def is_stack(folder: Path) -> bool:
    """Whether a walk through a tree should take the slices of a folder as one input.

    They must be single pictures of one size, and each must come back under its name and kind.
    """
    slices, kinds = files.slices(folder), set()
    try:
        for path in slices:
            with _opened(path) as source:
                variables, suffix = source.description.variables, path.suffix.lower()
                is_single = len(variables) == 1 and len(variables[0].shape) == 2
                # A picture without a shell would lose its metadata or its kind.
                is_whole = source.kept and not source.notes
                kinds.add(variables)
                if not (is_single and is_whole) or len(kinds) > 1:
                    return False
                if source.description.metadata.get("suffix", suffix) != suffix:
                    return False
    except TensorzipError:
        return False  # Its files are then taken one by one, and a bad one is named.
    return len(slices) > 1


def read(path: Path, options: ReadOptions) -> FileSource:
    slices = files.slices(path)
    if not slices:
        raise InputError(files.why_empty(path))
    others, notes = [] if options.slices_only else files.others(path), list[str]()
    root = Path(os.path.commonpath([each.parent for each in slices]))
    with ExitStack() as cleanup:
        index = cleanup.enter_context(scratch_file())
        groups: dict[Variable, list[_Member]] = {}
        room = 0 if options.variables else _HELD_BYTES
        titles: dict[Variable, str] = {}
        for each in slices:
            name = each.relative_to(root).as_posix()
            with _opened(each) as source:
                kinds = _kinds(source)
                for number, kind in enumerate(kinds):
                    is_held = kind.nbytes <= min(_SMALL_BYTES, room)
                    room -= kind.nbytes * is_held
                    samples = list(interleaved(source, number)) if is_held else None
                    groups.setdefault(kind, []).append(_Member(each, number, samples))
                    titles.setdefault(kind, f"{name}:{number}" if number else name)
                members.add(index, name, source, [titles[kind] for kind in kinds])
                notes += source.notes
        if not groups:
            raise UnsupportedError("none of its pictures can be compressed; use --recursive")
        for each in others:
            members.add_other(index, each.relative_to(root).as_posix(), each)
        if others:
            kept = [each.name for each in others if each.parent == root]
            notes.append(f"also kept, as they are: {listing(kept)}")
        if not options.slices_only and (archives := names.archives(path)):
            notes.append(f"left out, as compressed already: {listing(archives)}")
        kinds = _picked(titles, options, notes)
        variables = [
            _stacked(k, len(groups[k]), titles[k] if len(groups) > 1 else "") for k in kinds
        ]
        return FileSource(
            Description("images", tuple(variables), _spacing(*groups[kinds[0]][0][:2])),
            [from_frames(partial(_samples, kind, groups[kind])) for kind in kinds],
            {members.NAME: index},
            list(dict.fromkeys(notes)),
            cleanup.pop_all(),
        )


def _opened(path: Path) -> FileSource:
    try:
        if not names.is_tiff(path.name):
            return picture.read(path)
        from tensorzip.formats.tiff import reader

        return reader.read(path, ReadOptions())
    except UnsupportedError:
        return opaque.read(path, ReadOptions())
    except InputError as error:
        if path.name in str(error):
            raise
        raise InputError(f"{path.name}: {error}") from error


def _kinds(source: FileSource) -> list[Variable]:
    """A file's variables as keys. No two of one file are equal, and so none share a stack."""
    variables = source.description.variables
    return [replace(variable, name=str(number)) for number, variable in enumerate(variables)]


def _picked(titles: dict[Variable, str], options: ReadOptions, notes: list[str]) -> list[Variable]:
    if not options.variables or len(titles) == 1:
        return list(titles)
    wanted = {find_variable(list(titles.values()), name) for name in options.variables}
    kinds = [kind for number, kind in enumerate(titles) if number in wanted or kind.exact]
    if left := [title for kind, title in titles.items() if kind not in kinds]:
        notes.append(f"left out because of --variable: the pictures like {listing(left)}")
    return kinds


def _stacked(kind: Variable, count: int, name: str) -> Variable:
    shape = (count, *kind.shape)
    checks.checked_dtype(shape, kind.dtype)
    return replace(kind, shape=shape, axes=kind.axes and ("frames", *kind.axes), name=name)


def _samples(kind: Variable, group: list[_Member]) -> Iterator[np.ndarray]:
    for path, number, samples in group:
        if samples is not None:
            yield from samples
            continue
        with _opened(path) as source:
            if kind not in _kinds(source):
                raise InputError(f"{path.name} changed while it was read; encode it again")
            yield from interleaved(source, number)


def _spacing(path: Path, number: int) -> dict[str, Any]:
    """What a conversion needs to know of the first file, which stands for all."""
    if not names.is_tiff(path.name):
        return {}
    from tensorzip.formats.tiff import tags

    with _opened(path) as source, checks.reading(path.name):
        stored = tags.stored(source, number)
    return {key: stored[key] for key in ("resolution", "spacing", "samples") if key in stored}
