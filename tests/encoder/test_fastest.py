"""The fastest effort keeps every target, with grids wherever they can hold the levels."""

from unittest import mock

import numpy as np
import pytest
import zarr
from click.testing import CliRunner
from container.parts import Parts
from encoder.cases import (
    clip,
    compress,
    encoded,
    errors_of,
    field,
    planes_in,
    round_trip,
    source_of,
)
from encoder.clips import codings
from golden.grid_cases import fastest
from golden.test_golden import teaching_results

import tensorzip
from tensorzip.cli import main
from tensorzip.codec.brick import grid, tiles
from tensorzip.codec.brick.forecast import log_step_of
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters
from tensorzip.codec.distortion import TOTAL
from tensorzip.codec.effort import EFFORTS
from tensorzip.core.dataset import Variable

pytestmark = pytest.mark.filterwarnings("error")


def methods(data):
    return {each.method for each in codings(data)}


def noisy(shape):
    """Its noise has a deviation of 1."""
    values = 100 + 50 * field(shape, noise=0)
    return (values + np.random.default_rng(0).normal(0, 1, shape)).astype("f4")


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


TARGETS = {
    "": lambda values, off, size: rms(off) < 1,
    "--psnr 45": lambda values, off, size: 45 <= 20 * np.log10(np.ptp(values) / rms(off)) < 45.1,
    "--rmse 0.7": lambda values, off, size: 0.69 < rms(off) <= 0.7,
    "--rel-error 0.004": lambda values, off, size: 0.0039 < rms(off) / rms(values) <= 0.004,
    "--max-error 1.5": lambda values, off, size: 1 < off.max() <= 1.5,
    "--max-rel-error 0.02": lambda values, off, size: 0.01 < (off / abs(values)).max() <= 0.02,
    "--noise 0.5": lambda values, off, size: 0.3 < rms(off) < 0.55,
    "--ratio 20": lambda values, off, size: 20 <= values.nbytes / size < 21,
    "--size 9000": lambda values, off, size: 8500 < size <= 9000,
    "--rmse 1.2 --max-error 3": lambda values, off, size: rms(off) <= 1.2 and off.max() <= 3,
    "--lossless": lambda values, off, size: not off.any(),
}


@pytest.mark.parametrize("target", TARGETS)
def test_the_command_meets_each_target(target, tmp_path):
    source, packed, back = (tmp_path / name for name in ("in.npy", "in.tzp", "back.npy"))
    np.save(source, values := noisy((20, 40, 50)))
    for command in (
        ["encode", source, "-o", packed, "--effort", "fastest", *target.split()],
        ["decode", packed, "-o", back],
    ):
        result = CliRunner().invoke(main, list(map(str, command)))
        assert result.exit_code == 0, result.output
    off = np.abs(np.load(back).astype(float) - values)
    assert TARGETS[target](values, off, packed.stat().st_size)
    assert methods(packed.read_bytes()) == {0 if target == "--lossless" else grid.METHOD}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "options", [{"max_error": 1.5}, {"rmse": 0.7}, {"max_rel_error": 0.02}], ids=str
)
def test_both_zarr_codecs_meet_each_target(version, options):
    values, ((name, value),) = noisy((20, 40, 50)), options.items()
    options = {**options, "effort": "fastest"}
    codec = {
        2: {"compressors": {"id": "tensorzip", **options}},
        3: {"serializer": {"name": "tensorzip", "configuration": options}},
    }
    stored = zarr.create_array(
        {}, data=values, chunks=(20, 32, 50), zarr_format=version, **codec[version]
    )
    with mock.patch.object(grid, "read_grid", wraps=grid.read_grid) as kernel:
        off = np.abs(stored[...].astype(float) - values)
    assert kernel.call_count == 2
    assert TARGETS[f"--{name.replace('_', '-')} {value}"](values, off, None)


@pytest.mark.parametrize("target", [{"psnr": 45}, {"max_error": 2}, {"noise": 1}], ids=str)
@pytest.mark.parametrize(
    "shape", [(700,), (50, 70), (33, 18, 35), (40, 45, 3), (17, 3, 18, 20), (3, 4, 2, 5, 6, 17)]
)
def test_a_region_is_that_part_of_the_whole(shape, target):
    data, random = fastest(compress, noisy(shape), **target), np.random.default_rng(0)
    whole = tensorzip.decompress(data, threads=1)
    assert methods(data) == {grid.METHOD}
    for _ in range(12):
        cuts = [
            sorted({0, 1, 15, 16, 17, 32, side - 1, side} & {*range(side + 1)}) for side in shape
        ]
        region = tuple(slice(*sorted(random.choice(each, 2, False).tolist())) for each in cuts)
        found = tensorzip.decompress(data, region=region, threads=1)
        np.testing.assert_array_equal(found, whole[region])


def test_a_region_never_shows_what_its_memory_held_before():
    shape, region = (20, 60, 70), np.s_[15:17, 31:49, 15:17]
    first, second = (compress(sign * noisy(shape), effort="fastest", psnr=45) for sign in (1, -1))
    expected = tensorzip.decompress(first, threads=1)[region]
    tensorzip.decompress(second, threads=1)
    np.testing.assert_array_equal(tensorzip.decompress(first, region=region, threads=1), expected)


@pytest.mark.parametrize(("psnr", "method"), [(110, grid.METHOD), (140, 1), (220, 1)])
def test_steps_too_fine_for_a_grid_fall_back_on_tiles(psnr, method):
    data, errors = round_trip(field((18, 20, 33), noise=1e-4), effort="fastest", psnr=psnr)
    assert psnr <= errors.psnr < psnr + 0.1 and methods(data) == {method}


@pytest.mark.parametrize("colour", ["", "RGB"])
def test_the_largest_levels_fit_at_the_finest_step(colour):
    """Whole tiles lie at the two extrema in turn. The step is the finest that a plan serves."""
    values = np.repeat([0.0, 1.0, 0.0], 16) * np.ones((16, 16, 16, 1))
    variable = Variable(values.shape, values.dtype, colour=colour)
    parameters = CodingParameters(variable, EFFORTS["fastest"])
    samples = BrickSamples((values,) * (len(colour) or 1), parameters)
    plan = grid.GridPlan(samples, log_step_of(1.001 * grid.FINEST, 1))
    with mock.patch.object(BrickSamples, "or_exact", lambda samples, coded: coded):
        brick = tiles.write(plan, log_step_of(1.002 * grid.FINEST / tiles.PLAN_REACH, 1))
    parts = Parts.of(encoded(source_of((variable, samples.planes)), effort="fastest", psnr=40))
    assert len(parts.body) == 1
    data = parts.with_payload(brick.data).pack()
    assert methods(data) == {grid.METHOD}
    assert max(np.abs(plane - values).max() for plane in planes_in(data)) < grid.FINEST


@pytest.mark.parametrize("psnr", [20, 60, 108])
@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("i1", -128, 127),
        ("u4", 0, 2**32 - 1),
        ("i8", -(2**51), 2**51),
        ("f2", -65504, 65504),
        ("f4", -3e38, 3e38),
        ("f4", 0, 1e-38),
        ("f8", -1e299, 1e299),
        ("f8", 0, 1e-280),
        ("f8", 1e9, 1e9 + 1),
    ],
)
def test_extreme_values_keep_their_target(dtype, low, high, psnr):
    share = np.random.default_rng(0).random((17, 18, 35))
    share[:16, :16, :16], share[:16, :16, 16:32] = 0, np.indices((16,) * 3).sum(axis=0) % 2
    values = np.asarray(low * (1 - share) + high * share).astype(dtype)
    data = fastest(compress, values, psnr=psnr)
    assert errors_of(values, tensorzip.decompress(data, threads=1)).psnr >= psnr
    assert methods(data) == {grid.METHOD} or psnr > 60


@pytest.mark.parametrize("colour", ["YUVA", "RGB"])
def test_a_fresh_clip_follows_the_format(colour):
    """Unlike the golden files, it shows that today's encoder and the format's page agree."""
    subsampling = (2, 2) if "U" in colour else (1, 1)
    data = encoded(source_of(clip((17, 20, 30), colour, subsampling)), effort="fastest", psnr=40)
    expected = teaching_results(data)
    assert methods(data) == {grid.METHOD}
    for index, plane in enumerate(planes_in(data)):
        off = np.abs(plane.astype(int) - expected[f"plane.0.{index}"])
        assert off.max() <= 1 and off.mean() < 0.005


def test_a_flat_background_does_not_inherit_a_faint_mean():
    values = np.zeros((16, 16, 128), "f4")
    values[..., -16:] = np.random.default_rng(0).normal(size=(16, 16, 16))
    samples = BrickSamples(
        (values,), CodingParameters(Variable(values.shape, values.dtype), EFFORTS["fastest"])
    )
    log_step = log_step_of(1 / tiles.QUANTISER_STEP[False], 1)
    for mean in np.linspace(0.7, 1, 4):
        # In steps, the first level of a tile of 16³ samples is 64 times its mean.
        values[..., :-16] = float(samples.centres[0]) + mean / 64
        tables = tiles.write(grid.GridPlan(samples, log_step), log_step).distortion.tables
        assert abs(tables[0][TOTAL, 0]) < 0.51 / 64 * values.size
