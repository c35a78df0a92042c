"""Arguments and options that several commands share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import click

from tensorzip.formats.common.options import ReadOptions

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(readable=False, allow_dash=True)
"""A path is not checked, as a file that cannot be read is one failure of a batch, not misuse."""


class _Numbers(click.ParamType):
    name = "N,N,N"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        try:
            return tuple(map(int, value.lower().replace("x", ",").split(",")))
        except ValueError:
            self.fail(f"give whole numbers with commas, as in 40,40,15, not {value!r}")


NUMBERS = _Numbers()


def together(*decorators: Decorator) -> Decorator:
    """One decorator for several options, which --help lists in this order."""
    return lambda command: functools.reduce(lambda f, add: add(f), decorators[::-1], command)


inputs = click.argument("inputs", nargs=-1, required=True, type=PATH)
output_dir = click.option(
    "--output-dir", type=PATH, metavar="FOLDER", help="Write here.  [default: beside the input]"
)
force = click.option("-f", "--force", is_flag=True, help="Replace outputs that exist.")
outputs = together(
    click.option(
        "-o", "--output", type=PATH, help="The output of one input; - is standard output."
    ),
    output_dir,
    force,
)
recursive = click.option(
    "-r", "--recursive", is_flag=True, help="Walk folders, and mirror them in any --output-dir."
)
threads = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="[default: every usable core]"
)
quiet = click.option("-q", "--quiet", is_flag=True, help="No bar, notes or summary; only errors.")
batch = together(recursive, threads, quiet)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a file.")

_reading = together(
    click.option(
        "--variable",
        "variables",
        multiple=True,
        metavar="NAME",
        help="An array of a file that holds several; may be repeated.",
    ),
    click.option("--dims", type=NUMBERS, metavar="X,Y,Z", help="Raw: sizes, fastest axis first."),
    click.option("--shape", type=NUMBERS, metavar="Z,Y,X", help="Raw: sizes in NumPy's order."),
    click.option("--dtype", metavar="TYPE", help="Raw: uint8, int16, float32 and so on."),
    click.option("--endian", type=click.Choice(["little", "big"]), help="Raw.  [default: little]"),
    click.option("--offset", type=click.IntRange(min=0), metavar="BYTES", help="Raw: its header."),
    click.option(
        "--allow-outside",
        "outside",
        is_flag=True,
        help="Read files that an input points to outside its own folder.",
    ),
)


def reading(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that say how to read a source, given to the command as `read: ReadOptions`."""

    @functools.wraps(command)
    def with_read_options(**options: Any) -> Any:
        given = {f.name: options.pop(f.name, None) for f in dataclasses.fields(ReadOptions)}
        read = ReadOptions(**{name: value for name, value in given.items() if value is not None})
        return command(read=read, **options)

    return _reading(with_read_options)
