"""Ranks and regions as users write them on the command line."""

from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Box, Shape
from tensorzip.errors import ArgumentError


def stored_ranks(variable: Variable, ranks: Shape) -> Shape:
    """Ranks as users list them, in stored order and with any colour rank last."""
    axes, planes = len(variable.shape), len(variable.colour)
    if len(ranks) == 1:
        return ranks * axes + ((min(ranks[0], planes),) if planes else ())
    if len(ranks) not in (axes, axes + bool(planes)):
        names = ",".join(variable.axis_names) + ("[,colour]" if planes else "")
        raise ArgumentError(
            f"--ranks has {len(ranks)} numbers; give one, or one for each of {names}"
        )
    return variable.listed(ranks[:axes]) + (ranks[axes:] or (planes,) if planes else ())


def region_text(variable: Variable, box: Box) -> str:
    """A box, in the form that `decode --region` takes."""
    region = ",".join(f"{side.start}:{side.stop}" for side in variable.listed(box))
    return f"region {region}" + (f" of {variable.name}" if variable.name else "")


def listed_ranks(variable: Variable, ranks: Shape) -> Shape:
    """Ranks in stored order, as users list them. One CP rank and a colour rank stay in place."""
    axes = len(variable.shape)
    return ranks if len(ranks) < axes else variable.listed(ranks[:axes]) + ranks[axes:]
