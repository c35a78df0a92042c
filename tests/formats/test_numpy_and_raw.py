import zipfile

import numpy as np
import pytest
from formats.volume_files import Decoded, noise, truncate

from tensorzip.core.dataset import Variable
from tensorzip.errors import ArgumentError, DamagedError, InputError
from tensorzip.formats.common.arrays import user_array, user_shape


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "<i8", "f2", ">f4", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_npy_comes_back_byte_for_byte(tmp_path, dtype, order):
    array = np.asarray(noise((6, 17, 9), dtype), order=order)
    np.save(tmp_path / "a.npy", array)
    decoded = Decoded(tmp_path / "a.npy")
    assert decoded.variable.listed(decoded.variable.shape) == array.shape
    np.testing.assert_array_equal(decoded.array(), array)
    assert decoded.write(tmp_path).read_bytes() == (tmp_path / "a.npy").read_bytes()


def test_user_array_repeats_chroma_from_an_odd_start():
    variable = Variable((1, 5, 5), np.dtype("u1"), colour="YUV", subsampling=(2, 2))
    chroma = noise((1, 3, 3))
    box = (slice(0, 1), slice(1, 5), slice(3, 5))
    planes = zip((noise((1, 5, 5)), chroma, chroma), variable.plane_boxes(box), strict=True)
    array = user_array(variable, tuple(plane[part] for plane, part in planes), box)
    assert user_shape(variable) == (1, 5, 5, 3)
    np.testing.assert_array_equal(array[..., 1], chroma.repeat(2, 1).repeat(2, 2)[box])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_keeps_every_member(tmp_path, save):
    arrays = {
        "affine": np.eye(4),
        "image": np.asfortranarray(noise((20, 21, 22), ">i2")),
        "mask": noise((20, 21, 22), bool),
        "title": np.array("scan"),
    }
    save(tmp_path / "a.npz", **arrays)
    decoded = Decoded(tmp_path / "a.npz")
    kinds = {variable.name: variable.exact for variable in decoded.description.variables}
    assert kinds == {"image": False, "mask": True}
    with np.load(decoded.write(tmp_path)) as result:
        assert result.files == list(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(result[name], array, strict=True)


def test_npz_keeps_the_header_of_an_older_numpy(tmp_path):
    text = b"{'descr': '<i2', 'fortran_order': False, 'shape': (9L, 9L, 9L), }".ljust(69) + b"\n"
    member = b"\x93NUMPY\1\0\x46\0" + text + noise((9, 9, 9), "<i2").tobytes()
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("a.npy", member)
    decoded = Decoded(tmp_path / "a.npz")
    with zipfile.ZipFile(decoded.write(tmp_path)) as archive:
        assert archive.read("a.npy") == member
    # The header no longer describes the samples, as when a region is decoded.
    headers = decoded.description.metadata["headers"]
    headers["a.npy"] = headers["a.npy"].replace("(9L", "(8L")
    with np.load(decoded.write(tmp_path)) as result:
        assert result["a"].shape == (9, 9, 9)


def test_npz_variable_and_hostile_names(tmp_path):
    np.savez(tmp_path / "a.npz", u=noise((9, 9, 9), "f4"), v=noise((9, 9, 9), "f4"), dt=1.5)
    with pytest.raises(InputError, match="u, v"):
        Decoded(tmp_path / "a.npz", variables=("w",))
    decoded = Decoded(tmp_path / "a.npz", variables=("v",))
    with zipfile.ZipFile(decoded.write(tmp_path)) as archive:
        assert archive.namelist() == ["v.npy", "dt.npy"]
    decoded.description.metadata["members"][1][0] = "../dt.npy"
    with pytest.raises(DamagedError):
        decoded.write(tmp_path)


def test_cut_files_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", noise((9, 9, 9)))
    np.savez(tmp_path / "a.npz", noise((9, 9, 9)))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="cut short"):
            Decoded(truncate(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "options", "listed"),
    [
        ("bonsai_7x6x5_uint16.RAW", {}, (7, 6, 5)),
        ("bonsai_1x1x2mm_7x6x5_uint16", {}, (7, 6, 5)),
        ("scan.vol", {"dims": (7, 6, 5), "dtype": "uint16"}, (7, 6, 5)),
        ("scan.raw", {"shape": (5, 6, 7), "dtype": "uint16"}, (5, 6, 7)),
    ],
)
def test_raw_sizes_come_from_flags_or_the_name(tmp_path, name, options, listed):
    array = noise((5, 6, 7), "<u2")
    array.tofile(tmp_path / name)
    decoded = Decoded(tmp_path / name, **options)
    assert decoded.variable.listed(decoded.variable.shape) == listed
    np.testing.assert_array_equal(decoded.array(), array)


def test_raw_keeps_its_header_and_byte_order(tmp_path):
    array = noise((5, 6, 7), ">f4")
    (tmp_path / "a.raw").write_bytes(b"header" + array.tobytes())
    decoded = Decoded(tmp_path / "a.raw", dims=(7, 6, 5), dtype="float", endian="big", offset=6)
    np.testing.assert_array_equal(decoded.array(), array)
    assert decoded.write(tmp_path).read_bytes() == (tmp_path / "a.raw").read_bytes()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, InputError, "--dims"),
        ({"dims": (10, 10, 4)}, InputError, "--dtype"),
        ({"dims": (10, 10, 4), "dtype": "uint8"}, InputError, "16 bits would fit"),
        ({"dims": (10, 10, 7), "dtype": "uint8"}, InputError, "--offset 100"),
        ({"dims": (10, 10, 8), "dtype": "text"}, ArgumentError, "unknown"),
        ({"dims": (10, 80), "shape": (80, 10)}, ArgumentError, "give one"),
    ],
)
def test_raw_errors_give_the_fix(tmp_path, options, error, message):
    (tmp_path / "a.raw").write_bytes(bytes(800))
    with pytest.raises(error, match=message):
        Decoded(tmp_path / "a.raw", **options)


def test_reversed_raw_axes_get_a_note(tmp_path):
    z, y, x = np.ogrid[:20, :30, :50]
    (np.sin(x / 5) + np.cos(y / 6) + np.sin(z / 4)).tofile(tmp_path / "a.raw")
    assert not Decoded(tmp_path / "a.raw", dims=(50, 30, 20), dtype="float64").notes
    (note,) = Decoded(tmp_path / "a.raw", dims=(20, 30, 50), dtype="float64").notes
    assert "--dims 50,30,20" in note
