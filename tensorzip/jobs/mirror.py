"""The folders of a tree, made again under --output-dir."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tensorzip.jobs.inputs import Input
from tensorzip.jobs.staging import make_folder
from tensorzip.jobs.stamps import Stamp


@contextmanager
def mirrored(folders: Sequence[Input], root: str | Path | None) -> Iterator[None]:
    """Make each folder before any file, so that no link that is decoded can take its place."""
    made: list[tuple[Path, Stamp]] = []
    for each in folders if root is not None else ():
        path, stamp = Path(root or "", each.branch), Stamp.of_folder(each.path.stat())
        if each.branch == Path():
            is_new = not os.path.lexists(path)
            path.mkdir(parents=True, exist_ok=True)
        else:
            is_new = make_folder(path)
        if is_new:
            stamp.apply(path)
            made.append((path, stamp))
    try:
        yield
    finally:
        # Each file that has arrived has changed its folder's time.
        for path, stamp in made:
            stamp.apply(path)
