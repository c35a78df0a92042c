"""The ways to store one block of a Tucker or CP model. Writing returns what reading will find.

A block is a core and its factors; a CP block's core is its weights. Real-valued parameters go to a
list of fields, and levels to the coded stream.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from tensorzip.codec.kernels import arrays
from tensorzip.codec.kernels.entropy import Reader, Writer
from tensorzip.core import binary
from tensorzip.core.binary import Parser
from tensorzip.core.regions import Shape
from tensorzip.tensor.products import multiply

BITS = range(2, 29)
COLUMN_STEP = 0.85
"""A factor column's step is this share of the core's step over the norm of its core slice."""


class Block(NamedTuple):
    core: np.ndarray
    factors: list[np.ndarray]


class Quantiser(Protocol):
    def write(self, block: Block, fields: list[bytes], writer: Writer) -> Block: ...

    @staticmethod
    def read(shape: Shape, core_shape: Shape, fields: Parser, reader: Reader) -> Block: ...


class Auto(NamedTuple):
    """The trellis quantiser at one step, for a block whose factors are in DCT coordinates."""

    step: float

    def write(self, block: Block, fields: list[bytes], writer: Writer) -> Block:
        fields.append(binary.real(self.step))
        spectra = block.factors
        if block.core.ndim == 1:
            fields += map(binary.real, block.core)
            coded = [
                arrays.write_trellis_core(writer, each * block.core, self.step) for each in spectra
            ]
            return _weighted(block.core, coded)
        columns = [
            arrays.write_columns(writer, spectrum, COLUMN_STEP / (norms + 1e-9))
            for spectrum, norms in zip(spectra, column_weights(block.core / self.step), strict=True)
        ]
        # The core that suits the factors as they will be read.
        turns = {mode: coded.T @ spectra[mode] for mode, coded in enumerate(columns)}
        core = arrays.write_trellis_core(writer, multiply(block.core, turns), self.step)
        return Block(core, columns)

    @staticmethod
    def read(shape: Shape, core_shape: Shape, fields: Parser, reader: Reader) -> Block:
        step = fields.finite()
        if len(core_shape) == 1:
            weights = np.array([fields.finite() for _ in range(core_shape[0])])
            coded = [arrays.read_trellis_core(reader, (side, len(weights)), step) for side in shape]
            return _weighted(weights, coded)
        columns = [
            arrays.read_columns(reader, *sides) for sides in zip(shape, core_shape, strict=True)
        ]
        core = arrays.read_trellis_core(reader, core_shape, step)
        return Block(core, columns)


class Fixed(NamedTuple):
    """Cyganek's scheme scales each array to fill its integers, and one λ undoes all the scales."""

    core_bits: int
    factor_bits: int

    def write(self, block: Block, fields: list[bytes], writer: Writer) -> Block:
        scale, levels = 1.0, []
        for values, bits in zip((block.core, *block.factors), self._widths(block), strict=True):
            largest = float(np.abs(values).max()) or 1.0
            levels.append(np.rint(values / largest * (2 ** (bits - 1) - 1)))
            arrays.write_integers(writer, levels[-1].T, "scalar")
            scale *= largest
        # λ without its powers of r, which could take it out of float64's range.
        fields += [binary.varints(self), binary.real(scale)]
        return self._restored(levels, scale)

    @staticmethod
    def read(shape: Shape, core_shape: Shape, fields: Parser, reader: Reader) -> Block:
        quantiser = Fixed(_read_bits(fields), _read_bits(fields))
        return quantiser._restored(_read_levels(shape, core_shape, reader), fields.finite())

    def _widths(self, block: Block) -> list[int]:
        return [self.core_bits] + [self.factor_bits] * len(block.factors)

    def _restored(self, levels: list[np.ndarray], scale: float) -> Block:
        core = levels[0] / (2 ** (self.core_bits - 1) - 1) * scale
        return Block(core, [each / (2 ** (self.factor_bits - 1) - 1) for each in levels[1:]])


class Log(NamedTuple):
    """vmmlib's scheme codes factors linearly between their extrema, and the core by logarithm."""

    core_bits: int
    factor_bits: int

    def write(self, block: Block, fields: list[bytes], writer: Writer) -> Block:
        logs = np.log1p(np.abs(block.core))
        top = float(logs.max()) or 1.0
        levels = [np.sign(block.core) * np.rint(logs / top * (2**self.core_bits - 1))]
        extrema = [(float(factor.min()), float(factor.max())) for factor in block.factors]
        for factor, (low, high) in zip(block.factors, extrema, strict=True):
            step, zero = self._line(low, high)
            levels.append(np.rint((factor - low) / step) - zero)
        for each in levels:
            arrays.write_integers(writer, each.T, "scalar")
        fields += [binary.varints(self), *map(binary.real, (top, *np.ravel(extrema)))]
        return self._restored(levels, top, extrema)

    @staticmethod
    def read(shape: Shape, core_shape: Shape, fields: Parser, reader: Reader) -> Block:
        quantiser, top = Log(_read_bits(fields), _read_bits(fields)), fields.finite()
        extrema = [(fields.finite(), fields.finite()) for _ in shape]
        return quantiser._restored(_read_levels(shape, core_shape, reader), top, extrema)

    def _line(self, low: float, high: float) -> tuple[float, float]:
        """Return the step, and the level that is stored as 0: the one nearest to zero."""
        steps = 2**self.factor_bits - 1
        step = (high - low) / steps or 1.0
        return step, float(np.rint(np.clip(-low / step, 0, steps)))

    def _restored(
        self, levels: list[np.ndarray], top: float, extrema: list[tuple[float, float]]
    ) -> Block:
        core = np.sign(levels[0]) * np.expm1(np.abs(levels[0]) / (2**self.core_bits - 1) * top)
        factors = []
        for each, (low, high) in zip(levels[1:], extrema, strict=True):
            step, zero = self._line(low, high)
            factors.append((each + zero) * step + low)
        return Block(core, factors)


QUANTISERS: dict[str, type[Quantiser]] = {"auto": Auto, "fixed": Fixed, "log": Log}


def factor_shapes(shape: Shape, core_shape: Shape) -> list[Shape]:
    ranks = core_shape * len(shape) if len(core_shape) == 1 else core_shape
    return list(zip(shape, ranks, strict=True))


def column_weights(core: np.ndarray) -> list[np.ndarray]:
    """Return the norms of a Tucker core's slices along each mode, which weigh its columns."""
    squares, axes = np.square(core), set(range(core.ndim))
    return [np.sqrt(squares.sum(axis=tuple(axes - {mode}))) for mode in range(core.ndim)]


def _read_bits(fields: Parser) -> int:
    return fields.varint(BITS[-1], BITS[0])


def _read_levels(shape: Shape, core_shape: Shape, reader: Reader) -> list[np.ndarray]:
    shapes = [core_shape, *factor_shapes(shape, core_shape)]
    return [
        arrays.read_integers(reader, each[::-1], "scalar").T.astype(np.float64) for each in shapes
    ]


def _weighted(weights: np.ndarray, spectra: list[np.ndarray]) -> Block:
    """CP columns are coded times their weight, which gives each a step in proportion to 1/λ."""
    return Block(weights, [each / np.where(weights, weights, 1) for each in spectra])


def _twiddles(size: int) -> np.ndarray:
    """Return the multipliers that turn the FFT of a mirrored column into its orthonormal DCT-II."""
    twiddles = np.exp(-0.5j * np.pi * np.arange(size) / size) / math.sqrt(2 * size)
    twiddles[0] /= math.sqrt(2)
    return twiddles[:, None]


def dct(columns: np.ndarray) -> np.ndarray:
    # NumPy's FFT is loaded already, whereas scipy.fft would add 0.1 s to each command.
    size = len(columns)
    return (
        np.fft.rfft(np.concatenate([columns, columns[::-1]]), axis=0)[:size] * _twiddles(size)
    ).real


def inverse_dct(spectra: np.ndarray) -> np.ndarray:
    size = len(spectra)
    return np.fft.irfft(spectra / _twiddles(size), 2 * size, axis=0)[:size]
