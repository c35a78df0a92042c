"""Which pages of a TIFF file belong together, and the variable that they make."""

import math
import struct
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tifffile

from tensorzip.core.caching import cached_property
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Shape
from tensorzip.formats.common import checks
from tensorzip.formats.tiff import pages
from tensorzip.formats.tiff.tags import ALONE, AXIS_NAMES

_PAGES_ONLY: dict[str, Any] = {"is_ome": False, "is_imagej": False, "is_shaped": False}
# A thumbnail of fewer samples is not worth a variable's header.
_SMALLEST_PREVIEW = 4096


@dataclass(frozen=True)
class Stack:
    """Series of tifffile's whose pages have one size and kind."""

    name: str
    series: tuple[Any, ...]
    is_preview: bool = False
    """It is a thumbnail, or a coarser level of a pyramid."""

    @property
    def page(self) -> Any:
        """The page that stands for all."""
        return self.series[0].keyframe

    @cached_property
    def start(self) -> int | None:
        """Where the samples start, if they lie in one run as they are."""
        return start_of(self.series[0]) if len(self.series) == 1 else None

    @cached_property
    def pages(self) -> list[Any]:
        found = [page for series in self.series for page in series]
        if self.series[0].kind == "generic":
            # tifffile groups pages by their compression too, which can take them out of order.
            found.sort(key=lambda page: page.treeindex)
        return found

    @cached_property
    def variable(self) -> Variable:
        page = self.page
        outer, letters = self._outer()
        # tifffile saves three or four grey slices as one page of colour planes.
        colour = "" if pages.is_planar(page) and not outer else pages.colour(page)
        sides = zip(page.shape, page.axes, strict=True)
        inner = [(length, letter) for length, letter in sides if letter != "S" or not colour]
        shape = tuple(map(int, (*outer, *(length for length, _ in inner))))
        letters += "".join(letter for _, letter in inner)
        if "C" not in letters and not (page.parent.is_shaped and pages.colour(page)):
            letters = letters.replace("S", "C")
        axes = tuple(AXIS_NAMES.get(letter, "pages") for letter in letters)
        return Variable(
            shape,
            checks.checked_dtype(shape, page.dtype),
            axes if len(set(axes)) == len(axes) else (),
            self.name,
            fastest_first=True,
            colour=colour,
            fill_values=pages.no_data(page),
            exact=pages.holds_indices(page),
        )

    def _outer(self) -> tuple[Shape, str]:
        """The sizes and letters of the axes that count pages."""
        first, page = self.series[0], self.page
        count = first.size // page.size
        ends = range(len(first.shape), -1, -1) if count > 1 else [0]
        ends = [end for end in ends if end <= max(0, len(first.shape) - page.ndim)]
        end = next((end for end in ends if math.prod(first.shape[:end]) == count), None)
        shape, axes = ((count,), "I") if end is None else (first.shape[:end], first.axes[:end])
        if len(self.series) == 1:
            return shape, axes
        is_even = all(series.shape == first.shape for series in self.series)
        if count > 1 and is_even and first.kind != "generic":
            return (len(self.series), *shape), "R" + axes
        return (sum(series.size for series in self.series) // page.size,), "I"


def opened(path: Path) -> Any:
    """A whole TIFF file. Where its description does not match its pages, the pages count.

    That is so in each part of a recording that ImageJ or OME-XML spreads over several files.
    """
    with ExitStack() as cleanup:
        file = cleanup.enter_context(tifffile.TiffFile(path, **ALONE))
        _check_directories(file)
        _check_imagej_length(file)
        if _matches_pages(file):
            cleanup.pop_all()
            return file
    return tifffile.TiffFile(path, **ALONE, **_PAGES_ONLY)


def _check_directories(file: Any) -> None:
    """The last page that tifffile found must be the one that ends the chain."""
    position = file.pages.next_page_offset if len(file.pages) else None
    if position is None:
        raise EOFError("pages are missing")
    file.filehandle.seek(position)
    link = file.filehandle.read(file.tiff.offsetsize)
    if len(link) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, link)[0]:
        raise EOFError("pages are missing")


def _check_imagej_length(file: Any) -> None:
    """A stack with one directory for all its pages shows a cut only by its length."""
    page = file.pages.first
    if file.is_imagej and len(file.pages) == 1 and page.is_final:
        held = file.filehandle.size - page.dataoffsets[0]
        is_one_page = held == page.nbytes or page.offset > page.dataoffsets[0]
        # Bio-Formats counts each sample of a pixel as an image.
        count = file.imagej_metadata.get("images", 1) // page.samplesperpixel
        if held < count * page.nbytes and not is_one_page:
            raise EOFError("pages are missing")


def _matches_pages(file: Any) -> bool:
    offsets = []
    for series in (level for each in file.series for level in each.levels):
        try:
            found = [series.keyframe] if start_of(series) is not None else list(series)
        except (IndexError, RuntimeError):
            return False
        if any(page is None for page in found):
            return False
        if start_of(series) is None and len(found) * series.keyframe.size != series.size:
            return False
        offsets += [page.offset for page in found]
    return len(set(offsets)) == len(offsets)


def start_of(series: Any) -> int | None:
    """tifffile takes a description's word that all pages lie in one run. The last must agree."""
    start, page = series.dataoffset, series.keyframe
    if start is None or series.is_truncated:
        return start
    last = series[len(series) - 1]
    return start if last.dataoffsets[0] + page.nbytes == start + series.nbytes else None


def each_series(file: Any) -> list[Stack]:
    """A stack for each series, named by its number, and then those for the previews."""
    full = [series for series in file.series if not series.keyframe.is_reduced] or file.series
    previews = [
        Stack(f"{n}-level{k}", (level,), True)
        for n, series in enumerate(full)
        for k, level in enumerate(series.levels[1:], 1)
    ]
    rest = [] if full is file.series else [s for s in file.series if s.keyframe.is_reduced]
    others = [level for series in rest for level in series.levels]
    previews += [Stack(f"thumbnail{n}", (series,), True) for n, series in enumerate(others)]
    stacks = [Stack(str(n), (series,)) for n, series in enumerate(full)]
    return stacks + [each for each in previews if each.series[0].size >= _SMALLEST_PREVIEW]


def joined(stacks: list[Stack]) -> list[Stack]:
    """Series of one size as one stack. A file written page by page has a series for each page."""
    groups: dict[Any, list[Stack]] = {}
    for stack in stacks:
        page, series = stack.page, stack.series[0]
        kind = page.shaped, page.dtype, pages.colour(page), pages.holds_indices(page)
        # OME-XML gives each series its own axes, which a stack of unlike series would lose.
        axes = (series.shape, series.axes) if series.kind == "ome" else None
        alone = series.is_truncated and stack.name
        groups.setdefault((kind, pages.no_data(page), axes, alone, stack.is_preview), []).append(
            stack
        )
    return [
        replace(group[0], series=tuple(stack.series[0] for stack in group))
        for group in groups.values()
    ]
