"""A Zarr group is one input, and comes back as a store that its own library opens."""

import json
import os
from pathlib import Path

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import xarray
import zarr
from cli.files import volume
from cli.test_trees import contents, put
from formats.volume_files import Decoded

from tensorzip.errors import DamagedError
from tensorzip.formats.hdf import chunking

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore:.*does not have a Zarr V3", "ignore:Object at"
)
versions = pytest.mark.parametrize("version", [2, 3])

FIELD = volume((12, 20, 28)).astype("f4") / 7
LAND = np.indices(FIELD.shape)[2] < 5
CELLS = volume((1, 64, 64), "u2", seed=3)
"""These labels look like an image, so only their place in the store keeps them exact."""


def climate():
    times = np.datetime64("2020-01-01", "ns") + np.arange(12) * np.timedelta64(6, "h")
    about = {"units": "K", "actual_range": [float(FIELD.min()), float(FIELD.max())]}
    data = xarray.Dataset(
        {
            "t2m": (("time", "lat", "lon"), np.where(LAND, np.nan, FIELD), about),
            "rain": (("time", "lat", "lon"), np.where(LAND, np.nan, FIELD[::-1] / 4)),
            "crs": ((), 0, {"grid_mapping_name": "latitude_longitude"}),
            "is_wet": ("time", np.arange(12) > 4),
        },
        {
            "time": times,
            "lat": np.linspace(-9.5, 9.5, 20),
            "lon": np.arange(28.0),
            "zone": ("lat", np.array([f"zône {n}" for n in range(20)], object)),
        },
        {"history": "made", "sources": ["a", "b"]},
    )
    data.t2m.encoding["_FillValue"] = -999.0
    data.rain.encoding.update(dtype="i2", scale_factor=0.25, _FillValue=-32767)
    return data


def save_climate(version, consolidated=True):
    layout = {"chunks": (3, 10, 28)} | ({"shards": (6, 20, 28)} if version == 3 else {})
    data = climate()
    data.t2m.encoding.update(layout)
    data.to_zarr("a.zarr", zarr_format=version, consolidated=consolidated)
    return xarray.load_dataset("a.zarr", consolidated=consolidated)


def opened(name):
    """The store, whose consolidated copy must agree with its own documents."""
    data = xarray.load_dataset(name, consolidated=True)
    xarray.testing.assert_identical(data, xarray.load_dataset(name, consolidated=False))
    return data


def add_pyramid(root, name, version, values, **more):
    axes = [{"name": "z"}, *({"name": axis, "unit": "micrometer"} for axis in "yx")]
    datasets = [
        {"path": str(n), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for n, scale in enumerate([[3, 0.5, 0.5], [3, 1, 1]])
    ]
    own = {"multiscales": [{"axes": axes, "datasets": datasets}], **more}
    group = root.require_group(name) if name else root
    group.attrs.update(own if version == 2 else {"ome": own})
    for level, step in enumerate((1, 2)):
        group.create_array(str(level), data=values[:, ::step, ::step])


def save_image(version):
    root = zarr.open_group("a.zarr", zarr_format=version)
    add_pyramid(root, "", version, volume((1, 64, 64), "u2"))
    add_pyramid(root, "labels/cells", version, CELLS, **{"image-label": {}})
    table = root.create_group("tables/sizes", attributes={"encoding-type": "anndata"})
    table.create_array("X", data=volume((2, 80, 60))[0].astype("f4") / 3)
    table.create_array("obs/names", shape=(2,), dtype=str)[:] = ["a", "bé"]
    put("a.zarr/OME/METADATA.ome.xml")
    os.mkdir("a.zarr/empty")
    return root


@pytest.mark.parametrize(("version", "consolidated"), [(2, True), (3, False)])
def test_a_lossless_xarray_store_has_the_same_files(run, version, consolidated):
    save_climate(version, consolidated)
    run("encode a.zarr --lossless")
    run("decode a.tzp")
    assert contents("a.decoded.zarr") == contents("a.zarr")


@versions
def test_only_the_data_of_an_xarray_store_is_lossy(run, version):
    old = save_climate(version)
    assert "NAME=E" in run("encode a.zarr --max-error 1", 2).stderr
    run("encode a.zarr --max-error t2m=0.5 --max-error rain=1")
    run("verify a.tzp")
    run("decode a.tzp")
    new = opened("a.decoded.zarr")
    assert new.attrs.pop("history").startswith("made\ntensorzip: lossy compression with")
    assert new.t2m.actual_range == [new.t2m.min(), new.t2m.max()]
    report = json.loads(run("stats a.tzp a.zarr --json").stdout)
    measured = {each["variable"]: each["max_error"] for each in report["variables"]}
    for name, bound in (("t2m", 0.5), ("rain", 1)):
        np.testing.assert_array_equal(np.isnan(new[name]), LAND)
        assert 0 < abs(new[name] - old[name]).max() == pytest.approx(measured[name], rel=1e-5)
        assert measured[name] <= bound and repr(new[name].encoding) == repr(old[name].encoding)
    del old.attrs["history"]
    xarray.testing.assert_identical(*(each.drop_vars(["t2m", "rain"]) for each in (new, old)))


@versions
def test_a_part_of_an_xarray_store(run, version):
    old = save_climate(version)
    assert "--variable: t2m" in run("encode a.zarr --lossless --variable rain -o b.tzp").stderr
    run("stats b.tzp a.zarr")
    run("decode b.tzp")
    xarray.testing.assert_identical(opened("b.decoded.zarr"), old.drop_vars("t2m"))
    run("encode a.zarr --lossless")
    run("decode a.tzp --variable rain --region time=2:9,lat=4:10")
    part = old.drop_vars("t2m").isel(time=slice(2, 9), lat=slice(4, 10))
    xarray.testing.assert_identical(opened("a.decoded.zarr"), part)
    run("decode a.tzp --force")
    run("decode a.tzp --force --frames 0:2")
    assert "would delete t2m" in run("decode a.tzp --force --variable rain", 1).stderr


@versions
def test_an_image_with_labels_and_a_table(run, version):
    old = save_image(version)
    run("encode a.zarr --max-error 9 --max-error 0=20")
    run("decode a.tzp")
    before, after = contents("a.zarr"), contents("a.decoded.zarr")
    assert before.keys() == after.keys()
    assert {name[:2] for name in before if before[name] != after[name]} == {"0/", "1/"}
    new = zarr.open_group("a.decoded.zarr")
    errors = [abs(new[name][:] - old[name][:].astype(int)).max() for name in "01"]
    assert 0 < errors[1] <= 9 < errors[0] <= 20


@versions
def test_a_region_of_an_image_says_where_it_lies(run, version):
    old = save_image(version)
    run("encode a.zarr --lossless")
    assert "labels/cells/1" in run("decode a.tzp --region y=8:40").stderr
    new = zarr.open_group("a.decoded.zarr")
    for name in ("", "labels/cells"):
        group = new[name] if name else new
        (level,) = group.attrs.get("ome", group.attrs)["multiscales"][0]["datasets"]
        assert level["coordinateTransformations"][1]["translation"] == [0, 4, 0]
        assert list(group.array_keys()) == [level["path"]]
        np.testing.assert_array_equal(group["0"][:], old[f"{name}/0"][:, 8:40])
    run("decode a.tzp -o a.nii")
    assert nibabel.load("a.nii").header.get_zooms() == (0.5, 0.5, 3)
    assert "METADATA.ome.xml" in run("decode a.tzp -o a.nc").stderr
    with netCDF4.Dataset("a.nc") as file:
        np.testing.assert_array_equal(file["labels/cells/1"][:], CELLS[:, ::2, ::2])


def test_a_plate_is_one_archive_in_a_tree_unless_it_holds_a_link(run):
    root = zarr.open_group("in/plate.zarr", zarr_format=2)
    for well in ("A/1/0", "B/2/0"):
        add_pyramid(root, well, 2, CELLS)
    run("encode in -r --lossless --output-dir one")
    assert os.listdir("one") == ["plate.zarr.tzp"]
    os.symlink("A", "in/plate.zarr/latest")
    run("encode in -r --lossless --output-dir parts")
    run("decode parts -r --output-dir back")
    assert Path("parts/plate.zarr/A.tzp").is_file() and contents("back") == contents("in")


def test_links_and_damage(run):
    save_image(2)
    os.rename("a.zarr/0/0.0.0", "chunk")
    os.symlink("../../chunk", "a.zarr/0/0.0.0")
    assert "--allow-outside" in run("encode a.zarr", 1).stderr
    Path("chunk").write_bytes(b"short")
    assert "a chunk of 0 is cut short" in run("encode a.zarr --allow-outside", 1).stderr
    os.remove("chunk")
    assert "0/0.0.0 is a link to a file that is absent" in run("encode a.zarr", 1).stderr
    os.remove("a.zarr/0/0.0.0")
    os.symlink("..", "a.zarr/labels/up")
    assert "circle" in run("encode a.zarr", 1).stderr
    os.remove("a.zarr/labels/up")
    Path("a.zarr/1/.zarray").write_text("{")
    assert "metadata of 1" in run("encode a.zarr", 1).stderr


@pytest.mark.parametrize("codec", ["pickle", "unheard_of"])
def test_an_array_that_is_not_read_keeps_its_files(run, codec):
    save_image(2)
    document = Path("a.zarr/1/.zarray")
    document.write_text(json.dumps(json.loads(document.read_text()) | {"filters": [{"id": codec}]}))
    assert "not read" in run("encode a.zarr --lossless").stderr
    run("decode a.tzp")
    assert contents("a.decoded.zarr") == contents("a.zarr")
    assert "no place for them: 1" in run("decode a.tzp -o a.h5").stderr


@pytest.mark.parametrize("line", ['["../x",0]', '["/tmp/x",0]', '[".zgroup",0]', '["x",9]'])
def test_stored_names_stay_inside_the_store(folder, line):
    save_image(2)
    decoded = Decoded(folder / "a.zarr")
    decoded.kept["files"] += line.encode() + b"\n"
    with pytest.raises(DamagedError):
        decoded.write(folder)
    assert not list(folder.glob("staging*/x"))


@versions
def test_a_store_becomes_netcdf_and_hdf5(run, version):
    old = save_climate(version)
    run("encode a.zarr --lossless")
    run("decode a.tzp -o a.nc")
    xarray.testing.assert_identical(xarray.load_dataset("a.nc"), old)
    run("decode a.tzp --frames 3:5 -o a.h5")
    with h5py.File("a.h5") as file:
        np.testing.assert_array_equal(file["t2m"], old.t2m[3:5].fillna(-999))
        assert [axis[0].name for axis in file["t2m"].dims] == ["/time", "/lat", "/lon"]
        assert file["zone"].asstr()[1] == "zône 1" and len(file["time"]) == 2


@pytest.mark.parametrize("model", ["NETCDF3_64BIT", "NETCDF4"])
def test_netcdf_becomes_a_store(run, model):
    climate().drop_attrs(deep=False).to_netcdf("a.nc", format=model)
    old = xarray.load_dataset("a.nc")
    run("encode a.nc --lossless")
    run("decode a.tzp -o a.zarr")
    xarray.testing.assert_identical(opened("a.zarr"), old)
    run("decode a.tzp --region lon=3:9 -o b.zarr")
    xarray.testing.assert_equal(opened("b.zarr"), old.isel(lon=slice(3, 9)))


def test_hdf5_becomes_a_store(run):
    with h5py.File("a.h5", "w") as file:
        file["run/u"], file["run/v"], file["run/x"] = FIELD, FIELD[:, :5], np.arange(28.0)
        file["run/x"].make_scale()
        file["run/u"].dims[2].attach_scale(file["run/x"])
        file["run"].attrs.update(step=np.float32(0.5), name=np.bytes_("a"), first=file["run/u"].ref)
        file["names"], file["records"] = ["a", "bé"], np.zeros(3, "i2,f4")
    run("encode a.h5 --lossless")
    assert "attribute first of /run, records" in run("decode a.tzp -o a.zarr").stderr
    tree = xarray.load_datatree("a.zarr")
    assert tree["run"].attrs == {"step": 0.5, "name": "a"} and tree["run/u"].dims[2] == "x"
    np.testing.assert_array_equal(tree["run/u"], FIELD)
    assert tree["names"].values.tolist() == ["a", "bé"] and tree["run/u"].x[27] == 27


@pytest.mark.parametrize("name", ["b.zarr", "b.nc", "b.h5"])
def test_an_npz_brings_its_small_arrays(run, name):
    small = {"lat": np.arange(20.0), "step": 3, "turn": np.arange(6, dtype=">i2").reshape(2, 3).T}
    np.savez("a.npz", u=FIELD, v=FIELD[:3], title="text", **small)
    run("encode a.npz --lossless")
    assert "title.npy" in run(f"decode a.tzp -o {name}").stderr
    new = xarray.load_dataset(name)
    for key, values in (small | {"u": FIELD, "v": FIELD[:3]}).items():
        np.testing.assert_array_equal(new[key], values)


def test_a_group_with_nothing_to_compress_is_compared_as_files(run):
    zarr.open_group("a.zarr").create_array("names", shape=(1,), dtype=str)[:] = ["a"]
    run("encode a.zarr")
    run("decode a.tzp")
    assert contents("a.decoded.zarr") == contents("a.zarr")
    run("stats a.tzp a.zarr")
    zarr.open_array("a.zarr/names")[:] = ["b"]
    assert "other content" in run("stats a.tzp a.zarr", 1).stderr
    assert "no compressed array" in run("decode a.tzp -o a.npy", 1).stderr


@versions
def test_a_region_of_the_channels_keeps_their_labels(run, version):
    axes = [{"name": "stain", "type": "channel"}, {"name": "y"}, {"name": "x"}]
    own = {
        "multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}],
        "omero": {"channels": [{"label": label} for label in ("DAPI", "GFP", "Cy5")]},
    }
    root = zarr.open_group("a.zarr", zarr_format=version)
    root.attrs.update(own if version == 2 else {"ome": own})
    root.create_array("0", data=volume((3, 40, 40), "u2"))
    run("encode a.zarr")
    for region, labels in ("stain=1:3", ["GFP", "Cy5"]), ("y=1:3", ["DAPI", "GFP", "Cy5"]):
        run(f"decode a.tzp --region {region} -o part.zarr --force")
        found = zarr.open_group("part.zarr").attrs
        assert [each["label"] for each in found.get("ome", found)["omero"]["channels"]] == labels


@pytest.mark.parametrize("chunks", [(4000, 8, 8), (1, 2, 2)])
def test_the_arrays_of_a_group_share_what_they_may_waste(run, monkeypatch, chunks):
    monkeypatch.setattr(chunking, "SPARE_BYTES", 2_500_000)
    monkeypatch.setattr(chunking, "_TINY_CHUNKS_IN_ALL", 150)
    root, values = zarr.open_group("a.zarr"), FIELD[:4, :8, :8]
    for name in "abcd":
        root.create_array(name, data=values, chunks=chunks)
    assert "c, d: its chunks are" in run("encode a.zarr --lossless").stderr
    run("decode a.tzp")
    back = zarr.open_group("a.decoded.zarr")
    assert [back[name].chunks == chunks for name in "abcd"] == [True, True, False, False]
    assert all(np.array_equal(back[name][...], values) for name in "abcd")
    run("encode a.zarr -r --lossless --output-dir packed")
    run("decode packed -r --output-dir back")
    assert contents("back") == contents("a.zarr")
