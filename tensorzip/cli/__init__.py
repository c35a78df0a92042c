"""The tensorzip command: parsing, batching and printing. Each command is a module of this name."""

import importlib
import os
import sys
from typing import Any, NoReturn

import click

from tensorzip.cli import interrupts, terminal
from tensorzip.errors import ArgumentError

COMMANDS = ("encode", "decode", "stats", "verify", "sweep")
CLOSED_PIPE = 141
"""What a shell reports for a program that SIGPIPE ends."""


class _Commands(click.Group):
    """Imports only the command that runs, and turns the ways it can end into exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{name}"), name)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        if "numpy" not in sys.modules:
            # The threads are ours; those of BLAS would only slow the start.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        terminal.stand_in_for_closed_streams()
        with interrupts.handled(), terminal.quiet_libraries():
            return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            _wrong_usage(ctx, error.format_message())
        except ArgumentError as error:
            _wrong_usage(ctx, str(error))
        except BrokenPipeError:
            terminal.abandon(sys.stdout)
            ctx.exit(CLOSED_PIPE)
        except (click.exceptions.Exit, click.ClickException):
            raise
        except Exception as error:
            interrupts.keep_stopping()
            terminal.say(f"tensorzip: {terminal.explain(error)}")
            ctx.exit(1)


def _wrong_usage(ctx: click.Context, message: str) -> NoReturn:
    command = " ".join(filter(None, ("tensorzip", ctx.invoked_subcommand)))
    terminal.say(f"tensorzip: {message.rstrip('.')} (see {command} --help)")
    ctx.exit(2)


@click.group(
    "tensorzip",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="tensorzip", message="tensorzip %(version)s")
def main() -> None:
    """Compress video and volumes with Tucker decompositions.

    \b
    Examples:
      tensorzip encode scan.nii.gz --psnr 55    # writes scan.tzp
      tensorzip decode scan.tzp                 # writes scan.decoded.nii.gz
      tensorzip stats scan.tzp

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_TENSORZIP_COMPLETE=bash_source tensorzip)"
    """
