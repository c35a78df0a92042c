"""Targets for variables that are picked by a name or a shell pattern."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

EXACT = "exact"


class Rule(NamedTuple):
    pattern: str
    option: str
    """The name of an error option, or EXACT."""
    value: float

    def names(self, variable: str, file: str) -> bool:
        """Whether it spells out the variable's name or its file's, rather than a pattern."""
        return self.pattern.lstrip("/") in _names(variable, file)

    def matches(self, variable: str, file: str) -> bool:
        pattern = self.pattern.lstrip("/")
        return self.names(variable, file) or any(
            fnmatchcase(name, pattern) for name in _names(variable, file)
        )


def matching_rules(rules: Iterable[Rule], variable: str, file: str) -> tuple[Rule, ...]:
    """The rules that set a variable's target. Of several for one option, the last counts.

    EXACT outranks all others. Then come the variable's own name, patterns that match that name,
    and last those that match its file.
    """
    found = [rule for rule in rules if rule.matches(variable, file)]
    ranks = (
        [rule for rule in found if rule.option == EXACT],
        [rule for rule in found if variable and rule.names(variable, variable)],
        [rule for rule in found if variable and rule.matches(variable, variable)],
        [rule for rule in found if rule.names(variable, file)],
        found,
    )
    return tuple(next(filter(None, ranks), ()))


def _names(variable: str, file: str) -> tuple[str, ...]:
    """A variable goes by its name with its groups and without them, and by its file's name."""
    return (variable, variable.rpartition("/")[2], file) if variable else (file,)
