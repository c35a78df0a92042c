"""Ranks and regions as users write them on the command line."""

import math
from collections.abc import Mapping

from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Box, Shape
from tensorzip.errors import ArgumentError

Span = slice | int
"""A part of one axis. An index keeps its axis, with length 1."""
Spans = tuple[Span, ...] | Mapping[str, Span]
"""A span for each axis in the order that users list, or for some axes by name."""


def parse_span(flag: str, text: str) -> Span:
    try:
        if ":" not in text:
            return int(text)
        start, stop = (int(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise ArgumentError(
            f"a range of {flag} is like 100:164, 100:, : or 40, not {text!r}"
        ) from None
    return slice(start, stop)


def parse_region(text: str) -> Spans:
    parts = [part.rpartition("=") for part in text.split(",")]
    names = [name.strip() for name, _, _ in parts]
    spans = [parse_span("--region", span) for _, _, span in parts]
    if "=" not in text:
        return tuple(spans)
    if not all(names) or len(set(names)) < len(names):
        raise ArgumentError(
            f"--region names each of its axes once, as in time=0:10,lat=40, or none; not {text!r}"
        )
    return dict(zip(names, spans, strict=True))


def as_spans(region: Spans | Span | list[Span]) -> Spans:
    """A region as Python callers give it."""
    if isinstance(region, Mapping):
        return dict(region)
    return tuple(region) if isinstance(region, tuple | list) else (region,)


def parse_window(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise ArgumentError(f"--window is a low and a high value, as in -160:240, not {text!r}")
    return low, high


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
