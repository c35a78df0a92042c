"""The options of `encode` that set an error, for all variables or for those of certain names."""

from typing import Any

import click

from tensorzip.cli import options


def _by_name(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Any:
    """Each value by its name or pattern, with "" for a bare one. A name may itself hold "="."""
    values = {}
    for text in given:
        name, _, number = text.rpartition("=")
        try:
            values[name] = float(number)
        except ValueError:
            raise click.BadParameter(f"give a number, or NAME=NUMBER, not {text!r}") from None
    return values or None


def _error(flag: str, metavar: str, text: str) -> options.Decorator:
    return click.option(flag, multiple=True, callback=_by_name, metavar=metavar, help=text)


error_options = options.together(
    _error("--noise", "F", "Target: an RMSE of F times the data's own noise.  [default: 0.25]"),
    _error("--psnr", "DB", "Target: at least this PSNR."),
    _error("--rmse", "E", "Target: at most this root-mean-square error."),
    _error("--rel-error", "E", "Target: at most this relative (Frobenius) error."),
    _error("--max-rel-error", "R", "Target: no sample is off by more than R times its magnitude."),
    _error("--max-error", "E", "No sample is off by more; may join an error or --ranks."),
    click.option("--lossless", is_flag=True, help="The same as --max-error 0."),
    click.option("--exact", multiple=True, metavar="NAME", help="Keep these variables exactly."),
)
