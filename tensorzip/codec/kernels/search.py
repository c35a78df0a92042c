# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Choosing a brick's tiles: split where it promises most, then prune from the leaves."""

import cython
import numpy as np
from cython import cast, p_float, p_int, p_uchar, pointer
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.fibres import bit_cost, draw_fibres, fibres_cost
from cython.cimports.tensorzip.codec.kernels.learn import learn_factors, new_learner, pool_ints
from cython.cimports.tensorzip.codec.kernels.linear import (
    MAX_DEPTH,
    OVERWRITTEN,
    PLACES,
    View,
    copy_view,
    dct_matrix,
    first_part,
    gather_dct,
    mode_product,
    multiply,
    packed,
    part_of,
    volume,
    whole_view,
)
from cython.cimports.tensorzip.codec.kernels.memory import start_of
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch
from cython.cimports.tensorzip.codec.kernels.search import Choice, Search

from tensorzip.codec.effort import Effort

OFF_CENTRE_BITS = cython.declare(cython.const[cython.float], 3)
TOO_CHEAP_TO_SPLIT = cython.declare(cython.const[cython.float], 1.5)
NEAR_ENOUGH = cython.declare(cython.const[cython.float], 0.7)
LARGE_TILE_BONUS = cython.declare(cython.const[cython.float], 1.01)


@cython.cfunc
@cython.nogil
def _transform_parts(
    columns: p_float, side: cython.int, count: cython.int, split: cython.int, out: p_float
) -> cython.void:
    """Write the DCTs of the two parts of each column of `columns` (side × count) to `out`."""
    first = first_part(side, split)
    rest, skip = side - first, first * count
    multiply(dct_matrix(first, out), False, columns, False, out, first, first, count)
    multiply(dct_matrix(rest, out), False, columns + skip, False, out + skip, rest, rest, count)


@cython.cfunc
@cython.nogil
def _split_cost(search: pointer[Search], split: cython.int) -> cython.float:
    drawn, parts = cython.address(search.learner.drawn), search.part_spectra
    _transform_parts(search.fibre_samples, drawn.side, drawn.count, split, parts)
    place = split % PLACES
    return fibres_cost(drawn, parts) + (0 if place == PLACES // 2 else OFF_CENTRE_BITS)


@cython.cfunc
@cython.nogil
def _best_along(
    search: pointer[Search],
    values: p_float,
    node: pointer[View],
    axis: cython.int,
    bar: cython.float,
) -> Choice:
    """Choose where to split an axis, judged on some fibres. Only a gain near `bar` is refined."""
    drawn, side = cython.address(search.learner.drawn), node.shape[axis]
    draw_fibres(values, node, axis, search.most_fibres, drawn)
    if drawn.count == 0:
        return Choice(0, 0)
    multiply(
        dct_matrix(side, values),
        True,
        drawn.values,
        False,
        search.fibre_samples,
        side,
        side,
        drawn.count,
    )
    whole: cython.float = fibres_cost(drawn, drawn.values)
    best = Choice(axis * PLACES + PLACES // 2, 0)
    best.gain = whole - _split_cost(search, best.split)
    reach: cython.int = PLACES // 4
    while side * reach >= 2 * PLACES:
        centre = best.split
        for sign in range(-1, 2, 2):
            gain: cython.float = whole - _split_cost(search, centre + sign * reach)
            if gain > best.gain:
                best = Choice(centre + sign * reach, gain)
        if best.gain < NEAR_ENOUGH * bar:
            break
        reach //= 2
    return best


@cython.cfunc
@cython.nogil
def _best_split(search: pointer[Search], values: p_float, node: pointer[View]) -> Choice:
    best = Choice(0, 0)
    for axis in range(node.axes):
        if node.shape[axis] >= search.shortest_split:
            choice = _best_along(search, values, node, axis, best.gain)
            if choice.split and (choice.gain > best.gain or not best.split):
                best = choice
    return best


@cython.cfunc
@cython.nogil
def _split_values(
    search: pointer[Search],
    values: p_float,
    spare: p_float,
    node: pointer[View],
    split: cython.int,
    parts: pointer[View],
) -> cython.void:
    """Replace a node's DCT by those of its two parts, one after the other."""
    axis = split // PLACES
    side = node.shape[axis]
    inverse, splitter, dct = search.inverse_dct, search.splitter, dct_matrix(side, values)
    for i in range(side):
        for j in range(side):
            inverse[i * side + j] = dct[j * side + i]
    _transform_parts(inverse, side, side, split, splitter)
    mode_product(values, node, axis, splitter, side, spare)
    for i in range(2):
        part = part_of(node, split, i)
        parts[i] = packed(cython.address(part))
        copy_view(spare, cython.address(part), values, parts + i)
        values += volume(parts)


@cython.cfunc
@cython.nogil
def _learned_cost(search: pointer[Search], values: p_float, node: pointer[View]) -> cython.float:
    core, spare, pool = search.core, search.core_spare, search.pool
    memcpy(core, values, volume(node) * 4)
    learner = cython.address(search.learner)
    bits = learn_factors(
        learner, cython.address(core), cython.address(spare), node, cython.address(pool)
    )
    return bits + bit_cost(core, volume(node))


@cython.cfunc
@cython.nogil
def _grow(
    search: pointer[Search],
    values: p_float,
    spare: p_float,
    node: pointer[View],
    losses: cython.int,
) -> cython.float:
    """Append the best subtree for a packed node's DCT, leave its tiles' DCTs, return its cost."""
    entry = search.length
    search.tree[entry] = 0
    search.length += 1
    count = volume(node)
    plain = bit_cost(values, count)
    cost: cython.float = search.tile_bits + (
        _learned_cost(search, values, node) if search.judge_learned else plain
    )
    if plain < TOO_CHEAP_TO_SPLIT * search.tile_bits or count < search.smallest_split:
        return cost
    choice = _best_split(search, values, node)
    losses = losses + 1 if choice.gain < search.tile_bits else 0
    if not choice.split or losses > search.patience or node.depth == MAX_DEPTH:
        return cost
    parts = cython.declare(View[2])
    _split_values(search, values, spare, node, choice.split, parts)
    start = volume(parts)
    split = _grow(search, values, spare, cython.address(parts[0]), losses)
    split += _grow(search, values + start, spare, cython.address(parts[1]), losses)
    # Learned factors gain more on a large tile than on its halves.
    split *= 1 if search.judge_learned else LARGE_TILE_BONUS
    if split >= cost:
        search.length, values[0] = entry + 1, OVERWRITTEN
        return cost
    search.tree[entry] = choice.split
    return split


@cython.cfunc
@cython.nogil
def _halve_and_grow(
    search: pointer[Search], samples: p_float, node: pointer[View], spectra: p_float
) -> cython.void:
    """Halve sides that are too long, the longest first, then search."""
    longest: cython.int = -1
    for axis in range(node.axes):
        side = node.shape[axis]
        if side > search.largest[axis] and (longest < 0 or side > node.shape[longest]):
            longest = axis
    if longest >= 0:
        search.tree[search.length] = longest * PLACES + PLACES // 2
        search.length += 1
        for i in range(2):
            part = part_of(node, longest * PLACES + PLACES // 2, i)
            _halve_and_grow(search, samples, cython.address(part), spectra)
            spectra += volume(cython.address(part))
    elif search.most_fibres:
        own = packed(node)
        gather_dct(samples, node, spectra, search.spare)
        _grow(search, spectra, search.spare, cython.address(own), 0)
    else:
        search.tree[search.length], spectra[0] = 0, OVERWRITTEN
        search.length += 1


def choose_tiles(samples: np.ndarray, largest: tuple, effort: Effort) -> tuple[bytes, np.ndarray]:
    """Return the tree in pre-order (0 for a tile, or else a split), and the tiles' DCTs.

        tree:     | split | 0      | split | 0      | 0      |
        spectra:          | tile 0 |       | tile 1 | tile 2 |   packed, with no gaps

    `samples` is float32, in steps. A DCT that is not at hand starts with OVERWRITTEN.
    """
    spectra = np.empty(samples.size, np.float32)
    flat: cython.float[::1] = samples.reshape(-1)
    brick = whole_view(samples.shape)
    count = volume(cython.address(brick))
    scratch = Scratch()
    search = cython.declare(Search)
    search.tree = cast(p_uchar, scratch.take(2 * count, 1))
    search.length, search.judge_learned, search.patience = 0, effort.judge_learned, effort.patience
    search.most_fibres, search.smallest_split = effort.search_fibres, effort.smallest_split
    search.shortest_split, search.tile_bits = effort.shortest_split, effort.tile_bits
    for axis in range(brick.axes):
        search.largest[axis] = largest[axis]
    search.learner = new_learner(scratch, count, effort.fibres_per_column)
    search.core = cast(p_float, scratch.take(count, 4))
    search.core_spare = cast(p_float, scratch.take(count, 4))
    search.pool = cast(p_int, scratch.take(pool_ints(cython.address(brick)), 4))
    search.spare = cast(p_float, scratch.take(count, 4))
    # Splits are never tried while factors are learned, so the two share their buffers:
    #
    #     learning   | core          | learner.weighted | learner.matrix | learner.gram |
    #     splitting  | fibre_samples | part_spectra     | inverse_dct    | splitter     |
    search.fibre_samples, search.part_spectra = search.core, search.learner.weighted
    search.inverse_dct, search.splitter = cast(p_float, search.learner.matrix), search.learner.gram
    first, out = cython.address(flat[0]), cast(p_float, start_of(spectra))
    with cython.nogil:
        _halve_and_grow(cython.address(search), first, cython.address(brick), out)
    return search.tree[: search.length], spectra
