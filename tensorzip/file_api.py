"""Files to .tzp files and back, as the commands do it."""

import os
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import notation
from tensorzip.core.arguments import checked_integer
from tensorzip.core.settings import Settings, whole_numbers
from tensorzip.decoder.selection import Selection
from tensorzip.errors import ArgumentError, BatchError, DamagedError, TensorzipWarning
from tensorzip.formats.common.options import MOST_CRF, ReadOptions, WriteOptions
from tensorzip.jobs import batch
from tensorzip.jobs.decoding import Decoded, plan_decode
from tensorzip.jobs.encoding import plan_encode
from tensorzip.jobs.mirror import mirrored
from tensorzip.jobs.plans import Places, Plan
from tensorzip.parallel import open_workers

PathLike = str | os.PathLike[str]


def encode(
    path: PathLike,
    output: PathLike | None = None,
    *,
    output_dir: PathLike | None = None,
    force: bool = False,
    skip_existing: bool = False,
    recursive: bool = False,
    variable: str | Sequence[str] = (),
    dims: Sequence[int] | None = None,
    shape: Sequence[int] | None = None,
    dtype: Any = None,
    endian: str = "little",
    offset: int = 0,
    allow_outside: bool = False,
    no_audio: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Path:
    """Do what `tensorzip encode` does. Return the path of the .tzp, or the folder of a tree.

    `options` are those of `compress`. An error option also takes a dict by name or pattern, with
    "" for the rest, and `exact` takes names. Notes come as TensorzipWarning.
    """
    if endian not in ("little", "big"):
        raise ArgumentError(f"endian must be little or big, not {endian!r}")
    read = ReadOptions(
        dims=None if dims is None else whole_numbers("dims", dims, 1),
        shape=None if shape is None else whole_numbers("shape", shape, 1),
        dtype=dtype if dtype is None or isinstance(dtype, str) else str(np.dtype(dtype)),
        endian=endian,
        offset=checked_integer("offset", offset, 0),
        variables=_names(variable),
        audio=not no_audio,
        outside=allow_outside,
    )
    places = _places(path, output, output_dir, force, recursive)
    plan = plan_encode(places, Settings.of(**options), read, skip_existing)
    return _run(plan, places, threads, scheduler)


def decode(
    path: PathLike,
    output: PathLike | None = None,
    *,
    output_dir: PathLike | None = None,
    force: bool = False,
    recursive: bool = False,
    variable: str | Sequence[str] = (),
    region: notation.Spans | str = (),
    frames: slice | int | None = None,
    downsample: int | tuple[int, ...] | None = None,
    ranks: int | tuple[int, ...] | None = None,
    blocks: int | None = None,
    crf: int | None = None,
    window: tuple[float, float] | None = None,
    salvage: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
    storage_options: dict[str, Any] | None = None,
) -> Path:
    """Do what `tensorzip decode` does. Return the path of the output, or the folder of a tree.

    `path` may be a URL. A salvage that meets damage writes what is left, and then raises.
    """
    spans = notation.parse_region(region) if isinstance(region, str) else region
    selection = Selection.of(spans, frames, downsample, ranks, blocks, _names(variable))
    write = WriteOptions(
        None if crf is None else checked_integer("crf", crf, 0, MOST_CRF),
        None if window is None else notation.parse_window(":".join(map(str, np.ravel(window)))),
    )
    places = _places(path, output, output_dir, force, recursive)
    plan = plan_decode(places, selection, write, salvage, storage_options=storage_options)
    return _run(plan, places, threads, scheduler)


def _names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def _places(path: Any, output: Any, output_dir: Any, force: bool, recursive: bool) -> Places:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(
            f"path must name one file or folder, and is a {type(path).__name__}; "
            "compress and decompress work in memory"
        )
    output, output_dir = (each and os.fspath(each) for each in (output, output_dir))
    return Places([os.fspath(path)], output, output_dir, force, recursive)


def _run(plan: Plan[Any], places: Places, threads: int | None, scheduler: Any) -> Path:
    notes, errors = list(plan.notes), dict[str, Exception]()
    with (
        open_workers(threads, scheduler) as workers,
        mirrored(plan.found.folders, places.output_dir),
        closing(batch.results(plan.jobs, workers)) as results,
    ):
        for job, result in zip(plan.jobs, results, strict=True):
            if isinstance(result, Exception):
                errors[job.name] = result
                continue
            notes += (f"{job.name}: {note}" for note in dict.fromkeys(result.notes))
            if isinstance(result, Decoded) and result.problems:
                errors[job.name] = DamagedError("; ".join(result.problems))
    for note in notes:
        warnings.warn(note, TensorzipWarning, stacklevel=3)
    is_tree = bool(plan.found.folders)
    if errors:
        raise BatchError(errors) if is_tree else next(iter(errors.values()))
    plan.conclude()
    if is_tree and places.output is None:
        return Path(places.output_dir or places.inputs[0])
    return plan.targets[0].path or Path("-")
