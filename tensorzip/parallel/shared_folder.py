"""A proof that another process has the client's folder at the same path, and may write in it.

The client leaves a file of a random name there. A worker that finds it answers with another, which
the client must find in turn: a copy of the folder, or an overlay on it, passes only the first test.
No name is looked up before it exists, so the caches of a network file system cannot mislead.
"""

import functools
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Proof:
    question: Path

    def answer(self) -> str | None:
        """The name of this process's answer, if it can give one and the client still asks."""
        # To open a file asks its server, whereas its status may come from a cache.
        with suppress(OSError), open(self.question, "rb"):
            return _answer(self.question)
        return None

    def close(self) -> None:
        self.question.unlink(missing_ok=True)

    def accepts(self, answer: str | None) -> bool:
        return answer is not None and self.question.with_name(answer).is_file()


@contextmanager
def asking(folder: Path) -> Iterator[Proof]:
    question = folder.absolute() / f".shared-{secrets.token_hex(16)}"
    question.touch(exist_ok=False)
    try:
        yield Proof(question)
    finally:
        for path in [question, *question.parent.glob(f"{question.name}-*")]:
            path.unlink(missing_ok=True)


@functools.lru_cache(64)
def _answer(question: Path) -> str:
    answer = question.with_name(f"{question.name}-{secrets.token_hex(16)}")
    answer.touch(exist_ok=False)
    return answer.name
