# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Strided views of arrays, matrix products and the DCT."""

import cython
from cython import bint, cast, pointer
from cython.cimports.cpython.pycapsule import PyCapsule_GetName, PyCapsule_GetPointer
from cython.cimports.libc.math import cos, pi, sqrt
from cython.cimports.libc.stdlib import malloc
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.lanes import (
    LANES,
    Product,
    Vector,
    has_wide_vectors,
    small_product,
)
from cython.cimports.tensorzip.codec.kernels.linear import (
    COSINES,
    DCT_ENTRIES,
    DCT_SLOTS,
    MAX_AXES,
    PLACES,
    SMALL_SIDE,
    SMALL_VECTORS,
    Gemm,
    View,
)

from tensorzip.codec.kernels.gemm import capsules

_gemm = cython.declare(Gemm[2])  # float, double

# The DCTs of all sides lie one after another. Only those in use are filled and paged in.
_dct = cython.declare(cython.p_void[2])
_dct[0], _dct[1] = malloc(4 * DCT_ENTRIES), malloc(8 * DCT_ENTRIES)
if _dct[0] == cython.NULL or _dct[1] == cython.NULL:
    raise MemoryError
_dct_ready = cython.declare(bint[DCT_SLOTS])


def _bind_blas() -> None:
    exported = capsules()
    for index, name in enumerate(("sgemm", "dgemm")):
        capsule = exported[name]
        _gemm[index] = cast(Gemm, PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)))


_bind_blas()


def whole_view(shape: tuple) -> View:
    view = cython.declare(View)
    if not 0 < len(shape) <= MAX_AXES:
        raise ValueError(f"an array has 1 to {MAX_AXES} axes")
    view.axes, view.depth = len(shape), 0
    for axis in range(view.axes):
        view.shape[axis] = shape[axis]
    return packed(cython.address(view))


def volume(view: pointer[View]) -> cython.int:
    count: cython.int = 1
    for axis in range(view.axes):
        count *= view.shape[axis]
    return count


def first_part(side: cython.int, split: cython.int) -> cython.int:
    """Return the length of the first of the two parts into which `split` cuts a side."""
    return min(max((side * (split % PLACES) + PLACES // 2) // PLACES, 1), side - 1)


def part_of(view: pointer[View], split: cython.int, second: bint) -> View:
    part: View = view[0]
    axis = split // PLACES
    first = first_part(view.shape[axis], split)
    part.shape[axis] = view.shape[axis] - first if second else first
    part.offset += first * view.strides[axis] if second else 0
    part.depth += 1
    return part


def packed(view: pointer[View]) -> View:
    """Return a view of the same shape that covers a buffer of its own, in C order."""
    result: View = view[0]
    stride: cython.int = 1
    result.offset = 0
    for axis in range(view.axes - 1, -1, -1):
        result.strides[axis] = stride
        stride *= view.shape[axis]
    return result


def copy_view(
    source: pointer[cython.floating],
    at: pointer[View],
    target: pointer[cython.floating],
    to: pointer[View],
) -> cython.void:
    """Copy the view `at` of `source` to the view `to` of `target`, which sets the shape."""
    _copy_from_axis(source + at.offset, at, target + to.offset, to, 0)


@cython.cfunc
@cython.nogil
def _copy_from_axis(
    source: pointer[cython.floating],
    at: pointer[View],
    target: pointer[cython.floating],
    to: pointer[View],
    axis: cython.int,
) -> cython.void:
    count, read, write = to.shape[axis], at.strides[axis], to.strides[axis]
    if axis == to.axes - 1:
        for i in range(count):
            target[i * write] = source[i * read]
    elif axis == to.axes - 2 and at.strides[axis + 1] == 1 and to.strides[axis + 1] == 1:
        row_bytes = to.shape[axis + 1] * cython.sizeof(source[0])
        for i in range(count):
            memcpy(target + i * write, source + i * read, row_bytes)
    else:
        for i in range(count):
            _copy_from_axis(source + i * read, at, target + i * write, to, axis + 1)


def multiply(
    left: pointer[cython.floating],
    left_transposed: bint,
    right: pointer[cython.floating],
    right_transposed: bint,
    out: pointer[cython.floating],
    rows: cython.int,
    depth: cython.int,
    columns: cython.int,
) -> cython.void:
    """out (rows × columns) = left (rows × depth) · right (depth × columns), all in C order."""
    room = cython.declare(Vector[SMALL_VECTORS])
    is_small: bint = depth <= SMALL_SIDE and (columns <= SMALL_SIDE or not right_transposed)
    if is_small and columns >= LANES and has_wide_vectors():
        # BLAS would spend as long on packing these operands as on multiplying them.
        turned: pointer[cython.floating] = cast(cython.typeof(out), room)
        for j in range(depth if right_transposed else 0):
            for column in range(columns):
                turned[j * columns + column] = right[column * depth + j]
        layout = Product(rows, depth, depth, 1, columns, columns)
        if left_transposed:
            layout.left_row, layout.left_column = 1, rows
        small_product(
            left, turned if right_transposed else right, out, cython.address(layout), columns
        )
        return
    one: cython.floating = 1
    zero: cython.floating = 0
    # On a little-endian machine these read the same to a BLAS with 32-bit or 64-bit integers.
    m: cython.longlong = rows
    k: cython.longlong = depth
    n: cython.longlong = columns
    # BLAS is in Fortran order, so it computes the transpose, with the operands swapped.
    _gemm[cython.floating is cython.double](
        cast(cython.p_char, b"T") if right_transposed else cast(cython.p_char, b"N"),
        cast(cython.p_char, b"T") if left_transposed else cast(cython.p_char, b"N"),
        cython.address(n),
        cython.address(m),
        cython.address(k),
        cython.address(one),
        right,
        cython.address(k) if right_transposed else cython.address(n),
        left,
        cython.address(m) if left_transposed else cython.address(k),
        cython.address(zero),
        out,
        cython.address(n),
    )


def mode_product(
    values: pointer[cython.floating],
    view: pointer[View],
    axis: cython.int,
    matrix: pointer[cython.floating],
    rows: cython.int,
    out: pointer[cython.floating],
) -> cython.void:
    """Multiply each fibre along `axis` of a packed view by `matrix` (rows × side)."""
    side, inner = view.shape[axis], view.strides[axis]
    outer = volume(view) // (side * inner)
    if inner == 1:
        multiply(values, False, matrix, True, out, outer, side, rows)
        return
    for i in range(outer):
        slab = values + i * side * inner
        multiply(matrix, False, slab, False, out + i * rows * inner, rows, side, inner)


def dct_matrix(side: cython.int, like: pointer[cython.floating]) -> pointer[cython.floating]:
    """Return the orthonormal DCT-II in the precision of `like`. Row k is frequency k."""
    precision: cython.int = cython.floating is cython.double
    matrix: pointer[cython.floating] = cast(cython.typeof(like), _dct[precision])
    matrix += (side - 1) * side * (2 * side - 1) // 6
    if not _dct_ready[2 * side + precision]:
        with cython.gil:
            if not _dct_ready[2 * side + precision]:
                _fill_dct(matrix, side)
                _dct_ready[2 * side + precision] = True
    return matrix


@cython.cfunc
@cython.nogil
def _fill_dct(matrix: pointer[cython.floating], side: cython.int) -> cython.void:
    cosines = cython.declare(cython.double[COSINES])
    for i in range(4 * side):
        cosines[i] = cos(pi * i / (2 * side)) * sqrt(2.0 / side)
    for k in range(side):
        angle: cython.int = k
        for x in range(side):
            matrix[k * side + x] = cosines[angle] if k else sqrt(1.0 / side)
            angle += 2 * k - (4 * side if angle + 2 * k >= 4 * side else 0)


def dct_all_axes(
    values: pointer[cython.floating],
    view: pointer[View],
    spare: pointer[cython.floating],
    forward: bint,
) -> pointer[cython.floating]:
    """Transform a packed view. Both buffers are overwritten; the one returned holds the result."""
    count = volume(view)
    for axis in range(view.axes):
        side = view.shape[axis]
        if side > 1:
            # One product transforms the first axis and moves it to the end.
            multiply(
                values, True, dct_matrix(side, values), forward, spare, count // side, side, side
            )
            values, spare = spare, values
    return values


def gather_dct(
    samples: pointer[cython.floating],
    view: pointer[View],
    out: pointer[cython.floating],
    spare: pointer[cython.floating],
) -> cython.void:
    """Write the DCT of a view of `samples` to `out`, packed."""
    own = packed(view)
    # Each product changes buffers, so the copy goes where the last one will end in `out`.
    for axis in range(view.axes):
        if view.shape[axis] > 1:
            out, spare = spare, out
    copy_view(samples, view, out, cython.address(own))
    dct_all_axes(out, cython.address(own), spare, True)
