"""Which lossy method a brick is planned for."""

from tensorzip.codec.brick.grid import GridPlan
from tensorzip.codec.brick.motion import MotionPlan
from tensorzip.codec.brick.samples import BrickSamples
from tensorzip.codec.brick.tiles import TilePlan


def plan_brick(samples: BrickSamples, log_step: float) -> TilePlan:
    if samples.parameters.effort.on_grid:
        return GridPlan(samples, log_step)
    return (MotionPlan if samples.parameters.motion else TilePlan)(samples, log_step)
