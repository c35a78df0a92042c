import itertools
import pickle
import subprocess
import sys
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray
import zarr

from tensorzip import ArgumentError, DamagedError, api
from tensorzip.integrations import zarr_chunk
from tensorzip.integrations.recent import Recent

both_versions = pytest.mark.parametrize("version", [2, 3])
GOLDEN = Path(__file__).parent / "golden" / "chunks"
"""Chunks that release 0.1 wrote with a `max_error` of 2, each beside the array that it decoded."""

XARRAY_SCRIPT = """
import sys, numpy as np, xarray as xr
t, y, x = np.ogrid[:20, :50, :70]
wind = (10 * np.sin(t / 5 + y / 9) * np.cos(x / 11)).astype("f4")
wind[:, 5:9, 30:] = np.nan
data = xr.Dataset({"wind": (("t", "y", "x"), wind)}, {"x": np.linspace(0, 1, 70)})
codecs = {
    3: {"serializer": {"name": "tensorzip", "configuration": {"max_error": 0.01}}},
    2: {"compressors": [{"id": "tensorzip", "max_error": 0.01}]},
}
for version, codec in codecs.items():
    if sys.argv[1] == "write":
        encoding = {"wind": {"chunks": (16, 32, 32), **codec}}
        data.to_zarr(f"{version}.zarr", zarr_format=version, encoding=encoding, consolidated=False)
    else:
        back = xr.open_zarr(f"{version}.zarr", consolidated=False)
        assert np.array_equal(np.isnan(back.wind), np.isnan(wind))
        assert 0 < np.nanmax(abs(back.wind.values - wind)) <= 0.01
        assert back.x.equals(data.x)
"""


def field(shape, dtype="f4", seed=0):
    waves = sum(np.sin(index / (3 + n)) for n, index in enumerate(np.indices(shape, sparse=True)))
    return np.asarray(100 + 20 * waves + np.random.default_rng(seed).normal(0, 2, shape), dtype)


def create(version, like, chunks, options, store=None, **more):
    if version == 3:
        more["serializer"] = {"name": "tensorzip", "configuration": options}
    else:
        more["compressors"] = {"id": "tensorzip", **options}
    store = {} if store is None else store
    return zarr.create_array(
        store, shape=like.shape, dtype=like.dtype, chunks=chunks, zarr_format=version, **more
    )


def errors(stored, data):
    return np.abs(np.asarray(stored[...], float) - data)


def rmse(stored, data):
    return np.sqrt(np.nanmean(errors(stored, data) ** 2))


def test_xarray_finds_both_codecs_without_an_import(tmp_path):
    for step in ("write", "read"):
        subprocess.run([sys.executable, "-c", XARRAY_SCRIPT, step], cwd=tmp_path, check=True)
    for version in (2, 3):
        files = [path for path in (tmp_path / f"{version}.zarr/wind").rglob("*") if path.is_file()]
        assert sum(path.stat().st_size for path in files) < 20 * 50 * 70 * 4 / 5


@both_versions
@pytest.mark.parametrize("fill", [0, np.nan, -9999])
def test_padding_does_not_flatter_the_rmse(version, fill):
    data = field((12, 20, 24))
    stored = create(version, data, (32, 32, 32), {"rmse": 1.0}, fill_value=fill)
    stored[...] = data
    assert 0.95 < rmse(stored, data) <= 1
    stored.resize((14, 20, 24))
    np.testing.assert_array_equal(stored[12:], np.full((2, 20, 24), fill, "f4"))


@both_versions
def test_missing_samples_stay_missing(version):
    data = field((10, 30, 30))
    data[2, 3:9], data[4, 4, 4], data[5, ::3] = np.nan, np.inf, 101
    options = {"max_error": 2, **({"fill_value": 101} if version == 2 else {})}
    stored = create(version, data, (8, 16, 16), options, fill_value=101)
    stored[...] = data
    np.testing.assert_array_equal(stored[...] == 101, data == 101)
    np.testing.assert_allclose(stored[...], data, rtol=0, atol=2)


@both_versions
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((), ()), ((500,), (300,)), ((3, 40, 1), (1, 32, 1)), ((3, 2, 3, 2, 4, 5, 6),) * 2],
)
def test_any_number_of_axes(version, shape, chunks):
    data = field(shape)
    stored = create(version, data, chunks, {"max_error": 0.5})
    for values in (data, data + 7):
        stored[...] = values
        assert errors(stored, values).max() <= 0.5


@both_versions
@pytest.mark.parametrize("dtype", [">f4", ">i2", "<f8", "u1"])
def test_fortran_order_and_byte_order(version, dtype):
    data, store = field((9, 20, 31), dtype), {}
    order = {"order": "F"} if version == 2 else {"config": {"order": "F"}}
    stored = create(version, data, (9, 16, 31), {"max_error": 2}, store, **order)
    stored[:4], stored[4:] = np.asfortranarray(data[:4]), data[4:]
    assert 0 < errors(zarr.open_array(store), data).max() <= 2


@both_versions
@pytest.mark.parametrize("options", [{"max_error": 1.5}, {"rmse": 1.5}])
def test_partial_writes_leave_other_samples_alone(version, options):
    data = field((12, 24, 24))
    stored = create(version, data, (16, 32, 32), options)
    for frame in range(12):
        before = stored[:frame]
        stored[frame] = data[frame]
        np.testing.assert_allclose(stored[:frame], before, rtol=1e-5)
    assert rmse(stored, data) <= 1.5
    before, data[::2, ::3] = stored[1::2], field((6, 8, 24), seed=1)
    stored[::2, ::3] = data[::2, ::3]
    np.testing.assert_allclose(stored[1::2], before, rtol=1e-5)
    assert errors(stored, data).max() <= options.get("max_error", np.inf)


def test_partial_writes_do_not_need_decodes_to_agree_in_the_last_bit(monkeypatch):
    exact, sides = api.decompress, itertools.cycle([-np.inf, np.inf, np.inf, -np.inf, -np.inf])
    monkeypatch.setattr(api, "decompress", lambda data: np.nextafter(exact(data), next(sides)))
    data = field((4, 24, 24))
    stored = create(3, data, data.shape, {"max_error": 1.5})
    for frame in range(4):
        stored[frame] = data[frame]
    assert errors(stored, data).max() <= 1.501


def test_partial_writes_inside_a_shard_and_behind_a_transpose():
    data, transpose = field((8, 24, 20)), zarr.codecs.TransposeCodec(order=(2, 0, 1))
    for layout in ({"shards": (8, 32, 32)}, {"filters": [transpose]}):
        stored = create(3, data, (8, 16, 16), {"max_error": 1.5}, **layout)
        for frame in range(8):
            stored[frame] = data[frame]
        assert errors(stored, data).max() <= 1.5


def test_frames_written_one_by_one_are_each_coded_once(monkeypatch):
    data, decodes, real = field((12, 20, 20)), [], api.decompress
    monkeypatch.setattr(api, "decompress", lambda data: decodes.append(1) or real(data))
    array = create(3, data, (12, 10, 20), {"max_error": 1})
    for index, frame in enumerate(data):
        array[index] = frame
    remembered = array[...]
    assert len(decodes) == 2 * len(data)
    monkeypatch.setattr(zarr_chunk, "_rewrites", Recent(0))
    assert np.array_equal(array[...], remembered) and errors(array, data).max() <= 1


def test_the_chunks_that_are_remembered_have_a_limit():
    recent = Recent(10)
    for key, size in (b"a", 4), (b"b", 4), (b"c", 4):
        recent.put(key, size, size)
    assert list(map(recent.get, (b"a", b"b", b"c"))) == [None, 4, 4]
    recent.put(b"d", 50, 50)
    assert list(map(recent.get, (b"b", b"c", b"d"))) == [None, None, 50]


def test_rewrites_do_not_grow_a_chunk_without_end():
    data, store, random = field((16, 16)), {}, np.random.default_rng(0)
    stored = create(2, data, data.shape, {"max_error": 0.5}, store)
    stored[...] = data
    for row, column in random.integers(16, size=(40, 2)):
        stored[row, column] = data[row, column] = random.normal(100, 20)
        assert len(store["0.0"]) < 1.3 * data.nbytes
    assert errors(stored, data).max() <= 0.5


@pytest.mark.parametrize(
    "name",
    ["plain", "patches_and_masks", "fortran_big_endian", "seven_axes", "one_axis", "constant"],
)
def test_a_chunk_of_the_first_release_opens_and_takes_a_partial_write(name):
    chunk, expected = (GOLDEN / f"{name}.chunk").read_bytes(), np.load(GOLDEN / f"{name}.npy")
    found = numcodecs.get_codec({"id": "tensorzip", "max_error": 2}).decode(chunk)
    assert (found.dtype, found.strides) == (expected.dtype, expected.strides)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=expected.dtype.kind != "f")
    store = {}
    stored = create(3, expected, expected.shape, {"max_error": 2}, store, compressors=None)
    key = "c" + "/0" * expected.ndim
    store[key] = zarr.core.buffer.cpu.Buffer.from_bytes(chunk)
    stored[0] = 50
    assert np.abs(stored[0] - 50.0).max() <= 2
    np.testing.assert_allclose(stored[1:], found[1:], rtol=1e-6)


def marked(layout, dtype, fill):
    """Data with some samples set to `fill`, and with no other sample equal to it."""
    random, data = np.random.default_rng(0), field((8, 32, 64), float)
    if "wide" in layout:
        data = (data - 100) * 30
    data = data.astype(dtype)
    data[data == fill] += 5
    if "one" in layout:
        data[3, 7, 9] = fill
    else:
        data[random.random(data.shape) < (0.998 if "most" in layout else 0.1)] = fill
    return data


@both_versions
@pytest.mark.parametrize("options", [{"max_error": 4}, {"rmse": 4}])
@pytest.mark.parametrize(
    ("layout", "dtype", "fill"),
    [
        *itertools.product(["one", "most", "wide", "wide one"], ["f4", "i2"], [-999]),
        ("wide", "f8", -888),
        ("one", "f4", 1e20),
        ("one", "f8", -1234.5),
        ("some", "i2", -1),
        ("some", "u1", 255),
        ("some", "u2", 0),
    ],
)
def test_xarray_fill_values_are_found_in_the_data(version, options, layout, dtype, fill):
    data, store = marked(layout, dtype, fill), {}
    seen = xarray.Dataset({"a": (("t", "y", "x"), np.where(data == fill, np.nan, data))})
    codec = {
        2: {"compressors": [{"id": "tensorzip", **options}]},
        3: {"serializer": {"name": "tensorzip", "configuration": options}},
    }[version]
    encoding = {"a": {"_FillValue": fill, "dtype": dtype, "chunks": (8, 32, 32), **codec}}
    seen.to_zarr(store, zarr_format=version, encoding=encoding, consolidated=False)
    back = xarray.open_zarr(store, consolidated=False, chunks=None).a.values
    np.testing.assert_array_equal(np.isnan(back), data == fill)
    assert np.nanmax(errors(back, data)) <= options.get("max_error", np.inf)
    assert rmse(back, data) <= 4


@both_versions
def test_a_relative_bound_holds_through_partial_writes(version):
    data = np.exp(field((12, 24, 24)) / 8 - 12) * np.sign(field((12, 24, 24), seed=1) - 90)
    data[3, 4], data[5, 6] = 0, -999
    stored = create(version, data, (16, 16, 32), {"max_rel_error": 0.01})
    for frame in range(0, 12, 3):
        stored[frame : frame + 3] = data[frame : frame + 3]
    assert errors(stored, data).any() and (errors(stored, data) <= 0.01 * np.abs(data)).all()
    np.testing.assert_array_equal(stored[...] == -999, data == -999)


@pytest.mark.parametrize("bound", [1, 2.5, 9])
def test_a_marker_inside_the_range_of_integers_costs_little(bound):
    data = marked("wide one", "i2", -999).repeat(4, axis=0)
    data += np.random.default_rng(1).integers(-20, 20, data.shape, "i2")
    data[data == -999] = 0
    codec = numcodecs.get_codec({"id": "tensorzip", "max_error": bound})
    chunk = codec.encode(data)
    assert errors(codec.decode(chunk), data).max() <= bound
    assert -999 not in codec.decode(chunk)
    assert len(chunk) < 1.02 * len(api.compress(data, max_error=bound))


def test_data_that_only_look_marked_cost_no_more():
    noise = np.random.default_rng(0).normal(0, 10, (16, 48, 48))
    codec = numcodecs.get_codec({"id": "tensorzip", "rmse": 8})
    for data, plain in [(noise - 1000, noise - 3000), (noise.clip(0), noise.clip(0) + 123)]:
        data, plain = data.round().astype("i2"), plain.round().astype("i2")
        alone = api.compress(plain, rmse=8)
        assert len(codec.encode(data)) < 1.1 * len(alone) + 100


@pytest.mark.parametrize(
    "first",
    [numcodecs.Delta("f4"), numcodecs.Shuffle(4), numcodecs.FixedScaleOffset(0, 0.5e3, "f4", "i4")],
)
def test_a_filter_that_flattens_cannot_magnify_the_error(first):
    data = field((20, 30))
    stored = create(2, data, data.shape, {"max_error": 1.5}, filters=[first])
    stored[...] = data
    assert errors(stored, data).max() < 0.01


def test_a_filter_that_passes_bits_is_refused():
    data = field((20, 30))
    with pytest.raises(ArgumentError, match="no filter"):
        create(2, data, data.shape, {"rmse": 1}, filters=[numcodecs.BitRound(10)])[...] = data


def test_a_decoded_chunk_takes_the_settings_of_the_codec_that_encodes_it():
    fine, coarse = (numcodecs.get_codec({"id": "tensorzip", "max_error": e}) for e in (0.01, 5))
    chunk = fine.encode(field((20, 30)))
    for decoder in (fine, coarse):
        decoded = decoder.decode(chunk)
        assert coarse.encode(decoded) == coarse.encode(np.array(decoded)) != chunk
    decoded = numcodecs.get_codec({"id": "tensorzip", "max_error": 2}).decode(
        (GOLDEN / "plain.chunk").read_bytes()
    )
    assert coarse.encode(decoded) == coarse.encode(np.array(decoded))


def test_numcodecs_alone():
    codec, data = numcodecs.get_codec({"id": "tensorzip", "rmse": 1}), field((20, 30))
    assert pickle.loads(pickle.dumps(codec)) == numcodecs.get_codec(codec.get_config())
    chunk, out = codec.encode(data), np.empty_like(data)
    codec.decode(chunk, out)
    assert 0.9 < rmse(out, data) <= 1
    assert codec.encode(codec.decode(chunk)) == chunk
    changed = codec.decode(chunk)
    changed[3] = 0
    assert np.abs(codec.decode(codec.encode(changed))[3]).max() <= 1
    assert type(codec.decode(chunk) * 2) is np.ndarray
    for damaged in (chunk[:-1], b"", chunk[:9] + b"\xff" + chunk[10:]):
        with pytest.raises(DamagedError):
            codec.decode(damaged)
    with pytest.raises(ArgumentError, match="not bytes"):
        codec.encode(data.tobytes())


@both_versions
@pytest.mark.parametrize(
    ("options", "dtype", "message"),
    [
        ({"psnr": 40}, "f4", "absolute"),
        ({}, "f4", "needs max_error or rmse"),
        ({"rmse": -1}, "f4", "0 or more"),
        ({"rmse": 1}, "c8", "real numbers"),
    ],
)
def test_refusals(version, options, dtype, message):
    data = field((4, 4), dtype)
    with pytest.raises(ArgumentError, match=message):
        create(version, data, (4, 4), options)[...] = data
