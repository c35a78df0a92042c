"""A figure that is saved to a file, with no window and no change to matplotlib's global state."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorzip.core import extras
from tensorzip.errors import ArgumentError

SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
LINE, ACCENT, MUTED = "#1f6fb2", "#c8372d", "#6b6b6b"
LONGEST_NAME = 60
_STYLE = {
    "text.parse_math": False,  # Names come from files, and may hold dollar signs.
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e4e4",
}
_lock = threading.Lock()


def check_picture(path: Path) -> None:
    """Raise now what drawing would raise after all the work."""
    if path.suffix.lower() not in SUFFIXES:
        raise ArgumentError(f"--plot must end in one of {', '.join(SUFFIXES)}")
    extras.require("matplotlib", "plot", "--plot")


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Any]:
    """Give a figure of this size in inches, and save it when the context ends."""
    check_picture(path)
    from matplotlib import style
    from matplotlib.figure import Figure

    with _lock, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn = Figure((width, height), dpi=100, layout="constrained")
        yield drawn
        drawn.savefig(path)


def label(name: str) -> str:
    """Make a name from a file printable, and short enough to draw."""
    printable = "".join(letter if letter.isprintable() else "?" for letter in name)
    return printable if len(name) <= LONGEST_NAME else printable[: LONGEST_NAME - 1] + "…"


def plain_log_ticks(axis: Any, unit: str = "") -> None:
    """matplotlib's own labels for powers are mathtext, which is switched off."""
    from matplotlib.ticker import EngFormatter

    axis.set_major_formatter(EngFormatter(unit))
    axis.set_minor_formatter("")
