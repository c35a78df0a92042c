"""The 1,024 bytes that start an MRC file, and the array that they describe."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from mrcfile import constants, utils
from mrcfile.dtypes import HEADER_DTYPE

from tensorzip.core.regions import Shape

SIZE = HEADER_DTYPE.itemsize
BYTES, RGB = 0, 16
"""Two of the modes. The second is IMOD's own."""
_COMPLEX, _PACKED = "its samples are complex", "its samples have 4 bits"
_CARRIED = {3: (_COMPLEX, 32), 4: (_COMPLEX, 64), 101: (_PACKED, 4)}
"""The cause, and the bits of a sample, for each mode that is not compressed."""
_REAL_MODES = (BYTES, 1, 2, 6, 12, RGB)
_LARGEST_MODE = 255
_VERSIONS = range(20140, 21000)
_IMOD_STAMP, _IMOD_AT = 1146047817, 152
SIGNED_BYTES, STANDARD_ORIGIN, _TWO_IN_A_BYTE = 1, 4, 16
"""Some of IMOD's flags."""


@dataclass(frozen=True)
class Header:
    fields: Any
    """A record of mrcfile's, which may be changed."""

    @classmethod
    def parse(cls, content: bytes) -> "Header":
        """The numbers decide the byte order, as the machine stamp is often absent or wrong."""
        if len(content) < SIZE:
            raise ValueError(f"it ends after {len(content)} bytes")
        types = (HEADER_DTYPE.newbyteorder(order) for order in "<>")
        both = (cls(np.frombuffer(bytearray(content[:SIZE]), each).reshape(())) for each in types)
        sound = [each for each in both if each._makes_sense]
        if not sound:
            raise ValueError("its sizes or its mode make no sense")
        return min(sound, key=lambda each: math.prod(each.numbers("nx", "ny", "nz")))

    @classmethod
    def new(cls, dtype: np.dtype) -> "Header":
        header = cls(np.zeros((), HEADER_DTYPE.newbyteorder("<")))
        header.set(("mode", "nversion"), (utils.mode_from_dtype(dtype), 20141))
        header.set(("mapc", "mapr", "maps"), (1, 2, 3))
        header.add_stamps()
        return header

    def numbers(self, *names: str) -> tuple[int, ...]:
        return tuple(int(self.fields[name]) for name in names)

    def set(self, names: tuple[str, ...], values: Any) -> None:
        for name, value in zip(names, values, strict=True):
            self.fields[name] = value

    def unnamed(self, offset: int, kind: str, count: int) -> np.ndarray:
        """Numbers in bytes to which the standard gives no meaning, or another."""
        return np.frombuffer(self.fields.tobytes(), self.order + kind, count, offset)

    def add_stamps(self) -> None:
        self.fields["map"] = constants.MAP_ID
        self.fields["machst"] = utils.machine_stamp_from_byte_order(self.order)

    @property
    def _makes_sense(self) -> bool:
        has_sizes = min(self.numbers("nx", "ny", "nz")) >= 0 and self.data_offset >= SIZE
        return has_sizes and 0 <= self.mode <= _LARGEST_MODE

    @property
    def is_stamped(self) -> bool:
        """Headers from before 2000 hold the origin in place of the stamps and the RMS."""
        return bytes(self.fields["map"])[:3] == constants.MAP_ID[:3]

    @property
    def is_credible(self) -> bool:
        """Whether a file that might be anything should be taken for MRC."""
        has_axes = sorted(self.numbers("mapc", "mapr", "maps")) == [1, 2, 3]
        return self.is_stamped or (has_axes and self.mode in (*_REAL_MODES, *_CARRIED))

    @property
    def order(self) -> str:
        return self.fields["mode"].dtype.str[0]

    @property
    def mode(self) -> int:
        return int(self.fields["mode"])

    @property
    def data_offset(self) -> int:
        return SIZE + int(self.fields["nsymbt"])

    @property
    def imod_flags(self) -> int | None:
        stamp, flags = self.unnamed(_IMOD_AT, "i4", 2).tolist()
        return flags if stamp == _IMOD_STAMP else None

    @property
    def obstacle(self) -> tuple[str, int] | None:
        """Why the samples are not compressed, and the fewest bits that each takes."""
        if self.mode == BYTES and (self.imod_flags or 0) & _TWO_IN_A_BYTE:
            return _PACKED, 8
        if self.mode in _REAL_MODES:
            return None
        return _CARRIED.get(self.mode, (f"its mode {self.mode} is not a standard one", 0))

    @property
    def has_signed_bytes(self) -> bool | None:
        """Programs differed in this until 2014, so older headers tell it by flags or extremes."""
        low, high = float(self.fields["dmin"]), float(self.fields["dmax"])
        if self.imod_flags is not None:
            return bool(self.imod_flags & SIGNED_BYTES)
        if low >= 0 and 127 < high <= 255:
            return False
        is_standard = int(self.fields["nversion"]) in _VERSIONS
        return True if is_standard or -128 <= low < high <= 127 else None

    @property
    def dtype(self) -> np.dtype:
        if self.mode == RGB or (self.mode == BYTES and self.has_signed_bytes is False):
            return np.dtype("u1")
        return utils.dtype_from_mode(self.mode).newbyteorder(self.order)

    @property
    def is_volume_stack(self) -> bool:
        group, sections, depth = self.numbers("ispg", "nz", "mz")
        return utils.spacegroup_is_volume_stack(group) and depth > 0 and sections % depth == 0

    @property
    def shape(self) -> Shape:
        """As mrcfile gives it, unless the sections of a stack of volumes do not add up."""
        is_uneven = utils.spacegroup_is_volume_stack(self.fields["ispg"]) != self.is_volume_stack
        if is_uneven:
            return self.numbers("nz", "ny", "nx")
        return utils.data_shape_from_header(self.fields.view(np.recarray))

    @property
    def axis_order(self) -> list[int]:
        """Which of x, y and z the columns, rows and sections run along, counted from 0."""
        order = [number - 1 for number in self.numbers("mapc", "mapr", "maps")]
        return order if sorted(order) == [0, 1, 2] else [0, 1, 2]
