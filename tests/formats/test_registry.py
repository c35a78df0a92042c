import dataclasses
import io
import subprocess
import sys
import tracemalloc

import h5py
import mrcfile
import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from formats.volume_files import Decoded, noise
from PIL import Image

from tensorzip import formats
from tensorzip.core.dataset import ArraySource, Description, Variable
from tensorzip.errors import DamagedError, InputError, MissingLibraryError, OutputError
from tensorzip.formats import registry
from tensorzip.formats.common import sinks
from tensorzip.formats.common.options import ReadOptions
from tensorzip.storage import spool


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["data"][:]


# Formats of arrays give the array that NumPy users see; the others give the stored order.
ARRAY_READERS = {
    ".npy": np.load,
    ".npz": lambda path: np.load(path)["arr_0"],
    ".h5": read_hdf5,
    ".nc": lambda path: xarray.load_dataset(path)["data"].values,
    ".zarr": lambda path: zarr.open_array(path)[:],
}
STORED_READERS = {
    ".nii.gz": lambda path: np.asarray(nibabel.load(path).dataobj).T,
    ".nrrd": lambda path: nrrd.read(str(path), index_order="C")[0],
    ".mrc": mrcfile.read,
    ".mgz": lambda path: np.asarray(nibabel.load(path).dataobj).T,
    ".tif": tifffile.imread,
    ".ome.tif": tifffile.imread,
    "": lambda path: np.array([Image.open(name) for name in sorted(path.iterdir())]),
}
FILES = [".npy", ".npz", ".h5", ".nc", ".nii.gz", ".nii", ".nrrd", ".tif", ".mrc", ".mgz"]


def decoded_array(folder, array):
    np.save(folder / "a.npy", array)
    return Decoded(folder / "a.npy")


@pytest.mark.parametrize("suffix", [*ARRAY_READERS, *STORED_READERS])
@pytest.mark.parametrize("order", "CF")
def test_conversions(tmp_path, suffix, order):
    array = np.asarray(noise((3, 70, 4), "u2"), order=order)
    result = decoded_array(tmp_path, array).write(tmp_path, suffix)
    expected = array.T if order == "F" and suffix in STORED_READERS else array
    np.testing.assert_array_equal({**ARRAY_READERS, **STORED_READERS}[suffix](result), expected)
    assert list(result.parent.iterdir()) == [result]


@pytest.mark.parametrize("order", "CF")
def test_chunks_too_long_to_hold_go_through_a_file(tmp_path, monkeypatch, order):
    monkeypatch.setattr(sinks, "CHUNK_ROW_BYTES", 10)
    monkeypatch.setattr(sinks, "SLAB_BYTES", 10)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 10)
    array = np.asarray(noise((70, 5, 80)), order=order)
    result = decoded_array(tmp_path, array).write(tmp_path, ".zarr")
    np.testing.assert_array_equal(zarr.open_array(result)[:], array)
    assert list(result.parent.iterdir()) == [result]


def test_impossible_conversions_are_refused(tmp_path):
    np.savez(tmp_path / "b.npz", u=noise((9, 9, 9), "f4"), v=noise((9, 9, 9), "f4"))
    with pytest.raises(OutputError, match="u, v"):
        Decoded(tmp_path / "b.npz").write(tmp_path, ".npy")
    for suffix in (".png", ".dcm", ".mat", ".mkv"):
        with pytest.raises(OutputError):
            decoded_array(tmp_path, noise((4, 4, 4), "f4")).write(tmp_path, suffix)


def test_yuv_video_stays_exact_in_arrays_and_becomes_rgb_in_pictures(tmp_path):
    frame = bytes([81] * 16 + [90] * 4 + [240] * 4)  # Red.
    stream = io.BytesIO(b"YUV4MPEG2 W4 H4 F25:1 Ip A1:1 C420jpeg\n" + (b"FRAME\n" + frame) * 2)
    with formats.read_stream(stream) as source:
        assert sum(len(planes[0]) for _, planes in source.slabs(0)) == 2
    clip = Variable((2, 4, 4), np.dtype("u1"), colour="YUV", subsampling=(2, 2), bits=8)
    planes = tuple(map(np.full, clip.plane_shapes, np.array([81, 90, 240], "u1")))
    source = ArraySource(dataclasses.replace(source.description, variables=(clip,)), planes)
    for name in ("a.raw", "a.npy", "a.tif"):
        formats.write_source(source, tmp_path / name)
    assert (tmp_path / "a.raw").read_bytes() == frame * 2
    assert np.load(tmp_path / "a.npy")[1, 3, 3].tolist() == [81, 90, 240]
    np.testing.assert_allclose(tifffile.imread(tmp_path / "a.tif")[1, 3, 3], [255, 0, 0], atol=1)


@pytest.mark.parametrize("suffix", FILES)
def test_standard_input_is_recognised_by_content(tmp_path, suffix):
    array = noise((5, 6, 7), "f4")
    path = decoded_array(tmp_path, array).write(tmp_path, suffix)
    output = io.BytesIO()
    with formats.read_stream(io.BytesIO(path.read_bytes())) as source:
        assert source.description.format == Decoded(path).description.format
        formats.write_stream(source, output)
    np.testing.assert_array_equal(np.load(io.BytesIO(output.getvalue())), Decoded(path).array())


def test_raw_streams_as_raw():
    content, output = noise((5, 6, 7)).tobytes(), io.BytesIO()
    options = ReadOptions(dims=(7, 6, 5), dtype="uint8")
    with formats.read_stream(io.BytesIO(content), options) as source:
        formats.write_stream(source, output)
    assert output.getvalue() == content


@pytest.mark.parametrize("suffix", [*FILES, ".zarr", ".nhdr", ".hdr"])
def test_awkward_paths(tmp_path, monkeypatch, suffix):
    array = noise((5, 6, 7), "f4")
    name = f"-a: 5%d é::[1]{suffix.upper()}"
    monkeypatch.chdir(tmp_path)
    formats.write_source(decoded_array(tmp_path, array), tmp_path / name)
    decoded = Decoded(name)
    np.testing.assert_array_equal(decoded.planes[0][0], array)
    assert (decoded.description.name, formats.stem(name)) == (name, "-a: 5%d é::[1]")
    assert formats.default_suffix(decoded.description) == suffix


@pytest.mark.parametrize("suffix", [".h5", ".nc", ".nii", ".zarr", ".nrrd", ".mrc", ".mgz", ".hdr"])
def test_garbage_attachments_are_damage(tmp_path, suffix):
    decoded = Decoded(decoded_array(tmp_path, noise((5, 6, 7))).write(tmp_path, suffix))
    for garbage in (b"[1]", b"{}", b"\xff" * 400):
        decoded.kept = dict.fromkeys(decoded.kept, garbage)
        with pytest.raises(DamagedError):
            decoded.write(tmp_path)


def test_unknown_inputs_say_what_to_do(tmp_path):
    (tmp_path / "a.xyz").write_bytes(b"what is this")
    for name, message in [
        (".", "--recursive"),
        ("a.xyz", "--dims"),
        ("b", "no such"),
    ]:
        with pytest.raises(InputError, match=message):
            formats.open_source(tmp_path / name)


def test_default_suffix_is_from_a_fixed_list():
    for kind, expected in [("array", ".npy"), ("../x", ".npy"), ("nifti", ".nii.gz")]:
        assert formats.default_suffix(Description(kind, (), name="../evil.sh")) == expected


def test_what_a_tree_walk_takes(tmp_path):
    decoded = decoded_array(tmp_path, noise((5, 6, 7)))
    slices = decoded.write(tmp_path, "")
    assert formats.is_input(slices) and formats.is_input(tmp_path / "a.npy")
    assert not formats.is_input(tmp_path)
    np.save(slices / "other.npy", np.eye(2))
    assert formats.is_input(slices)
    stacks = decoded.write(tmp_path, ".tif").parent
    formats.write_source(decoded, stacks / "second.tif")
    assert not formats.is_input(stacks)


def test_importing_is_light_and_a_missing_extra_names_its_command(tmp_path, monkeypatch):
    code = "import sys, tensorzip.formats; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"nibabel", "tifffile", "h5py", "netCDF4", "zarr", "PIL", "nrrd", "pydicom", "mrcfile"}
    assert heavy.isdisjoint(loaded)
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(MissingLibraryError, match=r"\.\[zarr\]"):
        decoded_array(tmp_path, noise((4, 4))).write(tmp_path, ".zarr")


@pytest.mark.parametrize("suffix", [".npz", ".nii.gz", ".nrrd", ".tif", ".h5", ".nc"])
def test_a_volume_is_never_held_whole(tmp_path, suffix):
    variable = Variable((128, 1024, 1024), np.dtype("u1"))
    zeros = np.broadcast_to(np.uint8(0), variable.shape)
    path = tmp_path / f"a{suffix}"
    tracemalloc.start()
    try:
        formats.write_source(ArraySource(Description("array", (variable,)), (zeros,)), path)
        with formats.open_source(path) as source:
            assert sum(planes[0].size for _, planes in source.slabs(0)) == variable.samples
        assert tracemalloc.get_traced_memory()[1] < variable.nbytes / 2
    finally:
        tracemalloc.stop()
        path.unlink()


@pytest.mark.parametrize("record", registry.FORMATS, ids=lambda record: record.name)
def test_a_record_agrees_with_its_functions(record):
    functions = record.functions()
    assert record.streams == bool(functions.write_stream)
    assert record.several_files == bool(functions.paths)
    assert record.shares_suffixes == bool(functions.recognises)
    assert record.gives_geometry == bool(functions.geometry)
    assert all(registry.by_suffix(f"a{suffix}") is record for suffix in record.suffixes)


def test_converting_needs_only_the_library_of_the_output(tmp_path):
    code = (
        "import sys, numpy; from pathlib import Path; from tensorzip import formats\n"
        "from tensorzip.core.dataset import ArraySource, Description, Variable\n"
        "array = numpy.eye(3); variable = Variable(array.shape, array.dtype)\n"
        "source = ArraySource(Description(sys.argv[1], (variable,)), (array,))\n"
        "formats.write_source(source, Path(sys.argv[2])); print(*sys.modules)"
    )
    arguments = [sys.executable, "-c", code, "hdf5", tmp_path / "b.nrrd"]
    assert "h5py" not in subprocess.check_output(arguments, text=True).split()
