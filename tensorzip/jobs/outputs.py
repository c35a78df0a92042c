"""Where each input's output goes, settled before any work."""

import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tensorzip.errors import ArgumentError, OutputError
from tensorzip.jobs.inputs import PIPE, Input
from tensorzip.jobs.staging import Stager
from tensorzip.jobs.stamps import Stamp


@dataclass(frozen=True)
class Target:
    path: Path | None
    """None is standard output."""
    is_named: bool = False
    """The user gave the path with -o."""

    @property
    def name(self) -> str:
        return "standard output" if self.path is None else str(self.path)

    @property
    def is_stream(self) -> bool:
        """Pipes and devices such as /dev/null are written to if named, and never replaced."""
        if self.path is None or not self.is_named:
            return self.path is None
        mode = self.path.stat().st_mode if os.path.exists(self.path) else 0
        return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)

    @contextmanager
    def open(
        self,
        stager: Stager,
        stamp: Stamp | None = None,
        approve: Callable[[Path | None], None] = lambda path: None,
        durable: bool = False,
    ) -> Iterator[BinaryIO]:
        """`approve` sees the finished file before it has its name, or None after a stream."""
        if self.path is not None and not self.is_stream:
            with stager.staged(self.path, stamp, durable) as path:
                with open(path, "wb") as file:
                    yield file
                approve(path)
            return
        if self.path is None:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with open(self.path, "wb") as file:
                if file.isatty():
                    raise OutputError(f"{self.path} is a terminal; name a file")
                yield file
        approve(None)


def plan_targets(
    inputs: Sequence[Input], defaults: Sequence[str | None], output: str | None, folder: str | None
) -> list[Target]:
    """`defaults` are the outputs' own names; None for an input that is known to fail."""
    if output is not None and folder is not None:
        raise ArgumentError("-o and --output-dir both say where to write; give only one")
    if len(inputs) > 1 and output is not None:
        raise ArgumentError(
            "-o names the output of one input; use --output-dir for several, "
            "or pass slices as their folder or as a pattern in quotes"
        )
    if output == "":
        raise ArgumentError("-o is empty; give a name")
    if any(each.is_pipe for each in inputs):
        if folder is not None or len(inputs) > 1:
            raise ArgumentError("standard input has no name; give it alone, with -o")
        output = output or PIPE
    if output in (PIPE, "/dev/stdout"):
        if sys.stdout.isatty():
            raise ArgumentError("binary data is not written to a terminal; pipe it, or use -o FILE")
        return [Target(None)]
    if output is not None:
        return [Target(Path(output), is_named=True)]
    paths = [
        (each.folder if folder is None else folder / each.branch) / (name or "")
        for each, name in zip(inputs, defaults, strict=True)
    ]
    _refuse_collisions(
        [(each, path) for each, path, name in zip(inputs, paths, defaults, strict=True) if name]
    )
    return list(map(Target, paths))


def plot_paths(
    inputs: Sequence[Input], stems: Sequence[str], plot: str | None, folder: str | None
) -> Sequence[Path | None]:
    """With several inputs, each plot's name starts with its input's stem."""
    if plot is None:
        if folder is not None:
            raise ArgumentError("--output-dir is where plots go, so it needs --plot")
        return [None] * len(inputs)
    if plot in (PIPE, ""):
        raise ArgumentError("--plot takes a file name, such as report.png")
    path = Path(folder or "", plot)
    if len(inputs) == 1:
        return [path]
    paths = [
        path.parent / (each.branch if folder else "") / f"{stem}.{path.name}"
        for each, stem in zip(inputs, stems, strict=True)
    ]
    _refuse_collisions(list(zip(inputs, paths, strict=True)))
    return paths


def _refuse_collisions(plan: Sequence[tuple[Input, Path]]) -> None:
    writers: dict[str, Input] = {}
    for each, path in plan:
        key = os.path.join(os.path.realpath(path.parent), path.name)
        # These systems ignore letter case in names, by default.
        key = key.casefold() if sys.platform in ("darwin", "win32") else key
        if key in writers:
            raise ArgumentError(
                f"{writers[key].name} and {each.name} would both write {path}; "
                "run one of them alone, with -o"
            )
        writers[key] = each
