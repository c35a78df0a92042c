"""xarray finds a .tzp's reader by itself, and shows what it shows of the decoded file."""

import io
import json
import pickle
import subprocess
import sys

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr
from click.testing import CliRunner
from encoder.cases import small_bricks
from file_server import served
from formats.dicom_files import scan, write_series

import tensorzip
from tensorzip.cli import main
from tensorzip.container import records
from tensorzip.napari_reader import reader_for

SHAPE = (24, 40, 48)
FIELD = np.random.default_rng(0).normal(size=SHAPE).cumsum(1).astype("f4")


def round_trip(path, *options):
    """The .tzp of a file, and what that decodes to."""
    packed, decoded = path.with_name("a.tzp"), path.with_name(f"back{path.suffix}")
    with small_bricks():
        for command in (
            ["encode", path, "-o", packed, *options],
            ["decode", packed, "-o", decoded],
        ):
            result = CliRunner().invoke(main, list(map(str, command)))
            assert result.exit_code == 0, result.output
    return packed, decoded


def climate():
    holes = np.where(FIELD > 8, np.nan, FIELD)
    axes = "time", "lat", "lon"
    data = xr.Dataset(
        {
            "temp": (axes, holes, {"units": "K", "flags": [1, 2]}),
            "packed": (axes, holes.astype("f8")),
            "wet": (axes, FIELD > 0),
            "station": ("lat", [f"s{n}" for n in range(40)]),
            "level": ((), 2.5),
        },
        {
            "time": xr.date_range("2001-01-01", periods=24),
            "lat": np.linspace(-60, 60, 40),
            "area": (axes[1:], FIELD[0]),
        },
        {"title": "Ångström", "history": "made"},
    )
    data.packed.encoding = {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -32768}
    return data


@pytest.fixture(scope="module", params=["NETCDF3_CLASSIC", "NETCDF4"])
def netcdf(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("netcdf") / "run.nc"
    climate().to_netcdf(path, format=request.param, unlimited_dims=["time"])
    with netCDF4.Dataset(path, "a") as file:
        unsigned = file.createVariable("unsigned", "i1", ("time", "lat", "lon"))
        unsigned._Unsigned = "true"
        unsigned[:] = (FIELD * 4 + 128).astype("u1")
    return round_trip(path)


@pytest.mark.parametrize("options", [{}, {"decode_cf": False}, {"drop_variables": "temp"}], ids=str)
def test_a_netcdf_file_is_identical_to_the_decoded_one(netcdf, options):
    with xr.open_dataset(netcdf[1], **options) as expected:
        found = pickle.loads(pickle.dumps(xr.open_dataset(netcdf[0], **options)))
        xr.testing.assert_identical(found, expected)
        assert found.dtypes == expected.dtypes and "tensorzip" in found.history
        assert found.encoding["unlimited_dims"] == {"time"}


def test_only_what_is_selected_is_decoded_and_chunks_are_bricks(netcdf, monkeypatch):
    read, original = [], records.Location.view
    monkeypatch.setattr(records.Location, "view", lambda at: read.append(at.key) or original(at))
    data, chunked = xr.open_dataset(netcdf[0]), xr.open_dataset(netcdf[0], chunks={})
    assert records.BRICK not in {key.kind for key in read}
    assert chunked.temp.chunks == tensorzip.open(netcdf[0], variable="temp").brick_sides
    picks = {"time": 3, "lat": [7, 1, 1], "lon": slice(30, 2, -3)}
    with xr.open_dataset(netcdf[1]) as expected:
        xr.testing.assert_identical(data.temp.isel(picks), expected.temp.isel(picks))
        assert 0 < sum(key.kind == records.BRICK for key in read) < chunked.temp.data.npartitions
        xr.testing.assert_identical(chunked.compute(), expected)


def test_a_url_a_file_object_and_bytes(netcdf):
    content, expected = netcdf[0].read_bytes(), xr.open_dataset(netcdf[0]).temp[5]
    for given in (io.BytesIO(content), content):
        xr.testing.assert_identical(xr.open_dataset(given).temp[5], expected)
    with served(content) as server:
        xr.testing.assert_identical(
            xr.open_dataset(server.url, engine="tensorzip").temp[5], expected
        )
        assert server.sent < len(content) / 2


def test_groups(tmp_path):
    data = climate()[["temp"]]
    tree = xr.DataTree.from_dict({"/": data.coords.to_dataset(), "a/b": data, "ab": data + 1})
    tree.to_netcdf(tmp_path / "run.nc")
    packed, decoded = round_trip(tmp_path / "run.nc")
    for group in (None, "a"):
        with xr.open_datatree(decoded, group=group) as expected:
            xr.testing.assert_identical(xr.open_datatree(packed, group=group), expected)
    with xr.open_dataset(decoded, group="a/b") as expected:
        xr.testing.assert_identical(xr.open_dataset(packed, group="/a/b"), expected)
    with pytest.raises(tensorzip.ArgumentError, match="/a/b"):
        xr.open_dataset(packed, group="c")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_store(tmp_path, version):
    climate().to_zarr(tmp_path / "run.zarr", zarr_format=version)
    packed, decoded = round_trip(tmp_path / "run.zarr")
    xr.testing.assert_identical(xr.open_dataset(packed), xr.open_dataset(decoded))


def test_a_pickle_in_a_zarr_store_is_not_loaded(tmp_path):
    climate()[["temp"]].to_zarr(tmp_path / "run.zarr", zarr_format=2, consolidated=False)
    document = tmp_path / "run.zarr" / "lat" / ".zarray"
    settings = json.loads(document.read_text()) | {"compressor": {"id": "pickle"}}
    document.write_text(json.dumps(settings))
    with pytest.raises(tensorzip.InputError, match="pickles"):
        xr.open_dataset(round_trip(tmp_path / "run.zarr")[0])


def test_hdf5_with_links(tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file["g/field"], file["small"] = FIELD.astype(">f4"), np.arange(24)
        file["hard"], file["soft"] = file["g/field"], h5py.SoftLink("/g/field")
        file["hard"].attrs["note"] = "text"
    packed, decoded = round_trip(tmp_path / "run.h5")
    for group in (None, "g"):
        with xr.open_dataset(decoded, group=group) as expected:
            xr.testing.assert_identical(xr.open_dataset(packed, group=group), expected)


def test_hdf5_that_xarray_refuses_still_shows_its_arrays(tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file["field"] = FIELD.astype("f2")
    packed = round_trip(tmp_path / "run.h5", "--lossless")[0]
    with pytest.warns(tensorzip.TensorzipWarning, match="16-bit floats"):
        assert np.array_equal(xr.open_dataset(packed).field, FIELD.astype("f2"))


def test_a_carried_file(tmp_path):
    climate()[["station", "level"]].to_netcdf(tmp_path / "run.nc")
    packed, decoded = round_trip(tmp_path / "run.nc")
    xr.testing.assert_identical(xr.open_dataset(packed), xr.load_dataset(decoded))


def test_nifti_has_its_spacing_and_its_slope(tmp_path):
    image = nibabel.Nifti1Image(FIELD, np.diag([0.5, 2, 3, 1]))
    image.set_data_dtype("i2")
    image.header.set_xyzt_units("mm")
    nibabel.save(image, tmp_path / "scan.nii")
    packed, decoded = round_trip(tmp_path / "scan.nii")
    data = xr.open_dataset(packed)["data"]
    assert data.dims == ("x", "y", "z") and data.x.units == "mm"
    assert [float(data[axis][1]) for axis in data.dims] == [0.5, 2, 3]
    np.testing.assert_allclose(data, nibabel.load(decoded).get_fdata(), atol=1e-5)


def test_tiff_and_video(tmp_path):
    pictures = (FIELD[:, :, :, None] * [1, 2, 3] + 100).astype("u1")
    tifffile.imwrite(tmp_path / "a.tif", pictures, photometric="rgb")
    frames = b"".join(b"FRAME\n" + picture.tobytes() for picture in pictures)
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W48 H40 F30:1 C444\n" + frames)
    for name, colours in (("a.tif", "RGB"), ("a.y4m", "YUV")):
        (tmp_path / "a.tzp").unlink(missing_ok=True)
        packed = round_trip(tmp_path / name, "--lossless")[0]
        data = xr.open_dataset(packed)["data"]
        assert "".join(data.colour.values) == colours
        assert np.array_equal(data, tensorzip.decompress(packed))
    assert data.frame_rate == 30


def test_the_entry_points_load_nothing_heavy():
    code = (
        "import sys, tensorzip.xarray_backend, tensorzip.napari_reader;"
        "print(*(name for name in sys.modules if name.startswith('tensorzip.')))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.split(".")[-1] for name in loaded} == {
        "core",
        "forking",
        "napari_reader",
        "xarray_backend",
    }


def test_dicom_slices_have_their_own_slopes_here_and_in_napari(tmp_path):
    slopes, volume = np.array([0.1, 4, 0.5, 2, 1, 3]), scan()
    write_series(
        tmp_path / "s", volume, each=lambda n: {"RescaleSlope": slopes[n], "RescaleIntercept": -n}
    )
    packed, expected = round_trip(tmp_path / "s")[0], (volume.T * slopes - np.arange(6)).T
    (data,) = xr.open_dataset(packed).values()
    ((layer, options, _),) = reader_for(packed)(packed)
    for found in (data, layer):
        np.testing.assert_allclose(found[[4, 1], 3:9], expected[[4, 1], 3:9], 1e-6)
    np.testing.assert_allclose(options["scale"], [2.5, data.y[1], data.x[1]], 1e-5)
