"""The picture of `stats --plot`: the worst slice, the error of each, and the errors' sizes."""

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
MOST_LINEAR = 30
"""If a slice's error is more times its scale than this, the chart has a log scale."""
WIDTH, PANEL_WIDTH, CHART_HEIGHT = 11.0, 3.1, 2.3
HOLE_COLOUR = "#e8c766"
MOST_STRETCHED = 4
"""A frame with one side this many times the other is stretched to fill its panel."""


def plot_report(comparison: Comparison, path: Path) -> str:
    """Draw the worst variables, and return a line that names the very worst slice."""
    description, shown = comparison.report.description, comparison.worst
    if not shown:
        raise InputError("the file holds no array to draw")
    heights = [PANEL_WIDTH * _proportion(*_upright_shape(e, description)) + 0.9 for e in shown]
    section_heights = [height + CHART_HEIGHT for height in heights]
    with canvas.figure(path, WIDTH, sum(section_heights)) as figure:
        sections = figure.subfigures(len(shown), height_ratios=section_heights, squeeze=False).flat
        for section, errors, height in zip(sections, shown, heights, strict=True):
            name = canvas.label(description.name)
            title = ": ".join(filter(None, (name, _verdict(errors))))
            section.suptitle(title, fontweight="bold")
            top, bottom = section.subfigures(2, height_ratios=(height - 0.2, CHART_HEIGHT))
            if len(errors.variable.shape) == 1:
                _draw_series(top, errors)
            else:
                _draw_frames(top, errors, description)
            left, right = bottom.subplots(1, 2, width_ratios=(2, 1))
            _draw_slices(left, errors)
            _draw_histogram(right, errors)
        if comparison.ranked > len(shown):
            figure.supxlabel(
                f"The {len(shown)} worst of {comparison.ranked} variables", color=MUTED
            )
    return _verdict(shown[0])


def _verdict(errors: FrameErrors) -> str:
    of = f" of {canvas.label(errors.variable.name)}" if errors.variable.name else ""
    if errors.exact:
        return f"no {canvas.label(errors.slicing.noun)}{of} has any error"
    worst, ratio = canvas.label(errors.slicing.name(errors.worst)), errors.ratios[errors.worst]
    if errors.slicing.is_viewed:
        return (
            f"the worst is {worst}{of}, at {_decibels(ratio):.2f} dB "
            f"against {_decibels(errors.overall_ratio):.2f} dB overall"
        )
    return f"the worst is {worst}{of}, with an error of {ratio:.3g} times {errors.worst_scale}"


def _decibels(ratios: Any) -> Any:
    with np.errstate(divide="ignore"):
        return -20 * np.log10(ratios)


def _upright_shape(errors: FrameErrors, description: Description) -> Shape:
    if not errors.slicing.is_viewed:
        return (1, *(errors.variable.shape[axis] for axis in errors.slicing.shown))[-2:]
    source = to_rgb(ArraySource(replace(description, variables=(errors.variable,))))
    return source.description.variables[0].shape[-2:]


def _proportion(height: int, width: int) -> float:
    return min(max(height / width, 0.45), 1.2)


def _draw_frames(figure: Any, errors: FrameErrors, description: Description) -> None:
    from matplotlib import colormaps

    slicing = errors.slicing
    original, decoded, error = _viewed(errors, description) if slicing.is_viewed else _grey(errors)
    low, high = _grey_scale(original)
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
    which = f", {canvas.label(slicing.name(errors.worst))}" * (slicing.shown == slicing.spanned)
    colour = errors.variable.colour * slicing.is_viewed
    plane = " in luma" if colour.startswith("Y") else " in the worst colour" if colour else ""
    missing = " (missing samples in yellow)" if np.isnan(error).any() else ""
    titles = f"Original{which}", "Decoded", f"Error{plane}{missing}"
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title)
        axes.spines[:].set_visible(True)
        axes.locator_params(integer=True, nbins=5)


def _draw_series(figure: Any, errors: FrameErrors) -> None:
    original, decoded, error = _grey(errors)
    places = np.linspace(0, errors.variable.shape[0] - 1, len(original))
    values, differences = figure.subplots(1, 2)
    values.plot(places, original, color=MUTED, linewidth=1, label="original")
    values.plot(places, decoded, color=LINE, linewidth=1, label="decoded")
    values.legend(frameon=False)
    differences.plot(places, error, color=ACCENT, linewidth=1)
    differences.set_title("Error")


def _grey_scale(image: np.ndarray) -> tuple[float, float]:
    """The scale leaves out a few outliers, unless they are all that the picture shows."""
    finite = image[np.isfinite(image)]
    if not finite.size:
        return 0, 1
    low, high = np.quantile(finite, (0.001, 0.999))
    return (low, high) if low < high else (finite.min(), finite.max())


def _grey(errors: FrameErrors) -> list[np.ndarray]:
    """Give the original, the decoded slice and their difference, in the units that users see."""
    variable, (original, decoded) = errors.variable, (planes[0][0] for planes in errors.pictures)
    return [
        *(errors.measurements(x) * variable.scale + variable.offset for x in (original, decoded)),
        errors.difference(original, decoded) * variable.scale,
    ]


def _viewed(errors: FrameErrors, description: Description) -> list[np.ndarray]:
    """Give the original, the decoded frame and their difference, as a player shows them."""
    variable = replace(errors.variable, shape=errors.pictures[0][0].shape)
    step = -(-max(variable.shape) // PICTURE_SIDE)
    thinned = np.s_[0, ::step, ::step]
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


def _draw_slices(axes: Any, errors: FrameErrors) -> None:
    """Draw the error of each slice: as a PSNR for viewing, and otherwise against its own scale."""
    slicing, ratios = errors.slicing, errors.ratios
    axes.locator_params("x", integer=True, min_n_ticks=1)
    height = _decibels if slicing.is_viewed else np.asarray
    number = int(np.ravel_multi_index(errors.worst[:-1], slicing.grid[:-1]))
    worst, ratios = height(ratios[errors.worst]), ratios.reshape(-1, slicing.grid[-1])
    if not slicing.numbering and len(ratios[0]) > 1:
        number, ratios = errors.worst[-1], ratios.T
        axes.set_xticks(range(len(ratios)), list(errors.variable.colour))
    group = -(-len(ratios) // MOST_POINTS)
    starts = np.arange(0, len(ratios), group)
    heights = height(np.fmax.reduceat(ratios, starts))
    noun = canvas.label(slicing.noun)
    each = f"each {noun}" if group == 1 else f"the worst of each {group}"
    title = f"PSNR of {each}" if slicing.is_viewed else f"RMSE of {each} against its own scale"
    axes.set_title(title, loc="left")
    axes.set(xlabel=noun, ylabel="dB" if slicing.is_viewed else "times")
    if errors.exact:
        axes.set(xlim=(-0.5, len(ratios) - 0.5), yticks=[])
        axes.text(0.5, 0.5, "no error", color=MUTED, ha="center", transform=axes.transAxes)
        return
    axes.grid(True)
    # A line would zigzag between channels.
    joined = sum(length > 1 for length in slicing.grid) == 1 and bool(slicing.numbering)
    marker = "." if len(starts) < 100 or not joined else None
    axes.plot(starts, heights, color=LINE, linewidth=1.2 * joined, marker=marker)
    if slicing.is_viewed:
        if (exact := starts[np.isinf(heights[:, 0])]).size:
            top = axes.get_xaxis_transform()
            axes.plot(exact, np.ones(exact.size), "|", color=LINE, transform=top, label="exact")
        overall = _decibels(errors.overall_ratio)
        axes.axhline(overall, color=MUTED, linestyle="--", linewidth=1, label="overall")
    elif worst > MOST_LINEAR:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    else:
        axes.set_ylim(0, 1.1 * worst)
    axes.plot(number, worst, "o", color=ACCENT, label="worst")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False, fontsize=8)


def _draw_histogram(axes: Any, errors: FrameErrors) -> None:
    axes.stairs(errors.histogram, errors.edges * errors.variable.scale, fill=True, color=LINE)
    axes.set_title("Errors of all samples", loc="left")
    axes.set(xlabel="decoded − original", ylabel="samples")
    axes.set_ylim(0.5, 2 * max(errors.histogram.max(), 5))
    axes.set_yscale("log")
    axes.locator_params("x", nbins=5)
    canvas.plain_log_ticks(axes.yaxis)
