"""A netCDF file that was coded with loss says so."""

import re
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from cli.files import volume

FIELD = volume((12, 20, 28)).astype("f4") / 7
MODELS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]


def save(model, **attributes):
    with netCDF4.Dataset("a.nc", "w", format=model) as file:
        file.setncatts(attributes)
        axes = [file.createDimension(*each) for each in zip("tyx", (None, 20, 28), strict=True)]
        file.createVariable("x", "i2", ["x"])[:] = range(28)
        file.createVariable("t", "f8", ["t"])[:] = range(12)
        variable = file.createVariable("v", "f4", axes)
        variable[:] = FIELD
        variable.setncatts({"units": "K", "actual_range": [FIELD.min(), FIELD.max()]})


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("before", [{}, {"title": "a"}, {"history": "made in Zürich", "z": "b"}])
def test_the_history_tells_the_promise_and_the_error(run, model, before):
    save(model, **before)
    run("encode a.nc --max-error 0.5")
    run("decode a.tzp")
    with netCDF4.Dataset("a.decoded.nc") as file:
        *old, line = file.history.split("\n")
        assert file.__dict__ == {**before, "history": file.history}
        assert file["x"][:].tolist() == list(range(28)) and file["t"][:].tolist() == list(range(12))
        values = file["v"][:]
        assert list(file["v"].actual_range) == [values.min(), values.max()]
    assert "".join(old) == before.get("history", "")
    stated = re.fullmatch(r"tensorzip: lossy .* --max-error 0.5; largest error: v (.*) K", line)
    assert 0 < abs(values - FIELD).max() <= float(stated[1]) <= 0.5


@pytest.mark.parametrize("flags", ["", "--frames 2:5"])
def test_every_decode_writes_the_same_bytes(run, flags):
    save("NETCDF3_CLASSIC")
    run("encode a.nc --psnr 40")
    for name in "bc":
        run(f"decode a.tzp {flags} -o {name}.nc")
    assert b"--psnr 40" in Path("b.nc").read_bytes() == Path("c.nc").read_bytes()


def test_a_lossless_file_is_unchanged(run):
    save("NETCDF3_CLASSIC", history="made")
    run("encode a.nc --lossless")
    run("decode a.tzp")
    assert Path("a.decoded.nc").read_bytes() == Path("a.nc").read_bytes()


@pytest.mark.parametrize("old", ["made", np.bytes_("made"), ["made"]])
def test_a_file_that_holds_more_than_netcdf_can(run, old):
    save("NETCDF4")
    with h5py.File("a.nc", "r+") as file:
        file.attrs["history"], file["pointer"] = old, file["x"].ref
    run("encode a.nc --psnr 40")
    run("decode a.tzp")
    with h5py.File("a.decoded.nc") as file:
        assert re.search("made.*tensorzip: lossy", repr(file.attrs["history"]), re.DOTALL)


def test_a_conversion_to_netcdf_says_so_too(run):
    run("encode scan.npy --psnr 30")
    run("decode scan.tzp -o b.nc")
    with netCDF4.Dataset("b.nc") as file:
        assert file.history.startswith("tensorzip: lossy compression with --psnr 30")
