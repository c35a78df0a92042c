"""The leading left singular vectors of an unfolding, by whichever route is cheapest and right."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tensorzip.tensor.arrays import Array, beside, cast, namespace, zeros
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.products import fibre_matrix
from tensorzip.tensor.repeats import plane_factor, repeated

LONG_AXIS = 2048
"""No Gram matrix is formed on an axis longer than this, unless its factor is nearly as large."""
SMALL_EIGH = 96
"""Up to this size a full `eigh` costs no more than iterating."""
GRAM_RESOLUTION = 1e-12
"""A float64 Gram matrix loses the vectors whose eigenvalues are below this share of the first."""
ROUGH, EXACT = 1e6, 10.0
"""One Cholesky pass leaves columns off orthonormal by ε times such a condition number squared."""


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
    rows = zeros((0, length), "float64", operand.like)
    for step, fibres in _over_fibres(operand, mode, lambda fibres, _: fibres):
        rows = xp.concat([rows, repeated(fibres, 0, step, length).T])
        if rows.shape[0] > length:
            rows = xp.linalg.qr(rows)[1]
    vectors, values, _ = xp.linalg.svd(rows.T, full_matrices=False)
    if vectors.shape[1] < rank:
        vectors = orthonormal(_widened(vectors, length, rank, vectors))
    return Subspace(vectors[:, :rank], values[: min(rank, values.shape[0])] ** 2)


def _gram(operand: Operand, mode: int) -> Array:
    length = operand.shape[mode]
    sums = _summed(_over_fibres(operand, mode, lambda fibres, _: fibres @ fibres.T))
    return sum(
        repeated(repeated(gram, 0, step, length), 1, step, length) for step, gram in sums.items()
    )


def _times(gram: Array, basis: Array) -> Array:
    return cast(gram @ namespace(gram).astype(basis, gram.dtype, copy=False), "float64")


def _times_gram(operand: Operand, mode: int, basis: Array) -> Array:
    """Multiply `basis` by the Gram matrix, without forming that."""
    bases = {
        s[mode]: cast(plane_factor(basis, s[mode]), operand.precision) for s in operand.plane_steps
    }
    sums = _summed(
        _over_fibres(operand, mode, lambda fibres, step: fibres @ (fibres.T @ bases[step]))
    )
    return sum(repeated(total, 0, step, operand.shape[mode]) for step, total in sums.items())


def _summed(parts: Iterator[tuple[int, Array]]) -> dict[int, Array]:
    sums: dict[int, Array] = {}
    for step, part in parts:
        if step in sums:
            sums[step] += part
        else:
            sums[step] = cast(part, "float64")
    return sums


def _over_fibres(
    operand: Operand, mode: int, function: Callable[[Array, int], Array]
) -> Iterator[tuple[int, Array]]:
    """For each piece's fibres, yield their plane's step along `mode` and `function` of the two."""
    # A piece must be several times larger than its result, or adding those up takes over.
    least = operand.shape[mode] * min(3 * operand.shape[mode], (1 << 22) // operand.shape[mode])
    for _, planes in operand.read():
        for plane, steps in zip(planes, operand.plane_steps, strict=True):

            def run(piece: Array, step: int = steps[mode]) -> tuple[int, Array]:
                return step, function(fibre_matrix(piece, mode), step)

            yield from operand.map_pieces(run, plane, steps, mode, least)
