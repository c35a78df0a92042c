"""Arrays of every kind, sources built by hand, and errors as NumPy measures them."""

import io
import math
import warnings
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import ndimage

import tensorzip
from tensorzip.container.reader import Container
from tensorzip.core.dataset import UNKNOWN_LENGTH, ArraySource, Description, Slab, Source, Variable
from tensorzip.core.settings import Settings
from tensorzip.decoder.archive import Archive
from tensorzip.encoder.job import encode
from tensorzip.parallel.workers import Workers

DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
CONTENTS = ["smooth", "noise", "sparse", "saturated", "labels", "few", "constant"]
LAYOUTS = ["C", "F", "swapped", "strided"]
HOLES = ["", "nan", "fill", "sentinel"]
EFFORTS = ["fastest", "fast", "default", "max"]
LONGEST_SIDES = {2: 120, 3: 28, 4: 12, 5: 7}
SCALES = {"f2": [1, 1e-5, 500], "f4": [1, 1e-40, 1e-25, 1e4, 1e30], "f8": [1, 1e-200, 1e5, 1e200]}


def field(shape, seed=0, noise=0.01):
    """Waves and a little noise, from 0 to 1."""
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(*(np.linspace(0, 1, side) for side in shape), indexing="ij", sparse=True)
    values = noise * rng.standard_normal(shape)
    for k in range(1, 7):
        values = values + np.sin(sum(3 * k * rng.standard_normal() * x for x in axes) + k) / k**2
    return (values - values.min()) / (np.ptp(values) or 1)


def blobs(shape, seed=0):
    """Two phases with sharp edges between them, from 0 to 1. Tiles leave ripples around those."""
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 2)
    return (0.5 + 0.5 * np.tanh(4 * (smooth - smooth.mean()) / (smooth.std() or 1))).astype("f4")


def content(kind, shape, seed=0):
    """From 0 to 1."""
    smooth, noise = field(shape, seed), np.random.default_rng(seed).random(shape)
    return {
        "smooth": smooth,
        "noise": noise,
        "sparse": np.where(noise < 0.03, smooth, 0),
        "saturated": np.clip(3 * smooth - 1, 0, 1),
        "labels": np.floor(field(shape, seed, 0) * 9.9) * 7 % 10 / 9,
        "few": np.floor(noise * 4) / 3,
        "constant": np.full(shape, noise.flat[0]),
    }[kind]


@dataclass(frozen=True)
class Case:
    shape: tuple
    dtype: str = "f4"
    content: str = "smooth"
    scale: int = 0
    offset: float = 0
    """In ranges."""
    layout: str = "C"
    holes: str = ""
    seed: int = 0

    def build(self):
        """The array, and the options that declare its fill value."""
        array, options = self._samples(), {}
        rng = np.random.default_rng(self.seed + 1)
        where = (field(self.shape, self.seed + 1) > 0.7) | (rng.random(self.shape) < 0.02)
        if self.holes == "fill":
            fill = np.sort(array, axis=None)[array.size // 2]
            array[where], options = fill, {"fill_value": fill.item()}
        elif self.holes == "sentinel" and self.dtype in ("f4", "f8"):
            array[where] = rng.choice([-1e34, 9.96921e36])
        elif self.holes and array.dtype.kind == "f":
            bits = f"u{array.itemsize}"
            infinities = np.array([np.inf, -np.inf], array.dtype).view(bits)
            codes = infinities[:, None] + np.array(
                [0, 1, 77, 1 << np.finfo(array.dtype).nmant - 1], bits
            )
            array.view(bits)[where] = rng.choice(codes.ravel(), where.sum())
        return laid_out(array, self.layout), options

    def _samples(self):
        values, dtype = content(self.content, self.shape, self.seed), np.dtype(self.dtype)
        if dtype.kind == "f":
            scales = SCALES[self.dtype]
            return ((values + self.offset) * scales[self.scale % len(scales)]).astype(dtype)
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max - (dtype.itemsize == 8) * 2047
        span = min([4095, most - least, 200, 20, 10**7][self.scale], most - least)
        start = min(max(self.offset * span, least), most - span)
        return np.clip(np.rint(values * span + start), least, most).astype(dtype)


def laid_out(array, layout):
    if layout == "F":
        return np.asfortranarray(array)
    if layout == "swapped":
        return array.byteswap().view(array.dtype.newbyteorder())
    return np.repeat(array[::-1], 2, axis=-1)[::-1, ..., ::2] if layout == "strided" else array


shapes = st.sampled_from(list(LONGEST_SIDES.items())).flatmap(
    lambda each: st.tuples(*[st.sampled_from(range(each[1], 0, -1))] * each[0])
) | st.sampled_from([(1, 1), (1, 1, 1), (2, 2), (1, 3000), (3000, 1, 2), (1, 64, 64), (40, 1, 40)])


def cases(**fixed):
    choices = {
        "shape": shapes,
        "dtype": st.sampled_from(DTYPES),
        "content": st.sampled_from(CONTENTS),
        "scale": st.integers(0, 4),
        "offset": st.sampled_from([0, -0.5, -101, 30]),
        "layout": st.sampled_from(LAYOUTS),
        "holes": st.sampled_from(HOLES),
        "seed": st.integers(0, 1000),
    }
    return st.builds(Case, **choices | fixed)


def compress(array, **options):
    """Without the notes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tensorzip.TensorzipWarning)
        return tensorzip.compress(array, **{"threads": 1} | options)


@contextmanager
def small_bricks():
    """Small arrays then have many bricks and waves, and short clips many layers."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "partitioning.BRICK_SAMPLES": 5000,
            "partitioning.SMALL_BRICK_SAMPLES": 5000,
            "partitioning.VIDEO_DEPTH": 16,
            "job.VIDEO_DEPTH": 16,
            "rate_control.WAVE_BRICKS": 6,
        }.items():
            patch.setattr(f"tensorzip.encoder.{name}", value)
        patch.setattr("tensorzip.core.limits.BRICK_SAMPLES", 5000)
        yield


def bits_of(array):
    native = array if array.dtype.isnative else array.byteswap().view(array.dtype.newbyteorder())
    return native.view(f"u{array.itemsize}")


@dataclass(frozen=True)
class Errors:
    rmse: float
    largest: float
    range: float
    peak: float
    rms: float
    """Of the samples themselves."""

    @property
    def psnr(self):
        return 20 * math.log10(self.peak / self.rmse) if self.rmse else math.inf


def errors_of(array, decoded, fills=()):
    """Over the valid samples, once the others are found to be where they were."""
    assert (decoded.shape, decoded.dtype) == (array.shape, array.dtype.newbyteorder("="))
    kind = decoded.dtype if decoded.dtype.kind == "f" else float
    with np.errstate(invalid="ignore"):
        holes, found = (
            ~np.isfinite(each) | np.isin(each.astype(kind), np.array(fills, kind))
            for each in (array, decoded)
        )
    np.testing.assert_array_equal(found, holes)
    np.testing.assert_array_equal(bits_of(decoded)[holes], bits_of(array)[holes])
    if holes.all():
        return Errors(0, 0, 0, 255 * (array.itemsize == 1), 0)
    array, decoded = array[~holes], decoded[~holes]
    assert array.min() <= decoded.min() <= decoded.max() <= array.max()
    high, low = np.maximum(array, decoded), np.minimum(array, decoded)
    wide = "f8" if array.dtype.kind == "f" else "u8"
    off = (high.astype(wide) - low.astype(wide)).astype("f8")
    spread = float(array.max().item() - array.min().item())
    peak = 255 if array.itemsize == 1 else spread
    return Errors(_rms(off), off.max(), spread, peak, _rms(array.astype("f8")))


def _rms(values):
    largest = float(np.abs(values).max())
    return largest and largest * math.sqrt(np.mean((values / largest) ** 2))


def round_trip(array, **options):
    """The file and its errors, once what holds for every file is checked."""
    data = compress(array, **options)
    container = Container(data)
    fills = container.description.variables[0].fill_values + container.summaries[0].sentinels
    errors = errors_of(array, tensorzip.decompress(data, threads=1), fills)
    stats = tensorzip.stats(data)
    np.testing.assert_allclose(
        [stats["rmse"], stats["max_error"]], [errors.rmse, errors.largest], rtol=1e-5
    )
    assert (stats["psnr"] or math.inf) == errors.psnr or abs(stats["psnr"] - errors.psnr) < 1e-3
    assert (stats["bytes"], stats["shape"]) == (len(data), list(array.shape))
    bricks = container.header.partitions[0].bricks(container.description.variables[0].shape).count
    assert "ranks" in options or len(data) <= array.nbytes + 180 + 20 * bricks
    return data, errors


def clip(shape, colour="YUV", subsampling=(2, 2), bits=8):
    """A video's variable and planes."""
    dtype = np.dtype("u1" if bits == 8 else "u2")
    variable = Variable(
        shape,
        dtype,
        fastest_first=True,
        colour=colour,
        subsampling=subsampling,
        bits=bits,
        video=True,
        for_viewing=True,
    )
    return variable, tuple(
        np.rint(field(each, seed) * (2**bits - 1)).astype(dtype)
        for seed, each in enumerate(variable.plane_shapes)
    )


def source_of(*pairs):
    """From variables and their planes."""
    variables, planes = zip(*pairs, strict=True)
    return ArraySource(Description("array", variables), *planes)


class Stream(Source):
    """Yields a few frames at a time, and need not know how many there are."""

    def __init__(self, variable, planes, length_known=False):
        self._variable, self._planes = variable, planes
        told = variable if length_known else variable.with_length(UNKNOWN_LENGTH)
        self.description = Description("array", (told,))

    def slabs(self, index):
        frames, *others = self._variable.shape
        for start in range(0, frames, 7):
            rows = slice(start, min(start + 7, frames))
            box = (rows, *(slice(0, side) for side in others))
            yield Slab(box, tuple(plane[rows] for plane in self._planes))


def encoded(source, threads=1, **options):
    stream = io.BytesIO()
    encode(source, stream, Settings.of(**options), Workers(threads))
    return stream.getvalue()


def planes_in(data, index=0):
    return Archive(Container(data), Workers(1)).read(index)


def joined(planes):
    return np.concatenate([plane.ravel() for plane in planes])
