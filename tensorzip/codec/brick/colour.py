"""An orthonormal transform of red, green and blue, so that errors keep their size."""

from collections.abc import Sequence

import numpy as np

_ROWS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])


def decorrelated(
    planes: Sequence[np.ndarray], colour: str, inverse: bool = False
) -> list[np.ndarray]:
    """Planes that are not RGB, and alpha, stay as they are."""
    if not colour.startswith("RGB"):
        return list(planes)
    matrix = (_ROWS.T if inverse else _ROWS).astype(planes[0].dtype)
    return [*np.tensordot(matrix, np.stack(planes[:3]), 1), *planes[3:]]
