"""What the readers of PNG, Netpbm and BMP return."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorzip.core.regions import Shape


class Picture(NamedTuple):
    """A picture whose samples are not read yet."""

    shape: Shape
    """Height and width, and then any colours."""
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    shell: bytes = b""
    """The file without its samples."""
    exact: bool = False
    """A sample that is nearly right would be wrong, as a palette's index is."""
