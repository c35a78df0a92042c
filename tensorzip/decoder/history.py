"""The line by which a decoded file tells its readers that it was coded with loss."""

from collections.abc import Iterable
from decimal import ROUND_CEILING, Context

from tensorzip.container.reader import Container
from tensorzip.errors import listing

_LOSSLESS = ["--max-error", "0"]
_MOST_VARIABLES = 40
_LONGEST = 4000
_ROUNDING_UP = Context(3, ROUND_CEILING)


def loss_statement(container: Container, indices: Iterable[int], is_preview: bool) -> str:
    """What was asked for and what these variables got, or nothing if they are exact.

    It has no date and no version, so that every decode writes the same bytes.
    """
    settings = container.header.settings
    if container.summaries:
        errors = [_error(container, i) for i in indices if container.summaries[i].max_error]
        if not errors:
            return ""
        outcome = f"largest error: {listing(errors, _MOST_VARIABLES)}"
    elif settings.split()[:2] == _LOSSLESS and "=" not in settings:
        return ""
    else:
        outcome = "salvaged, so its errors are not known"
    outcome = "a preview at lower ranks" if is_preview else outcome
    line = f"tensorzip: lossy compression with {settings or 'the default target'}; {outcome}"
    return "".join(filter(str.isprintable, line[:_LONGEST]))


def _error(container: Container, index: int) -> str:
    variable = container.description.variables[index]
    error = container.summaries[index].max_error * abs(variable.scale)
    bound = float(_ROUNDING_UP.create_decimal(repr(error)))
    return f"{variable.name} {bound:g} {variable.units}".strip()
