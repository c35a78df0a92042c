"""Partial decodes agree with NumPy on the full decode."""

import gc
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import dask.array
import numpy as np
import pytest
from encoder.cases import Case, clip, compress, encoded, planes_in, small_bricks, source_of
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import tensorzip
from tensorzip.container import records
from tensorzip.container.reader import Container
from tensorzip.core.regions import whole
from tensorzip.decoder import brick_cache

pytestmark = pytest.mark.filterwarnings("error")

SHAPE = (19, 37, 43)
FILES = {
    "tiles": (Case(SHAPE), {"psnr": 50}),
    "transposed": (Case(SHAPE, "i2", layout="F"), {"psnr": 50}),
    "two axes": (Case((150, 131), "u1"), {"psnr": 45}),
    "five axes": (Case((5, 9, 6, 11, 10), "f8"), {"psnr": 50}),
    "holes": (Case(SHAPE, holes="nan"), {"psnr": 50}),
    "bounded": (Case(SHAPE, "u2"), {"max_error": 50}),
    "lossless": (Case(SHAPE, "u2"), {"lossless": True}),
    "model": (Case(SHAPE), {"ranks": (4, 5, 6)}),
    "transposed model": (Case(SHAPE, layout="F"), {"ranks": (4, 5, 6), "blocks": 2}),
    "tiled model": (Case(SHAPE, "u2"), {"ranks": 3, "tile": (7, 0, 20)}),
    "mended model": (Case(SHAPE, holes="nan"), {"ranks": 3, "tile": (7, 30, 20)}),
    "cp": (Case(SHAPE, layout="F"), {"ranks": 4, "model": "cp", "blocks": 2}),
    "yuv": (("YUV", (2, 2)), {"psnr": 45}),
    "yuv model": (("YUV", (2, 2)), {"ranks": 4}),
    "tiled yuv model": (("YUVA", (1, 4)), {"ranks": 4, "tile": (17, 15, 8)}),
    "rgb": (("RGB", (1, 1)), {"psnr": 45}),
}
names = st.sampled_from(list(FILES))
many = settings(max_examples=2 * settings().max_examples)


@cache
def stored(name):
    """A file of many bricks, its variable and its samples."""
    what, options = FILES[name]
    with small_bricks():
        if isinstance(what, Case):
            data = compress(what.build()[0], **options)
        else:
            data = encoded(source_of(clip(SHAPE, *what)), **options)
    return data, Container(data).description.variables[0], tensorzip.decompress(data)


def assert_same(found, expected):
    """Products of other shapes may round differently."""
    assert (np.shape(found), found.dtype) == (np.shape(expected), expected.dtype)
    with np.errstate(invalid="ignore"):
        found, wide = np.asarray(found, float), np.asarray(expected, float)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, wide, atol=1e-5)
    else:
        np.testing.assert_allclose(found, wide, atol=1)
        assert np.count_nonzero(found != wide) <= 1 + wide.size // 100


def regions(variable):
    """In stored order, starting at whole chroma samples."""

    def sides(length, step):
        starts = st.sampled_from(range(0, length, step))
        return starts.flatmap(
            lambda start: st.builds(slice, st.just(start), st.integers(start + 1, length))
        )

    return st.tuples(*map(sides, variable.shape, max(variable.plane_steps)))


@many
@given(names, st.data())
def test_basic_indices(name, draws):
    data, _, full = stored(name)
    key = draws.draw(npst.basic_indices(full.shape, allow_newaxis=True))
    for budget in (None, 0):
        assert_same(tensorzip.open(data, cache_bytes=budget)[key], full[key])


@pytest.mark.parametrize("name", ["lossless", "transposed", "yuv"])
@pytest.mark.parametrize(
    "key",
    [
        [3, -1, 3],
        [],
        ([1, 2], slice(None), [5, -7]),
        (4, slice(3, 9), np.array([[1], [20]], np.uint8)),
        (np.int64(2), ..., None, [0, 2]),
        np.arange(19) % 3 == 0,
        (slice(2, 4), np.eye(37, 43, dtype=bool)),
        np.zeros(19, bool),
        True,
        (2, False),
    ],
    ids=lambda key: type(key).__name__,
)
def test_advanced_indices(name, key):
    data, _, full = stored(name)
    for budget in (None, 0):
        assert_same(tensorzip.open(data, cache_bytes=budget)[key], full[key])


@pytest.mark.parametrize(
    "key", [19, -20, [0, 19], 1.5, "a", (0, 0, 0, 0), (..., 0, ...), np.ones(5, bool)], ids=str
)
def test_indices_that_numpy_refuses(key):
    with pytest.raises(IndexError):
        tensorzip.open(stored("tiles")[0])[key]


@pytest.mark.parametrize("name", FILES)
def test_an_open_file_is_an_array_from_any_thread(name, tmp_path):
    data, _, full = stored(name)
    (tmp_path / "a.tzp").write_bytes(data)
    lazy = tensorzip.open(tmp_path / "a.tzp")
    assert (lazy.shape, lazy.dtype, len(lazy), lazy.nbytes) == (
        full.shape,
        full.dtype,
        len(full),
        full.nbytes,
    )
    assert np.asarray(lazy).tobytes() == full.tobytes()
    with ThreadPoolExecutor(4) as pool:
        assert_same(np.stack(list(pool.map(lazy.__getitem__, range(len(lazy))))), full)


@many
@given(names, st.data())
def test_a_region(name, draws):
    data, variable, full = stored(name)
    box = draws.draw(regions(variable))
    found = tensorzip.decompress(data, region=variable.listed(box))
    assert_same(found, full[box[::-1] if variable.transposed else box])


@pytest.mark.parametrize("name", ["tiles", "yuv", "tiled yuv model"])
def test_frames(name):
    data, _, full = stored(name)
    assert_same(tensorzip.decompress(data, frames=slice(5, -2)), full[5:-2])
    assert_same(tensorzip.decompress(data, frames=-1), full[-1:])


def box_means(plane, steps):
    valid = np.isfinite(plane)
    sums, counts = np.where(valid, plane, 0).astype(float), valid.astype(float)
    for axis, step in enumerate(steps):
        starts = np.arange(0, plane.shape[axis], step)
        sums, counts = (np.add.reduceat(each, starts, axis) for each in (sums, counts))
    return sums / np.where(counts, counts, np.nan)


@many
@given(names, st.data())
def test_a_downsampled_region_is_the_box_filter_of_each_plane(name, draws):
    data, variable, full = stored(name)
    box = draws.draw(regions(variable))
    steps = draws.draw(st.tuples(*[st.sampled_from([2, 1, 3, 4, 8, 50])] * len(box)))
    found = tensorzip.decompress(
        data, region=variable.listed(box), downsample=variable.listed(steps)
    )
    found = found.T if variable.transposed else found
    for index, (plane, part, repeats) in enumerate(
        zip(planes_in(data), variable.plane_boxes(box), variable.plane_steps, strict=True)
    ):
        ours = (found[..., index] if variable.colour else found)[
            tuple(slice(None, None, n) for n in repeats)
        ]
        expected = box_means(plane[part], steps)
        np.testing.assert_array_equal(np.isfinite(ours), np.isfinite(expected))
        valid = np.isfinite(expected)
        # Integers are rounded, and a product of another shape may round a sample the other way.
        tolerance = 1e-5 if full.dtype.kind == "f" else 1
        np.testing.assert_allclose(ours[valid], expected[valid], atol=tolerance)


def as_decoded(values, full):
    return np.clip(values, full.min(), full.max()).astype(full.dtype)


@pytest.mark.parametrize("name", ["model", "transposed model", "cp"])
def test_the_model_in_a_file_gives_its_samples_and_its_previews(name):
    data, _, full = stored(name)
    original, model = FILES[name][0].build()[0], tensorzip.read_model(data)
    assert_same(full, as_decoded(model.reconstruct(), original))
    assert_same(
        tensorzip.decompress(data, blocks=1), as_decoded(model.first(1).reconstruct(), original)
    )
    if name == "cp":
        ranks, factors = 3, [factor[:, :3] for factor in model.factors]
        corner = np.einsum("r,ir,jr,kr->ijk", model.weights[:3], *factors)
    else:
        assert model.core.shape == (4, 5, 6)
        ranks = (2, 3, 4)
        factors = [factor[:, :rank] for factor, rank in zip(model.factors, ranks, strict=True)]
        corner = np.einsum("abc,ia,jb,kc->ijk", model.core[:2, :3, :4], *factors)
    assert_same(tensorzip.decompress(data, ranks=ranks), as_decoded(corner, original))


def test_each_tile_has_its_model():
    data, _, full = stored("tiled model")
    boxes = itertools.product(np.s_[:7, 7:14, 14:], [np.s_[:]], np.s_[:20, 20:40, 40:])
    for tile, box in enumerate(boxes):
        values = np.rint(tensorzip.read_model(data, tile=tile).reconstruct())
        assert_same(full[box], as_decoded(values, full[box]))


@pytest.mark.parametrize("target", [{"psnr": 25}, {"ranks": 3}], ids=str)
def test_a_downsampled_array_is_the_mean_of_the_clamped_samples(target):
    data = compress(Case((24, 40, 48), "u1", "saturated", scale=1).build()[0], **target)
    means = box_means(tensorzip.decompress(data), (4, 4, 4))
    assert np.abs(tensorzip.decompress(data, downsample=4) - means).max() <= 0.5


def test_a_colour_model_gives_each_plane():
    data, variable, full = stored("yuv model")
    model = tensorzip.read_model(data)
    assert model.shape == full.shape
    for index, (plane, steps) in enumerate(zip(planes_in(data), variable.plane_steps, strict=True)):
        values = model.reconstruct_plane(index, steps, whole(plane.shape))
        assert_same(plane, as_decoded(np.rint(values), plane))


@pytest.mark.parametrize("name", ["tiles", "lossless", "mended model"])
def test_a_region_reads_only_its_bricks(name, monkeypatch):
    data, variable, _ = stored(name)
    container, box = Container(data), np.s_[1:3, 20:30, 2:9]
    bricks = container.header.partitions[0].bricks(variable.shape).boxes()
    needed = {
        container.location(records.Key(records.BRICK, 0, number))
        for number, brick in enumerate(bricks)
        if all(a.start < b.stop and b.start < a.stop for a, b in zip(brick, box, strict=True))
    }
    read, original = [], records.Location.view
    monkeypatch.setattr(
        records.Location, "view", lambda place: read.append(place) or original(place)
    )
    tensorzip.open(data)[box]
    tensorzip.decompress(data, region=box)
    assert len(needed) <= len(bricks) / 4
    assert sorted(place.key for place in read if place.key.kind == records.BRICK) == sorted(
        2 * [place.key for place in needed]
    )


@pytest.fixture
def reads(monkeypatch):
    """The numbers of the bricks that are read."""
    numbers, original = [], records.Location.view

    def read(place):
        numbers.extend([place.key.number] * (place.key.kind == records.BRICK))
        return original(place)

    monkeypatch.setattr(records.Location, "view", read)
    return numbers


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("name", ["transposed", "yuv"])
def test_stepping_through_slices_decodes_each_brick_once(name, axis, request):
    data, _, full = stored(name)
    lazy, reads = tensorzip.open(data), request.getfixturevalue("reads")
    keys = [(slice(None),) * axis + (n,) for n in range(full.shape[axis])]
    with ThreadPoolExecutor(3) as pool:
        slices = list(pool.map(lazy.__getitem__, keys))
    assert np.array_equal(np.stack(slices, axis), full)
    assert sorted(reads) == [key.number for key in Container(data).keys(records.BRICK)]
    slices[0][...] = 0
    assert np.array_equal(lazy[keys[0]], full[keys[0]])


@pytest.mark.parametrize("share", [0, 0.2, 0.6])
def test_the_budget_holds_and_a_small_one_still_saves_work(share, reads):
    data, _, full = stored("lossless")
    lazy = tensorzip.open(data, cache_bytes=int(share * full.nbytes))
    counts = []
    for n in range(len(full)):
        reads.clear()
        assert np.array_equal(lazy[n], full[n])
        assert lazy._cache.nbytes <= share * full.nbytes
        counts.append(len(reads))
    assert (counts[1] < counts[0]) == bool(share)


def test_the_shared_cache_keeps_nothing_of_a_whole_read_or_of_an_array_that_is_gone():
    gc.collect()
    lazy, before = tensorzip.open(stored("tiles")[0]), brick_cache.SHARED.nbytes
    np.asarray(lazy)
    assert brick_cache.SHARED.nbytes == before
    lazy[0]
    assert brick_cache.SHARED.nbytes > before
    del lazy
    assert brick_cache.SHARED.nbytes == before


@pytest.mark.parametrize("name", ["yuv", "transposed", "tiled model"])
def test_dask_takes_the_array_by_its_bricks(name, tmp_path):
    data, _, full = stored(name)
    (tmp_path / "a.tzp").write_bytes(data)
    lazy = tensorzip.open(tmp_path / "a.tzp", cache_bytes=1 << 20)
    lazy[0]
    sent = pickle.dumps(dask.array.from_array(lazy, chunks=lazy.brick_sides))
    assert len(sent) < 10_000
    assert np.array_equal(pickle.loads(sent).compute(), full)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("rows", [20, 40, 60])
def test_a_file_that_is_replaced_gives_none_of_its_samples(tmp_path, rows, in_place):
    """Noise does not shrink, so at 40 rows the new records fit the old index."""
    noise = np.random.default_rng(0).integers(0, 256, (100, 30, 30), np.uint8)
    path, other = tmp_path / "a.tzp", tmp_path / "b.tzp"
    path.write_bytes(tensorzip.compress(noise[:40], lossless=True))
    lazy = tensorzip.open(path, cache_bytes=0)
    path.chmod(0o600)
    assert np.array_equal(lazy[3], noise[3])
    (path if in_place else other).write_bytes(tensorzip.compress(noise[-rows:], lossless=True))
    if not in_place:
        other.replace(path)
    for array in (lazy, pickle.loads(pickle.dumps(lazy))):
        with pytest.raises(tensorzip.InputError, match="has changed since it was opened"):
            array[3]


def test_a_kept_brick_takes_only_the_memory_that_the_budget_counts():
    """A block of the workers' pool has up to twice the size of its array."""
    lazy = tensorzip.open(stored("tiles")[0], cache_bytes=1 << 30)
    lazy[0]
    planes = [plane for brick in lazy._cache._held.values() for plane in brick]
    assert set(map(np._core.multiarray.get_handler_name, planes)) == {"default_allocator"}
