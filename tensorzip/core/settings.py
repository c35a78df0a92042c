"""What an encode is asked to do, checked once. Fields are named like the command's flags."""

import math
import numbers
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from tensorzip.core.arguments import INITS, check_choice, checked_integer, checked_number, is_whole
from tensorzip.core.rules import EXACT, Rule, matching_rules
from tensorzip.errors import ArgumentError

TARGETS = ("noise", "psnr", "rmse", "rel_error", "max_rel_error", "ratio", "size", "ranks")
ERROR_OPTIONS = ("noise", "psnr", "rmse", "rel_error", "max_rel_error", "max_error")
"""The options that may differ from one variable to the next."""
DEFAULT_NOISE = 0.25
CHOICES = {
    "effort": ("fastest", "fast", "default", "max"),
    "model": ("tucker", "hosvd", "cp"),
    "quantizer": ("auto", "fixed", "log"),
    "init": INITS,
}
_ITERATION = ("init", "max_iter", "tol", "seed")
_NEED_RANKS = (
    "tile",
    "model",
    "blocks",
    "quantizer",
    "core_bits",
    "factor_bits",
    *_ITERATION,
)
_WHOLE_NUMBERS = {
    "size": (1, math.inf),
    "blocks": (1, math.inf),
    "core_bits": (2, 28),
    "factor_bits": (2, 28),
    "max_iter": (1, math.inf),
    "seed": (0, math.inf),
}
_PREFIXES = "kmgt"


@dataclass(frozen=True)
class Settings:
    noise: float | None = None
    """The RMSE, as a share of the data's own noise."""
    psnr: float | None = None
    rmse: float | None = None
    rel_error: float | None = None
    max_rel_error: float | None = None
    ratio: float | None = None
    size: int | None = None
    """A number of bytes. Text such as "2MB" or "1.5 GiB" is taken too."""
    ranks: tuple[int, ...] | None = None
    """One number is taken too."""
    max_error: float | None = None
    fill_value: tuple[float, ...] = ()
    effort: str = "default"
    tile: tuple[int, ...] | None = None
    model: str = "tucker"
    blocks: int = 1
    quantizer: str = "auto"
    core_bits: int | None = None
    factor_bits: int | None = None
    init: str = "hosvd"
    max_iter: int | None = None
    tol: float | None = None
    seed: int = 0
    rules: tuple[Rule, ...] = ()
    """Targets for the variables of certain names. The fields above serve the rest."""

    @classmethod
    def of(cls, lossless: bool = False, exact: Any = (), **options: Any) -> "Settings":
        """Settings from keywords as users give them. None stands for an option's default.

        An error option may map names or patterns of variables to values, with "" for the rest.
        """
        known = [field.name for field in fields(cls) if field.name != "rules"]
        if unknown := sorted(set(options) - set(known)):
            raise ArgumentError(f"{unknown[0]} is not an option; there are {', '.join(known)}")
        rules = [Rule(pattern, EXACT, 0.0) for pattern in _as_tuple(exact or ())]
        for name in ERROR_OPTIONS:
            if isinstance(values := options.get(name), Mapping):
                options[name] = values.get("")
                rules += [Rule(k, name, _converted(name, v)) for k, v in values.items() if k != ""]
        if not all(isinstance(rule.pattern, str) and rule.pattern for rule in rules):
            raise ArgumentError("a variable's name or pattern must be text that is not empty")
        given = {
            name: _converted(name, value) for name, value in options.items() if value is not None
        }
        if lossless and given.setdefault("max_error", 0.0):
            raise ArgumentError("--lossless is --max-error 0, so give only one of them")
        settings = cls(**given, rules=tuple(rules))
        settings._check_together()
        return settings

    @property
    def target(self) -> str | None:
        return next((name for name in TARGETS if getattr(self, name) is not None), None)

    @property
    def targets_size(self) -> bool:
        return self.target in ("ratio", "size")

    @property
    def noise_share(self) -> float | None:
        """The share of the noise that the RMSE may be, unless another target is in force."""
        is_default = self.target is None and self.max_error is None
        return DEFAULT_NOISE if is_default else self.noise

    def for_variable(self, name: str, file_name: str) -> "Settings":
        """The settings of one variable. It keeps only the rules that gave it its target."""
        rules = matching_rules(self.rules, name, file_name)
        if not rules:
            return replace(self, rules=())
        values = {
            "max_error" if rule.option == EXACT else rule.option: rule.value for rule in rules
        }
        chosen = Settings(effort=self.effort, fill_value=self.fill_value, rules=rules, **values)  # type: ignore[arg-type]
        try:
            chosen._check_together()
        except ArgumentError as error:
            raise ArgumentError(f"for {name or file_name}, {error}") from None
        return chosen

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults, apart from the rules."""
        values = {
            field: getattr(self, field.name) for field in fields(self) if field.name != "rules"
        }
        return {field.name: value for field, value in values.items() if value != field.default}

    def __str__(self) -> str:
        """The flags that give these settings."""
        flags = [f"{_flag(name)} {_shown(value)}" for name, value in self.changed().items()]
        return " ".join([*flags, *map(rule_text, self.rules)])

    def _check_together(self) -> None:
        changed = self.changed()
        targets = [_flag(name) for name in TARGETS if name in changed]
        if len(targets) > 1:
            raise ArgumentError(f"{' and '.join(targets)} each set the quality, so give only one")
        if self.max_error is not None and self.targets_size:
            raise ArgumentError(f"--max-error sets a least size, so it cannot go with {targets[0]}")
        if self.max_error and self.target in ("noise", "max_rel_error"):
            raise ArgumentError(f"{targets[0]} sets its own bound, so it takes no --max-error")
        if self.max_error == 0 and targets:
            raise ArgumentError(f"a lossless file has no error, so it cannot go with {targets[0]}")
        for name in changed:
            if name in _NEED_RANKS and not self.ranks:
                raise ArgumentError(f"{_flag(name)} applies to a model, so it needs --ranks")
            if name in _ITERATION and self.model == "hosvd":
                raise ArgumentError(f"--model hosvd does not iterate, so it takes no {_flag(name)}")
            if name.endswith("_bits") and self.quantizer == "auto":
                raise ArgumentError(f"{_flag(name)} needs --quantizer fixed or log")
        if self.model == "hosvd" and self.blocks > 1:
            raise ArgumentError("--blocks needs --model tucker or cp")
        if self.model == "cp" and len(self.ranks or ()) != 1:
            raise ArgumentError("--model cp takes one number for --ranks: how many terms it has")


def rule_text(rule: Rule) -> str:
    value = "" if rule.option == EXACT else f"={_shown(rule.value)}"
    return f"{_flag(rule.option)} {shlex.quote(rule.pattern + value)}"


def parse_size(text: str) -> int:
    """kB, MB, GB and TB are powers of 1000; KiB, MiB, GiB and TiB powers of 1024."""
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d\d?)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not match:
        raise ArgumentError(f"--size must be bytes, or like 500kB, 2MB or 1.5GiB, not {text!r}")
    power = _PREFIXES.index(match[2]) + 1 if match[2] else 0
    return round(float(match[1]) * (1024 if match[3] else 1000) ** power)


def whole_numbers(name: str, value: Any, least: int) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    values = _as_tuple(value)
    if not values or not all(is_whole(each) and each >= least for each in values):
        raise ArgumentError(
            f"{_flag(name)} must be whole numbers of {least} or more, not {value!r}"
        )
    return tuple(map(int, values))


def _converted(name: str, value: Any) -> Any:
    if name in CHOICES:
        check_choice(_flag(name), value, CHOICES[name])
        return value
    if name in ("ranks", "tile"):
        return whole_numbers(name, value, 1 if name == "ranks" else 0)
    if name in _WHOLE_NUMBERS:
        value = parse_size(value) if name == "size" and isinstance(value, str) else value
        return checked_integer(_flag(name), value, *_WHOLE_NUMBERS[name])
    if name == "fill_value":
        values = _as_tuple(value)
        if not all(isinstance(each, numbers.Real) for each in values):
            raise ArgumentError(f"--fill-value must be a number, not {value!r}")
        return tuple(map(float, values))
    may_be_zero = name in ("max_error", "tol", "rmse", "rel_error", "max_rel_error", "noise")
    return checked_number(_flag(name), value, may_be_zero=may_be_zero)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if hasattr(value, "__len__") and not isinstance(value, str) else (value,)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_shown, value))
    return str(value).removesuffix(".0")
