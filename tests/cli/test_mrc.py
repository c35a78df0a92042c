"""MRC files through the commands, judged by mrcfile."""

import bz2
import gzip
import io
import struct
from pathlib import Path

import mrcfile
import nibabel
import numpy as np
import pytest
from cli.files import volume

import tensorzip

SHAPE = (8, 12, 16)
IMOD_STAMP = 1146047817


def write(name, data=None, extended=None, **fields):
    data = volume(SHAPE, "f4") if data is None else data
    with mrcfile.new(name, data) as file:
        file.voxel_size = 1.5, 2, 3
        if extended is not None:
            file.set_extended_header(extended)
        for field, value in fields.items():
            file.header[field] = value
    return data


def overwrite(name, offset, content):
    with open(name, "r+b") as file:
        file.seek(offset)
        file.write(content)


def header_of(name):
    with mrcfile.open(name, permissive=True) as file:
        return file.header.copy()


def is_valid(name):
    """This includes the header's statistics."""
    return mrcfile.validate(name, io.StringIO())


def assert_comes_back(run, name, expected):
    run(f"encode {name} --lossless -o a.tzp")
    run(f"decode a.tzp -o back{Path(name).suffix}")
    assert Path(f"back{Path(name).suffix}").read_bytes() == Path(name).read_bytes()
    np.testing.assert_array_equal(tensorzip.decompress("a.tzp"), expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("i1", SHAPE), (">i2", SHAPE), ("<u2", (12, 16)), (">f4", (2, *SHAPE)), ("<f2", SHAPE)],
)
def test_every_mode_comes_back_with_its_extended_header_and_last_bytes(run, dtype, shape):
    data = np.random.default_rng(0).uniform(0, 100, shape).astype(dtype)
    write("a.mrc", data, np.arange(77, dtype="u1"))
    with open("a.mrc", "ab") as file:
        file.write(b"more")
    assert_comes_back(run, "a.mrc", data.astype(data.dtype.newbyteorder("=")))


@pytest.mark.parametrize("order", "<>")
def test_an_old_header_without_stamps_keeps_its_origin(run, order):
    data = write("a.map", volume(SHAPE, "f4").astype(f"{order}f4"), nversion=0)
    old_origin = struct.pack(f"{order}3f", 30, 10, 20)
    overwrite("a.map", 208, old_origin)
    assert_comes_back(run, "a.map", data.astype("f4"))
    run("encode a.map --psnr 30 -f")
    run("decode a.tzp")
    assert Path("a.decoded.map").read_bytes()[208:220] == old_origin
    run("decode a.tzp --region x=2: -o part.map")
    assert header_of("part.map").origin.item() == (13, 20, 30)


@pytest.mark.parametrize(("module", "suffix"), [(gzip, ".map.gz"), (bz2, ".mrc.bz2")])
def test_a_packed_file_comes_back_packed_with_true_statistics(run, module, suffix):
    write("plain.mrc")
    Path(f"a{suffix}").write_bytes(module.compress(Path("plain.mrc").read_bytes()))
    run(f"encode a{suffix} --lossless")
    run("decode a.tzp")
    content = module.decompress(Path(f"a.decoded{suffix}").read_bytes())
    assert content == Path("plain.mrc").read_bytes()
    run(f"encode a{suffix} --psnr 20 -f")
    run("decode a.tzp -f")
    header, data = header_of(f"a.decoded{suffix}"), mrcfile.read(f"a.decoded{suffix}")
    assert (header.dmin, header.dmax) == (data.min(), data.max())
    np.testing.assert_allclose([header.dmean, header.rms], [data.mean(), data.std()], 1e-5)
    assert header.rms != header_of("plain.mrc").rms


@pytest.mark.parametrize(
    ("fields", "imod_flags", "dtype"),
    [
        ({}, 0, "u1"),
        ({}, 1, "i1"),
        ({"nversion": 0, "dmin": 0, "dmax": 250}, None, "u1"),
        ({"nversion": 0}, None, "i1"),
    ],
)
def test_bytes_have_the_sign_that_the_header_shows(run, fields, imod_flags, dtype):
    data = write("a.rec", np.arange(240, dtype="u1").view("i1").reshape(4, 6, 10), **fields)
    if imod_flags is not None:
        overwrite("a.rec", 152, struct.pack("<2i", IMOD_STAMP, imod_flags))
    assert_comes_back(run, "a.rec", data.view(dtype))


def test_bytes_of_unknown_sign_are_exact(run):
    data = write("a.mrc", volume(SHAPE, "u1").view("i1"), nversion=0, dmin=0, dmax=0)
    assert "sign" in run("encode a.mrc --psnr 20").stderr
    np.testing.assert_array_equal(tensorzip.decompress("a.tzp"), data)


def test_imods_colours(run):
    data = write("a.mrc", volume((4, 6, 30), "u1").view("i1"))
    overwrite("a.mrc", 0, struct.pack("<4i", 10, 6, 4, 16))
    assert_comes_back(run, "a.mrc", data.view("u1").reshape(4, 6, 10, 3))


@pytest.mark.parametrize(("mode", "cause"), [(3, "complex"), (4, "complex"), (101, "4 bits")])
def test_other_modes_are_carried_with_the_cause(run, mode, cause):
    write("a.mrc", volume(SHAPE, "f4").astype("c8"))
    overwrite("a.mrc", 12, struct.pack("<i", mode))
    assert cause in run("encode a.mrc").stderr
    run("decode a.tzp")
    assert Path("a.decoded.mrc").read_bytes() == Path("a.mrc").read_bytes()


@pytest.mark.parametrize(("size", "dtype"), [(500, "f4"), (3000, "f4"), (3000, "c8")])
def test_a_file_that_is_cut_short_is_refused(run, size, dtype):
    write("a.mrc", volume(SHAPE, "f4").astype(dtype))
    Path("a.mrc").write_bytes(Path("a.mrc").read_bytes()[:size])
    assert "cut short" in run("encode a.mrc", 1).stderr


def as_nifti(run, name, flags=""):
    run(f"encode {name} --lossless -f -o n.tzp")
    run(f"decode n.tzp {flags} -f -o n.nii")
    image = nibabel.load("n.nii", mmap=False)
    return image.get_fdata(), image.affine * [[1e4], [1e4], [1e4], [1]]


def test_permuted_axes_convert_to_x_y_z_and_back(run):
    starts = {"nxstart": 1, "nystart": 2, "nzstart": 3}
    data = write("a.map", mapc=3, mapr=1, maps=2, cellb=(90, 120, 90), **starts)
    values, affine = as_nifti(run, "a.map")
    np.testing.assert_array_equal(values, data.transpose(1, 0, 2))
    steps = np.array([[1.5, 0, -1.5], [0, 2, 0], [0, 0, 3 * np.sin(np.pi / 3)]])
    np.testing.assert_allclose(affine[:3], np.c_[steps, steps @ [2, 3, 1]], atol=1e-5)
    run("encode n.nii --lossless -o b.tzp")
    run("decode b.tzp -o b.mrc")
    assert is_valid("b.mrc")
    np.testing.assert_allclose(as_nifti(run, "b.mrc")[1], affine, atol=1e-4)


@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize(
    "fields",
    [
        {"origin": (5, -7, 9)},
        {"nxstart": -4, "nzstart": 6, "mapc": 2, "mapr": 3, "maps": 1},
        {"ispg": 4, "mx": 40, "my": 12, "mz": 72, "cellb": (80, 100, 95), "nystart": 3},
        {"origin": (5, -7, 9), "extra2": bytes(40) + struct.pack("<i", IMOD_STAMP) + bytes(40)},
    ],
)
def test_a_part_stays_where_it_was(run, fields, step):
    write("a.map", **fields)
    _, affine = as_nifti(run, "a.map")
    run(f"decode n.tzp --region x=2:8,y=1:7,z=:6 --downsample {step} -o part.map")
    assert is_valid("part.map")
    to_full = nibabel.affines.from_matvec(np.eye(3) * step, np.array([2, 1, 0]) + (step - 1) / 2)
    np.testing.assert_allclose(as_nifti(run, "part.map")[1], affine @ to_full, atol=1e-4)


def test_the_images_of_a_stack_stay_apart_and_keep_their_tilts(run):
    write("a.st", extended=np.arange(8, dtype="<i2") * 100, exttyp=b"SERI", ispg=0)
    overwrite("a.st", 128, struct.pack("<2h", 2, 1))
    run("encode a.st --lossless")
    run("decode a.tzp --frames 3:6 --downsample 2 -o part.st")
    with mrcfile.open("part.st") as file:
        assert file.data.shape == (3, 6, 8) and file.voxel_size.item() == (3, 4, 3)
        assert file.extended_header.view("<i2")[:3].tolist() == [300, 400, 500]


def test_a_part_of_a_stack_of_volumes_is_one_too(run):
    data = write("a.mrc", volume((24, 12, 16), "f4").reshape(3, *SHAPE))
    run("encode a.mrc --lossless")
    run("decode a.tzp --region volume=1:,z=2:7 -o part.mrc")
    np.testing.assert_array_equal(mrcfile.read("part.mrc"), data[1:, 2:7])
    assert is_valid("part.mrc") and header_of("part.mrc").cella.z == 15


def test_what_mrc_cannot_hold_is_said(run):
    data = volume(SHAPE, "f8")
    nibabel.save(nibabel.Nifti1Image(data, np.diag([-2, 3, 4, 1])), "a.nii")
    run("encode a.nii --lossless")
    notes = run("decode a.tzp -o a.mrc").stderr
    assert "rounded to float32" in notes and "mirroring" in notes
    with mrcfile.open("a.mrc") as file:
        np.testing.assert_array_equal(file.data, data.T.astype("f4"))
        assert file.voxel_size.item() == (2, 3, 4)


def test_other_files_with_these_suffixes_are_carried_or_raw(run):
    Path("tree").mkdir()
    write("tree/real.map")
    Path("tree/app.js.map").write_text('{"version": 3}' * 200)
    Path("tree/philips.rec").write_bytes(bytes(2048))
    run("encode tree -r --output-dir packed")
    kinds = {p.stem: tensorzip.stats(p)["source_format"] for p in Path("packed").iterdir()}
    assert kinds == {"real.map": "mrc", "app.js.map": "opaque", "philips.rec": "opaque"}
    run("encode tree/philips.rec --dims 32,32 --dtype int16")
