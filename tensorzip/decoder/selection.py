"""Which part of a file a decode is asked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorzip.container.header import Partition
from tensorzip.core.dataset import Description, Variable, find_variable
from tensorzip.core.notation import Span, Spans, as_spans, stored_ranks
from tensorzip.core.regions import Region, Shape
from tensorzip.core.settings import whole_numbers
from tensorzip.decoder.channels import channel_axes
from tensorzip.errors import ArgumentError, listing

LARGEST_DOWNSAMPLE = 1 << 20
_SYNONYMS = {"time": "t", "width": "x", "height": "y", "channels": "c", "channel": "c"}

_Dimension = tuple[str, int]
"""Variables share an axis where it has the same name and length."""


@dataclass(frozen=True)
class Selection:
    region: Spans = ()
    frames: Span | None = None
    """A part of the slowest axis."""
    downsample: Shape = ()
    """One factor for each axis, or one for all but channels and the time of a video."""
    ranks: Shape | None = None
    blocks: int | None = None
    variables: tuple[str, ...] = ()
    """The names of the variables to decode, or nothing for all."""

    @classmethod
    def of(
        cls,
        region: Any,
        frames: Span | None,
        downsample: Any,
        ranks: Any,
        blocks: int | None,
        variables: tuple[str, ...],
    ) -> "Selection":
        """A selection from values as users give them. None stands for an option's default."""
        return cls(
            as_spans(region),
            frames,
            () if downsample is None else whole_numbers("downsample", downsample, 1),
            None if ranks is None else whole_numbers("ranks", ranks, 1),
            None if blocks is None else whole_numbers("blocks", blocks, 1)[0],
            variables,
        )

    @property
    def is_cropped(self) -> bool:
        return bool(self.region or self.downsample or self.frames is not None)

    def regions(self, description: Description) -> dict[int, Region]:
        """The region of each variable that is decoded, by its index.

        As when encoding, coordinates and masks stay with the data that is named. The largest named
        variable is cut as asked, and the others follow it along the named axes that they share.
        An axis that a region names need not be one of that variable's.
        """
        variables = dict(enumerate(description.variables))
        names = [each.name for each in description.variables]
        named = [find_variable(names, name) for name in self.variables] or list(variables)
        chosen = set(named)
        has_data = not all(variables[index].exact for index in named)
        kept = {
            i: each for i, each in variables.items() if i in chosen or (each.exact and has_data)
        }
        if not kept or not self.is_cropped:
            return {index: tuple(map(range, each.shape)) for index, each in kept.items()}
        ranked = sorted(
            map(variables.__getitem__, named),
            key=lambda v: (not v.exact, len(v.shape), v.samples),
            reverse=True,
        )
        main, spans = ranked[0], self._spans([*ranked, *kept.values()])
        region = self._region(main, spans)
        shared = {key: _range(span, key[1], 1, 1, key[0]) for key, span in spans.items()}
        if main.axes:
            shared |= dict(zip(_dimensions(main), region, strict=True))
        return {index: _following(each, main, region, shared) for index, each in kept.items()}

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

    def _spans(self, variables: Sequence[Variable]) -> dict[_Dimension, Span]:
        """The axes that the region names, each as the first of the `variables` with it has it."""
        if not isinstance(self.region, Mapping):
            return {}
        known = [*_dimensions(variables[0])]
        known += (key for each in variables if each.axes for key in _dimensions(each))
        spans = {_find_dimension(known, name): span for name, span in self.region.items()}
        if len(spans) < len(self.region):
            raise ArgumentError(f"--region names one axis twice, in {listing(self.region)}")
        return spans

    def _region(self, variable: Variable, spans: Mapping[_Dimension, Span]) -> Region:
        axes, names = len(variable.shape), variable.axis_names
        parts = [spans.get(key, slice(None)) for key in _dimensions(variable)]
        if self.region and not isinstance(self.region, Mapping):
            if len(self.region) != axes:
                raise ArgumentError(
                    f"--region needs one range for each of {','.join(names)}, "
                    f"or names, as in {names[0]}=0:10"
                )
            parts = list(variable.listed(self.region))
        if (
            len(self.downsample) not in (0, 1, axes)
            or max(self.downsample, default=1) > LARGEST_DOWNSAMPLE
        ):
            raise ArgumentError(
                f"--downsample needs one factor up to {LARGEST_DOWNSAMPLE}, "
                f"or one for each of {','.join(names)}"
            )
        if self.frames is not None:
            if parts[0] != slice(None):
                raise ArgumentError(
                    "--frames and --region both cut the slowest axis; give only one"
                )
            parts[0] = self.frames
        steps = variable.listed(self.downsample or (1,))
        if len(steps) == 1:
            apart = channel_axes(variable) | ({0} if variable.video else set())
            steps = tuple(1 if axis in apart else steps[0] for axis in range(axes))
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


def _dimensions(variable: Variable) -> list[_Dimension]:
    return list(zip(variable.listed(variable.axis_names), variable.shape, strict=True))


def _find_dimension(known: Sequence[_Dimension], name: str) -> _Dimension:
    """The first of that name, or else of that meaning: formats differ in what they call an axis."""

    def meaning(word: object) -> str:
        return _SYNONYMS.get(str(word).lower(), str(word).lower())

    found = [key for key in known if key[0] == name]
    found += (key for key in known if meaning(key[0]) == meaning(name))
    if not found:
        choices = listing(dict.fromkeys(key[0] for key in known), 12)
        raise ArgumentError(f"no axis is named {name}; give --region one of: {choices}")
    return found[0]


def _following(
    variable: Variable, main: Variable, region: Region, shared: Mapping[_Dimension, range]
) -> Region:
    if (variable.shape, variable.axes) == (main.shape, main.axes):
        return region
    axes = zip(variable.axes or [""] * len(variable.shape), variable.shape, strict=True)
    return tuple(shared.get((name, length), range(length)) for name, length in axes)


def _range(part: Span, length: int, step: int, subsampling: int, name: str) -> range:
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
