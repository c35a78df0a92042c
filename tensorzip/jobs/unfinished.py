"""The folders of outputs that are under way or have failed, which go when the process ends."""

import atexit
import os
import shutil
from pathlib import Path

folders: set[Path] = set()


@atexit.register
def remove() -> None:
    """Zarr's threads go on writing, and make a folder again, until Python stops them at exit."""
    for folder in list(folders):
        shutil.rmtree(folder, ignore_errors=True)


if hasattr(os, "register_at_fork"):
    # What is under way at a fork belongs to the parent.
    os.register_at_fork(after_in_child=folders.clear)
