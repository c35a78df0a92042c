"""The picture of `sweep --plot`: size and ranks against PSNR, with the noise floor."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorzip.analysis.plots import canvas
from tensorzip.analysis.plots.canvas import ACCENT, LINE, MUTED

if TYPE_CHECKING:
    from tensorzip.analysis.sweep import Sweep

MARGIN = 4.5
"""The chart reaches this many dB to either side of the points."""


def plot_sweep(sweep: "Sweep", path: Path) -> None:
    with canvas.figure(path, 11, 4.2) as figure:
        names = filter(None, (sweep.source, sweep.variable.name))
        figure.suptitle(": ".join(map(canvas.label, names)), fontweight="bold")
        sizes, ranks = figure.subplots(1, 2)
        _draw_sizes(sizes, sweep)
        _draw_ranks(ranks, sweep)
        psnrs = [point.psnr for point in sweep.points]
        for axes in (sizes, ranks):
            axes.set(xlabel="PSNR (dB)", xticks=psnrs, xlim=(psnrs[0] - MARGIN, psnrs[-1] + MARGIN))
            axes.grid(True)
        _draw_noise(sizes, sweep.noise_psnr)


def _draw_sizes(axes: Any, sweep: "Sweep") -> None:
    psnrs, _, sizes, _ = zip(*sweep.points, strict=True)
    axes.semilogy(psnrs, sizes, "o-", color=LINE)
    for psnr, size in zip(psnrs, sizes, strict=True):
        ratio = sweep.variable.nbytes / size
        text = f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.1f}×"
        axes.annotate(text, (psnr, size), (2, 7), textcoords="offset points", ha="right")
    axes.set_ylim(min(sizes) / 3.2, max(sizes) * 3.2)
    canvas.plain_log_ticks(axes.yaxis, "B")
    axes.set_title("Size and ratio with --psnr", loc="left")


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
    low, high = axes.get_xlim()
    if psnr < high:
        axes.axvspan(max(psnr, low), high, color=ACCENT, alpha=0.08, linewidth=0)
    text = f"noise floor: {psnr:.1f} dB"
    axes.text(0.98, 0.03, text, color=ACCENT, ha="right", transform=axes.transAxes)
