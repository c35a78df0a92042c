"""What a user may tell a reader or a writer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tensorzip.core.regions import Shape
from tensorzip.errors import ArgumentError

MOST_CRF = 51


@dataclass(frozen=True)
class ReadOptions:
    dims: Shape | None = None
    """A raw file's sizes, fastest axis first."""
    shape: Shape | None = None
    """A raw file's sizes, slowest axis first."""
    dtype: str | None = None
    endian: str = "little"
    offset: int = 0
    variables: tuple[str, ...] = ()
    """The arrays to take as data from a file that holds several; nothing lets the reader choose."""
    as_data: tuple[str, ...] = ()
    """Arrays that are data too, whatever their kind. A file need not hold them."""
    audio: bool = True
    keep_spelling: bool = False
    """Samples that are text keep their spelling too. That is only for when none will change."""
    slices_only: bool = False
    """A folder stands for its slices alone, as in a tree, where the rest has its own archives."""
    outside: bool = False
    """Files that the input points to may lie outside its folder."""

    def __post_init__(self) -> None:
        if self.dims and self.shape:
            raise ArgumentError("--dims and --shape say the same in opposite orders; give one")


@dataclass(frozen=True)
class WriteOptions:
    crf: int | None = None
    """Write a small lossy video for ordinary players instead of the exact samples."""
    window: tuple[float, float] | None = None
    """The values that become black and white in an 8-bit picture."""
    map: Callable[..., Iterator[Any]] = map
    """Like the built-in one. It may run a few calls at once, for files that are slow to pack."""
