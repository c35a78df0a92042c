"""Tasks that write their own boxes of an output where they can, and send them back where not."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from tensorzip.core.dataset import BoxWriter, SharedWriter
from tensorzip.core.regions import Box
from tensorzip.errors import OutputError
from tensorzip.parallel.shared_folder import Proof

T = TypeVar("T")


@dataclass
class Delivery:
    """What a task's writes leave for the client to do."""

    answers: set[str] = field(default_factory=set)
    """The client must find these, or the writes went to another folder."""
    rests: list[Any] = field(default_factory=list)
    """What `write_apart` gave for each box that the worker wrote."""
    unwritten: list[tuple[Box, np.ndarray]] = field(default_factory=list)

    def finish(self, writer: SharedWriter, proof: Proof) -> None:
        if not all(map(proof.accepts, self.answers)):
            raise OutputError(
                "a worker that has joined writes to a folder of its own at the output's path; "
                "share that folder with it, or stop it"
            )
        for rest in self.rests:
            writer.finish(rest)
        for box, values in self.unwritten:
            writer[box] = values


@dataclass(frozen=True)
class _WorkersEnd:
    writer: SharedWriter
    proof: Proof
    delivery: Delivery

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        if answer := self.proof.answer():
            self.delivery.answers.add(answer)
            self.delivery.rests.append(self.writer.write_apart(box, values))
        else:
            self.delivery.unwritten.append((box, values))


def run_writing(
    function: Callable[[Any, BoxWriter], T], writer: SharedWriter, proof: Proof, task: Any
) -> tuple[T, Delivery]:
    delivery = Delivery()
    return function(task, _WorkersEnd(writer, proof, delivery)), delivery


def answer(writer: bytes, proof: Proof) -> str | None:
    """A worker that cannot load the pickled `writer`, for want of a library, gives no answer."""
    try:
        pickle.loads(writer)
    except ImportError:
        return None
    return proof.answer()
