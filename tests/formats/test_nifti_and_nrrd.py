import gzip

import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from formats.volume_files import Decoded, noise, truncate

from tensorzip import formats
from tensorzip.errors import DamagedError, InputError

AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
LPS = {
    "space": "left-posterior-superior",
    "space directions": AFFINE[:3, :3].T * [-1, -1, 1],
    "space origin": AFFINE[:3, 3] * [-1, -1, 1],
}
WINDOW = (slice(2, 8, 2), slice(1, 5), slice(0, 6, 3))
# From the window's indices to those of the whole volume, as x, y, z.
TO_FULL = nibabel.affines.from_matvec(np.diag([3.0, 1, 2]), [1, 1, 2.5])


def save_nifti(path, array, kind=nibabel.Nifti1Image, order="<"):
    image = kind(array, AFFINE, kind.header_class(endianness=order), dtype=array.dtype)
    image.set_qform(AFFINE, "scanner")
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"remark"))
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(("name", "order"), [("a.nii", ">"), ("a.NII.GZ", "<")])
@pytest.mark.parametrize("shape", [(6, 7, 8), (6, 7, 8, 1, 1), (6, 7, 8, 1, 3)])
def test_nifti_comes_back_byte_for_byte(tmp_path, kind, name, order, shape):
    array = noise(shape, "i2")
    decoded = Decoded(save_nifti(tmp_path / name, array, kind, order))
    assert decoded.variable.listed(decoded.variable.axes)[:3] == ("x", "y", "z")
    np.testing.assert_array_equal(decoded.array(), array if shape[-1] > 1 else array.squeeze())
    unpack = gzip.decompress if name.endswith("GZ") else bytes
    assert unpack(decoded.write(tmp_path).read_bytes()) == unpack((tmp_path / name).read_bytes())


def test_slope_and_intercept(tmp_path):
    stored = noise((6, 7, 8), "i2")
    image = nibabel.Nifti1Image(stored, AFFINE)
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, tmp_path / "a.nii")
    decoded = Decoded(tmp_path / "a.nii")
    assert (decoded.variable.scale, decoded.variable.offset) == (0.5, -1024)
    np.testing.assert_array_equal(decoded.array(), stored)
    real = stored * 0.5 - 1024
    np.testing.assert_array_equal(nibabel.load(decoded.write(tmp_path)).get_fdata(), real)
    np.testing.assert_array_equal(np.load(decoded.write(tmp_path, ".npy")), real)
    del decoded.kept["skeleton"]
    np.testing.assert_array_equal(nibabel.load(decoded.write(tmp_path)).get_fdata(), real)
    assert "lost" in decoded.written_notes[0]


def test_rgb_nifti(tmp_path):
    colours = noise((6, 7, 8, 3))
    packed = colours.view([(letter, "u1") for letter in "RGB"])[..., 0]
    decoded = Decoded(save_nifti(tmp_path / "a.nii", packed))
    assert decoded.write(tmp_path).read_bytes() == (tmp_path / "a.nii").read_bytes()
    np.testing.assert_array_equal(np.load(decoded.write(tmp_path, ".npy")), colours)
    as_nrrd = Decoded(decoded.write(tmp_path, ".nrrd"))
    np.testing.assert_array_equal(as_nrrd.array(), colours)


def test_a_window_moves_both_nifti_forms(tmp_path):
    decoded = Decoded(save_nifti(tmp_path / "a.nii", noise((6, 7, 8)))).cut(*WINDOW)
    image = nibabel.load(decoded.write(tmp_path))
    assert (image.shape, image.header.get_zooms()) == ((2, 4, 3), (4.5, 2, 6))
    np.testing.assert_allclose(image.get_sform(), AFFINE @ TO_FULL)
    np.testing.assert_allclose(image.get_qform(), AFFINE @ TO_FULL, atol=1e-5)


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
def test_nrrd_keeps_samples_and_fields(tmp_path, encoding, name):
    array = noise((6, 7, 8), ">f4")
    nrrd.write(str(tmp_path / name), array, {**LPS, "encoding": encoding, "patient": "x"})
    decoded = Decoded(tmp_path / name)
    np.testing.assert_array_equal(decoded.array(), array)
    assert set(formats.source_paths(tmp_path / name)) == set(tmp_path.iterdir())
    old, new = nrrd.read(str(tmp_path / name)), nrrd.read(str(decoded.write(tmp_path)))
    np.testing.assert_array_equal(new[0], old[0], strict=True)
    for key in set(old[1]) - {"data file"}:
        np.testing.assert_array_equal(new[1][key], old[1][key])


def test_nrrd_data_outside_the_folder_is_named_and_never_written(tmp_path):
    array = noise((4, 3, 2))
    (tmp_path / "data.raw").write_bytes(b"junk" + array.tobytes())
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.nhdr").write_text(
        "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 3 4\nencoding: raw\nbyte skip: -1\n"
        "content: µCT\ndata file: ../data.raw\n"
    )
    with pytest.raises(InputError, match="--allow-outside"):
        Decoded(tmp_path / "in/a.nhdr")
    decoded = Decoded(tmp_path / "in/a.nhdr", outside=True)
    assert "outside" in decoded.notes[0]
    result = decoded.write(tmp_path)
    assert result.with_suffix(".raw").read_bytes() == b"junk" + array.tobytes()
    assert "../" not in result.read_text()
    assert "content: µCT" in result.read_text()
    for line in (b"data file: ../x", b"content: a\rDataFile:=../x", b"a:=b\n\nc:=d"):
        decoded.kept = {"header": line}
        with pytest.raises(DamagedError):
            decoded.write(tmp_path)


def test_a_link_does_not_lead_nrrd_data_out_of_the_folder(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "linked").symlink_to("in")
    nrrd.write(str(tmp_path / "in/a.nhdr"), noise((4, 3, 2)), {"encoding": "raw"})
    assert Decoded(tmp_path / "linked/a.nhdr").notes == ["data is also read from a.raw"]
    (tmp_path / "in/a.raw").rename(tmp_path / "secret")
    (tmp_path / "in/a.raw").symlink_to("../secret")
    with pytest.raises(InputError, match="secret, outside"):
        Decoded(tmp_path / "in/a.nhdr")


def test_a_window_corrects_nrrd_axes(tmp_path):
    fields = {"spacings": [1, 2, 3], "axis mins": [0, 0, 0], "axis maxs": [6, 14, 24]}
    nrrd.write(str(tmp_path / "a.nrrd"), noise((6, 7, 8)), dict(fields))
    header = nrrd.read_header(str(Decoded(tmp_path / "a.nrrd").cut(*WINDOW).write(tmp_path)))
    assert [header[key].tolist() for key in fields] == [[3, 2, 6], [0, 2, 6], [6, 10, 24]]


def test_orientation_crosses_formats(tmp_path):
    array = noise((6, 7, 8), "u2")
    nifti = Decoded(save_nifti(tmp_path / "a.nii", array))
    path = nifti.write(tmp_path, ".nrrd")
    data, header = nrrd.read(str(path))
    np.testing.assert_array_equal(data, array)
    for key, value in LPS.items():
        np.testing.assert_array_equal(header[key], value)
    image = nibabel.load(Decoded(path).cut(*WINDOW).write(tmp_path, ".nii.gz"))
    np.testing.assert_allclose(image.affine, AFFINE @ TO_FULL)
    stack = nifti.write(tmp_path, ".tif")
    np.testing.assert_array_equal(tifffile.imread(stack), array.T)
    back = nibabel.load(Decoded(stack).write(tmp_path, ".nii"))
    np.testing.assert_allclose(back.header.get_zooms(), (1.5, 2, 3))


def test_a_leading_vector_axis_goes_last_in_nifti(tmp_path):
    array = noise((2, 6, 7, 8), "f4")
    directions = np.vstack([np.full(3, np.nan), LPS["space directions"]])
    header = {**LPS, "space directions": directions, "kinds": ["vector", *["domain"] * 3]}
    nrrd.write(str(tmp_path / "a.nrrd"), array, header)
    image = nibabel.load(Decoded(tmp_path / "a.nrrd").write(tmp_path, ".nii"))
    np.testing.assert_array_equal(image.dataobj, np.moveaxis(array, 0, -1))
    np.testing.assert_allclose(image.affine, AFFINE)


@pytest.mark.parametrize("lost", [3, 100])
def test_cut_files_are_refused(tmp_path, lost):
    paths = [save_nifti(tmp_path / name, noise((9, 9, 9))) for name in ("a.nii", "a.nii.gz")]
    for encoding in ("raw", "gzip", "bzip2"):
        paths.append(tmp_path / f"{encoding}.nrrd")
        nrrd.write(str(paths[-1]), noise((9, 9, 9)), {"encoding": encoding})
    for path in paths:
        with pytest.raises(InputError, match="cut short"):
            Decoded(truncate(path, lost))
