"""Section 8: model records and their quantisers."""

import functools
import math
from types import SimpleNamespace

import numpy as np

from teaching.fields import Fields
from teaching.levels import read_integers
from teaching.stream import SCALAR, Stream
from teaching.tiles import expand, inverse_dct, read_core, read_factor


def read_model(payload, variable, model_shape):
    fields, planes = Fields(payload), len(variable.plane_steps)
    shape = [*model_shape, planes] if variable.colour else list(model_shape)
    flags, quantiser, count = fields.varints(3)
    extrema = fields.samples(variable.dtype, 2 * planes).reshape(planes, 2)
    blocks = [fields.varints(1 if flags & 1 else len(shape)) for _ in range(count)]
    parameters, stream = Fields(fields.blob()), Stream(fields.rest())
    read_block, tensor = (read_auto, read_fixed, read_log)[quantiser], np.zeros(shape)
    for ranks in blocks:
        core, factors = read_block(parameters, stream, shape, ranks)
        tensor += expand_cp(core, factors) if flags & 1 else expand(core, factors)
    stream.finish()
    values = [
        subsampled(tensor[..., plane] if variable.colour else tensor, steps)
        for plane, steps in enumerate(variable.plane_steps)
    ]
    return SimpleNamespace(planes=values, extrema=extrema, has_bricks=bool(flags & 4))


def expand_cp(weights, factors):
    return sum(
        functools.reduce(np.multiply.outer, [factor[:, term] for factor in factors], weight)
        for term, weight in enumerate(weights)
    )


def subsampled(values, steps):
    for axis, step in enumerate(steps):
        groups = np.split(values, range(step, values.shape[axis], step), axis)
        values = np.stack([group.mean(axis) for group in groups], axis) * math.sqrt(step)
    return values


def read_auto(parameters, stream, shape, ranks):
    step = parameters.real()
    if len(ranks) > 1:
        factors = [read_factor(stream, *sides) for sides in zip(shape, ranks, strict=True)]
        return read_core(stream, ranks, True) * step, factors
    weights = np.array(parameters.reals(ranks[0]))
    spectra = [read_core(stream, (side, ranks[0]), True) * step for side in shape]
    return weights, [inverse_dct(each) / np.where(weights == 0, 1, weights) for each in spectra]


def read_fixed(parameters, stream, shape, ranks):
    (core_bits, factor_bits), scale = parameters.varints(2), parameters.real()
    core, *factors = read_arrays(stream, shape, ranks)
    core = core / (2 ** (core_bits - 1) - 1) * scale
    return core, [levels / (2 ** (factor_bits - 1) - 1) for levels in factors]


def read_log(parameters, stream, shape, ranks):
    (core_bits, factor_bits), top = parameters.varints(2), parameters.real()
    core, *arrays = read_arrays(stream, shape, ranks)
    factors, steps = [], 2**factor_bits - 1
    for levels in arrays:
        low, high = parameters.reals(2)
        step = (high - low) / steps or 1
        factors.append((levels + round(min(max(-low / step, 0), steps))) * step + low)
    return np.sign(core) * np.expm1(np.abs(core) / (2**core_bits - 1) * top), factors


def read_arrays(stream, shape, ranks):
    widths = ranks * len(shape) if len(ranks) == 1 else ranks
    shapes = [ranks, *zip(shape, widths, strict=True)]
    return [read_integers(stream, each[::-1], SCALAR).T for each in shapes]
