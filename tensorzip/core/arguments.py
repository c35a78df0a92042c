"""Checks of single arguments. A message starts with the argument's name and says what it takes."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal, get_args

from tensorzip.errors import ArgumentError

Init = Literal["hosvd", "random", "dct", "constant"]
"""How the factors of an iterative decomposition start."""
INITS: tuple[Init, ...] = get_args(Init)


def is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def checked_integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not (is_whole(value) and least <= value <= most):
        accepted = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise ArgumentError(f"{name} must be a whole number {accepted}, not {value!r}")
    return int(value)


def checked_number(name: str, value: Any, *, may_be_zero: bool) -> float:
    """The number must be finite and not negative."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 <= float(value) < math.inf and (value or may_be_zero)):
        accepted = "of 0 or more" if may_be_zero else "above 0"
        raise ArgumentError(f"{name} must be a finite number {accepted}, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
