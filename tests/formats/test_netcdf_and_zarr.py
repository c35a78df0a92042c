import json

import netCDF4
import numcodecs
import numpy as np
import pytest
import xarray
import zarr
from formats.volume_files import Decoded, noise, truncate

from tensorzip import formats
from tensorzip.errors import DamagedError, InputError

MODELS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]


def save_netcdf(path, model):
    with netCDF4.Dataset(path, "w", format=model) as file:
        file.setncatts({"title": "Température", "levels": np.array([1, 2], "i2")})
        for name, length in {"time": None, "y": 64, "x": 66, "nv": 2, "chars": 2}.items():
            file.createDimension(name, length)

        def add(name, axes, values, fill=None, **attributes):
            variable = file.createVariable(
                name, values.dtype, axes, fill_value=fill, zlib=bool(axes)
            )
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            variable[...] = values

        add("time", ("time",), np.arange(6.0), bounds="edges", units="days since 2000-01-01")
        add("edges", ("time", "nv"), np.arange(6.0)[:, None] + [-0.5, 0.5])
        add("gphi", ("y", "x"), noise((64, 66), "f4"))
        add("crs", (), np.array(4326, "i4"))
        add("code", ("time", "chars"), np.full((6, 2), b"a"))
        cube, shape = ("time", "y", "x"), (6, 64, 66)
        add("quality", cube, noise(shape, "i1"), flag_values=np.array([0, 1], "i1"))
        add("sst", cube, noise(shape, "i2"), 7, scale_factor=np.float32(0.5), coordinates="gphi")
        add("cloud", cube, -noise(shape, "i1"), -1, scale_factor=2.0, _Unsigned="true")
        add("wind", cube, noise(shape, "f4"), np.nan, missing_value=np.float32(-1e34))
    return path


@pytest.mark.parametrize("model", MODELS)
def test_netcdf_comes_back_identical(tmp_path, model):
    decoded = Decoded(save_netcdf(tmp_path / "a.nc", model))
    data = {v.name: v for v in decoded.description.variables if not v.exact}
    assert list(data) == ["sst", "cloud", "wind"]
    assert (data["sst"].scale, data["sst"].fill_values) == (0.5, (7,))
    assert (data["cloud"].dtype, data["cloud"].fill_values) == (np.uint8, (255,))
    assert data["wind"].fill_values == (np.float32(-1e34),)
    result = decoded.write(tmp_path)
    old, new = (xarray.load_dataset(p, decode_cf=False) for p in (tmp_path / "a.nc", result))
    xarray.testing.assert_identical(new, old)
    assert new.encoding["unlimited_dims"] == {"time"}
    for name in old.variables:
        assert repr({**new[name].encoding, "source": 0}) == repr(
            {**old[name].encoding, "source": 0}
        )
    with netCDF4.Dataset(result) as file:
        assert file.data_model == model


@pytest.mark.parametrize("model", MODELS)
def test_a_cut_netcdf_file_is_refused(tmp_path, model):
    with pytest.raises(InputError, match="cut short"):
        Decoded(truncate(save_netcdf(tmp_path / "a.nc", model), 4))


def test_groups_strings_and_named_types(tmp_path):
    record = np.dtype([("n", "i4"), ("v", "f8")])
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("n", 2)
        file.setncattr_string("authors", ["Zoë", "Al"])
        state = file.createEnumType("u1", "state", {"off": 0, "on": 1})
        group = file.createGroup("deep")
        group.createDimension("m", 200)
        group.createVariable("f", ">f4", ("n", "m"), endian="big")[:] = noise((2, 200), "f4")
        group.createVariable("s", str, ("n",))[:] = np.array(["a", "bç"], object)
        group.createVariable("e", state, ("n",))[:] = np.array([1, 0], "u1")
        group.createVariable("r", group.createVLType("i4", "row"), ("n",))[0] = np.arange(
            3, dtype="i4"
        )
        group.createVariable("c", file.createCompoundType(record, "pair"), ("n",))[:] = np.ones(
            2, record
        )
    result = Decoded(tmp_path / "a.nc").write(tmp_path)
    with netCDF4.Dataset(tmp_path / "a.nc") as old, netCDF4.Dataset(result) as new:
        assert new.authors == ["Zoë", "Al"]
        for name, variable in old["deep"].variables.items():
            assert repr(new["deep"][name]) == repr(variable)
            assert repr(new["deep"][name][:].tolist()) == repr(variable[:].tolist())


def test_a_window_cuts_coordinates_and_bounds(tmp_path):
    decoded = Decoded(save_netcdf(tmp_path / "a.nc", "NETCDF4"))
    decoded.cut(slice(1, 6, 2), slice(None), slice(None))
    result = xarray.load_dataset(decoded.write(tmp_path), decode_cf=False)
    assert result.time.values.tolist() == [1.5, 3.5, 5]
    assert result.edges.values.tolist() == [[0.5, 2.5], [2.5, 4.5], [4.5, 5.5]]
    assert result.wind.shape == (3, 64, 66)


@pytest.mark.parametrize(
    "settings",
    [
        {"zarr_format": 2, "order": "F", "compressors": numcodecs.Blosc()},
        {"zarr_format": 2, "filters": [numcodecs.Delta(">i2")]},
        {"zarr_format": 3, "dimension_names": ["z", "y", "x"]},
        {"zarr_format": 3, "shards": (8, 8, 8)},
    ],
)
def test_zarr_keeps_its_layout(tmp_path, settings):
    array = noise((10, 11, 12), ">i2")
    old = zarr.create_array(
        tmp_path / "a", data=array, chunks=(4, 4, 4), fill_value=-9, attributes={"a": 1}, **settings
    )
    assert formats.is_input(tmp_path / "a")
    decoded = Decoded(tmp_path / "a")
    assert decoded.variable.fill_values == (-9,)
    new = zarr.open_array(decoded.write(tmp_path))
    np.testing.assert_array_equal(new[:], array)
    assert (new.chunks, new.shards, dict(new.attrs)) == (old.chunks, old.shards, {"a": 1})
    assert not decoded.notes
    assert new.metadata == zarr.open_array(tmp_path / "a").metadata


@pytest.mark.parametrize("version", [2, 3])
def test_an_array_of_an_xarray_store(tmp_path, version):
    data = xarray.Dataset({"t": (("a", "b"), noise((9, 9), "f4"))})
    encoding = {"t": {"_FillValue": -5.0}}
    data.to_zarr(tmp_path / "a.zarr", zarr_format=version, encoding=encoding, consolidated=False)
    variable = Decoded(tmp_path / "a.zarr/t").variable
    assert (variable.axes, variable.fill_values) == (("a", "b"), (-5,))


@pytest.mark.parametrize("version", [2, 3])
def test_vast_zarr_chunks_are_not_made(tmp_path, version):
    settings = {"shape": (2, 3, 4), "chunks": (1, 30000, 30000), "zarr_format": version}
    zarr.create_array(tmp_path / "a", dtype="u1", fill_value=5, **settings)
    new = zarr.open_array(Decoded(tmp_path / "a").write(tmp_path))
    assert new.chunks == (2, 3, 4) and (new[:] == 5).all()


def test_zarr_never_runs_pickle_or_takes_stored_paths(tmp_path):
    zarr.create_array(tmp_path / "a", data=noise((4, 4)), zarr_format=2)
    decoded = Decoded(tmp_path / "a")
    documents = json.loads(decoded.kept["documents"])
    documents[".zarray"] = json.loads(documents[".zarray"])
    documents[".zarray"]["filters"] = [{"id": "pickle"}]
    decoded.kept["documents"] = json.dumps({**documents, "../x": {}}).encode()
    result = decoded.write(tmp_path)
    assert not zarr.open_array(result).filters and list(result.parent.iterdir()) == [result]
    (tmp_path / "a/.zarray").write_text(json.dumps(documents[".zarray"]))
    with pytest.raises(InputError, match="pickle"):
        Decoded(tmp_path / "a")
    documents[".zarray"]["dimension_separator"] = "/../"
    decoded.kept["documents"] = json.dumps(documents).encode()
    with pytest.raises(DamagedError):
        decoded.write(tmp_path)
