"""Encoding a variable to any target but fixed ranks: what to measure first, and how to code it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tensorzip.codec.brick.samples import CodedBrick, CodingParameters
from tensorzip.codec.brick.sampling import sample_spectrum, white_spectrum
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.motion.effort import MOTION_EFFORTS
from tensorzip.core.dataset import Variable
from tensorzip.core.labels import has_labels
from tensorzip.core.metrics import peak_of
from tensorzip.core.noise import Noise
from tensorzip.core.settings import DEFAULT_NOISE, Settings
from tensorzip.encoder import brick_tasks
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.budget import Budget
from tensorzip.encoder.ledger import Ledger
from tensorzip.encoder.noise import estimate_noise, useful_share
from tensorzip.encoder.partitioning import choose_partition
from tensorzip.encoder.rate_control import control_rate, waves_of
from tensorzip.encoder.statistics import Statistics, Wanted, gather_statistics
from tensorzip.parallel.workers import Workers

# An error lands between these shares of its target's square: 0.095 dB and 0.002 dB below it. The
# upper margin allows for a decoder whose BLAS rounds differently.
ERROR_WINDOW = (0.9784, 0.9995)
MOST_CARRIED = 0.25
"""How much of its own allowance a layer of a stream may add from what earlier layers left."""
LEAST_SAVING = 0.2
"""With no target, a loss that saves less than this share of the exact size is not worth having."""
VIEWING_STEP, PATCH_LIMIT = 10 / 255, 8 / 255
"""The step of a video for viewing, and the RMSE that no patch passes, as shares of its range."""
POINTS_AN_INDEX = {True: 256, False: 32}
"""Runs of neighbours along the longest axis, where the noise sets the error and where not."""
LEAST_POINTS = {True: 1 << 15, False: 1 << 12}
MOST_POINTS = 1 << 19
LOSSLESS_BY_DEFAULT = "lossless, as medical images are unless a target is given"


def stored_bound(variable: Variable, settings: Settings) -> float | None:
    if settings.max_error is None:
        return None
    # Rounding in the user's own stored × scale + offset must not take a sample over the bound.
    return settings.max_error / abs(variable.scale) * (1 if variable.scale == 1 else 1 - 1e-6)


def must_be_exact(variable: Variable, settings: Settings) -> bool:
    bound = stored_bound(variable, settings)
    no_room = bound is not None and (bound == 0 or (bound < 1 and variable.dtype.kind != "f"))
    targets = settings.rmse, settings.rel_error, settings.max_rel_error, settings.noise
    return variable.exact or variable.dtype.kind == "b" or no_room or 0 in targets


def neighbour_share(variable: Variable, sets_error: bool) -> float:
    """The share of the samples at which runs of neighbours are taken to estimate the noise."""
    points = min(
        max(POINTS_AN_INDEX[sets_error] * max(variable.shape), LEAST_POINTS[sets_error]),
        MOST_POINTS,
    )
    return points / math.prod(variable.shape)


def plane_noises(statistics: Statistics, variable: Variable, dips: bool = True) -> list[Noise]:
    return [
        estimate_noise(statistics.neighbours(n), variable, shape, statistics.plane_extrema(n), dips)
        for n, shape in enumerate(variable.plane_shapes)
    ]


def with_motion(parameters: CodingParameters, layer: Variable, effort: str) -> CodingParameters:
    """The parameters for the large bricks in which motion is looked for."""
    motion, cell = MOTION_EFFORTS[effort], choose_partition(layer, effort=effort).brick
    return replace(parameters, effort=motion.still, motion=motion, exact_cell=cell)


class TargetEncoder:
    """Encodes a variable, whole or layer by layer. Call `analyse` and then `encode` for each."""

    def __init__(
        self,
        variable: Variable,
        settings: Settings,
        workers: Workers,
        may_be_labels: bool = True,
        reports: bool = True,
    ) -> None:
        """Without `reports`, the noise is estimated only if the target needs it."""
        self._variable, self._settings, self._workers = variable, settings, workers
        self._parameters = CodingParameters(
            variable, EFFORTS[settings.effort], bound=stored_bound(variable, settings)
        )
        self._exact = must_be_exact(variable, settings)
        self._follows_noise = settings.noise_share is not None and not variable.for_viewing
        # On a small array the estimate takes longer than the grid method does.
        reports = reports and not self._parameters.effort.on_grid
        self._finds_noise = (self._follows_noise or reports) and not variable.for_viewing
        self._finds_labels = may_be_labels and not (
            settings.targets_size or variable.for_viewing or variable.colour
        )
        self._noises: list[Noise] = []
        self._norm = 0.0
        self._picture_extrema = math.inf, -math.inf
        self.statistics = Statistics([], ())
        self.ledger = Ledger(variable)
        self.has_labels = False

    @property
    def choice(self) -> str:
        """What was chosen for the user, in plain words."""
        share = self._settings.noise_share
        if self.has_labels:
            return "lossless, as it holds labels or a mask"
        if share is None or self._exact:
            return ""
        if self.ledger.distortion.largest:
            if self._variable.for_viewing:
                return "a quality for viewing"
            return "an error of a quarter of the noise" if share == DEFAULT_NOISE else ""
        if self._follows_noise and not any(noise.levels.any() for noise in self._noises):
            return "lossless, as it shows no noise"
        return "lossless, as a loss would save little"

    def analyse(self, bricks: BrickSet) -> None:
        variable, ledger = bricks.variable, self.ledger
        if bricks.may_move and not self._parameters.motion:
            self._parameters = with_motion(self._parameters, variable, self._settings.effort)
        if self._exact:
            ledger.begin_layer(variable.shape[0])
            return
        statistics = self.statistics = self._gathered(bricks)
        if statistics.valid:
            ledger.widen(*statistics.extrema)
        self._norm = math.hypot(self._norm, *(brick.norm for brick in statistics.bricks))
        # The layers of a video share one unit, whatever their ranges.
        ledger.unit = (
            2.0**variable.bits if variable.bits else min(max(statistics.range, 1e-280), 1e290)
        )
        ledger.sentinels = statistics.sentinels
        if self._finds_labels and statistics.range:
            self.has_labels = has_labels(statistics.neighbours(0), statistics.extrema)
            # Only the first layer that has any content decides, so that a stream is treated alike.
            self._finds_labels, self._exact = False, self.has_labels
        self._noises = (
            plane_noises(statistics, variable, self._follows_noise)
            if self._finds_noise and not self._exact
            else []
        )
        axes = tuple(noise.axis for noise in self._noises) or (None,) * 4
        self._parameters = replace(
            self._parameters,
            unit=ledger.unit,
            sentinels=statistics.sentinels,
            channel_axes=axes,
            least_saving=LEAST_SAVING * self._follows_noise,
        )
        ledger.begin_layer(variable.shape[0], axes, self._noises)

    def keep_exact(self) -> None:
        """Code without loss, whatever `analyse` has found."""
        self._exact = True

    def encode(self, bricks: BrickSet, size_budget: Budget | None = None) -> Iterator[bytes]:
        for box, coded in zip(bricks.boxes, self._coded(bricks, size_budget), strict=True):
            self.ledger.add(box, coded.distortion)
            yield coded.data

    def _gathered(self, bricks: BrickSet) -> Statistics:
        wanted = self._wanted(bricks)
        statistics = gather_statistics(bricks, self._parameters, wanted, self._workers)
        if self._follows_noise and wanted.neighbours < 1:
            # Runs that fall on holes or on a background say nothing of the noise.
            useful = useful_share(statistics.neighbours(0), statistics.plane_extrema(0))
            if useful < 0.5:
                wanted = wanted._replace(neighbours=wanted.neighbours / max(useful, 1 / 8))
                statistics = gather_statistics(bricks, self._parameters, wanted, self._workers)
        return statistics

    def _wanted(self, bricks: BrickSet) -> Wanted:
        settings, needs_runs = self._settings, self._finds_noise or self._finds_labels
        variable, spectrum = bricks.variable, sample_spectrum if settings.targets_size else None
        if settings.target in ("psnr", "rmse", "rel_error"):
            # A grid's plan serves any coarser step, so only later waves need a good first guess.
            is_free = self._parameters.effort.on_grid and len(waves_of(bricks)) == 1
            spectrum = white_spectrum if is_free else sample_spectrum
        return Wanted(
            spectrum=spectrum,
            norm=settings.target == "rel_error",
            neighbours=neighbour_share(variable, self._follows_noise) if needs_runs else 0.0,
            flat_size=settings.targets_size,
        )

    def _coded(self, bricks: BrickSet, size_budget: Budget | None) -> Iterator[CodedBrick]:
        settings, parameters = self._settings, self._parameters

        def each(task: Any, *arguments: Any) -> Iterator[CodedBrick]:
            return bricks.map(self._workers, task, parameters, *arguments)

        if self._exact:
            return each(brick_tasks.exactly)
        if self._follows_noise:
            return each(brick_tasks.within_noise, self._noises, settings.noise_share)
        if settings.noise_share is not None:
            scale = self._viewed_range() * settings.noise_share / DEFAULT_NOISE
            if not scale:
                return each(brick_tasks.exactly)
            return each(brick_tasks.for_viewing, VIEWING_STEP * scale, PATCH_LIMIT * scale)
        if settings.max_rel_error is not None:
            return each(brick_tasks.within_relative_bound, settings.max_rel_error)
        if settings.target is None:
            return each(brick_tasks.within_bound)
        if budget := size_budget or self._error_budget():
            return control_rate(bricks, self.statistics, parameters, budget, self._workers)
        return each(brick_tasks.exactly)

    def _viewed_range(self) -> float:
        """The range of the picture's brightness so far. Chroma and alpha do not count."""
        planes = range(3 if self._variable.colour.startswith("RGB") else 1)
        lows, highs = zip(
            self._picture_extrema, *map(self.statistics.plane_extrema, planes), strict=True
        )
        self._picture_extrema = min(lows), max(highs)
        return max(max(highs) - min(lows), 0.0)

    def _error_budget(self) -> Budget | None:
        """What this layer's squared error may be, or None if that leaves no room for a loss."""
        parameters, spent, valid = self._parameters, self.ledger.distortion, self.statistics.valid
        count = spent.count + valid
        each = min(self._rmse(count) / parameters.unit, 1e6) ** 2
        if each < 1e-32:
            return None
        low, high = (share * each * count - spent.squares for share in ERROR_WINDOW)
        excess = max(high - (1 + MOST_CARRIED) * each * valid, 0)
        coarsest = math.inf if parameters.bound is None else brick_tasks.bound_log_step(parameters)
        return Budget(
            low - excess,
            high - excess,
            lambda _, coded: coded.distortion.squares,
            coarsest=coarsest,
        )

    def _rmse(self, count: int) -> float:
        """The target in stored units."""
        settings, variable = self._settings, self._variable
        if settings.psnr is not None:
            return peak_of(variable, self.ledger.range) * 10 ** (-settings.psnr / 20)
        if settings.rmse is not None:
            return settings.rmse / abs(variable.scale)
        assert settings.rel_error is not None
        return settings.rel_error * self._norm / math.sqrt(max(count, 1)) / abs(variable.scale)
