"""The leading left singular vectors of an unfolding, by whichever route is cheapest and right."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tensorzip.tensor.arrays import Array, beside, cast, namespace
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.products import fibre_matrix
from tensorzip.tensor.repeats import plane_factor, repeated
from tensorzip.tensor.slabs import Planes

LONG_AXIS = 2048
"""No Gram matrix is formed on an axis longer than this, unless its factor is nearly as large."""
SMALL_EIGH = 96
"""Up to this size a full `eigh` costs no more than iterating."""
GRAM_RESOLUTION = 1e-12
"""A float64 Gram matrix loses the vectors whose eigenvalues are below this share of the first."""
ROUGH, EXACT = 1e6, 10.0
"""One Cholesky pass leaves columns off orthonormal by ε times such a condition number squared."""

Parts = dict[int, Array]
"""Planes that have the same step along a mode share one entry, with that step as its key."""


class Subspace(NamedTuple):
    vectors: Array
    """The columns are orthonormal and float64, the strongest first."""
    energies: Array
    """The energies are the squared singular values."""


def leading_singular_vectors(
    operand: Operand, mode: int, rank: int, iterations: int, start: Array | None = None
) -> Subspace:
    """Return the `rank` leading left singular vectors of the unfolding along `mode`.

    On a large axis they come from `iterations` subspace iterations, and hold at least as
    much energy as `start` does. Mode 0 needs an operand in one slab.
    """
    length = operand.shape[mode]
    columns = math.prod(operand.shape) // length
    width = rank + max(8, rank // 4)
    direct = max(SMALL_EIGH, 2 * width)
    if columns < length and columns <= direct:
        found = _from_short_side(fibre_matrix(operand.to_array(), mode), rank)
    elif length <= direct:
        found = _eigenvectors(_gram(operand, mode), rank)
    else:
        # Per fibre, a Gram matrix takes length² operations and an iteration 4 × length × width.
        if length <= LONG_AXIS and (length < 4 * width * (iterations + 1) or not operand.one_slab):
            times_gram = functools.partial(_times, cast(_gram(operand, mode), operand.precision))
        else:
            times_gram = functools.partial(_times_gram, operand, mode)
        found = _iterate(times_gram, _widened(start, length, width, operand.like), rank, iterations)
    fine = operand.precision == "float64" and min(length, columns) <= LONG_AXIS
    if fine and found.energies[-1] < GRAM_RESOLUTION * found.energies[0]:
        found = _by_svd(operand, mode, rank)
    # An eigenvector's sign is arbitrary; fixing it lets results be compared.
    xp = namespace(found.vectors)
    flipped = xp.sum(found.vectors, axis=0) < 0
    return Subspace(xp.where(flipped, -found.vectors, found.vectors), found.energies)


def orthonormal(columns: Array) -> Array:
    """Return orthonormal columns that span `columns`, completed where those are dependent."""
    return namespace(columns).linalg.qr(columns)[0]


def _by_cholesky(columns: Array, condition: float) -> Array:
    """Orthonormalise faster than QR does, in passes until one starts within `condition`."""
    xp, gram = namespace(columns), columns.T @ columns
    try:
        with np.errstate(all="ignore"):
            inverse = xp.linalg.inv(xp.linalg.cholesky(gram).T)
            # The lengths of the columns do not matter to Cholesky, only their angles.
            found = float(xp.max(xp.abs(inverse) * xp.sqrt(xp.linalg.diagonal(gram))[:, None]))
    except np.linalg.LinAlgError:
        found = math.inf
    if not found <= ROUGH:
        return orthonormal(columns)
    return columns @ inverse if found <= condition else _by_cholesky(columns @ inverse, condition)


def _eigenvectors(gram: Array, rank: int) -> Subspace:
    xp = namespace(gram)
    values, vectors = xp.linalg.eigh(gram)
    return Subspace(xp.flip(vectors, axis=1)[:, :rank], xp.flip(values)[:rank])


def _from_short_side(matrix: Array, rank: int) -> Subspace:
    matrix = cast(matrix, "float64")
    right = _eigenvectors(matrix.T @ matrix, min(rank, matrix.shape[1]))
    left = _widened(matrix @ right.vectors, matrix.shape[0], rank, matrix)
    return Subspace(orthonormal(left), right.energies)


def _iterate(
    times_gram: Callable[[Array], Array], basis: Array, rank: int, iterations: int
) -> Subspace:
    for done in range(1, iterations + 1):
        basis = _by_cholesky(times_gram(basis), EXACT if done == iterations else ROUGH)
    inside = _eigenvectors(basis.T @ times_gram(basis), rank)
    return Subspace(basis @ inside.vectors, inside.energies)


def _widened(start: Array | None, length: int, width: int, like: Array) -> Array:
    """Add random columns to `start`. They speed the iteration up and find what `start` lacks."""
    missing = width - (0 if start is None else start.shape[1])
    extra = beside(np.random.default_rng(0).random((length, missing)) - 0.5, like)
    return extra if start is None else namespace(like).concat([start, extra], axis=1)


def _by_svd(operand: Operand, mode: int, rank: int) -> Subspace:
    """Take the SVD of a matrix that has the unfolding's left singular vectors, kept small by QR."""
    xp, length = namespace(operand.like), operand.shape[mode]
    groups = operand.over_groups(
        functools.partial(_triangle_of_slab, mode), _triangle_of_group, lambda _: 2 * length**2
    )
    rows = _triangle(groups)
    vectors, values, _ = xp.linalg.svd(rows.T, full_matrices=False)
    if vectors.shape[1] < rank:
        vectors = orthonormal(_widened(vectors, length, rank, vectors))
    return Subspace(vectors[:, :rank], values[: min(rank, values.shape[0])] ** 2)


def _triangle_of_slab(mode: int, operand: Operand, rows: slice, slab: Planes) -> Array:
    length = operand.shape[mode]
    pieces = _over_fibres(operand, slab, mode, lambda fibres, _: fibres, length)
    return _triangle(repeated(fibres, 0, step, length).T for step, fibres in pieces)


def _triangle_of_group(operand: Operand, group: list[tuple[slice, Array]]) -> Array:
    return _triangle(triangle for _, triangle in group)


def _triangle(matrices: Iterable[Array]) -> Array:
    """Stack the matrices, and keep no more rows than columns by taking the R of a QR."""
    rows = None
    for matrix in matrices:
        xp = namespace(matrix)
        rows = matrix if rows is None else xp.concat([rows, matrix])
        if rows.shape[0] > rows.shape[1]:
            rows = xp.linalg.qr(rows)[1]
    return rows


def _gram(operand: Operand, mode: int) -> Array:
    length = operand.shape[mode]
    sums = _sum_over_fibres(operand, mode, _gram_of, length)
    return sum(
        repeated(repeated(gram, 0, step, length), 1, step, length) for step, gram in sums.items()
    )


def _gram_of(fibres: Array, step: int) -> Array:
    return fibres @ fibres.T


def _times(gram: Array, basis: Array) -> Array:
    return cast(gram @ namespace(gram).astype(basis, gram.dtype, copy=False), "float64")


def _times_gram(operand: Operand, mode: int, basis: Array) -> Array:
    """Multiply `basis` by the Gram matrix, without forming that."""
    bases = {
        s[mode]: cast(plane_factor(basis, s[mode]), operand.precision) for s in operand.plane_steps
    }
    function = functools.partial(_times_gram_of, bases)
    sums = _sum_over_fibres(operand, mode, function, basis.shape[1])
    return sum(repeated(total, 0, step, operand.shape[mode]) for step, total in sums.items())


def _times_gram_of(bases: Parts, fibres: Array, step: int) -> Array:
    return fibres @ (fibres.T @ bases[step])


def _sum_over_fibres(
    operand: Operand, mode: int, function: Callable[[Array, int], Array], width: int
) -> Parts:
    """Sum `function`, which gives `width` columns, of each piece's fibres and their step."""
    groups = operand.over_groups(
        functools.partial(_sum_of_slab, mode, function, width),
        _sum_of_group,
        lambda _: 2 * operand.shape[mode] * width,
    )
    sums = _summed(part for group in groups for part in group.items())
    return {step: cast(total, "float64") for step, total in sums.items()}


def _sum_of_slab(
    mode: int,
    function: Callable[[Array, int], Array],
    width: int,
    operand: Operand,
    rows: slice,
    slab: Planes,
) -> Parts:
    return _summed(_over_fibres(operand, slab, mode, function, width))


def _sum_of_group(operand: Operand, group: list[tuple[slice, Parts]]) -> Parts:
    return _summed(part for _, sums in group for part in sums.items())


def _summed(parts: Iterable[tuple[int, Array]]) -> Parts:
    """Add in float64. No part is changed, as a cluster may need it for a second attempt."""
    sums: Parts = {}
    owned = set()
    for step, part in parts:
        if step not in sums:
            sums[step] = part
            continue
        if step not in owned:
            xp = namespace(part)
            sums[step] = xp.astype(sums[step], xp.float64)
            owned.add(step)
        sums[step] += part
    return sums


def _over_fibres(
    operand: Operand, slab: Planes, mode: int, function: Callable[[Array, int], Array], width: int
) -> Iterator[tuple[int, Array]]:
    """For each piece's fibres, yield their plane's step along `mode` and `function` of the two."""
    # A piece must be several times larger than its result, or adding those up takes over.
    length = operand.shape[mode]
    least = min(length * min(3 * length, 8 * width), 1 << 22)
    for plane, steps in zip(slab, operand.plane_steps, strict=True):

        def run(piece: Array, step: int = steps[mode]) -> tuple[int, Array]:
            return step, function(fibre_matrix(piece, mode), step)

        yield from operand.map_pieces(run, plane, steps, mode, least)
