"""Samples that a format's users take as missing are the same ones afterwards, with no flag."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from cli.files import volume

import tensorzip

FIELD = volume((12, 20, 28)).astype("f4")
FIELD = (FIELD - FIELD.min()) / np.ptp(FIELD) * 140 - 20
COVER, LAND = FIELD.clip(0, 100), np.indices(FIELD.shape)[2] < 5


def save(values, model="NETCDF4", **attributes):
    with netCDF4.Dataset("a.nc", "w", format=model) as file:
        axes = [file.createDimension(*each) for each in zip("tyx", (None, 20, 28), strict=True)]
        variable = file.createVariable("v", values.dtype, axes)
        variable[:] = values
        variable.setncatts(attributes)


def stored(path):
    return xarray.load_dataset(path, decode_cf=False).v


@pytest.mark.parametrize("target", ["--rmse 3", "--ranks 3", "--max-rel-error 0.1", ""])
@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("u1", {"valid_range": np.array([0, 100], "u1")}),
        ("f4", {"valid_max": np.float32(100)}),
        ("i2", {"valid_range": [10.0, 11.0], "scale_factor": 0.01, "add_offset": 10.0}),
    ],
)
def test_flags_outside_the_valid_range_are_exact(run, target, dtype, attributes):
    values = np.where(LAND, 101 + np.arange(240).reshape(12, 20, 1) // 2, COVER)
    save(values := values.astype(dtype), **attributes)
    run(f"encode a.nc {target}")
    run("decode a.tzp")
    decoded = stored("a.decoded.nc").values
    np.testing.assert_array_equal(decoded[LAND], values[LAND])
    assert decoded[~LAND].min() >= 0 and decoded[~LAND].max() <= 100
    assert not target or (decoded != values).any()
    run("stats a.tzp a.nc")


def test_flags_count_in_no_statistic_and_convert_to_nan(run):
    save(np.where(LAND, 254, COVER).astype("i2"), valid_min=0, valid_max=100, scale_factor=2.0)
    run("encode a.nc --psnr 30")
    run("decode a.tzp -o a.npy")
    np.testing.assert_array_equal(np.isnan(np.load("a.npy")), LAND)
    assert np.sqrt(np.nanmean((np.load("a.npy") / 2 - COVER.astype("i2")) ** 2)) <= 100 / 10**1.5


@pytest.mark.parametrize("flags", ["-o b.nc", "-o b.h5", "--region 1:,:,: -o b.nc"])
def test_a_fill_value_of_nan_on_integers_marks_nothing(run, folder, flags):
    save(COVER.astype("i2"), "NETCDF3_CLASSIC", _FillValuX=np.nan)
    path = folder / "a.nc"  # Today's libraries no longer write such a file.
    path.write_bytes(path.read_bytes().replace(b"_FillValuX", b"_FillValue"))
    run("encode a.nc --lossless")
    run(f"decode a.tzp {flags}")
    decoded = xarray.load_dataset(flags[-4:], decode_cf=False, engine="netcdf4").v
    assert np.isnan(decoded.attrs["_FillValue"])
    np.testing.assert_array_equal(decoded, COVER.astype("i2")[-len(decoded) :])


def test_the_formats_own_fill_values_are_exact(run):
    values = np.where(LAND, -1.5, FIELD).astype("f4")
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("v", data=values, fillvalue=-1.5).attrs["_FillValue"] = 999
    zarr.create_array("b.zarr", data=values, fill_value=-1.5)
    for name in ("a.h5", "b.zarr"):
        run(f"encode {name} --rmse 1")
        np.testing.assert_array_equal(tensorzip.decompress(f"{name[0]}.tzp") == -1.5, LAND)


@pytest.mark.parametrize("model", ["NETCDF3_CLASSIC", "NETCDF4", "HDF5", "Zarr"])
def test_the_actual_range_stays_true(run, model):
    old, name = np.array([FIELD.min(), FIELD.max()]), {"HDF5": "a.h5", "Zarr": "a.zarr"}.get(model)
    if model == "HDF5":
        with h5py.File(name, "w") as file:
            file.create_dataset("v", data=FIELD).attrs["actual_range"] = old
    elif model == "Zarr":
        zarr.create_array(name, data=FIELD, attributes={"actual_range": old.tolist()})
    else:
        save(FIELD, model, actual_range=old)
    run(f"encode {name or 'a.nc'} --rmse 20")
    run("decode a.tzp")
    if model == "Zarr":
        decoded = zarr.open_array("a.decoded.zarr")
    else:
        decoded = h5py.File("a.decoded.h5")["v"] if name else stored("a.decoded.nc")
    samples, new = np.asarray(decoded[:]), list(decoded.attrs["actual_range"])
    assert new == [samples.min(), samples.max()] != list(old)


def test_only_the_samples_and_the_history_of_netcdf_3_differ(run, folder):
    save(FIELD, "NETCDF3_64BIT_DATA", units="K")
    run("encode a.nc --rmse 1")
    run("decode a.tzp")
    with netCDF4.Dataset("a.nc", "a") as file:
        file.history = xarray.load_dataset("a.decoded.nc").history
    old, new = (folder / "a.nc").read_bytes(), (folder / "a.decoded.nc").read_bytes()
    assert len(new) == len(old) and new[: -FIELD.nbytes] == old[: -FIELD.nbytes] and new != old
