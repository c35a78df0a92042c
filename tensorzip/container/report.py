"""What a .tzp holds and how good it is, in the units and the axis order that users know."""

import math
from dataclasses import dataclass
from typing import Any

from tensorzip.container.reader import Container
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Description, Variable
from tensorzip.core.metrics import psnr_of
from tensorzip.core.notation import listed_ranks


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
        """Give the values for JSON. The top level shows the variable with the least PSNR."""
        description, sample_bytes = self.description, self.size - self.track_bytes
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
            "ratio": raw / sample_bytes,
            "bits_per_sample": 8 * sample_bytes / samples if samples else None,
            "source": description.name,
            "source_format": description.format,
            "source_bytes": description.size or None,
            "source_ratio": description.size / self.size or None,
            "settings": self.settings,
            **({"variables": variables} if len(variables) != 1 else {}),
        }


def _variable_dict(variable: Variable, summary: Summary) -> dict[str, Any]:
    scale, ranks = abs(variable.scale), listed_ranks(variable, summary.ranks)
    rmse = summary.rmse * scale
    numbers = {
        "mse": rmse * rmse,
        "rmse": rmse,
        "max_error": summary.max_error * scale,
        "peak": summary.peak * scale,
    }
    return {
        "variable": variable.name,
        "axes": list(variable.axis_names),
        "shape": list(variable.listed(variable.shape)),
        "colour": variable.colour or None,
        "dtype": variable.dtype.name,
        "ranks": list(ranks) or None,
        "psnr": psnr_of(summary.rmse, summary.peak),
        **{name: value if math.isfinite(value) else None for name, value in numbers.items()},
    }
