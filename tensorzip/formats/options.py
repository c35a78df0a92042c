"""What a user may tell a reader or a writer."""

from dataclasses import dataclass

from tensorzip.core.regions import Shape


@dataclass(frozen=True)
class ReadOptions:
    dims: Shape | None = None
    """A raw file's sizes, fastest axis first."""
    shape: Shape | None = None
    """A raw file's sizes, slowest axis first."""
    dtype: str | None = None
    endian: str = "little"
    offset: int = 0
    variable: str | None = None
    """The one variable to take from a file that holds several."""
    audio: bool = True


@dataclass(frozen=True)
class WriteOptions:
    crf: int | None = None
    """Write a small lossy video for ordinary players instead of the exact samples."""
