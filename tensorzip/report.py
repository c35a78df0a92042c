"""What a .tzp holds and how good it is, in the units and the axis order that users know."""

import math
from dataclasses import dataclass
from typing import Any

from tensorzip.container.reader import Container
from tensorzip.container.trailer import Summary
from tensorzip.dataset import Box, Description, Shape, Variable
from tensorzip.errors import ArgumentError


@dataclass(frozen=True)
class Report:
    description: Description
    summaries: tuple[Summary, ...]
    settings: str
    size: int
    track_bytes: int

    @classmethod
    def of(cls, container: Container) -> "Report":
        summaries, settings = tuple(container.summaries), container.header.settings
        return cls(
            container.description, summaries, settings, container.size, container.track_bytes
        )

    def as_dict(self) -> dict[str, Any]:
        """Values for JSON. Of several variables, the top level shows the one of least PSNR."""
        description, picture = self.description, self.size - self.track_bytes
        pairs = list(zip(description.variables, self.summaries, strict=True))
        variables = [_variable_dict(*pair) for pair in pairs]
        worst = min(
            range(len(pairs)),
            key=lambda i: (
                pairs[i][0].exact,
                variables[i]["psnr"] is None,
                variables[i]["psnr"] or 0,
            ),
            default=None,
        )
        raw = sum(variable.nbytes for variable in description.variables)
        samples = sum(variable.samples for variable in description.variables)
        return {
            **({} if worst is None else variables[worst]),
            "bytes": self.size,
            "track_bytes": self.track_bytes,
            "raw_bytes": raw,
            "ratio": raw / picture,
            "bits_per_sample": 8 * picture / samples if samples else None,
            "source": description.name,
            "source_format": description.format,
            "source_bytes": description.size or None,
            "source_ratio": description.size / self.size or None,
            "settings": self.settings,
            **({"variables": variables} if len(variables) != 1 else {}),
        }


def peak_of(variable: Variable, value_range: float) -> float:
    """What PSNR is relative to."""
    if variable.dtype.kind in "ui" and (variable.bits or variable.dtype.itemsize == 1):
        return 2.0 ** (variable.bits or 8) - 1
    return value_range


def psnr_of(rmse: float, peak: float) -> float | None:
    """None where there is no error, or no range to compare it with."""
    return 20 * (math.log10(peak) - math.log10(rmse)) if 0 < rmse < math.inf and peak else None


def axis_names(variable: Variable) -> tuple[str, ...]:
    """In the order of the ranks."""
    return variable.listed(variable.axes) or tuple(f"axis{n}" for n in range(len(variable.shape)))


def stored_ranks(variable: Variable, ranks: Shape) -> Shape:
    """Ranks as users list them, in stored order and with any colour rank last."""
    axes, planes = len(variable.shape), len(variable.colour)
    if len(ranks) == 1:
        return ranks * axes + ((min(ranks[0], planes),) if planes else ())
    if len(ranks) not in (axes, axes + bool(planes)):
        names = ",".join(axis_names(variable)) + ("[,colour]" if planes else "")
        raise ArgumentError(
            f"--ranks has {len(ranks)} numbers; give one, or one for each of {names}"
        )
    return variable.listed(ranks[:axes]) + (ranks[axes:] or (planes,) if planes else ())


def region_text(variable: Variable, box: Box) -> str:
    """As `decode --region` takes it."""
    region = ",".join(f"{side.start}:{side.stop}" for side in variable.listed(box))
    return f"region {region}" + (f" of {variable.name}" if variable.name else "")


def _variable_dict(variable: Variable, summary: Summary) -> dict[str, Any]:
    axes, scale = len(variable.shape), abs(variable.scale)
    ranks = (
        summary.ranks
        if len(summary.ranks) < axes
        else variable.listed(summary.ranks[:axes]) + summary.ranks[axes:]
    )
    rmse = summary.rmse * scale
    numbers = {
        "mse": rmse * rmse,
        "rmse": rmse,
        "max_error": summary.max_error * scale,
        "peak": summary.peak * scale,
    }
    return {
        "variable": variable.name,
        "axes": list(axis_names(variable)),
        "shape": list(variable.listed(variable.shape)),
        "colour": variable.colour or None,
        "dtype": variable.dtype.name,
        "ranks": list(ranks) or None,
        "psnr": psnr_of(summary.rmse, summary.peak),
        **{name: value if math.isfinite(value) else None for name, value in numbers.items()},
    }
