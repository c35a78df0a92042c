"""The fields of an MRC header that say where the samples lie: the cell, its grid and the origin."""

import numpy as np

from tensorzip.core.dataset import Variable
from tensorzip.core.geometry import Geometry
from tensorzip.formats.common.geometry import MILLIMETRES, region_grid
from tensorzip.formats.mrc.header import STANDARD_ORIGIN, Header
from tensorzip.formats.mrc.reader import IMAGE

_STARTS, _INTERVALS = ("nxstart", "nystart", "nzstart"), ("mx", "my", "mz")
_ANGSTROMS_IN_NM = 10
_OLD_ORIGIN_AT = 208
_P1, _VOLUME_STACKS = 1, 400


def geometry(header: Header) -> Geometry | None:
    if not (_voxel(header)[:2] > 0).all():
        return None
    affine = np.eye(4)
    affine[:3] = np.c_[_directions(header), _position(header)] / _ANGSTROMS_IN_NM
    return Geometry.from_affine(affine, "nm")


def place(header: Header, geometry: Geometry | None) -> list[str]:
    """Fill in the cell of a new header, and return notes. With no geometry its size is 0."""
    header.fields["cellb"] = (90, 90, 90)
    if geometry is None:
        return []
    unit = _ANGSTROMS_IN_NM * MILLIMETRES[geometry.unit] / MILLIMETRES["nm"] if geometry.unit else 1
    spacing = np.multiply(geometry.spacing, unit)
    header.fields["cella"] = tuple(spacing * header.numbers(*_INTERVALS))
    if geometry.affine is None:
        return []
    edges = geometry.affine[:3, :3] / geometry.spacing
    cosines = (edges.T @ edges)[[1, 0, 0], [2, 2, 1]]
    angles = np.degrees(np.arccos(np.clip(cosines, -1, 1)))
    if not np.allclose(_edges(angles), edges, atol=1e-5):
        return ["MRC holds no rotation or mirroring, so of the geometry only the spacing is kept"]
    header.fields["cellb"] = tuple(angles)
    header.fields["origin"] = tuple(geometry.affine[:3, 3] * unit)
    return []


def apply_region(header: Header, variable: Variable) -> None:
    """Call this while the header has the sizes of the whole file."""
    spatial = min(3, len(variable.shape)) - (IMAGE in variable.axes)
    order = header.axis_order[:spatial]
    centre, step = np.zeros(3), np.ones(3)
    centre[order], step[order] = (each[:spatial] for each in region_grid(variable))
    _move(header, centre, is_on_grid=(step == 1).all())
    lengths, intervals = _triple(header, "cella"), list(header.numbers(*_INTERVALS))
    group = int(header.fields["ispg"])
    is_crystal = group % _VOLUME_STACKS > _P1 and not header.is_volume_stack
    sides = zip(header.axis_order, variable.full_shape[::-1], variable.shape[::-1], strict=False)
    for axis, before, after in sides:
        if intervals[axis] == before and not is_crystal:  # The cell is the box, and stays that.
            lengths[axis], intervals[axis] = lengths[axis] * step[axis] * after / before, after
        elif intervals[axis] % step[axis] == 0:
            intervals[axis] //= int(step[axis])
        else:
            lengths[axis] *= step[axis]
            group = _P1 if is_crystal else group  # The larger cell lacks the crystal's symmetry.
    header.fields["cella"], header.fields["ispg"] = tuple(lengths), group
    header.set(_INTERVALS, intervals)


def _move(header: Header, centre: np.ndarray, is_on_grid: bool) -> None:
    """Make the first sample lie at the index `centre`, counted along x, y and z."""
    origin, position = _origin(header), _position(header) + _directions(header) @ centre
    header.add_stamps()
    if is_on_grid and not origin.any() and header.imod_flags is None:
        header.set(_STARTS, header.numbers(*_STARTS) + centre[header.axis_order].astype(int))
        header.fields["origin"] = (0, 0, 0)
    else:
        header.set(_STARTS, (0, 0, 0))
        header.fields["origin"] = tuple(position * _origin_sign(header))


def _triple(header: Header, name: str) -> np.ndarray:
    return np.nan_to_num(np.array(header.fields[name].item(), float), posinf=0, neginf=0)


def _voxel(header: Header) -> np.ndarray:
    return _triple(header, "cella") / np.maximum(header.numbers(*_INTERVALS), 1)


def _origin_sign(header: Header) -> int:
    """IMOD states where the origin lies from the first sample, and the standard the reverse."""
    return 1 if header.imod_flags is None or header.imod_flags & STANDARD_ORIGIN else -1


def _origin(header: Header) -> np.ndarray:
    if header.is_stamped:
        return _triple(header, "origin") * _origin_sign(header)
    z, x, y = np.nan_to_num(header.unnamed(_OLD_ORIGIN_AT, "f4", 3), posinf=0, neginf=0)
    return np.array([x, y, z], float)


def _position(header: Header) -> np.ndarray:
    """Where the first sample lies: at the origin if one is stated, and else at its grid index."""
    origin, starts = _origin(header), np.zeros(3)
    starts[header.axis_order] = header.numbers(*_STARTS)
    return origin if origin.any() else _directions(header) @ starts


def _directions(header: Header) -> np.ndarray:
    """The columns are one step along each axis, in ångströms. Images may state no depth."""
    voxel, edges = _voxel(header), _edges(_triple(header, "cellb"))
    voxel = np.where(voxel > 0, voxel, voxel[0] if voxel[0] > 0 else 1.0)
    return voxel * (edges if edges[2, 2] > 0 and np.isfinite(edges).all() else np.eye(3))


def _edges(angles: np.ndarray) -> np.ndarray:
    """Unit vectors along a cell's edges, as columns: the first along x, the second in x and y."""
    alpha, beta, gamma = np.sin(np.radians(90 - angles))  # Cosines that are exactly 0 at 90°.
    height = np.sqrt(1 - gamma**2)
    lean = (alpha - beta * gamma) / height
    return np.array([[1, gamma, beta], [0, height, lean], [0, 0, np.sqrt(1 - beta**2 - lean**2)]])
