"""The format versions that this release reads. It writes the last of them."""

import zlib
from typing import NamedTuple

MAGIC = b"\x89TZP"


class Version(NamedTuple):
    """All that differs between versions, so that no decoder compares their numbers."""

    number: int
    priors: str
    """The file, beside the kernels, that holds the entropy coder's starting tables."""
    brick_methods: int
    """How many of the brick methods it has."""

    @property
    def start(self) -> bytes:
        """The first bytes of a file."""
        return MAGIC + bytes([self.number])

    @property
    def checksum_seed(self) -> int:
        """Checksums cover the version, so that a flipped byte cannot pass for another release."""
        return zlib.crc32(self.start)


VERSIONS = (Version(1, "priors.txt", brick_methods=4),)
CURRENT = VERSIONS[-1]
START_BYTES = len(CURRENT.start)
