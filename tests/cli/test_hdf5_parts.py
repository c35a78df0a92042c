"""HDF5 files and Zarr stores whose samples lie in other files, or need more than the library."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
import zarr
from cli.files import volume

from tensorzip import formats

DATA = volume((8, 10, 16))
KINDS = ["storage", "link", "virtual"]


def save(kind, name, part):
    """A file in the folder `in`, whose dataset v has its samples in `part`, relative to there."""
    os.makedirs("in", exist_ok=True)
    if kind == "storage":
        DATA.tofile(Path("in", part))
    else:
        with h5py.File(Path("in", part), "w") as file:
            file["x"] = DATA
    with h5py.File(Path("in", name), "w") as file:
        if kind == "storage":
            file.create_dataset("v", DATA.shape, DATA.dtype, external=[(part, 0, DATA.nbytes)])
        elif kind == "link":
            file["v"] = h5py.ExternalLink(part, "/x")
        else:
            layout = h5py.VirtualLayout(DATA.shape, DATA.dtype)
            layout[:] = h5py.VirtualSource(part, "x", DATA.shape)
            file.create_virtual_dataset("v", layout)


def assert_stands_alone(run, name):
    run(f"decode a.tzp -o {name}")
    with h5py.File(name) as file:
        np.testing.assert_array_equal(file["v"], DATA)


@pytest.mark.parametrize("name", ["a.h5", "a.nc"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_part_inside_the_folder_is_read_and_named(run, folder, kind, name):
    save(kind, name, "part.bin")
    Path("part.bin").write_bytes(bytes(DATA.nbytes))  # One in the working directory is not it.
    assert formats.source_paths(f"in/{name}") == [Path("in", name), folder / "in/part.bin"]
    assert "part.bin" in run(f"encode in/{name} --lossless -o a.tzp").stderr
    os.remove("in/part.bin")
    assert_stands_alone(run, name)


@pytest.mark.parametrize("name", ["a.h5", "a.nc"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_part_outside_the_folder_needs_leave(run, kind, name):
    save(kind, name, "../part.bin")
    assert "--allow-outside" in run(f"encode in/{name} -o a.tzp", 1).stderr
    run(f"encode in/{name} --lossless --allow-outside -o a.tzp")
    os.remove("part.bin")
    assert_stands_alone(run, name)


@pytest.mark.parametrize("kind", ["storage", "virtual"])
def test_an_absent_or_emptied_part_is_named(run, kind):
    save(kind, "a.h5", "part.bin")
    h5py.File("in/part.bin", "w").close()
    assert "part.bin" in run("encode in/a.h5", 1).stderr
    os.remove("in/part.bin")
    assert "part.bin" in run("encode in/a.h5", 1).stderr


def test_zarr_chunks_that_are_links(run):
    zarr.create_array("a.zarr", data=DATA, chunks=(4, 10, 16), zarr_format=2)
    os.rename("a.zarr/1.0.0", "chunk")
    os.symlink("../chunk", "a.zarr/1.0.0")
    assert "--allow-outside" in run("encode a.zarr", 1).stderr
    run("encode a.zarr --allow-outside")
    os.remove("chunk")
    assert "1.0.0" in run("encode a.zarr --force", 1).stderr


def test_the_filters_of_hdf5plugin_are_read_in_a_fresh_process(run):
    hdf5plugin.register()
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("v", data=DATA, **hdf5plugin.Bitshuffle())
        file.create_dataset("small", data=np.zeros(200), **hdf5plugin.Blosc())
    subprocess.run([sys.executable, "-m", "tensorzip", "encode", "a.h5", "--lossless"], check=True)
    assert_stands_alone(run, "b.h5")


def test_a_file_that_is_being_written_is_called_so(run):
    fcntl = pytest.importorskip("fcntl")
    save("link", "a.h5", "part.h5")
    with open("in/part.h5") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "part.h5 open for writing" in run("encode in/part.h5", 1).stderr


def test_what_could_not_be_written_again_is_refused(run):
    with h5py.File("a.h5", "w") as file:
        file["v"] = DATA
        h5py.h5a.create(file.id, b"when", h5py.h5t.UNIX_D32LE, h5py.h5s.create(h5py.h5s.SCALAR))
    assert "the attribute when" in run("encode a.h5", 1).stderr


def test_a_file_of_scalars_and_text_is_carried(run):
    with h5py.File("a.h5", "w") as file:
        file.update(number=1.5, text="note", short=[1, 2])
    run("encode a.h5")
    run("decode a.tzp")
    assert Path("a.decoded.h5").read_bytes() == Path("a.h5").read_bytes()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:.*does not have a Zarr V3")
def test_a_zarr_group_in_a_tree_is_the_same_store(run, version):
    keys = {"name": "v2", "separator": "/"}
    root = zarr.open_group("in/a.zarr", zarr_format=version, attributes={"multiscales": [{}]})
    root.create_array("0", data=DATA, chunks=(4, 5, 8), chunk_key_encoding=keys)
    root.create_array("labels/names", data=np.array(["a", "bc"]))
    root.create_array("scalar", data=np.array(1.5))
    zarr.consolidate_metadata("in/a.zarr")
    run("encode in --recursive --lossless --output-dir packed")
    run("decode packed --recursive --output-dir back")
    assert Path("packed/a.zarr.tzp").is_file()
    old, new = (
        {p.relative_to(top): p.read_bytes() for p in Path(top).rglob("*") if p.is_file()}
        for top in ("in", "back")
    )
    assert new == old
