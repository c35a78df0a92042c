"""A brick whose error follows its own noise: scaled by it, and with exceptions where need be."""

import math
from collections.abc import Sequence

import numpy as np

from tensorzip.codec.brick.forecast import before_rounding
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters, bulk_of, subsample
from tensorzip.codec.brick.scaling import Scaling, along, scale_codes, scales_of
from tensorzip.codec.distortion import COUNT, SQUARES, error_table
from tensorzip.codec.exact import distinct
from tensorzip.codec.holes import fill_smoothly
from tensorzip.codec.rounding import to_samples, work_dtype
from tensorzip.core.caching import cached_property
from tensorzip.core.dataset import Planes
from tensorzip.core.noise import Noise
from tensorzip.core.regions import whole

PEAK_FACTOR = 4
"""No sample is off by more than this many times the RMSE that is allowed."""
SPARE = 1.5
"""Each slice aims this many standard errors below its RMSE, so that few of them pass it."""
OUTLIER_GAP = 3
"""An outlier lies this many times the spread of the other samples away from them."""
FINEST_WHOLE_SCALE = 0.15
"""An error of this size rounds away in nearly all whole numbers."""
OWN_OFFSET_BITS = 1.0
"""Slices get offsets of their own if that takes this many bits off the samples' magnitudes."""
MARGIN = 0.999
"""Of a slice's squared error, this share may be used. Another machine rounds differently."""


class NoisySamples(BrickSamples):
    """Its planes are scaled so that the RMSE to aim at is 1 throughout."""

    def __init__(
        self, planes: Planes, parameters: CodingParameters, noises: Sequence[Noise], share: float
    ) -> None:
        super().__init__(planes, parameters)
        self.keep([value for noise in noises for value in noise.backgrounds])
        self._planes = [_ScaledPlane(self, n, noise, share) for n, noise in enumerate(noises)]
        self.scalings = [plane.scaling for plane in self._planes]

    @cached_property
    def amplitude(self) -> float:
        if not any(plane.is_judged for plane in self._planes):
            return 0.0
        amplitude = max(plane.amplitude for plane in self._planes)
        return amplitude if amplitude < 1e30 else 0.0

    @property
    def has_guarantee(self) -> bool:
        return True

    @property
    def excess(self) -> float:
        """The last coding's squared error before it was trimmed, as a share of what is allowed."""
        return max(plane.excess for plane in self._planes)

    def in_steps(self, index: int, step: float, double: bool) -> np.ndarray:
        return self._planes[index].in_steps(step, double)

    def exceptions(
        self, index: int, values: np.ndarray, errors: np.ndarray, drift: float
    ) -> np.ndarray:
        return self._planes[index].exceptions(values, errors, drift)


class _ScaledPlane:
    def __init__(self, brick: BrickSamples, index: int, noise: Noise, share: float) -> None:
        self._samples, self._holes = brick.planes[index], brick.holes[index]
        self._extrema, self._fills = brick.extrema[index], brick.parameters.fills
        self._axis, self._shape = noise.axis, self._samples.shape
        self._work, self._is_whole = work_dtype(brick.extrema), self._extrema.dtype.kind != "f"
        self._rmse = share * noise.levels
        if self._is_whole:
            self._rmse = np.where(PEAK_FACTOR * self._rmse < 1, 0, self._rmse)
        self._dips = noise.dips
        self.is_judged = bool(self._rmse.any()) and all(each.any() for each in noise.dips.values())
        self.excess = 0.0
        self.scaling = self._scaling()

    @cached_property
    def amplitude(self) -> float:
        """The range of the scaled plane. Large offsets count too, as they need precision."""
        values = self._scaled
        offset = float(np.abs(self.scaling.levels).max()) / 16
        return (
            max(float(values.max()) - float(values.min()), offset, 1.0)
            if np.isfinite(values.flat[0])
            else math.inf
        )

    def in_steps(self, step: float, double: bool) -> np.ndarray:
        is_precise = not double or self._work is np.float64
        values = self._scaled if is_precise else self._divided(np.float64)
        with np.errstate(all="ignore"):
            values = np.multiply(values, 1 / step, dtype=np.float64 if double else np.float32)
        if self._free is not None:
            fill_smoothly(values, self._free)
        return values

    def exceptions(self, values: np.ndarray, errors: np.ndarray, drift: float) -> np.ndarray:
        """First the samples that are too far off, and then those that the RMSE has no room for."""
        np.clip(values, float(self._extrema[0]), float(self._extrema[1]), out=values)
        suspects = np.flatnonzero(self._suspects(values, errors, drift))
        found = _union(self._forced, suspects[self._are_wrong(suspects, values, drift)])
        errors.reshape(-1)[found] = 0
        return _union(found, self._over_rmse(errors))

    def _scaling(self) -> Scaling:
        """The scales are the RMSE to aim at, before any rounding to whole numbers."""
        counts = math.prod(self._shape) / len(self._rmse)
        aims = self._rmse / (1 + SPARE / math.sqrt(2 * counts))
        aims = before_rounding(aims) if self._is_whole else aims
        aims = _without_zeros(np.where(self._rmse, aims, 0))
        least = min(FINEST_WHOLE_SCALE / aims.max(), 1) if self._is_whole else 0
        scales = {
            axis: np.maximum(_without_zeros(dips), least) for axis, dips in self._dips.items()
        }
        codes = {
            axis: scale_codes(each) for axis, each in {**scales, self._axis or 0: aims}.items()
        }
        with np.errstate(over="ignore"):
            levels = np.floor(self._offsets(aims) / scales_of(codes[self._axis or 0]))
        return Scaling(self._axis or 0, codes, np.clip(levels, -(2**62), 2**62).astype(np.int64))

    def _offsets(self, scales: np.ndarray) -> np.ndarray:
        """About the median of each slice, from a lattice of its valid samples."""
        some = np.sort(subsample(self._samples, self._holes))
        overall = float(some[len(some) // 2] if len(some) else self._extrema[0])
        if self._axis is None:
            return np.array([overall])
        stride = round(
            (math.prod(self._shape) / len(self._rmse) / 100) ** (1 / (len(self._shape) - 1))
        )
        lattice = tuple(
            slice(None, None, 1 if n == self._axis else stride | 1) for n in range(len(self._shape))
        )
        with np.errstate(invalid="ignore"):
            rows = self._samples[lattice].astype(np.float64)
        if self._holes is not None:
            rows[self._holes[lattice]] = np.nan
        rows = np.sort(np.moveaxis(rows, self._axis, 0).reshape(len(self._rmse), -1))
        counts = np.count_nonzero(~np.isnan(rows), axis=1)
        medians = np.where(counts, rows[np.arange(len(rows)), counts // 2], overall)
        # Along an axis of space, medians that jump from slice to slice would only add edges.
        with np.errstate(all="ignore"):
            own, shared = (
                np.log2(1 + np.abs(rows - each) / scales[:, None])
                for each in (medians[:, None], overall)
            )
        return (
            medians
            if np.nansum(shared - own) > OWN_OFFSET_BITS * counts.sum()
            else np.full(len(rows), overall)
        )

    @cached_property
    def _limits(self) -> np.ndarray:
        """How far each sample may be off, in a shape that broadcasts to the plane."""
        limits: np.ndarray = along(self._axis or 0, PEAK_FACTOR * self._rmse, self._shape).astype(
            self._work
        )
        for axis, dips in self._dips.items():
            limits = limits * along(axis, dips, self._shape).astype(self._work)
        return limits

    @cached_property
    def _scaled(self) -> np.ndarray:
        values = self._divided(self._work)
        self._forced = self._unjudged_and_outliers(values)
        return values

    def _divided(self, work: type) -> np.ndarray:
        box = whole(self._shape)
        with np.errstate(all="ignore"):
            values = np.subtract(
                self._samples, self.scaling.offsets(box, work), dtype=work, order="C"
            )
            values /= self.scaling.scales(box, work)
        if self._holes is not None:
            np.copyto(values, 0, where=self._holes)
        return values

    def _unjudged_and_outliers(self, values: np.ndarray) -> np.ndarray:
        """The samples that are exceptions whatever the tiles give, and so are holes to them."""
        forced = None if self._limits.all() else np.broadcast_to(self._limits == 0, self._shape)
        if forced is not None:
            np.copyto(values, 0, where=forced)
        if (some := subsample(values, either(self._holes, forced))).size:
            low, high = map(np.float64, bulk_of(some))
            reach = OUTLIER_GAP * max(high - low, 8 * PEAK_FACTOR)
            if values.min() < low - reach or values.max() > high + reach:
                forced = either(forced, (values < low - reach) | (values > high + reach))
                np.copyto(values, 0, where=forced)
        self._free = either(self._holes, forced)
        if forced is None:
            return np.empty(0, np.intp)
        return np.flatnonzero(forced if self._holes is None else forced & ~self._holes)

    def _margins(self, values: np.dtype, drift: float) -> np.ndarray:
        """How far another machine may move the approximation in each slice."""
        scales = scales_of(self.scaling.codes[self._axis or 0])
        magnitudes = np.abs(self.scaling.levels) + 2 * self.amplitude
        return (drift + 4 * float(np.finfo(values).eps) * magnitudes) * scales

    def _suspects(self, values: np.ndarray, errors: np.ndarray, drift: float) -> np.ndarray:
        """A quick test that every sample which `_are_wrong` would refuse fails too."""
        margins, (low, high) = self._margins(values.dtype, drift), self._extrema
        if self._is_whole:
            spacings: np.ndarray | int = 1
        else:
            scales, kind = scales_of(self.scaling.codes[self._axis or 0]), np.finfo(low.dtype)
            magnitudes = (np.abs(self.scaling.levels) + 2 * self.amplitude) * scales
            spacings = float(kind.eps) * magnitudes + float(kind.smallest_subnormal)
        nudges = np.count_nonzero((low < self._fills) & (self._fills < high))
        slack = along(self._axis or 0, margins + (1 + nudges) * spacings, self._shape)
        suspects = np.abs(errors) > self._limits - slack.astype(errors.dtype)
        if low <= 0 <= high:
            suspects |= np.abs(values) <= slack.astype(values.dtype)
            suspects |= self._samples == 0
            for sign, lacking in self._lacking_signs.items():
                suspects |= along(self._axis or 0, lacking, self._shape) & (sign * values > 0)
        return suspects if self._holes is None else suspects & ~self._holes

    @cached_property
    def _lacking_signs(self) -> dict[int, np.ndarray]:
        """For a sign that the plane has, the slices that lack it. Clamping sees to other signs."""
        if self._axis is None or not self._extrema[0] < 0 < self._extrema[1]:
            return {}
        valid = True if self._holes is None else ~self._holes
        others = tuple(n for n in range(len(self._shape)) if n != self._axis)
        with np.errstate(invalid="ignore"):
            found = {-1: self._samples < 0, 1: self._samples > 0}
        lacking = {
            sign: np.asarray(~(each & valid).any(axis=others)) for sign, each in found.items()
        }
        return {sign: slices for sign, slices in lacking.items() if slices.any()}

    def _are_wrong(self, indices: np.ndarray, values: np.ndarray, drift: float) -> np.ndarray:
        """Whether each of these samples could, on some machine, break a promise."""
        places = np.unravel_index(indices, self._shape)
        slices = 0 if self._axis is None else places[self._axis]
        originals = self._samples[places].astype(np.float64)
        limits = np.broadcast_to(self._limits, self._shape)[places] * (1 - 1e-6)
        wrong = np.zeros(len(indices), bool)
        found, margins = values[places], self._margins(values.dtype, drift)[slices]
        for moved in (found - margins, found + margins):
            decoded = to_samples(moved, self._extrema, self._fills).astype(np.float64)
            wrong |= (np.abs(decoded - originals) > limits) | ((decoded == 0) != (originals == 0))
            for sign, lacking in self._lacking_signs.items():
                wrong |= lacking[slices] & (sign * decoded > 0)
        return wrong

    def _over_rmse(self, errors: np.ndarray) -> np.ndarray:
        """The fewest samples that, once exact, leave every slice within its RMSE."""
        unit, found = float(self._rmse.max()) or 1.0, [np.empty(0, np.intp)]
        table = error_table(errors, self._holes, unit, self._axis)
        allowed = MARGIN * table[COUNT] * (self._rmse / unit) ** 2
        shares = table[SQUARES] / np.where(allowed, allowed, 1)
        self.excess = float(np.average(shares, weights=table[COUNT] + 1e-9))
        outer = math.prod(self._shape[: self._axis or 0])
        rows = errors.reshape(outer, len(allowed), -1)
        for index in np.flatnonzero(table[SQUARES] > allowed):
            squares = np.square(rows[:, index] / np.float64(unit)).reshape(-1)
            large = np.flatnonzero(squares >= allowed[index] / table[COUNT, index])
            large = large[np.argsort(-squares[large], kind="stable")]
            count = (
                np.searchsorted(np.cumsum(squares[large]), table[SQUARES, index] - allowed[index])
                + 1
            )
            first, last = np.divmod(large[:count], rows.shape[2])
            found.append(
                np.ravel_multi_index((first, np.full_like(first, index), last), rows.shape)
            )
        return np.concatenate(found)


def _without_zeros(scales: np.ndarray) -> np.ndarray:
    """Slices that are kept exactly still need a scale. Their neighbours' costs the least."""
    known = np.flatnonzero(scales)
    return (
        np.interp(np.arange(len(scales)), known, scales[known])
        if len(known)
        else np.ones(len(scales))
    )


def _union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first` rises already, and has no index twice."""
    return distinct(np.concatenate((first, second))) if len(second) else first


def either(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return second if first is None else first if second is None else first | second
