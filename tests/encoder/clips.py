"""Clips that move, fields of random motion, and a look at how a file's bricks were coded."""

from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
from container.parts import Parts
from scipy import ndimage

from tensorzip.codec.brick import grid, motion, restoration, tiles
from tensorzip.codec.brick.header import BrickHeader
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.samples import BrickSamples
from tensorzip.codec.motion import lifting
from tensorzip.container import records
from tensorzip.core.binary import Parser
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import box_shape
from tensorzip.encoder import motion_probe

NEITHER, BACK, AHEAD, BOTH = range(4)
LONGEST_VECTOR = 8191


def panning(shape, seed=0, speed=(1, 2), grain=1.5):
    """A texture from 0 to 1 that moves by whole samples. No row or column explains another."""
    frames, height, width = shape
    size = height + frames * speed[0], width + frames * speed[1]
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).random(size), grain)
    texture = (texture - texture.min()) / np.ptp(texture)
    return np.array(
        [texture[n * speed[0] :, n * speed[1] :][:height, :width] for n in range(frames)]
    )


def moving_clip(shape, colour="YUV", subsampling=(2, 2), bits=8, **texture):
    """A video's variable and planes."""
    variable = Variable(
        shape,
        np.dtype("u1" if bits == 8 else "u2"),
        fastest_first=True,
        colour=colour,
        subsampling=subsampling if "U" in colour else (1, 1),
        bits=bits,
        video=True,
        for_viewing=True,
    )
    planes = (
        panning(shape, seed, **texture)[:, :: steps[1], :: steps[2]] * (2**bits - 1)
        for seed, steps in enumerate(variable.plane_steps)
    )
    return variable, tuple(np.rint(plane).astype(variable.dtype) for plane in planes)


def random_fields(shape, level, rng, reach=24):
    """Blocks of every side. Half repeat a few motions, so that they are sent as copies."""
    fields = lifting.new_fields(shape, level)

    def fresh():
        return rng.choice(4, p=(0.1, 0.2, 0.2, 0.5)), *rng.integers(-reach, reach + 1, (2, 2))

    def fill(squares, side, has_ahead):
        if side > 8 and rng.random() < 0.7:
            half = side // 16
            for part in squares[:half], squares[half:]:
                fill(part[:, :half], side // 2, has_ahead)
                fill(part[:, half:], side // 2, has_ahead)
            return
        looks, back, ahead = common[rng.integers(3)] if rng.random() < 0.5 else fresh()
        looks = looks if has_ahead else min(looks, BACK)
        back = back * (looks != NEITHER)
        ahead = ahead if looks == BOTH and ahead[0] % 2 else -back
        squares[...] = side, looks, back[0], ahead[0], back[1], ahead[1]

    common = [fresh(), fresh(), (BOTH, *np.zeros((2, 2), int))]
    for number, field in enumerate(fields):
        for row in range(0, field.shape[0], 8):
            for column in range(0, field.shape[1], 8):
                has_ahead = 2 * (number + 1) << level < shape[0]
                fill(field[row : row + 8, column : column + 8], 64, has_ahead)
    return fields


@contextmanager
def lifted_at_random(levels, reach=24, seed=0):
    """The encoder gives any array large bricks, and lifts them along random fields."""
    rng = np.random.default_rng(seed)

    def lift(planes, steps, *others):
        shape = planes[0].shape
        count = min(levels, (shape[0] - 1).bit_length())
        fields = [random_fields(shape, level, rng, reach) for level in range(count)]
        for level, each in enumerate(fields):
            lifting.lift(planes, steps, level, each)
        return fields

    with (
        mock.patch.object(motion_probe, "may_move", return_value=True),
        mock.patch.object(BrickSamples, "or_exact", lambda samples, coded: coded),
        mock.patch.object(motion, "lift_as_far_as_pays", lift),
    ):
        yield


class Coding(NamedTuple):
    method: int
    levels: int = 0
    header: BrickHeader | None = None
    layout_at: int = 0
    """Where in the payload the header ends, and so where any number of levels stands."""


def codings(data):
    """How each brick of a file's one variable is coded. For logarithms, how they are."""
    parts = Parts.of(data)
    variable = parts.header.description.variables[0].with_length(parts.summaries[0].length)
    boxes = parts.header.partitions[0].bricks(variable.shape).boxes()
    payloads = [payload for kind, _, payload in parts.body if kind == records.BRICK]
    found = []
    for box, payload in zip(boxes, payloads, strict=True):
        parser, coded = Parser(payload), variable
        if (method := parser.varint()) == 4:
            coded = Variable(
                variable.shape, np.dtype(f"f{parser.varint()}"), colour=variable.colour
            )
            parser = Parser(parser.blob())
            method = parser.varint()
        if method not in (tiles.METHOD, motion.METHOD, grid.METHOD):
            found.append(Coding(method))
            continue
        shapes = tuple(map(box_shape, variable.plane_boxes(box)))
        header = BrickHeader.parse(parser, BrickRequest(coded, parts.version, shapes, (), ()), True)
        at = parser.position
        found.append(Coding(method, parser.varint() if method == motion.METHOD else 0, header, at))
    return found


def filters_in(data):
    """For each brick, which of its planes have a filter. It is empty for a brick without any."""
    return [[*map(bool, each.header.restorations)] if each.header else [] for each in codings(data)]


def eager_filters():
    """At max effort even a small plane then gets a filter, although that does not pay."""
    return mock.patch.object(restoration, "BITS_PER_ERROR", 1e9)
