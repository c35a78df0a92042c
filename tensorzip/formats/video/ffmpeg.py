"""Finding, running and stopping the ffmpeg program."""

import contextlib
import functools
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, Self, cast

from tensorzip.errors import MissingLibraryError

PIPE_BYTES = 1 << 20
MESSAGE_BYTES = 1 << 16
BITEXACT = ("-fflags", "+bitexact")
"""Keeps random identifiers and dates out of an output, so that its bytes repeat."""


@functools.cache
def executable() -> str:
    # imageio_ffmpeg starts the bundled program once only to test it, so look for that first.
    package = importlib.util.find_spec("imageio_ffmpeg")
    if package and package.origin and not os.environ.get("IMAGEIO_FFMPEG_EXE"):
        for bundled in Path(package.origin).parent.glob("binaries/ffmpeg-*"):
            if os.access(bundled, os.X_OK):
                return str(bundled)
    import imageio_ffmpeg

    return imageio_ffmpeg.get_ffmpeg_exe()


def url(path: Path) -> str:
    """A name that ffmpeg takes as a plain file, whatever colons or dashes it holds."""
    return f"file:{path.absolute()}"


class Process:
    """A running ffmpeg. Only its error messages are collected, so that any message counts."""

    def __init__(
        self, arguments: Sequence[str], *, report_in: Path | None = None, level: str = "error"
    ) -> None:
        """With `report_in`, the full log also goes to the file "report" in that folder."""
        environment = {key: value for key, value in os.environ.items() if key != "FFREPORT"}
        environment["AV_LOG_FORCE_NOCOLOR"] = "1"
        if report_in:
            environment["FFREPORT"] = "file=report:level=32"
        self._urls = [word for word in arguments if word.startswith("file:")]
        # A file, unlike a pipe, never fills up and stalls ffmpeg.
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115
        common = ["-nostdin", "-hide_banner", "-nostats", "-y", "-loglevel", level]
        try:
            self._process = subprocess.Popen(
                [executable(), *common, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._messages,
                bufsize=1 << 16,
                cwd=report_in,
                env=environment,
            )
        except (OSError, RuntimeError) as error:
            self._messages.close()
            raise MissingLibraryError(
                "cannot start ffmpeg: reinstall imageio-ffmpeg, or set IMAGEIO_FFMPEG_EXE to "
                "ffmpeg 7 or later"
            ) from error
        self.input = cast(BinaryIO, self._process.stdin)
        self.output = cast(BinaryIO, self._process.stdout)
        _widen(self.input)
        _widen(self.output)

    def finish(self) -> bool:
        """End the input, wait, and tell whether ffmpeg reported success."""
        with contextlib.suppress(BrokenPipeError):
            self.input.close()
        return self._process.wait() == 0

    def messages(self) -> str:
        """The end of what a finished ffmpeg has said."""
        size = self._messages.seek(0, os.SEEK_END)
        self._messages.seek(max(0, size - MESSAGE_BYTES))
        return os.fsdecode(self._messages.read())

    def cause(self) -> str:
        """The first message, as printable text without addresses or file names."""
        text = re.sub(r"\[[^\]\n]* @ \w+\] ", "", self.messages())
        for name in self._urls:
            text = text.replace(name, "the file")
        line = text.strip().partition("\n")[0].rstrip(". \r")
        return "".join(filter(str.isprintable, line))[:160] or "ffmpeg stopped without a message"

    def kill(self) -> None:
        """Stop ffmpeg, which also wakes any thread that waits on one of its pipes."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self.finish()
        self.output.close()
        self._messages.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def succeeds(arguments: Sequence[str]) -> bool:
    """Run ffmpeg from files to files."""
    with Process(arguments) as process:
        return process.finish()


def demuxers() -> set[str]:
    """The names of the file formats that this ffmpeg reads, without its capture devices."""
    with Process(["-demuxers"]) as process:
        return set(re.findall(r"^ D {2,}(\w+)", process.output.read().decode(), re.MULTILINE))


def _widen(pipe: BinaryIO) -> None:
    """A wide pipe takes fewer switches between the two processes."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
