"""Files that each library writes with varied options come back the same to another reader."""

import os
import random

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import scipy.io
import xarray
import zarr
from formats.volume_files import Decoded, noise

SEEDS = range(400 if os.environ.get("HYPOTHESIS_PROFILE") == "hunt" else 12)
CLASSIC = ["i1", "i2", "i4", "f4", "f8"]
NUMBERS = [*CLASSIC, "u1", "u2", "u4", "i8", "u8"]
RECORD = np.dtype([("n", "i2"), ("v", "f8", (2,)), ("s", "S3")], align=True)


def some(pick, choices):
    return {key: value for key, value in choices.items() if pick.random() < 0.4}


def any_shape(pick):
    sides = [1, 2, 3, 7, 20] if (axes := pick.randrange(7)) < 4 else [1, 2, 3]
    return tuple(pick.choice(sides) * (pick.random() > 0.03) for _ in range(axes))


def hdf5_attributes(pick, file):
    return some(
        pick,
        {
            "text": "été",
            "not UTF-8": b"\xff\xfe",
            "fixed": np.bytes_("abc"),
            "words": ["a", "", "ü"],
            "flag": True,
            "empty": h5py.Empty("f4"),
            "none": np.zeros((0, 2)),
            "large": noise((9000,), "f8"),
            "record": np.zeros(2, RECORD),
            "complex": 1 + 2j,
            "half": np.array([[1, 2]], ">f2"),
            "root": file.ref,
            "_FillValue": np.nan,
            "valid_range": [10, 90],
            "fields": np.array(
                [np.array([b"a", b"b"]), np.array([b"c"])], h5py.vlen_dtype(np.dtype("S1"))
            ),
        },
    )


def add_dataset(pick, file, group, name):
    shape, settings = any_shape(pick), {"track_order": pick.random() < 0.3}
    kind = pick.choice([*NUMBERS, ">f4", ">i2", "f2", "?", "c8", "S4", "text", "record", "time"])
    values = noise(shape, {"text": "S2", "record": "u1", "time": "i8"}.get(kind, kind), name)
    values = np.asarray(values)
    if kind == "text":
        values = values.astype(h5py.string_dtype())
    elif kind == "record":
        values, settings["dtype"] = values.astype(RECORD), file["record"]
    elif kind == "time":
        values = values.astype(h5py.opaque_dtype(np.dtype("M8[s]")))
    elif kind in NUMBERS and pick.random() < 0.3:
        settings["fillvalue"] = 7
    if values.size and shape and pick.random() < 0.6:
        settings["chunks"] = tuple(pick.randint(1, side) for side in shape)
        settings |= some(pick, {"compression": pick.choice(["gzip", "lzf"]), "shuffle": True})
        settings |= some(pick, {"maxshape": (None, *shape[1:]), "fletcher32": kind != "text"})
    dataset = group.create_dataset(str(name), data=values, **settings)
    if values.size and shape and pick.random() < 0.3:
        scale = group.create_dataset(f"axis {name}", data=np.arange(shape[0]))
        scale.make_scale("steps")
        dataset.dims[0].attach_scale(scale)
        file.attrs[f"corner {name}"] = dataset.regionref[:1]
    return dataset


def hdf5_content(file):
    def plain(value):
        if isinstance(value, h5py.RegionReference):
            return file[value].id.get_type().dtype, file[value].regionref.selection(value)
        if isinstance(value, h5py.Reference):
            return file[value].name
        return repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)

    def content(item):
        keys = [key for key in item.attrs if key not in ("DIMENSION_LIST", "REFERENCE_LIST")]
        found = [{k: (plain(item.attrs[k]), item.attrs.get_id(k).dtype) for k in keys}]
        if isinstance(item, h5py.Group):
            links = [(key, item.get(key, getlink=True)) for key in item]
            return found + [
                (key, content(item[key]) if isinstance(link, h5py.HardLink) else repr(link))
                for key, link in links
            ]
        found += [item.dtype, item.dtype.metadata]
        if isinstance(item, h5py.Dataset):
            found += [plain(item[()]), item.id.get_type().committed(), plain(item.fillvalue)]
            found += [item.chunks, item.maxshape, item.compression, item.shuffle, item.fletcher32]
            found += [axis.keys() for axis in item.dims]
        return found

    return content(file["/"])


@pytest.mark.parametrize("seed", SEEDS)
def test_hdf5(tmp_path, seed):
    pick = random.Random(seed)
    settings = some(pick, {"userblock_size": 512, "track_order": True})
    with h5py.File(tmp_path / "a.h5", "w", libver="latest", **settings) as file:
        file["record"] = RECORD
        groups = [file, file.create_group("z/é", track_order=pick.random() < 0.5)]
        items = [add_dataset(pick, file, pick.choice(groups), 9 - n) for n in range(4)]
        links = {"soft": h5py.SoftLink("/z"), "dead": h5py.SoftLink("/x"), "twin": items[0]}
        pick.choice(groups).update(some(pick, links | {"far": h5py.ExternalLink("no.h5", "/x")}))
        for item in [*groups, *items, file["record"]]:
            item.attrs.update(hdf5_attributes(pick, file))
    result = Decoded(tmp_path / "a.h5").write(tmp_path)
    with h5py.File(tmp_path / "a.h5") as old, h5py.File(result) as new:
        assert hdf5_content(new) == hdf5_content(old)
        assert new.userblock_size == old.userblock_size


def netcdf_attributes(pick):
    choices = {"title": "Température", "blank": "", "levels": np.array([1, 2], "i2")}
    choices |= {"scale_factor": np.float32(0.5), "actual_range": np.array([-1, 1], "f4")}
    return some(pick, choices)


def fill_netcdf(pick, group, kinds, create):
    """`create` takes a variable's name, type and dimensions."""
    lengths = {"t": pick.choice([0, 1, 5]), "a": 1, "b": 3, "c": 7, "d": 33}
    has_records = pick.random() < 0.6 or not lengths["t"]
    for name, length in lengths.items():
        group.createDimension(name, None if name == "t" and has_records else length)
    for number in range(pick.randint(1, 5)):
        axes = tuple(name for name in lengths if pick.random() < 0.55)
        if isinstance(group, scipy.io.netcdf_file):
            axes = axes or ("a",)  # SciPy puts a scalar in the midst of the records.
        variable = create(f"v{number}", kind := pick.choice(kinds), axes)
        values = np.asarray(noise([lengths[name] for name in axes], kind, number))
        if values.size:
            variable[slice(len(values)) if axes else ...] = values
        for key, value in netcdf_attributes(pick).items():
            setattr(variable, key, value.encode() if isinstance(value, str) else value)


def assert_same_netcdf(new_path, old_path, group=None):
    old, new = (xarray.load_dataset(p, decode_cf=False, group=group) for p in (old_path, new_path))
    xarray.testing.assert_identical(new, old)
    assert new.encoding["unlimited_dims"] == old.encoding["unlimited_dims"]
    for name, variable in old.variables.items():
        assert repr(new[name].encoding | {"source": 0}) == repr(variable.encoding | {"source": 0})


@pytest.mark.parametrize("seed", SEEDS)
def test_netcdf_3(tmp_path, seed):
    pick, path = random.Random(seed), tmp_path / "a.nc"
    model = ["SciPy", "CLASSIC", "64BIT_OFFSET", "64BIT_DATA"][seed % 4]
    if model == "SciPy":
        file = scipy.io.netcdf_file(path, "w", version=pick.choice([1, 2]))
    else:
        file = netCDF4.Dataset(path, "w", format=f"NETCDF3_{model}")
    with file:
        kinds = ["S1", *(NUMBERS if model == "64BIT_DATA" else CLASSIC)]
        fill_netcdf(pick, file, kinds, file.createVariable)
    decoded = Decoded(path)
    assert decoded.write(tmp_path).read_bytes() == path.read_bytes()
    old = xarray.load_dataset(path, decode_cf=False, engine="scipy" if seed % 4 == 0 else "netcdf4")
    for index, variable in enumerate(decoded.description.variables):
        np.testing.assert_array_equal(decoded.array(index), old[variable.name])
    if decoded.description.variables:
        converted = decoded.write(tmp_path, ".h5")
        new = xarray.load_dataset(converted, decode_cf=False, engine="netcdf4")
        xarray.testing.assert_identical(new, old)


@pytest.mark.parametrize("seed", SEEDS)
def test_netcdf_4(tmp_path, seed):
    pick, path, is_classic = random.Random(seed), tmp_path / "a.nc", seed % 3 == 0
    with netCDF4.Dataset(path, "w", format="NETCDF4" + "_CLASSIC" * is_classic) as file:
        groups = [file] if is_classic else [file, file.createGroup("deep")]
        for group in groups:

            def create(name, kind, axes, group=group):
                choices = {"compression": "zlib", "complevel": 1, "shuffle": False}
                choices |= {"fletcher32": True, "chunksizes": (1,) * (len(axes) - 1) + (1,)}
                settings = some(pick, choices) if 0 < len(axes) < 3 else {}
                if kind != "S1":
                    settings |= some(pick, {"fill_value": pick.choice([False, 7])})
                    settings |= some(pick, {"significant_digits": 3} if "f" in kind else {})
                return group.createVariable(name, kind, axes, **settings)

            fill_netcdf(pick, group, ["S1", *(CLASSIC if is_classic else NUMBERS)], create)
            group.setncatts(netcdf_attributes(pick))
    if seed % 4 == 1:  # The netCDF library does not show such a dataset.
        with h5py.File(path, "r+") as file:
            file["references"] = np.array([file.ref], h5py.ref_dtype)
    result = Decoded(path).write(tmp_path)
    assert result.suffix == ".nc"
    for name in (None, "deep")[: len(groups)]:
        assert_same_netcdf(result, path, name)
    with h5py.File(result) as file:
        assert ("references" in file) == (seed % 4 == 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_zarr(tmp_path, seed):
    pick, version = random.Random(seed), 2 + seed % 2
    shape = tuple(pick.choice([1, 3, 5]) for _ in range(pick.randint(1, 4)))
    values = noise(shape, pick.choice([*NUMBERS, ">f4", "f2", "?"]))
    chunks = tuple(pick.randint(side // 2 + 1, side + 1) for side in shape)
    separator = pick.choice("./")
    if version == 2:
        packer = pick.choice([None, numcodecs.Blosc("lz4"), numcodecs.Zlib(1), numcodecs.BZ2()])
        choices = {"order": "F", "chunk_key_encoding": {"name": "v2", "separator": separator}}
        if values.dtype.kind in "iu":
            choices["filters"] = [numcodecs.Delta(values.dtype)]
    else:
        packer = pick.choice([None, zarr.codecs.BloscCodec(), zarr.codecs.Crc32cCodec()])
        encoding = {"name": pick.choice(["default", "v2"]), "separator": separator}
        choices = {"chunk_key_encoding": encoding, "shards": tuple(2 * n for n in chunks)}
        choices["filters"] = [zarr.codecs.TransposeCodec(order=range(len(shape))[::-1])]
        choices["dimension_names"] = [None, "b", "c", "d"][: len(shape)]
    choices |= {"fill_value": pick.choice([None, 1]), "compressors": packer}
    choices["attributes"] = {"é": [1, {"a": None}], "valid_range": [0, 50], "units": ["m"]}
    old = tmp_path / "a.zarr"
    zarr.create_array(old, data=values, chunks=chunks, zarr_format=version, **some(pick, choices))
    new = Decoded(old).write(tmp_path)
    np.testing.assert_array_equal(zarr.open_array(new)[...], values)
    for name in ("zarr.json", ".zarray", ".zattrs"):
        assert not (old / name).exists() or (new / name).read_bytes() == (old / name).read_bytes()
    assert {p.relative_to(new) for p in new.rglob("*")} >= {
        p.relative_to(old) for p in old.rglob("*")
    }
