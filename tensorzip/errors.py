"""One error class for each cause that a caller would handle differently."""

from collections.abc import Iterable


class TensorzipError(Exception):
    """Base class. A message is one line that gives the cause and, where there is one, the fix."""


class ArgumentError(TensorzipError, ValueError):
    """An argument or option is wrong, or two of them conflict."""


class InputError(TensorzipError):
    """A source cannot be read: unknown kind, cut short or inconsistent."""


class UnsupportedError(InputError):
    """A source shows no damage, but holds nothing that can be compressed. A tree carries it."""


class OutputError(TensorzipError):
    """An output cannot be written where, or in the form that, it was asked for."""


class MissingLibraryError(TensorzipError, ImportError):
    """A feature needs an extra that is not installed."""


class TargetError(TensorzipError):
    """A size or error target cannot be met."""


class LimitError(TensorzipError):
    """The input is past one of the stated limits."""


class NotTzpError(TensorzipError):
    """The bytes are not a .tzp file."""


class NewerVersionError(TensorzipError):
    """The file needs a later release of tensorzip."""


class DamagedError(TensorzipError):
    """The file is cut short, fails a checksum or contradicts itself."""


class BatchError(TensorzipError):
    """Some files of a tree have failed, and the others are done. `errors` has each by its path."""

    def __init__(self, errors: dict[str, Exception]) -> None:
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        causes = (f"{name} ({error})" for name, error in self.errors.items())
        return f"{len(self.errors)} failed: {listing(causes, 3)}"


class TensorzipWarning(UserWarning):
    """A note from the Python API that the command would print, such as a lowered rank."""


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few items, for a message."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")
