"""Text for people. Names and metadata come from files, so every line is escaped on its way out."""

import errno
import os
import sys
import threading
import traceback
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
    errno.EFBIG: "write to a file system that takes larger files",
}


def escaped(text: str) -> str:
    """With control characters, direction marks and undecodable bytes spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(*lines: str) -> None:
    """Messages, on standard error."""
    _write(lines, sys.stderr)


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


def abandon_stdout() -> None:
    """Once its reader has gone, Python's last flush would complain."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def no_stray_tracebacks() -> Iterator[None]:
    """On a full disk, h5py prints one for each object that it frees, besides raising an error."""
    hooks = sys.excepthook, sys.unraisablehook
    if not os.environ.get(_DEBUG):
        sys.excepthook, sys.unraisablehook = (lambda *_: None), (lambda _: None)
    try:
        yield
    finally:
        sys.excepthook, sys.unraisablehook = hooks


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
