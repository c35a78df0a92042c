"""Which part of a file a decode is asked for."""

from collections.abc import Iterable
from dataclasses import dataclass

from tensorzip.container.header import Partition
from tensorzip.core.dataset import Description, Variable, find_variable
from tensorzip.core.notation import stored_ranks
from tensorzip.core.regions import Region, Shape
from tensorzip.errors import ArgumentError

LARGEST_DOWNSAMPLE = 1 << 20


@dataclass(frozen=True)
class Selection:
    region: tuple[slice | int, ...] = ()
    """Its axes are in the order that users list. An index keeps its axis, with length 1."""
    frames: slice | int | None = None
    """A part of the slowest axis."""
    downsample: Shape = ()
    """One factor for every axis (for a video, its width and height), or one for each."""
    ranks: Shape | None = None
    blocks: int | None = None
    variables: tuple[str, ...] = ()
    """The names of the variables to decode, or nothing for all."""

    @property
    def is_cropped(self) -> bool:
        return bool(self.region or self.downsample or self.frames is not None)

    def regions(self, description: Description) -> dict[int, Region]:
        """The region of each variable that is decoded, by its index.

        As when encoding, coordinates and masks stay with the data that is named. The largest named
        variable is cut as asked, and the others follow it along the named axes that they share.
        """
        variables = dict(enumerate(description.variables))
        names = [each.name for each in description.variables]
        named = [find_variable(names, name) for name in self.variables] or list(variables)
        has_data = not all(variables[index].exact for index in named)
        kept = {i: each for i, each in variables.items() if i in named or (each.exact and has_data)}
        if not kept or not self.is_cropped:
            return {index: tuple(map(range, each.shape)) for index, each in kept.items()}
        main = max(
            map(variables.__getitem__, named), key=lambda v: (not v.exact, len(v.shape), v.samples)
        )
        region = self._region(main)
        return {index: _following(each, main, region) for index, each in kept.items()}

    def trim(self, variable: Variable, partition: Partition) -> tuple[Shape | None, int | None]:
        """The corner of the core in stored order, and the number of blocks."""
        ranks = stored_ranks(variable, self.ranks) if self.ranks and partition.model else None
        return ranks, self.blocks

    def check_trim(self, partitions: Iterable[Partition]) -> None:
        if (self.ranks or self.blocks) and not any(each.model for each in partitions):
            flag = "--ranks" if self.ranks else "--blocks"
            raise ArgumentError(
                f"{flag} previews a file that was encoded with --ranks; try --downsample"
            )

    def _region(self, variable: Variable) -> Region:
        axes, names = len(variable.shape), variable.axis_names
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
            steps = (1 if variable.video else steps[0],) + steps * (axes - 1)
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


def _following(variable: Variable, main: Variable, region: Region) -> Region:
    if (variable.shape, variable.axes) == (main.shape, main.axes):
        return region
    shared = dict(zip(zip(main.axes, main.shape, strict=False), region, strict=False))
    axes = zip(variable.axes or [""] * len(variable.shape), variable.shape, strict=True)
    return tuple(shared.get((name, length), range(length)) for name, length in axes)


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
