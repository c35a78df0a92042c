"""MGH files, and Analyze and NIfTI pairs, through the commands and judged by nibabel."""

import gzip
import os
import struct
from pathlib import Path

import nibabel
import numpy as np
import pytest
from cli.files import volume

import tensorzip

SHAPE = (10, 12, 8)
AFFINE = np.array([[0, -2, 0, 30], [1.5, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
COMMAND_TAG = struct.pack(">iq", 3, 12) + b"mri_convert\0"
KINDS = {
    "a.mgz": nibabel.MGHImage,
    "a.mgh": nibabel.MGHImage,
    "a.hdr": nibabel.Nifti1Pair,
    "a.img.gz": nibabel.Nifti2Pair,
    "a.img": nibabel.Spm2AnalyzeImage,
    "a.hdr.gz": nibabel.Spm99AnalyzeImage,
    "A.HDR": nibabel.AnalyzeImage,
}


def write(name, kind=None, data=None):
    data = volume(SHAPE, "i2") if data is None else data
    (kind or KINDS[name])(data, AFFINE).to_filename(name)
    return nibabel.load(name, mmap=False)


def contents(folder, pattern="*"):
    return {
        path.name: (gzip.decompress if path.suffix in (".gz", ".mgz") else bytes)(path.read_bytes())
        for path in Path(folder).glob(pattern)
    }


def append(name, content):
    with open(name, "ab") as file:
        file.write(content)


@pytest.mark.parametrize("name", KINDS)
def test_all_files_come_back_and_convert_with_their_geometry(run, name):
    image = write(name)
    original = contents(".", "[aA].*")
    run(f"encode {name} --lossless -o x.tzp")
    os.mkdir("out")
    run(f"decode x.tzp -o out/{name}")
    assert contents("out") == original
    run("decode x.tzp -o x.nii")
    back = nibabel.load("x.nii")
    np.testing.assert_array_equal(back.dataobj, image.dataobj)
    np.testing.assert_allclose(back.affine, image.affine, atol=1e-5)


@pytest.mark.parametrize("name", KINDS)
def test_a_part_stays_where_it_was(run, name):
    image = write(name, data=volume((30, 12, 8), "f4").reshape(*SHAPE, 3))
    run(f"encode {name} --lossless -o x.tzp")
    run(f"decode x.tzp --region x=2:8,y=1:7,t=1: --downsample 2,1,2,1 -o part{name[1:].lower()}")
    part = nibabel.load(f"part{name[1:].lower()}")
    means = image.get_fdata()[2:8, 1:7, :, 1:].reshape(3, 2, 6, 4, 2, 2).mean((1, 4))
    np.testing.assert_allclose(part.get_fdata(), means, 1e-5)
    to_full = nibabel.affines.from_matvec(np.diag([2.0, 1, 2]), [2.5, 1, 0.5])
    np.testing.assert_allclose(part.affine, image.affine @ to_full, atol=1e-4)


@pytest.mark.parametrize("suffix", [".mgz", ".hdr", ".img.gz"])
def test_a_scaled_nifti_file_converts_with_its_geometry(run, suffix):
    image = nibabel.Nifti1Image(volume(SHAPE, "i2"), AFFINE)
    image.header.set_slope_inter(0.5, -3)
    image.to_filename("a.nii")
    run("encode a.nii --lossless")
    run(f"decode a.tzp -o b{suffix}")
    back = nibabel.load(f"b{suffix}")
    np.testing.assert_array_equal(back.get_fdata(), nibabel.load("a.nii").get_fdata())
    np.testing.assert_allclose(back.affine, AFFINE, atol=1e-5)


def test_a_nifti_header_and_its_extensions_pass_through_a_pair(run):
    image = nibabel.Nifti1Image(volume(SHAPE, "i2"), AFFINE)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a remark"))
    image.to_filename("a.nii")
    run("encode a.nii --lossless")
    run("decode a.tzp -o b.hdr")
    assert nibabel.load("b.hdr").header.extensions == image.header.extensions
    run("encode b.hdr --lossless")
    run("decode b.tzp -o c.nii")
    assert Path("c.nii").read_bytes() == Path("a.nii").read_bytes()


def test_mgh_keeps_its_tags_under_a_loss_and_in_a_part(run):
    write("a.mgh")
    append("a.mgh", COMMAND_TAG)
    run("encode - --psnr 25 -o a.tzp", input=Path("a.mgh").read_bytes())
    assert tensorzip.stats("a.tzp")["max_error"] > 0
    for flags in ("", "--frames 2:5"):
        run(f"decode a.tzp {flags} -f -o b.mgh")
        assert Path("b.mgh").read_bytes().endswith(Path("a.mgh").read_bytes()[-44:])


@pytest.mark.parametrize(
    ("name", "version", "tags"),
    [
        ("aparc+aseg.mgh", 1, b""),
        ("a.mgh", 0x101, b""),
        ("a.mgh", 1, COMMAND_TAG + struct.pack(">iii", 1, -2, 0)),
    ],
)
def test_freesurfers_labels_are_exact(run, name, version, tags):
    data = write(name, nibabel.MGHImage).get_fdata()
    Path(name).write_bytes(struct.pack(">i", version) + Path(name).read_bytes()[4:] + tags)
    run(f"encode {name} --psnr 20 -o x.tzp")
    np.testing.assert_array_equal(tensorzip.decompress("x.tzp"), data)


def test_spms_scale_counts_and_its_extremes_are_corrected(run):
    header = nibabel.Spm2AnalyzeHeader(endianness=">")
    data = volume(SHAPE, "i2")
    header.set_data_dtype("i2")
    header["dim"][:5] = 4, *SHAPE, 0
    header["scl_slope"], header["glmin"], header["glmax"] = 0.25, data.min(), data.max()
    Path("a.hdr").write_bytes(header.binaryblock)
    Path("a.img").write_bytes(data.T.astype(">i2").tobytes())
    run("encode a.hdr --psnr 15")
    run("decode a.tzp")
    back = nibabel.Spm2AnalyzeHeader(Path("a.decoded.hdr").read_bytes(), check=False)
    decoded = np.fromfile("a.decoded.img", ">i2")
    assert (back["glmin"], back["glmax"]) == (decoded.min(), decoded.max())
    assert np.ptp(decoded) != np.ptp(data)
    run("decode a.tzp -o a.npy")
    np.testing.assert_array_equal(np.load("a.npy").T.ravel(), decoded / 4)


def test_a_pair_is_one_input_in_a_batch_and_in_a_tree(run):
    os.mkdir("tree")
    write("tree/spm.img", nibabel.Spm2AnalyzeImage)
    write("tree/mixed.hdr", nibabel.Nifti1Pair)
    Path("tree/mixed.img.gz").write_bytes(gzip.compress(Path("tree/mixed.img").read_bytes()))
    os.remove("tree/mixed.img")
    run(["encode", *map(str, Path("tree").iterdir()), "--output-dir", "batch"])
    assert sorted(os.listdir("batch")) == ["mixed.tzp", "spm.tzp"]
    write("tree/complex.hdr", nibabel.Nifti1Pair, volume(SHAPE, "f4").astype("c8"))
    Path("tree/alone.hdr").write_bytes(Path("tree/spm.hdr").read_bytes())
    Path("tree/envi.hdr").write_text("ENVI\nsamples = 4\n")
    Path("tree/envi.img").write_bytes(bytes(64))
    run("encode tree -r --lossless --output-dir packed")
    assert sorted(path.stem for path in Path("packed").iterdir()) == [
        "alone.hdr", "complex.hdr", "complex.img", "envi.hdr", "envi.img", "mixed.hdr", "spm.hdr",
    ]  # fmt: skip
    run("decode packed -r --output-dir back")
    assert contents("back") == contents("tree")


def test_an_old_matrix_never_moves_a_new_pair(run):
    write("a.hdr", nibabel.AnalyzeImage)
    write("b.hdr", nibabel.Spm2AnalyzeImage)
    run("encode a.hdr")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "b.mat would be read" in run("decode a.tzp -f -o b.hdr", 1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    run("encode b.hdr")
    run("decode b.tzp -f -o b.hdr")
    os.remove("b.mat")
    run("decode a.tzp -f -o b.hdr")
    assert (nibabel.load("b.hdr").affine == nibabel.load("a.hdr").affine).all()


def test_a_pair_replaces_no_file_that_was_not_named(run):
    write("a.hdr")
    run("encode a.hdr")
    Path("b.img").write_text("mine")
    run("decode a.tzp -f -o b.hdr", 1)
    assert Path("b.img").read_text() == "mine" and not Path("b.hdr").exists()


@pytest.mark.parametrize(
    ("name", "part", "size", "cause"),
    [
        ("a.hdr", "a.img", 1000, "cut short"),
        ("a.img", "a.hdr", 100, "cut short"),
        ("a.img.gz", "a.img.gz", 100, "cut short"),
        ("a.hdr", "a.img", None, "a.img is missing"),
        ("a.mgh", "a.mgh", 1000, "cut short"),
        ("a.mgz", "a.mgz", 30, "cut short"),
    ],
)
def test_a_file_that_is_cut_short_or_missing_is_named(run, name, part, size, cause):
    write(name)
    os.remove(part) if size is None else os.truncate(part, size)
    assert cause in run(f"encode {name}", 1).stderr
