"""The motion page, section 3: a field is a quadtree of blocks, each with its motion."""

from typing import NamedTuple

from teaching.stream import MOTION_CHOICE, MOTION_LOOKS, MOTION_SPLIT, MOTION_VECTOR

NEITHER, BACK, AHEAD, BOTH = range(4)


class Motion(NamedTuple):
    looks: int
    back: tuple
    ahead: tuple
    """Each vector is (x, y), in quarter samples of the first plane."""


class Block(NamedTuple):
    x: int
    y: int
    side: int
    motion: Motion


def read_fields(stream, shape, level):
    """The blocks of each frame that this level predicts."""
    found, distance, field = {}, 1 << level, None
    for number, frame in enumerate(range(distance, shape[0], 2 * distance)):
        earlier = field.squares if number % 8 else None
        field = Field(stream, shape, frame + distance < shape[0], earlier)
        for y in range(0, shape[1], 64):
            for x in range(0, shape[2], 64):
                field.read_node(x, y, 64)
        found[frame] = field.blocks
    return found


def tidy(motion, has_ahead):
    looks, back, ahead = motion
    if looks == NEITHER:
        return Motion(NEITHER, (0, 0), (0, 0))
    if looks == BACK or not has_ahead:
        return Motion(BACK, back, (-back[0], -back[1]))
    return Motion(AHEAD, (-ahead[0], -ahead[1]), ahead) if looks == AHEAD else motion


class Field:
    def __init__(self, stream, shape, has_ahead, earlier):
        self.stream, self.has_ahead, self.earlier = stream, has_ahead, earlier
        self.rows, self.columns = -(-shape[1] // 8), -(-shape[2] // 8)
        self.blocks = []
        self.squares = {}
        """The block at each row and column that has been read."""

    def read_node(self, x, y, side):
        top, left = y // 8, x // 8
        if top >= self.rows or left >= self.columns:
            return
        if side > 8 and self.read_split(top, left, side):
            half = side // 2
            for down, across in ((0, 0), (0, half), (half, 0), (half, half)):
                self.read_node(x + across, y + down, half)
            return
        bottom = min(top + side // 8, self.rows) - 1
        right = min(left + side // 8, self.columns) - 1
        block = Block(x, y, side, self.read_motion(side, self.candidates(top, left, bottom, right)))
        self.blocks.append(block)
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                self.squares[row, column] = block

    def read_split(self, top, left, side):
        near = [self.squares.get((top, left - 1)), self.squares.get((top - 1, left))]
        near.append(self.earlier and self.earlier[top, left])
        smaller = sum(block.side < side for block in near if block)
        return self.stream.symbol(MOTION_SPLIT + 4 * ((side > 16) + (side > 32)) + smaller)

    def candidates(self, top, left, bottom, right):
        blocks = [
            self.squares.get((bottom, left - 1)),
            self.squares.get((top - 1, right)),
            self.squares.get((top - 1, right + 1)),
            self.earlier and self.earlier[(top + bottom + 1) // 2, (left + right + 1) // 2],
            self.squares.get((top - 1, left - 1)),
        ]
        motions = [block.motion for block in blocks if block] + [Motion(BOTH, (0, 0), (0, 0))]
        return list(dict.fromkeys(tidy(motion, self.has_ahead) for motion in motions))

    def read_motion(self, side, candidates):
        size, count = (side > 8) + (side > 16) + (side > 32), len(candidates)
        choice = self.stream.symbol(MOTION_CHOICE + 6 * size + count - 1)
        if choice < 6:
            return candidates[choice]
        looks, back, ahead = candidates[choice - 6]
        kind = self.stream.symbol(MOTION_LOOKS + (looks if self.has_ahead else 4))
        first = self.read_vector(0, 3 * (count > 3)) if kind else (0, 0)
        second = self.read_vector(8, abs(first[0]) + abs(first[1])) if kind == 4 else (0, 0)
        back = tuple(v + f for v, f in zip(back, first, strict=True))
        if kind == AHEAD:
            ahead = tuple(v + f for v, f in zip(ahead, first, strict=True))
        else:
            ahead = tuple(v - f + s for v, f, s in zip(ahead, first, second, strict=True))
        return tidy(Motion(min(kind, BOTH), back, ahead), self.has_ahead)

    def read_vector(self, group, before):
        x = self.read_component(group, before)
        return x, self.read_component(group + 4, abs(x))

    def read_component(self, group, size):
        number = self.stream.number(MOTION_VECTOR + group + (size > 0) + (size > 2) + (size > 8))
        return (number + 1) // 2 if number % 2 else -(number // 2)
