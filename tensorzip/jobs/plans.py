"""What an encode or a decode will do with each of its inputs, settled before any work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple

from tensorzip.jobs.batch import Job, T
from tensorzip.jobs.inputs import Found
from tensorzip.jobs.outputs import Target


class Places(NamedTuple):
    """What is read and where it goes, as the options of these names say."""

    inputs: Sequence[str]
    output: str | None = None
    output_dir: str | None = None
    force: bool = False
    recursive: bool = False


@dataclass(frozen=True)
class Plan(Generic[T]):
    """Its jobs are to run while the folders of `found` are `mirrored`."""

    found: Found
    targets: Sequence[Target]
    jobs: Sequence[Job[T]]
    notes: Sequence[str]
    conclude: Callable[[], None] = lambda: None
    """A last check, for when no job has failed."""
