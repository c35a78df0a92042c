# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Fitting a Tucker model to each tile."""

import cython
import numpy as np
from cython import cast, p_int, pointer
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.fit import Fit
from cython.cimports.tensorzip.codec.kernels.learn import learn_factors, new_learner, pool_ints
from cython.cimports.tensorzip.codec.kernels.linear import (
    OVERWRITTEN,
    View,
    copy_view,
    dct_all_axes,
    gather_dct,
    packed,
    part_of,
    volume,
    whole_view,
)
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch

LEAST_FREE_SHARE = cython.declare(cython.const[cython.float], 0.03)
KNEE = cython.declare(cython.const[cython.float], 0.25)
# Rates above 2 overshoot. That helps once, but diverges if it is repeated.
FIRST_RATE = cython.declare(cython.const[cython.float], 3.5)
RATE = cython.declare(cython.const[cython.float], 1.9)
WORK_PARTS = cython.declare(cython.const[cython.int], 5)


@cython.cfunc
@cython.nogil
def _relax(
    fit: pointer[Fit],
    samples: pointer[cython.floating],
    tile: pointer[View],
    work: pointer[cython.floating],
) -> cython.bint:
    """Move the samples that may take other values toward those that make the DCT sparser.

    Return False if too few may. `work` has WORK_PARTS parts, each the size of the packed tile:

        | values: the result | spectrum | spare | lowest | highest |
    """
    own, count = packed(tile), volume(tile)
    values: pointer[cython.floating] = work
    spectrum: pointer[cython.floating] = values + count
    spare: pointer[cython.floating] = spectrum + count
    lowest: pointer[cython.floating] = spare + count
    highest: pointer[cython.floating] = lowest + count
    source: pointer[cython.floating] = cast(cython.typeof(values), fit.lowest)
    copy_view(source, tile, lowest, cython.address(own))
    source = cast(cython.typeof(values), fit.highest)
    copy_view(source, tile, highest, cython.address(own))
    free: cython.int = 0
    for i in range(count):
        free += lowest[i] < highest[i]
    if free < LEAST_FREE_SHARE * count:
        return False
    copy_view(samples, tile, values, cython.address(own))
    for sweep in range(fit.relaxations):
        rate: cython.floating = KNEE * (RATE if sweep else FIRST_RATE)
        memcpy(spectrum, values, count * cython.sizeof(values[0]))
        pull: pointer[cython.floating] = dct_all_axes(spectrum, cython.address(own), spare, True)
        for i in range(count):
            # The slope of log(KNEE + z²): small coefficients are pushed to zero, large ones stay.
            pull[i] *= rate / (KNEE + pull[i] * pull[i])
        other: pointer[cython.floating] = spare if pull == spectrum else spectrum
        pull = dct_all_axes(pull, cython.address(own), other, False)
        for i in range(count):
            values[i] = min(max(values[i] - pull[i], lowest[i]), highest[i])
    return True


@cython.cfunc
@cython.nogil
def _fit_tile(
    fit: pointer[Fit],
    samples: pointer[cython.floating],
    tile: pointer[View],
    core: pointer[cython.floating],
    work: pointer[cython.floating],
) -> cython.void:
    own = packed(tile)
    if fit.relaxations and _relax(fit, samples, tile, work):
        relaxed, spare = work, work + volume(tile)
        gather_dct(relaxed, cython.address(own), core, spare)
    elif core[0] == OVERWRITTEN or not fit.has_spectra:
        gather_dct(samples, tile, core, work)
    values, other = core, work
    learn_factors(
        cython.address(fit.learner),
        cython.address(values),
        cython.address(other),
        cython.address(own),
        cython.address(fit.pool),
    )
    if values != core:
        memcpy(core, values, volume(tile) * cython.sizeof(core[0]))


@cython.cfunc
@cython.nogil
def _fit_node(
    fit: pointer[Fit],
    samples: pointer[cython.floating],
    node: pointer[View],
    cores: pointer[cython.floating],
    work: pointer[cython.floating],
) -> cython.void:
    split: cython.int = fit.tree[0]
    fit.tree += 1
    if not split:
        _fit_tile(fit, samples, node, cores + fit.done, work)
        fit.done += volume(node)
        return
    for i in range(2):
        part = part_of(node, split, i)
        _fit_node(fit, samples, cython.address(part), cores, work)


def fit_tiles(
    flat: cython.floating[::1],
    shape: tuple,
    tree: bytes,
    fibres_per_column: int,
    relaxations: int = 0,
    leeway: np.ndarray | None = None,
    spectra: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each tile's full core and its factors, in the tree's order. Samples are in steps.

    `leeway` stacks the lowest and the highest value that each sample may take instead of its own.
    `spectra` are the DCTs that the search left. They become the cores.
    """
    brick = whole_view(shape)
    count = volume(cython.address(brick))
    scratch = Scratch()
    cores: cython.floating[::1] = (
        np.empty((count,), flat.base.dtype) if spectra is None else spectra
    )
    like: pointer[cython.floating] = cython.address(flat[0])
    pool = cast(p_int, scratch.take(pool_ints(cython.address(brick)), 4))
    fit = cython.declare(Fit)
    fit.tree, fit.pool, fit.done, fit.relaxations = tree, pool, 0, 0
    fit.has_spectra = spectra is not None
    fit.learner = new_learner(scratch, count, fibres_per_column)
    if leeway is not None:
        bounds: cython.floating[:, ::1] = leeway.reshape(2, count)
        fit.relaxations = relaxations
        fit.lowest, fit.highest = cython.address(bounds[0, 0]), cython.address(bounds[1, 0])
    work: pointer[cython.floating] = cast(
        cython.typeof(like), scratch.take(WORK_PARTS * count, flat.itemsize)
    )
    with cython.nogil:
        _fit_node(cython.address(fit), like, cython.address(brick), cython.address(cores[0]), work)
    factors = cast(cython.p_char, pool)[: 4 * (fit.pool - pool)]
    return cores.base, np.frombuffer(factors, np.intc)
