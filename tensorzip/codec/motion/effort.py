"""How hard the encoder works on the large bricks that may follow motion."""

from dataclasses import dataclass, replace

from tensorzip.codec.effort import EFFORTS, Effort


@dataclass(frozen=True)
class MotionEffort:
    still: Effort
    """For a brick that is not lifted. Its trellis serves the bands too."""
    low: Effort
    high: Effort
    settled_bits: float
    """A block that costs fewer bits than this is not searched further, nor split."""
    thoroughness: int
    """Of the search, from 0 to 2."""
    judged_share: float
    """The share of a picture on which the numbers of levels are compared."""
    least_columns: int = 4
    coarse_levels: int = 0
    """How many of the first levels, which have most of the frames, do without blocks of 8."""
    probes_wide_samples: bool = True
    """Clips that are saved as arrays have 8 bits. In other arrays a search seldom pays."""


# What is left after a prediction is small edges and patches, each in one frame. Learned factors
# cost more than they save there, and most tiles are empty, and so nearly free.
_HIGH = replace(
    EFFORTS["default"],
    fibres_per_column=0,
    relaxations=0,
    patience=1,
    shortest_split=2,
    smallest_split=48,
    tile_bits=4,
)
_LOW = replace(EFFORTS["default"], patience=1, shortest_split=2, smallest_split=48, tile_bits=6)
_QUICK = replace(EFFORTS["fast"], fibres_per_column=8, trellis_passes=1)

MOTION_EFFORTS = {
    "fast": MotionEffort(
        _QUICK,
        replace(_LOW, search_fibres=16, fibres_per_column=12, patience=0, smallest_split=200),
        replace(_HIGH, largest_side=32, search_fibres=8, patience=0, smallest_split=200),
        settled_bits=55,
        thoroughness=0,
        judged_share=1 / 32,
        least_columns=2,
        coarse_levels=2,
        probes_wide_samples=False,
    ),
    "default": MotionEffort(
        EFFORTS["default"], _LOW, _HIGH, settled_bits=12, thoroughness=0, judged_share=1 / 12
    ),
    "max": MotionEffort(
        EFFORTS["max"],
        EFFORTS["max"],
        replace(_HIGH, largest_side=128, patience=2, smallest_split=24),
        settled_bits=4,
        thoroughness=2,
        judged_share=1 / 2,
        least_columns=12,
    ),
}
