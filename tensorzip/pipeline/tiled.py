"""Encoding a variable to a quality target, brick by brick."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import repeat

from tensorzip.codec.brick import exact_brick
from tensorzip.codec.brick_encoder import Coded, Plan, Recipe, Samples
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.forecast import POSITIONS, position_of
from tensorzip.codec.rounding import Error, total_error
from tensorzip.container.trailer import Summary
from tensorzip.dataset import Variable
from tensorzip.pipeline.steering import Goal, steer
from tensorzip.pipeline.survey import Part, Questions, Survey, take_survey
from tensorzip.pipeline.workers import Piece, Workers
from tensorzip.report import peak_of
from tensorzip.settings import Settings

# An error lands between these shares of its target's square: 0.095 dB and 0.002 dB below it. The
# upper margin allows for a decoder whose BLAS rounds differently.
ERROR_WINDOW = (0.9784, 0.9995)
LEAST_SIZE = 0.982
MOST_CARRIED = 0.25
"""How much of its own allowance a layer of a stream may add from what earlier layers left."""
BOUND_STEP = 2.25
"""The step that makes most bricks smallest, as a multiple of the pointwise bound."""
FEW_BITS = 0.25
"""For each sample. A brick with fewer also tries larger steps."""


def stored_bound(variable: Variable, settings: Settings) -> float | None:
    if settings.max_error is None:
        return None
    # Rounding in the user's own stored × scale + offset must not take a sample over the bound.
    return settings.max_error / abs(variable.scale) * (1 if variable.scale == 1 else 1 - 1e-6)


def must_be_exact(variable: Variable, settings: Settings) -> bool:
    bound = stored_bound(variable, settings)
    no_room = bound is not None and (bound == 0 or (bound < 1 and variable.dtype.kind != "f"))
    return (
        variable.exact
        or variable.dtype.kind == "b"
        or no_room
        or 0 in (settings.rmse, settings.rel_error)
    )


def summarise(
    length: int, error: Error, unit: float, peak: float, samples: int, sentinels: tuple[float, ...]
) -> Summary:
    rmse = unit * math.sqrt(error.squares / error.count) if error.count else 0.0
    return Summary(length, rmse, error.largest, peak, samples - error.count, sentinels=sentinels)


class TiledEncoder:
    """Encodes the parts of one variable in order, and keeps account of its error."""

    def __init__(self, variable: Variable, settings: Settings, workers: Workers) -> None:
        self._variable, self._settings, self._workers = variable, settings, workers
        self._recipe = Recipe(
            variable, EFFORTS[settings.effort], bound=stored_bound(variable, settings)
        )
        self._exact = must_be_exact(variable, settings)
        self._error, self._length, self._samples = Error(), 0, 0
        self._low, self._high, self._norm = math.inf, -math.inf, 0.0
        self.choice = ""
        """What was chosen, where the settings name no target."""

    def survey(self, part: Part) -> Survey | None:
        settings, variable = self._settings, self._variable
        if self._exact:
            return None
        default = settings.target is None and settings.max_error is None
        questions = Questions(
            spectrum=default or settings.target is not None,
            norm=settings.target == "rel_error",
            runs=default
            and variable.dtype.kind != "f"
            and not variable.colour
            and not self._length,
            floor=settings.targets_size,
        )
        survey = take_survey(part, self._recipe, questions, self._workers)
        if survey.valid:
            self._low, self._high = min(self._low, survey.ends[0]), max(self._high, survey.ends[1])
        self._norm = math.hypot(self._norm, *(finding.norm for finding in survey.findings))
        # The layers of a video share one unit, whatever their ranges.
        unit = 2.0**variable.bits if variable.bits else min(max(survey.range, 1e-280), 1e290)
        self._recipe = replace(self._recipe, unit=unit, sentinels=survey.sentinels)
        if questions.runs and survey.has_labels and (survey.range or not variable.bits):
            self._exact, self.choice = True, "lossless, as it holds labels or a mask"
        return survey

    def bricks(
        self,
        part: Part,
        survey: Survey | None,
        room: int = 0,
        stored_size: Callable[[int, int], int] = lambda number, size: size,
    ) -> Iterator[bytes]:
        """For a size target, `room` is what the bricks may add to the size of their flat forms."""
        self._length += part.variable.shape[0]
        self._samples += part.variable.samples
        for coded in self._coded(part, survey, room, stored_size):
            self._error = total_error((self._error, coded.error))
            yield coded.data

    def summary(self) -> Summary:
        recipe = self._recipe
        peak = peak_of(self._variable, self._range)
        return summarise(
            self._length, self._error, recipe.unit, peak, self._samples, recipe.sentinels
        )

    @property
    def _range(self) -> float:
        return min(max(self._high - self._low, 0.0), 1.7e308)

    def _coded(
        self, part: Part, survey: Survey | None, room: int, stored_size: Callable[[int, int], int]
    ) -> Iterator[Coded]:
        recipe, workers = self._recipe, self._workers
        if self._exact or survey is None:
            return self._each(_exact, part)
        if self._settings.targets_size:
            floors = [
                stored_size(number, each.floor) for number, each in enumerate(survey.findings)
            ]

            def cost(number: int, coded: Coded) -> float:
                return max(stored_size(number, len(coded.data)) - floors[number], 0)

            goal = Goal(LEAST_SIZE * (room + sum(floors)) - sum(floors), room, cost, is_size=True)
            return steer(part, survey, recipe, goal, workers)
        if self._settings.target is None and recipe.bound is not None:
            return self._each(_bounded, part)
        count = self._error.count + survey.valid
        each = min(self._rmse(count) / recipe.unit, 1e6) ** 2
        if each < 1e-32:
            return self._each(_exact, part)
        low, high = (share * each * count - self._error.squares for share in ERROR_WINDOW)
        excess = max(high - (1 + MOST_CARRIED) * each * survey.valid, 0)
        coarsest = math.inf if recipe.bound is None else _bound_position(recipe)
        goal = Goal(
            low - excess, high - excess, lambda _, coded: coded.error.squares, coarsest=coarsest
        )
        return steer(part, survey, recipe, goal, workers)

    def _rmse(self, count: int) -> float:
        """The target in stored units."""
        settings, variable = self._settings, self._variable
        if settings.psnr is not None:
            return peak_of(variable, self._range) * 10 ** (-settings.psnr / 20)
        if settings.rmse is not None:
            return settings.rmse / abs(variable.scale)
        if settings.rel_error is not None:
            return settings.rel_error * self._norm / math.sqrt(max(count, 1)) / abs(variable.scale)
        coarse = variable.dtype.itemsize == 1 or variable.colour.startswith("YUV")
        self.choice = f"RMSE {'1' if coarse else '0.1'}% of the range"
        return self._range * (0.01 if coarse else 0.001)

    def _each(self, task: Callable[[Piece, Recipe], Coded], part: Part) -> Iterator[Coded]:
        for batch in part.batches(64):
            yield from self._workers.map(
                task, part.pieces(self._workers, batch), repeat(self._recipe)
            )


def _exact(piece: Piece, recipe: Recipe) -> Coded:
    planes = piece.load()
    return Coded(exact_brick(planes), Error(count=sum(plane.size for plane in planes)))


def _bound_position(recipe: Recipe) -> float:
    assert recipe.bound is not None
    allowed = recipe.bound if recipe.variable.dtype.kind == "f" else math.floor(recipe.bound) + 0.5
    return min(position_of(BOUND_STEP * min(allowed, 1e300), recipe.unit), float(POSITIONS[-1]))


def _bounded(piece: Piece, recipe: Recipe) -> Coded:
    """The smallest of a few steps: a larger one needs fewer coefficients but more corrections."""
    position = _bound_position(recipe)
    plan = Plan(Samples(piece.load(), recipe), position)
    best = plan.code(position)
    # Where bits are many, the size hardly depends on the step. Where they are few, tries are cheap.
    while 8 * len(best.data) < FEW_BITS * plan.samples.count:
        position += 1
        coded = plan.code(position)
        if len(coded.data) > 0.99 * len(best.data):
            return min(best, coded, key=lambda each: len(each.data))
        best = coded
    return best
