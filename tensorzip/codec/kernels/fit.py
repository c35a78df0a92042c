# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Fitting a Tucker model to each tile."""

import cython
import numpy as np
from cython import cast, p_int, pointer
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.fit import Fit
from cython.cimports.tensorzip.codec.kernels.learn import learn_factors, new_learner
from cython.cimports.tensorzip.codec.kernels.linear import (
    OVERWRITTEN,
    Tile,
    copy_tile,
    dct_all_axes,
    gather_dct,
    packed,
    part_of,
    volume,
    whole_tile,
)
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch

LEAST_FREE_SHARE = cython.declare(cython.const[cython.float], 0.03)
KNEE = cython.declare(cython.const[cython.float], 0.25)
# Steps above 2 overshoot. That helps once, but diverges if it is repeated.
FIRST_RATE = cython.declare(cython.const[cython.float], 3.5)
RATE = cython.declare(cython.const[cython.float], 1.9)


@cython.cfunc
@cython.nogil
def _relax(
    fit: pointer[Fit],
    samples: pointer[cython.floating],
    tile: pointer[Tile],
    values: pointer[cython.floating],
) -> cython.bint:
    """Move the samples that may take other values toward those that make the DCT sparser.

    False if too few may. `values` gets the packed tile, and has room for five.
    """
    spare: pointer[cython.floating] = values + volume(tile)
    own, count = packed(tile), volume(tile)
    lowest: pointer[cython.floating] = spare + 2 * count
    highest: pointer[cython.floating] = spare + 3 * count
    source: pointer[cython.floating] = cast(cython.typeof(values), fit.lowest)
    copy_tile(source, tile, lowest, cython.address(own))
    source = cast(cython.typeof(values), fit.highest)
    copy_tile(source, tile, highest, cython.address(own))
    free: cython.int = 0
    for i in range(count):
        free += lowest[i] < highest[i]
    if free < LEAST_FREE_SHARE * count:
        return False
    copy_tile(samples, tile, values, cython.address(own))
    for turn in range(fit.relaxations):
        rate: cython.floating = KNEE * (RATE if turn else FIRST_RATE)
        memcpy(spare, values, count * cython.sizeof(values[0]))
        pull: pointer[cython.floating] = dct_all_axes(
            spare, cython.address(own), spare + count, True
        )
        for i in range(count):
            # The slope of log(KNEE + z²): small coefficients are pushed to zero, large ones stay.
            pull[i] *= rate / (KNEE + pull[i] * pull[i])
        other: pointer[cython.floating] = spare + count if pull == spare else spare
        pull = dct_all_axes(pull, cython.address(own), other, False)
        for i in range(count):
            values[i] = min(max(values[i] - pull[i], lowest[i]), highest[i])
    return True


@cython.cfunc
@cython.nogil
def _fit(
    fit: pointer[Fit],
    samples: pointer[cython.floating],
    tile: pointer[Tile],
    cores: pointer[cython.floating],
    spare: pointer[cython.floating],
) -> cython.void:
    split: cython.int = fit.tree[0]
    fit.tree += 1
    if split:
        for i in range(2):
            part = part_of(tile, split, i)
            _fit(fit, samples, cython.address(part), cores, spare)
        return
    own, core = packed(tile), cores + fit.done
    if fit.relaxations and _relax(fit, samples, tile, spare):
        gather_dct(spare, cython.address(own), core, spare + volume(tile))
    elif core[0] == OVERWRITTEN or not fit.has_spectra:
        gather_dct(samples, tile, core, spare)
    values, other = core, spare
    learn_factors(
        cython.address(fit.learner),
        cython.address(values),
        cython.address(other),
        cython.address(own),
        cython.address(fit.pool),
    )
    if values != core:
        memcpy(core, values, volume(tile) * cython.sizeof(core[0]))
    fit.done += volume(tile)


def fit_tiles(
    flat: cython.floating[::1],
    shape: tuple,
    tree: bytes,
    fibres_per_column: int,
    relaxations: int = 0,
    leeway: np.ndarray | None = None,
    spectra: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's full core, and its factors, in the tree's order. Samples are in steps.

    `leeway` stacks the lowest and the highest value that each sample may take instead of its own.
    `spectra` are the DCTs that the search left. They become the cores.
    """
    tile = whole_tile(shape)
    count = volume(cython.address(tile))
    scratch = Scratch()
    cores: cython.floating[::1] = np.empty_like(flat) if spectra is None else spectra
    like: pointer[cython.floating] = cython.address(flat[0])
    pool = cast(p_int, scratch.take(4 * tile.axes * count, 4))
    fit = cython.declare(Fit)
    fit.tree, fit.pool, fit.done, fit.relaxations = tree, pool, 0, 0
    fit.has_spectra = spectra is not None
    fit.learner = new_learner(scratch, count, fibres_per_column)
    if leeway is not None:
        bounds: cython.floating[:, ::1] = leeway.reshape(2, count)
        fit.relaxations = relaxations
        fit.lowest, fit.highest = cython.address(bounds[0, 0]), cython.address(bounds[1, 0])
    spare: pointer[cython.floating] = cast(
        cython.typeof(like), scratch.take(5 * count, flat.itemsize)
    )
    with cython.nogil:
        _fit(cython.address(fit), like, cython.address(tile), cython.address(cores[0]), spare)
    factors = cast(cython.p_char, pool)[: 4 * (fit.pool - pool)]
    return np.asarray(cores), np.frombuffer(bytearray(factors), np.intc)
