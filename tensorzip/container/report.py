"""What a .tzp holds and how good it is, in the units and the axis order that users know."""

import math
from dataclasses import dataclass
from typing import Any

from tensorzip.container.reader import Container
from tensorzip.container.trailer import Channel, Summary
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
        """Give the values for JSON. The top level shows the worst variable."""
        description, sample_bytes = self.description, self.size - self.track_bytes
        pairs = list(zip(description.variables, self.summaries, strict=True))
        variables = [_variable_dict(*pair) for pair in pairs]
        worst = max(range(len(pairs)), key=lambda i: severity(*pairs[i]), default=None)
        raw = sum(variable.nbytes for variable in description.variables)
        samples = sum(variable.samples for variable in description.variables)
        return {
            **({} if worst is None else variables[worst]),
            "bytes": self.size,
            "track_bytes": self.track_bytes,
            "raw_bytes": raw,
            "ratio": raw / sample_bytes if raw else None,
            "bits_per_sample": 8 * sample_bytes / samples if samples else None,
            "source": "" if description.metadata.get("private_name") else description.name,
            "source_format": description.format,
            "source_bytes": description.size or None,
            "source_ratio": description.size / self.size or None,
            "settings": self.settings,
            **({"variables": variables} if len(variables) != 1 else {}),
        }


def severity(variable: Variable, summary: Summary) -> tuple[float, ...]:
    """Order variables by their error: against their own noise where that is known, else by PSNR."""
    over_noise, psnr = overall(summary).over_noise, psnr_of(summary.rmse, summary.peak)
    return (
        not variable.exact,
        over_noise if over_noise > 0 else 0.0,
        -math.inf if psnr is None else -psnr,
    )


def overall(summary: Summary) -> Channel:
    """The errors of the whole variable. Version 1 did not keep the bias."""
    bias = math.nan if summary.max_error else 0.0
    return next(iter(summary.channels), Channel(summary.rmse, summary.max_error, bias))


def error_dict(variable: Variable, channel: Channel) -> dict[str, float | None]:
    """Errors in the units that users see, with None for what is not known."""
    scale = abs(variable.scale)
    return _finite(
        rmse=channel.rmse * scale,
        max_error=channel.max_error * scale,
        bias=channel.bias * variable.scale + 0.0,
        noise=channel.noise * scale or math.nan,
        error_over_noise=channel.over_noise,
    )


def _variable_dict(variable: Variable, summary: Summary) -> dict[str, Any]:
    rmse, peak = (each * abs(variable.scale) for each in (summary.rmse, summary.peak))
    channels = zip(_channel_names(variable, summary), summary.channels[1:], strict=False)
    return {
        "variable": variable.name,
        "axes": list(variable.axis_names),
        "shape": list(variable.listed(variable.shape)),
        "colour": variable.colour or None,
        "dtype": variable.dtype.name,
        "units": variable.units or None,
        "ranks": list(listed_ranks(variable, summary.ranks)) or None,
        "psnr": psnr_of(summary.rmse, summary.peak),
        **_finite(mse=rmse * rmse, peak=peak),
        **error_dict(variable, overall(summary)),
        "channels": [{"channel": name, **error_dict(variable, each)} for name, each in channels],
    }


def _channel_names(variable: Variable, summary: Summary) -> list[str]:
    axis = summary.channel_axis
    if axis is None or axis >= len(variable.shape):
        return list(variable.colour)
    name = variable.listed(variable.axis_names)[axis]
    return [f"{name} {index}" for index in range(len(summary.channels) - 1)]


def _finite(**numbers: float) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in numbers.items()}
