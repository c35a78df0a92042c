"""The first pass over an operand: its energy, a safe scale, and a sample of its fibres."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from tensorzip.core.regions import Box, Shape
from tensorzip.errors import ArgumentError
from tensorzip.tensor.arrays import Array, namespace, sum_of_squares
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.products import fibre_matrix
from tensorzip.tensor.repeats import repeated
from tensorzip.tensor.slabs import Planes

SAFE_MEAN_SQUARE = 1e-24
SAFE_ENERGY = 1e36
"""Between these two, the Gram matrices neither overflow float32 nor lose their small entries."""
RUNS = 32
"""A sample is this many runs, each of evenly spaced fibres in one slice of the tensor."""


@dataclass(frozen=True)
class Measurement:
    operand: Operand
    """The operand is rescaled if its squares would otherwise overflow or vanish."""
    energy: float
    """The energy is the sum of the rescaled operand's squares."""
    fibres: Mapping[int, Array]
    """Some modes have a matrix of fibres, whose Gram matrix estimates that of the unfolding."""


def measure(operand: Operand, counts: Mapping[int, int]) -> Measurement:
    """Measure `operand`, and draw about `counts[mode]` fibres of each mode in `counts`."""
    measured = _one_pass(operand, counts)
    if SAFE_MEAN_SQUARE * math.prod(operand.shape) < measured.energy < SAFE_ENERGY:
        return measured
    peak = _peak(operand)
    if not math.isfinite(peak):
        raise ArgumentError("tensor must be finite, but holds NaN or infinity; fill those first")
    if peak == 0:
        return measured
    # A power of two changes no digit of the samples.
    scale = 2.0 ** -max(-1000, min(math.frexp(peak)[1], 1000))
    measured = _one_pass(dataclasses.replace(operand, scale=scale, precision="float64"), counts)
    if math.isinf(math.sqrt(measured.energy) / scale):
        raise ArgumentError("tensor must have a norm that float64 can hold; scale it down first")
    return measured


def _one_pass(operand: Operand, counts: Mapping[int, int]) -> Measurement:
    samplers = [
        _Sampler(operand, plane, mode, count)
        for plane in range(len(operand.plane_steps))
        for mode, count in counts.items()
    ]
    results = (result for _, result in operand.over_slabs(partial(_of_slab, samplers)))
    energies, *drawn = zip(*results, strict=True)
    xp = namespace(operand.like)
    with np.errstate(all="ignore"):
        fibres: dict[int, Array] = {}
        for sampler, parts in zip(samplers, drawn, strict=True):
            mode, matrix = sampler.mode, sampler.matrix(parts)
            fibres[mode] = xp.concat([fibres[mode], matrix], axis=1) if mode in fibres else matrix
        return Measurement(operand, float(xp.sum(xp.concat(energies))), fibres)


def _of_slab(samplers: list["_Sampler"], operand: Operand, rows: slice, slab: Planes) -> Planes:
    """Return the energies of the slab's pieces, and then what each sampler draws from it."""
    energies = [
        energy
        for plane, steps in zip(slab, operand.plane_steps, strict=True)
        for energy in operand.map_pieces(
            sum_of_squares, plane, steps, least=operand.least_piece(plane)
        )
    ]
    with np.errstate(all="ignore"):
        drawn = [sampler.draw(operand, rows, slab[sampler.plane]) for sampler in samplers]
    return [namespace(operand.like).stack(energies), *drawn]


def _peak(operand: Operand) -> float:
    xp = namespace(operand.like)
    return float(xp.max(xp.stack([peak for _, peak in operand.over_slabs(_peak_of_slab)])))


def _peak_of_slab(operand: Operand, rows: slice, slab: Planes) -> Array:
    xp = namespace(operand.like)
    peaks = [
        xp.max(xp.abs(xp.astype(plane[box], xp.float64)))
        for plane in slab
        for box in operand.cut(plane.shape)[1]
    ]
    return xp.max(xp.stack(peaks))


class _Sampler:
    """A sampler draws fibres of one mode and plane, the same ones however the slabs are cut."""

    def __init__(self, operand: Operand, plane: int, mode: int, count: int) -> None:
        steps = operand.plane_steps[plane]
        self.shape = tuple(-(-operand.shape[axis] // step) for axis, step in enumerate(steps))
        self.plane, self.mode, self.step, self.length = (
            plane,
            mode,
            steps[mode],
            operand.shape[mode],
        )
        self.along, self.runs = _runs(self.shape, mode, count)

    def draw(self, operand: Operand, rows: slice, slab: Array) -> Array | None:
        found = []
        for first, *rest in self.runs:
            start = first.start - rows.start
            start = start if start >= 0 else start % first.step
            stop = min(first.stop, rows.stop) - rows.start
            if start < stop:
                found.append(slab[slice(start, stop, first.step), *rest])
        if not found:
            return None
        drawn = operand.floats(namespace(slab).concat(found, axis=self.along))
        return fibre_matrix(drawn, self.mode)

    def matrix(self, drawn: Planes) -> Array:
        parts = [part for part in drawn if part is not None]
        fibres = namespace(parts[0]).concat(parts, axis=0 if self.mode == 0 else 1)
        fibres *= math.sqrt(math.prod(self.shape) / math.prod(fibres.shape))
        return repeated(fibres, 0, self.step, self.length)


def _runs(shape: Shape, mode: int, count: int) -> tuple[int, list[Box]]:
    """Return an axis, and boxes strided along it, whole along `mode` and thin elsewhere."""
    per_run = -(-count // RUNS)
    others = [axis for axis in range(len(shape)) if axis != mode]
    along = max(others, key=lambda axis: (min(shape[axis], per_run), axis))
    stride = max(1, shape[along] // per_run)
    # The runs visit each of RUNS equal strata of every axis once, in an unrelated order.
    rng = np.random.default_rng(mode)
    places = [((rng.permutation(RUNS) + rng.random(RUNS)) / RUNS).tolist() for _ in shape]

    def part(axis: int, place: float) -> slice:
        if axis == mode:
            return slice(0, shape[axis], 1)
        if axis == along:
            return slice(int(place * stride), shape[axis], stride)
        return slice(int(place * shape[axis]), int(place * shape[axis]) + 1, 1)

    return along, [tuple(map(part, range(len(shape)), run)) for run in zip(*places, strict=True)]
