"""The picture of `sweep --plot`: size and ranks against PSNR, with the default and the noise."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorzip.analysis.plots import canvas
from tensorzip.analysis.plots.canvas import ACCENT, LINE, MUTED

if TYPE_CHECKING:
    from tensorzip.analysis.sweep import Sweep

DEFAULT = "#1a8a4a"
MARGIN = 4.5
"""The chart reaches this many dB to either side of the points."""


def plot_sweep(sweeps: Sequence["Sweep"], path: Path) -> None:
    with canvas.figure(path, 11, 4.2 * len(sweeps)) as figure:
        sections = figure.subfigures(len(sweeps), squeeze=False).flat
        for section, sweep in zip(sections, sweeps, strict=True):
            _draw_sweep(section, sweep)


def _draw_sweep(figure: Any, sweep: "Sweep") -> None:
    names = filter(None, (sweep.source, sweep.variable.name))
    figure.suptitle(": ".join(map(canvas.label, names)), fontweight="bold")
    sizes, ranks = figure.subplots(1, 2)
    _draw_sizes(sizes, sweep)
    _draw_ranks(ranks, sweep)
    psnrs = [point.psnr for point in sweep.points]
    for axes, shown in ((sizes, [*psnrs, sweep.default.psnr or psnrs[0]]), (ranks, psnrs)):
        axes.set(xlabel="PSNR (dB)", xlim=(min(shown) - MARGIN, max(shown) + MARGIN))
        axes.locator_params("x", steps=(5, 10), nbins=14)
        axes.grid(True)
    _draw_default(sizes, sweep)
    _draw_noise(sizes, sweep.noise_psnr)
    sizes.legend(loc="lower right")


def _ratio(sweep: "Sweep", size: int) -> str:
    ratio = sweep.variable.nbytes / size
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.1f}×"


def _draw_sizes(axes: Any, sweep: "Sweep") -> None:
    psnrs, _, sizes, _ = zip(*sweep.points, strict=True)
    axes.semilogy(psnrs, sizes, "o-", color=LINE)
    for psnr, size in zip(psnrs, sizes, strict=True):
        text = _ratio(sweep, size)
        axes.annotate(text, (psnr, size), (2, 7), textcoords="offset points", ha="right")
    axes.set_ylim(min(*sizes, sweep.default.size) / 3.2, max(*sizes, sweep.default.size) * 3.2)
    canvas.plain_log_ticks(axes.yaxis, "B")
    axes.set_title("Size and ratio with --psnr", loc="left")


def _draw_default(axes: Any, sweep: "Sweep") -> None:
    psnr, size, ratio = sweep.default.psnr, sweep.default.size, _ratio(sweep, sweep.default.size)
    if psnr is None:
        axes.axhline(size, color=DEFAULT, linestyle="--", label=f"default: lossless, {ratio}")
    else:
        axes.plot(psnr, size, "*", color=DEFAULT, markersize=13, label=f"default: {ratio}")


def _draw_ranks(axes: Any, sweep: "Sweep") -> None:
    reached = [(point.psnr, *point.ranks) for point in sweep.points if point.ranks]
    axes.set_title("Ranks that --ranks would need", loc="left")
    if not reached:
        axes.text(0.5, 0.5, "too large", color=MUTED, ha="center", transform=axes.transAxes)
        return
    psnrs, *columns = zip(*reached, strict=True)
    for name, ranks, marker in zip(sweep.rank_axes, columns, "os^Dvx", strict=False):
        axes.plot(psnrs, ranks, marker=marker, markersize=4, label=canvas.label(name))
    axes.set_ylim(bottom=0)
    axes.locator_params("y", integer=True)
    axes.legend(frameon=False)


def _draw_noise(axes: Any, psnr: float | None) -> None:
    if psnr is None:
        return
    text = f"noise floor, which is no target: {psnr:.1f} dB"
    axes.axvline(psnr, color=ACCENT, linestyle=":", label=text)
