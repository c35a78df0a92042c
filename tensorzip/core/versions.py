"""The format versions that this release reads. It writes the last of them."""

import zlib
from typing import NamedTuple

from tensorzip.core import limits

MAGIC = b"\x89TZP"


class Version(NamedTuple):
    """All that differs between versions, so that no decoder compares their numbers."""

    number: int
    priors: str
    """The file, beside the kernels, that holds the entropy coder's starting tables."""
    lifted_priors: str
    """The same for bricks that are lifted along their motion, if it has them."""
    grid_tables: str
    """The file of the fixed tables for grids of tiles, if it has them."""
    brick_methods: int
    """How many of the brick methods it has."""
    brick_flags: int
    variable_flags: int
    """How many flag bits a brick has, and a variable in the header."""
    keeps_noise: bool
    """Whether a summary in the trailer has the bias, the noise and the channels."""
    axes: range
    """How many axes a variable may have."""

    @property
    def start(self) -> bytes:
        """The first bytes of a file."""
        return MAGIC + bytes([self.number])

    @property
    def checksum_seed(self) -> int:
        """Checksums cover the version, so that a flipped byte cannot pass for another release."""
        return zlib.crc32(self.start)


VERSIONS = (
    Version(
        1,
        "priors.txt",
        "",
        "",
        brick_methods=4,
        brick_flags=4,
        variable_flags=6,
        keeps_noise=False,
        axes=range(2, 6),
    ),
    Version(
        2,
        "priors.txt",
        "lifted_priors.txt",
        "grid_priors.txt",
        brick_methods=8,
        brick_flags=7,
        variable_flags=10,
        keeps_noise=True,
        axes=limits.AXES,
    ),
)
CURRENT = VERSIONS[-1]
START_BYTES = len(CURRENT.start)
