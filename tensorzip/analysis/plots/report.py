"""The picture of `stats --plot`: the worst frame, the PSNR of each frame, and the error's sizes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.analysis.compare import Comparison
from tensorzip.analysis.frame_errors import PICTURE_SIDE, FrameErrors
from tensorzip.analysis.plots import canvas
from tensorzip.analysis.plots.canvas import ACCENT, LINE, MUTED
from tensorzip.core.dataset import ArraySource, Description, Planes, Source
from tensorzip.core.regions import Shape, whole
from tensorzip.errors import InputError
from tensorzip.formats.common.arrays import full_planes
from tensorzip.formats.video.rgb import ShownSource, to_rgb

MOST_POINTS = 2000
WIDTH, PANEL_WIDTH, CHART_HEIGHT = 11.0, 3.1, 2.3
HOLE_COLOUR = "#e8c766"
MOST_STRETCHED = 4
"""A frame with one side this many times the other is stretched to fill its panel."""


def plot_report(comparison: Comparison, path: Path) -> str:
    """Draw the variables with the worst frames, and return a line that names the very worst."""
    description, shown = comparison.report.description, comparison.worst
    if not shown:
        raise InputError("the file holds no array of two or more axes to draw")
    heights = [
        PANEL_WIDTH * _proportion(*_upright_shape(each, description)) + 0.8 for each in shown
    ]
    section_heights = [height + CHART_HEIGHT for height in heights]
    with canvas.figure(path, WIDTH, sum(section_heights)) as figure:
        sections = figure.subfigures(len(shown), height_ratios=section_heights, squeeze=False).flat
        for section, errors, height in zip(sections, shown, heights, strict=True):
            name = canvas.label(description.name)
            title = ": ".join(filter(None, (name, _verdict(errors))))
            section.suptitle(title, fontweight="bold")
            top, bottom = section.subfigures(2, height_ratios=(height - 0.2, CHART_HEIGHT))
            _draw_frames(top, errors, description)
            left, right = bottom.subplots(1, 2, width_ratios=(2, 1))
            _draw_psnr(left, errors)
            _draw_histogram(right, errors)
        if comparison.ranked > len(shown):
            figure.supxlabel(
                f"The {len(shown)} worst of {comparison.ranked} variables", color=MUTED
            )
    return _verdict(shown[0])


def _verdict(errors: FrameErrors) -> str:
    of = f" of {canvas.label(errors.variable.name)}" if errors.variable.name else ""
    if errors.exact:
        return f"no {errors.noun}{of} has any error"
    return (
        f"the worst is {errors.worst_name}{of}, at {errors.worst_psnr:.2f} dB "
        f"against {errors.overall_psnr:.2f} dB overall"
    )


def _upright_shape(errors: FrameErrors, description: Description) -> Shape:
    source = to_rgb(ArraySource(replace(description, variables=(errors.variable,))))
    return source.description.variables[0].shape[-2:]


def _proportion(height: int, width: int) -> float:
    return min(max(height / width, 0.45), 1.2)


def _draw_frames(figure: Any, errors: FrameErrors, description: Description) -> None:
    from matplotlib import colormaps

    original, decoded, error = _images(errors, description)
    finite = original[np.isfinite(original)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    sizes = np.abs(error[np.isfinite(error)])
    # A few outliers would leave the rest of the picture blank.
    reach = (np.quantile(sizes, 0.999) or sizes.max() if sizes.size else 0) or 1
    height, width = _upright_shape(errors, description)
    common = {
        "aspect": "equal" if max(height / width, width / height) < MOST_STRETCHED else "auto",
        "extent": (-0.5, width - 0.5, height - 0.5, -0.5),
    }
    grey, signed = (colormaps[name].with_extremes(bad=HOLE_COLOUR) for name in ("gray", "RdBu_r"))
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for axes, image in zip(panels, (original, decoded), strict=False):
        drawn = axes.imshow(image, grey, vmin=low, vmax=high, **common)
    if original.ndim == 2:
        figure.colorbar(drawn, panels[1].inset_axes((1.03, 0, 0.04, 1)))
    drawn = panels[2].imshow(error, signed, vmin=-reach, vmax=reach, **common)
    figure.colorbar(drawn, panels[2].inset_axes((1.03, 0, 0.04, 1)))
    which = "" if len(errors.variable.shape) == 2 else f", {errors.noun} {errors.worst}"
    colour = errors.variable.colour
    plane = " in luma" if colour.startswith("Y") else " in the worst colour" if colour else ""
    missing = " (missing samples in yellow)" if np.isnan(error).any() else ""
    titles = f"Original{which}", "Decoded", f"Error{plane}{missing}"
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title)
        axes.spines[:].set_visible(True)
        axes.locator_params(integer=True, nbins=5)


def _images(errors: FrameErrors, description: Description) -> list[np.ndarray]:
    """Give the original, the decoded frame and their difference, as users see them."""
    variable = replace(errors.variable, shape=errors.pictures[0][0].shape)
    steps = [-(-side // PICTURE_SIDE) for side in variable.shape[1:]]
    if variable.colour or variable.video:
        steps = [max(steps)] * 2
    thinned = np.s_[0, :: steps[0], :: steps[1]]
    count = 3 if variable.colour.startswith("RGB") else 1
    pairs = list(zip(*errors.pictures, strict=True))[:count]
    differences = np.stack([errors.difference(a[thinned], b[thinned]) for a, b in pairs])
    largest = np.nan_to_num(np.abs(differences)).argmax(axis=0)
    error = np.take_along_axis(differences, largest[None], 0)[0] * variable.scale

    def image(planes: Planes) -> tuple[np.ndarray, Source]:
        source = to_rgb(ArraySource(replace(description, variables=(variable,)), planes))
        seen = source.description.variables[0]
        planes = next(source.slabs(0)).planes if isinstance(source, ShownSource) else planes
        planes = tuple(plane[thinned] for plane in full_planes(seen, planes, whole(seen.shape)))
        if not seen.colour.startswith("RGB"):
            return errors.measurements(planes[0]) * seen.scale + seen.offset, source
        bits = seen.bits or (8 * seen.dtype.itemsize if seen.dtype.kind != "f" else 1)
        return np.clip(np.stack(planes[:3], axis=-1) / (2**bits - 1), 0, 1), source

    (original, source), (decoded, _) = map(image, errors.pictures)
    if isinstance(source, ShownSource):
        error = np.rot90(error, source.turns)[:, :: -1 if source.mirror else 1]
    return [original, decoded, error]


def _draw_psnr(axes: Any, errors: FrameErrors) -> None:
    psnr = errors.psnr
    group = -(-len(psnr) // MOST_POINTS)
    starts = np.arange(0, len(psnr), group)
    least = np.fmin.reduceat(psnr, starts)
    title = f"PSNR of each {errors.noun}" if group == 1 else f"Least PSNR of each {group}"
    axes.set_title(title, loc="left")
    axes.set(xlabel=errors.noun, ylabel="dB")
    axes.xaxis.get_major_locator().set_params(integer=True)
    if errors.exact:
        axes.set(xlim=(-0.5, len(psnr) - 0.5), yticks=[])
        axes.text(0.5, 0.5, "no error", color=MUTED, ha="center", transform=axes.transAxes)
        return
    axes.grid(True)
    axes.plot(starts, least, color=LINE, linewidth=1.2, marker="." if len(least) < 100 else None)
    if (exact := starts[np.isinf(least)]).size:
        top = axes.get_xaxis_transform()
        axes.plot(exact, np.ones(exact.size), "|", color=LINE, transform=top, label="exact")
    axes.axhline(errors.overall_psnr, color=MUTED, linestyle="--", linewidth=1, label="overall")
    axes.plot(errors.worst, psnr[errors.worst], "o", color=ACCENT, label="worst")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False, fontsize=8)


def _draw_histogram(axes: Any, errors: FrameErrors) -> None:
    axes.stairs(errors.histogram, errors.edges * errors.variable.scale, fill=True, color=LINE)
    axes.set_title("Errors of all samples", loc="left")
    axes.set(xlabel="decoded − original", ylabel="samples")
    axes.set_ylim(0.5, 2 * max(errors.histogram.max(), 5))
    axes.set_yscale("log")
    axes.locator_params("x", nbins=5)
    canvas.plain_log_ticks(axes.yaxis)
