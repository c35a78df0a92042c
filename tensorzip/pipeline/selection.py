"""Which part of a file a decode is asked for."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tensorzip.container.header import Cuts
from tensorzip.container.reader import Container
from tensorzip.dataset import Description, Shape, Variable, Window
from tensorzip.errors import ArgumentError
from tensorzip.report import axis_names, stored_ranks

if TYPE_CHECKING:
    from tensorzip.codec.brick import Ranges

LARGEST_DOWNSAMPLE = 1 << 20


@dataclass(frozen=True)
class Selection:
    region: tuple[slice | int, ...] = ()
    """In the order of the ranks. An index keeps its axis, with length 1."""
    frames: slice | int | None = None
    """Of the slowest axis."""
    downsample: Shape = ()
    """One factor for every axis (for a video, its width and height), or one for each."""
    ranks: Shape | None = None
    blocks: int | None = None

    def windows(self, description: Description) -> list["Ranges"]:
        """For each variable. Those that share named axes with the main one are cut like it."""
        variables = description.variables
        if not variables or not (self.region or self.downsample or self.frames is not None):
            return [tuple(map(range, variable.shape)) for variable in variables]
        main = max(variables, key=lambda each: (not each.exact, len(each.shape), each.samples))
        window = self._window(main)
        shared = dict(zip(zip(main.axes, main.shape, strict=False), window, strict=False))
        return [
            window
            if (variable.shape, variable.axes) == (main.shape, main.axes)
            else tuple(
                shared.get(axis, range(axis[1]))
                for axis in zip(
                    variable.axes or [""] * len(variable.shape), variable.shape, strict=True
                )
            )
            for variable in variables
        ]

    def trim(self, variable: Variable, cuts: Cuts) -> tuple[Shape | None, int | None]:
        """The corner of the core in stored order, and the number of blocks."""
        return (
            stored_ranks(variable, self.ranks) if self.ranks and cuts.tile else None
        ), self.blocks

    def check_trim(self, container: Container) -> None:
        if (self.ranks or self.blocks) and not any(cuts.tile for cuts in container.header.cuts):
            flag = "--ranks" if self.ranks else "--blocks"
            raise ArgumentError(
                f"{flag} previews a file that was encoded with --ranks; try --downsample"
            )

    @staticmethod
    def shaped(variable: Variable, window: "Ranges") -> Variable:
        """The variable that a window decodes to."""
        if window == tuple(map(range, variable.shape)):
            return variable
        start, stop, step = zip(
            *((part.start, part.stop, part.step) for part in window), strict=True
        )
        return replace(
            variable,
            shape=tuple(map(len, window)),
            window=Window(start, stop, step, variable.shape),
        )

    def _window(self, variable: Variable) -> "Ranges":
        axes, names = len(variable.shape), axis_names(variable)
        if len(self.region) not in (0, axes):
            raise ArgumentError(f"--region needs one range for each of {','.join(names)}")
        if (
            len(self.downsample) not in (0, 1, axes)
            or max(self.downsample, default=1) > LARGEST_DOWNSAMPLE
        ):
            raise ArgumentError(
                f"--downsample needs one factor up to {LARGEST_DOWNSAMPLE}, "
                f"or one for each of {','.join(names)}"
            )
        parts = list(variable.listed(self.region or (slice(None),) * axes))
        if self.frames is not None:
            if parts[0] != slice(None):
                raise ArgumentError(
                    "--frames and --region both cut the slowest axis; give only one"
                )
            parts[0] = self.frames
        steps = variable.listed(self.downsample or (1,))
        if len(steps) == 1:
            steps = (1 if variable.bits else steps[0],) + steps * (axes - 1)
        return tuple(
            map(
                _range,
                parts,
                variable.shape,
                steps,
                max(variable.plane_steps),
                variable.listed(names),
            )
        )


def _range(part: slice | int, length: int, step: int, subsampling: int, name: str) -> range:
    if isinstance(part, slice) and part.step not in (None, 1):
        raise ArgumentError("a region takes no steps; use --downsample")
    try:
        cut = range(length)[part if isinstance(part, slice) else slice(part, part + 1 or None)]
    except TypeError as error:
        raise ArgumentError(f"a region takes whole numbers or slices, not {part!r}") from error
    if not cut:
        raise ArgumentError(f"the region holds nothing of {name}, which runs from 0 to {length}")
    if cut.start % subsampling:
        raise ArgumentError(
            f"a region of this video must start at a multiple of {subsampling} in {name}"
        )
    return range(cut.start, cut.stop, step)
