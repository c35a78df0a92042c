"""Where the samples of an Analyze pair lie, as SPM and nibabel have it."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorzip.core.dataset import Variable
from tensorzip.core.geometry import Geometry
from tensorzip.formats.nifti import space

AFFINE = "affine"
"""The key of the metadata that holds the three rows of the affine from SPM's .mat file."""
_MIRROR = np.diag([-1.0, 1, 1, 1])
_FROM_ONE = np.eye(4) + np.outer([1, 1, 1, 0], [0, 0, 0, 1])
"""MATLAB counts indices from 1."""


def matrix_metadata(content: bytes) -> dict[str, Any]:
    """What a .mat file says. It is read only when encoding, so a decoder parses no MATLAB."""
    from scipy.io import loadmat

    try:
        found = loadmat(io.BytesIO(content), variable_names=("mat", "M"))
        first = np.atleast_3d(found["mat" if "mat" in found else "M"]).astype(float)[:, :, 0]
        affine = (first if "mat" in found else _MIRROR @ first) @ _FROM_ONE
    except Exception:  # It is some other file of that name, which is kept all the same.
        return {}
    return {AFFINE: affine[:3].tolist()} if np.isfinite(affine).all() else {}


def matrix_file(affine: np.ndarray) -> bytes:
    from scipy.io import savemat

    matrix, content = affine @ np.linalg.inv(_FROM_ONE), io.BytesIO()
    savemat(content, {"M": _MIRROR @ matrix, "mat": matrix}, format="4")
    return content.getvalue()


def placed(
    header: Any, metadata: Mapping[str, Any], variable: Variable, used: list[int]
) -> Geometry:
    """Correct the header for a partial decode. Its origin is in whole voxels, unlike the result."""
    sound = header.copy()
    sound["pixdim"][1:4] = [abs(size) or 1 for size in header["pixdim"][1:4]]
    own = sound.get_origin_affine()
    affine = np.r_[metadata[AFFINE], np.eye(4)[3:]] if AFFINE in metadata else own
    if variable.region:
        to_full = space.resize(header, variable, used)
        origin = np.linalg.solve(own @ to_full, [0, 0, 0, 1])[:3] + 1
        header["origin"][:3] = np.clip(np.rint(origin), -(2**15), 2**15 - 1)
        affine = affine @ to_full
    return Geometry.from_affine(affine, "mm")


def state_extremes(header: Any, least: float, greatest: float) -> None:
    """Correct them if they are stated, unless SPM takes the scale from them."""
    has_slope = np.isfinite(header["scl_slope"]) and header["scl_slope"] != 0
    sets_scale = not has_slope and header["cal_max"] != header["cal_min"]
    if header["glmax"] != header["glmin"] and not sets_scale:
        extremes = np.floor(least), np.ceil(greatest)
        header["glmin"], header["glmax"] = np.clip(extremes, -(2**31), 2**31 - 1)
