"""How hard the encoder works. Every effort writes the same format."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    largest_side: int
    """Of a tile. Longer sides are halved without a search."""
    search_fibres: int
    """How many fibres judge a split; 0 for no search."""
    fibres_per_column: int
    """How many fibres a factor is learned from, for each of its columns."""
    relaxations: int
    """Passes that move clamped and missing samples toward cheaper values."""
    trellis_passes: int
    """0 for plain rounding."""
    patience: int = 0
    """How many splits in a row may lose before the search gives up."""
    shortest_split: int = 8
    smallest_split: int = 1500
    """The least side, and the least volume, of a tile that may be split."""
    tile_bits: float = 20
    """What a tile's place in the tree and its ranks cost."""
    judge_learned: bool = False
    """Judge tiles by their cost with learned factors rather than with the DCT."""
    restores: bool = False
    """Fit a restoration filter, which takes time to decode too."""
    plan_reach: float = 4
    """Tiles are planned again if the log step for an error turns out to be further off."""
    closeness: float = 0.5
    """Where in a target's window to aim. Near 1, less is given away but more tries miss."""
    on_grid: bool = False
    """Use the grid method wherever it can hold the levels. Other bricks get plain tiles."""

    @property
    def quantiser(self) -> str:
        return "grid" if self.on_grid else "trellis" if self.trellis_passes else "rounding"


EFFORTS = {
    "fastest": Effort(
        32,
        0,
        fibres_per_column=0,
        relaxations=0,
        trellis_passes=0,
        plan_reach=math.inf,
        on_grid=True,
    ),
    "fast": Effort(32, search_fibres=0, fibres_per_column=12, relaxations=0, trellis_passes=0),
    "default": Effort(64, search_fibres=48, fibres_per_column=32, relaxations=1, trellis_passes=1),
    "max": Effort(
        256,
        search_fibres=256,
        fibres_per_column=200,
        relaxations=12,
        trellis_passes=2,
        patience=3,
        shortest_split=2,
        smallest_split=128,
        judge_learned=True,
        restores=True,
        plan_reach=2,
        closeness=0.85,
    ),
}
