"""What one hostile file is put through. Only a TensorzipError may come out."""

import io
import json
import math
import random
import tempfile
from pathlib import Path

from fuzz.mutations import mutated, with_hostile_metadata
from fuzz.seeds import golden_seeds, grid_seeds, motion_seeds, with_wild_grid, with_wild_motion

import tensorzip
from tensorzip import formats
from tensorzip.container.reader import Container
from tensorzip.decoder.archive import Archive
from tensorzip.decoder.selection import Selection
from tensorzip.decoder.stream import PipedArchive, open_piped
from tensorzip.parallel.workers import Workers

MOST_SAMPLES = 1 << 21
"""A valid file may be vast. Like a careful user, this looks first, and then takes a corner."""
MOST_BRICKS = 1 << 20
"""Listing as many as a file may claim takes a second or two, but far longer with sanitisers."""
MOST_OUTPUT_BYTES = 200 << 20
MOST_FILES = 2500
SUFFIXES = [".npy", ".npz", ".raw", ".tif", ".nii", ".nrrd", ".h5", ".nc", ".zarr", ".png", ""]
SUFFIXES += [".mrc", ".mgz", ".hdr"]


def decompress(data, rng, folder, **options):
    variables = Container(data).description.variables
    name = rng.choice(variables).name if variables else None
    tensorzip.decompress(data, variable=name, region=corner(variables), threads=1, **options)


def corner(variables):
    if sum(each.samples for each in variables) <= MOST_SAMPLES:
        return ()
    if len(variables) > 1:
        raise tensorzip.LimitError("a region may leave some variables whole")
    return (slice(0, 9),) * len(variables[0].shape)


def downsample(data, rng, folder):
    decompress(data, rng, folder, downsample=rng.choice([2, 3, 5, 64]))


def preview(data, rng, folder):
    has_model = any(partition.model for partition in Container(data).header.partitions)
    options = {"ranks": 2, "blocks": 1} if has_model else {}
    decompress(data, rng, folder, frames=slice(1, 4), **options)


def verify(data, rng, folder):
    if tensorzip.verify(data, threads=1):
        raise tensorzip.DamagedError


def stats(data, rng, folder):
    json.dumps(tensorzip.stats(data), allow_nan=False)


def salvaged(data, frames=None):
    container = Container(data, salvage=True)
    grids = zip(container.header.partitions, container.description.variables, strict=True)
    if sum(partition.bricks(each.shape).count for partition, each in grids) > MOST_BRICKS:
        raise tensorzip.LimitError("too many bricks to salvage here")
    selection = Selection(corner(container.description.variables), frames)
    return Archive(container, Workers(1), selection, salvage=True)


def salvage(data, rng, folder):
    with salvaged(data) as archive:
        archive.check_other_records()
        for index, variable in enumerate(archive.description.variables):
            samples = sum(plane.size for slab in archive.slabs(index) for plane in slab.planes)
            assert samples == variable.samples


def pipe(data, rng, folder):
    source = open_piped(io.BytesIO(data), Workers(1))
    if not isinstance(source, PipedArchive):
        return salvage(data, rng, folder)
    if math.prod(source.description.variables[0].shape[1:]) < MOST_SAMPLES:
        assert all(slab.planes[0].size for slab in source.slabs(0))
    return None


def write(data, rng, folder):
    """Mostly the whole file as its own kind. A part or another kind uses the metadata otherwise."""
    frames = slice(1, 3) if rng.random() < 0.25 else None
    suffix = rng.choice(SUFFIXES) if rng.random() < 0.15 else None
    with tempfile.TemporaryDirectory(dir=folder) as scratch, salvaged(data, frames) as archive:
        inner = Path(scratch, "outer", "inner")
        inner.mkdir(parents=True)
        try:
            if suffix is None:
                suffix = formats.default_suffix(archive.description)
                formats.restore(archive, inner / f"out{suffix}")
            else:
                formats.write_source(archive, inner / f"out{suffix}")
        finally:
            check_output(inner, archive.description.variables)


def check_output(inner, variables):
    strays = {*inner.parent.parent.iterdir(), *inner.parent.iterdir()} - {inner, inner.parent}
    assert not strays, "a file chose where it is written"
    sizes = [path.lstat().st_size for path in inner.rglob("*")]
    pictures = sum(math.prod(each.shape[:-2]) for each in variables)
    assert len(sizes) <= MOST_FILES + pictures, f"{len(sizes)} files"
    assert sum(sizes) <= MOST_OUTPUT_BYTES, f"{sum(sizes)} bytes of output"


WEIGHTS = {decompress: 30, downsample: 17, preview: 10, verify: 20, salvage: 8, pipe: 7, stats: 4}
WEIGHTS[write] = 4


def case(number):
    """The file and what to do with it. The number decides both."""
    rng = random.Random(number)
    return mutated(rng, rng.choice(golden_seeds())), any_action(rng), rng


def motion_case(number):
    rng = random.Random(number)
    is_valid = rng.random() < 0.25
    data = with_wild_motion(rng).pack() if is_valid else mutated(rng, rng.choice(motion_seeds()))
    return data, any_action(rng), rng


def grid_case(number):
    rng = random.Random(number)
    parts = with_wild_grid(rng) if rng.random() < 0.3 else rng.choice(grid_seeds())
    return parts.pack() if rng.random() < 0.1 else mutated(rng, parts), any_action(rng), rng


def any_action(rng):
    return rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]


def writer_case(number):
    rng = random.Random(number)
    return with_hostile_metadata(rng), write, rng


def outcome(data, action, rng, folder):
    try:
        action(data, rng, folder)
    except tensorzip.TensorzipError as error:
        return type(error).__name__
    return "accepted"
