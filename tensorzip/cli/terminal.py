"""Text for people. Names and metadata come from files, so every line is escaped on its way out."""

import errno
import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import TextIO

from tensorzip.errors import TensorzipError

_DEBUG = "TENSORZIP_TRACEBACK"
_FIXES = {
    errno.ENOSPC: "free some space, or point the output or TMPDIR elsewhere",
    errno.EACCES: "check the permissions, or write elsewhere with --output-dir",
    errno.EROFS: "write elsewhere with --output-dir",
    errno.ENOENT: "check the path",
    errno.EBADF: "leave standard output open, or name an output",
    errno.EFBIG: "write to a file system that takes larger files",
}


def escaped(text: str) -> str:
    """With control characters, direction marks and undecodable bytes spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(*lines: str) -> None:
    """Messages, on standard error."""
    try:
        _write(lines, sys.stderr)
    except OSError:  # Nobody can be told, and the work itself has not failed.
        abandon(sys.stderr)


def show(*lines: str) -> None:
    """Results, on standard output."""
    _write(lines, sys.stdout)


def _write(lines: Sequence[str], stream: TextIO) -> None:
    if not lines:
        return
    encoding = stream.encoding or "utf-8"
    text = "".join(escaped(line) + "\n" for line in lines)
    bars = sys.modules.get("tqdm")
    with bars.tqdm.external_write_mode(stream) if bars else nullcontext():
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()


def abandon(stream: TextIO) -> None:
    """Once a stream's reader has gone, Python's last flush would complain."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def stand_in_for_closed_streams() -> None:
    """After `2>&-` the next file to open would get descriptor 2, and libraries' messages with it.

    The stand-in for standard output refuses writes, so that no result is lost unnoticed.
    """
    for name, access in (("stdin", os.O_RDONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)  # It gets the lowest free number.
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """What matters reaches the user as an error or a note, and the rest would only bury that.

    On a full disk h5py prints a traceback for each object that it frees, and Dask logs several for
    a lost scheduler.
    """
    if os.environ.get(_DEBUG):
        yield
        return
    # These three stay, as asyncio complains of each task that is left while Python exits.
    logging.disable()
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda _: None
    hook, sys.excepthook = sys.excepthook, lambda *_: None
    try:
        yield
    finally:
        sys.excepthook = hook


def explain(error: Exception) -> str:
    """The cause and the fix, in one line."""
    if os.environ.get(_DEBUG):
        traceback.print_exception(error)
    if isinstance(error, TensorzipError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; try fewer --threads, or with --ranks lower ones or --tile"
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        fix = _FIXES.get(error.errno or 0)
        return f"{error.strerror or error}{where}" + (f"; {fix}" if fix else "")
    return (
        f"unexpected {type(error).__name__}: {error}; please report it, with what {_DEBUG}=1 prints"
    )


def size_text(size: float) -> str:
    if size == 1:
        return "1 byte"
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.2f} TB"


def table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Columns lined up: the first `left` of them on the left, and the rest on the right."""
    cells = [list(map(escaped, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if number < left else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


@contextmanager
def progress_bar(
    name: str, total: float, quiet: bool, unit: str = " samples"
) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each amount that is done. A `total` of 0 is unknown."""
    # Files that run side by side are counted by the bar of their batch.
    if quiet or not sys.stderr.isatty() or threading.current_thread() != threading.main_thread():
        yield lambda amount: None
        return
    from tqdm import tqdm

    name, passes = escaped(name), 1
    with tqdm(
        desc=name, total=total or None, unit=unit, unit_scale=not 0 < total < 1000, leave=False
    ) as bar:

        def advance(amount: float) -> None:
            nonlocal passes
            if total and bar.n >= 0.9999 * total and bar.n + amount > 1.0001 * total:
                passes += 1  # Fitting a model reads the samples several times.
                bar.set_description(f"{name}, pass {passes}", refresh=False)
                bar.reset()
            bar.update(min(amount, total - bar.n) if total else amount)

        yield advance
