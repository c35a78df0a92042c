"""An input may name other files. Unasked, only those in its own folder enter an archive."""

import os
from pathlib import Path

from tensorzip.errors import InputError
from tensorzip.formats.common.options import ReadOptions


def check_inside(named: Path, folder: Path, options: ReadOptions) -> str:
    """Refuse a file that lies outside the input's `folder`, or else return a note that names it.

    `named` is absolute, or relative to the folder. Symbolic links are followed in both.
    """
    real, home = Path(os.path.realpath(folder / named)), Path(os.path.realpath(folder))
    if real.is_relative_to(home):
        return f"data is also read from {_printable(real.relative_to(home))}"
    if not options.outside:
        raise InputError(
            f"it points to {_printable(real)}, outside its own folder; "
            "add --allow-outside if that file may enter the archive"
        )
    return f"data is also read from {_printable(real)}, outside the input's folder"


def _printable(path: Path) -> str:
    return str(path) if str(path).isprintable() else ascii(str(path))
