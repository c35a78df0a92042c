"""Files written by their own library with seeded options, through the command and back."""

import gzip
import io
import warnings
import zipfile

import nibabel
import nrrd
import numpy as np
import pytest
from click.testing import CliRunner

import tensorzip
from tensorzip.cli import main

SEEDS = range(20)
REAL = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
LOSSY = ("--max-error", "2")


def run(*words, status=0):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status and "unexpected" not in result.stderr, result.output
    return result


def round_trip(path, *flags, name=None, decode=()):
    """The decoded file, which has the source's name in another folder."""
    folder = path.parent / f"back{len(list(path.parent.iterdir()))}"
    folder.mkdir()
    run("encode", path, "-o", path.parent / "a.tzp", "--force", *(flags or ["--lossless"]))
    run("decode", path.parent / "a.tzp", "-o", folder / (name or path.name), *decode)
    return folder / (name or path.name)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def any_array(random, dtypes, most_axes):
    axes = random.integers(1, most_axes + 1)
    shape = random.integers(1, round(3000 ** (1 / axes)) + 2, axes)
    values = 50 + np.cumsum(random.normal(size=shape), -1).clip(-40, 40)
    return values.astype(np.dtype(pick(random, *dtypes)).newbyteorder(pick(random, "<", ">")))


def assert_within_bound(found, original):
    assert (found.shape, found.dtype) == (original.shape, original.dtype)
    assert np.abs(found.astype(float) - original).max() <= 2


@pytest.mark.parametrize("seed", SEEDS)
def test_npy(tmp_path, seed):
    random, path = np.random.default_rng(seed), tmp_path / "a.npy"
    array = np.asarray(any_array(random, [*REAL, "f2", "?"], 9), order=pick(random, *"CF"))
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, pick(random, None, (2, 0), (3, 0)))
        start, end = file.tell() - array.nbytes, file.tell()
        for _ in range(pick(random, 0, 0, 1, 2)):
            np.save(file, any_array(random, REAL, 2))
    original = path.read_bytes()
    assert round_trip(path).read_bytes() == original
    lossy = round_trip(path, *LOSSY).read_bytes()
    assert (lossy[:start], lossy[end:]) == (original[:start], original[end:])
    assert_within_bound(np.load(io.BytesIO(lossy)), array)


OTHER_ARRAYS = {
    "scalar": np.float32(3),
    "empty": np.zeros((0, 3), ">i2"),
    "complex": np.asfortranarray(np.arange(12).reshape(3, 4) * 1j),
    "records": np.ones(4, [("a", "i2"), ("b", "f4", 2)]),
    "text": np.array([["µ", "m"]]),
    "dates": np.arange(3).astype("M8[D]"),
    "33 axes": np.ones((1,) * 33),
}


@pytest.mark.parametrize("name", OTHER_ARRAYS)
def test_arrays_that_cannot_be_compressed_are_carried(tmp_path, name):
    array, path = OTHER_ARRAYS[name], tmp_path / "a.npy"
    np.save(path, array)
    assert round_trip(path, *LOSSY).read_bytes() == path.read_bytes()
    np.testing.assert_array_equal(tensorzip.decompress(tmp_path / "a.tzp"), array, strict=True)
    np.savez(tmp_path / "a.npz", array)
    np.testing.assert_array_equal(
        np.load(round_trip(tmp_path / "a.npz"))["arr_0"], array, strict=True
    )
    path.write_bytes(path.read_bytes()[:-1])
    assert "cut short" in run("encode", path, "-o", tmp_path / "b.tzp", status=1).stderr


def test_pickled_objects_are_carried_and_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, None]))
    assert round_trip(tmp_path / "a.npy").read_bytes() == (tmp_path / "a.npy").read_bytes()
    with pytest.raises(tensorzip.InputError, match="pickled"):
        tensorzip.decompress(tmp_path / "a.tzp")


def test_a_header_from_python_2_gives_no_warning(tmp_path, recwarn):
    np.save(path := tmp_path / "a.npy", np.eye(3))
    path.write_bytes(path.read_bytes().replace(b"(3, 3), }  ", b"(3L, 3L), }"))
    assert round_trip(path).read_bytes() == path.read_bytes()
    assert not [each for each in recwarn if "Python 2" in str(each.message)]


@pytest.mark.parametrize("seed", SEEDS)
def test_npz(tmp_path, seed):
    random, path = np.random.default_rng(seed), tmp_path / "a.npz"
    arrays = {f"a{n}": any_array(random, REAL, 7) for n in range(random.integers(1, 4))}
    arrays[pick(random, "b", "µ", "group/b", "/b")] = pick(random, *OTHER_ARRAYS.values())
    pick(random, np.savez, np.savez_compressed)(path, **arrays)
    twice = io.BytesIO()
    np.save(twice, np.eye(40))
    others = {
        "notes.txt": b"text",
        "folder/": b"",
        "odd.npy": b"no array",
        "two.npy": twice.getvalue() * 2,
    }
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = pick(random, b"", b"\xb5 comment")
        for name in random.choice(list(others), random.integers(3), replace=False):
            archive.writestr(name, others[name])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(round_trip(path)) as new:
        assert (new.namelist(), new.comment) == (old.namelist(), old.comment)
        assert list(map(new.read, new.namelist())) == list(map(old.read, old.namelist()))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", [float, complex])
def test_an_npz_member_that_fails_its_checksum_is_refused(tmp_path, save, dtype):
    save(path := tmp_path / "a.npz", np.random.default_rng(0).random((90, 90)).astype(dtype))
    content = bytearray(path.read_bytes())
    content[-1000] ^= 1
    path.write_bytes(content)
    assert "not valid" in run("encode", path, "-o", tmp_path / "a.tzp", status=1).stderr
    assert not (tmp_path / "a.tzp").exists()


@pytest.mark.parametrize("seed", SEEDS)
def test_raw(tmp_path, seed):
    random, path = np.random.default_rng(seed), tmp_path / "a.raw"
    array, header = any_array(random, [*REAL, "f2"], 8), random.bytes(pick(random, 0, 7, 512))
    path.write_bytes(header + array.tobytes())
    flag, sizes = pick(random, ("--shape", array.shape), ("--dims", array.shape[::-1]))
    flags = [flag, ",".join(map(str, sizes)), "--dtype", array.dtype.name, "--offset", len(header)]
    flags += ["--endian", "big" if array.dtype.str[0] == ">" else "little"]
    assert round_trip(path, *flags, "--lossless").read_bytes() == path.read_bytes()
    lossy = round_trip(path, *flags, *LOSSY).read_bytes()
    assert lossy.startswith(header)
    assert_within_bound(np.ndarray(array.shape, array.dtype, lossy, len(header)), array)


@pytest.mark.parametrize("seed", SEEDS)
def test_nifti(tmp_path, seed):
    random = np.random.default_rng(seed)
    array = any_array(random, REAL, 7)
    if (colours := pick(random, "", "", "", "RGB", "RGBA", "complex")) == "complex":
        array = array * np.complex64(1j)
    elif colours:
        array = array.astype("u1").astype([(letter, "u1") for letter in colours])
    kind = pick(random, nibabel.Nifti1Image, nibabel.Nifti2Image)
    header = kind.header_class(endianness=pick(random, "<", ">"))
    image = kind(array, np.diag([*random.uniform(0.5, 2, 3), 1]), header, dtype=array.dtype)
    for _ in range(random.integers(3)):
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, random.bytes(9)))
    content = image.to_bytes()
    start, end = len(content) - array.nbytes, len(content)
    content += pick(random, b"", b"", b"trailing bytes")
    name, pack, unpack = pick(
        random, ("a.nii", bytes, bytes), ("a.nii.gz", gzip.compress, gzip.decompress)
    )
    (tmp_path / name).write_bytes(pack(content))
    assert unpack(round_trip(tmp_path / name).read_bytes()) == content
    lossy = unpack(round_trip(tmp_path / name, *LOSSY).read_bytes())
    assert (lossy[:start], lossy[end:]) == (content[:start], content[end:])
    if not colours:
        assert_within_bound(*(np.asarray(kind.from_bytes(c).dataobj) for c in (lossy, content)))
        as_numpy = np.load(round_trip(tmp_path / name, name="a.npy"))
        np.testing.assert_array_equal(as_numpy.squeeze(), array.squeeze())


def test_a_carried_nifti_keeps_its_gzip(tmp_path):
    nibabel.Nifti1Image(np.eye(3) * 1j, None).to_filename(path := tmp_path / "a.nii.gz")
    assert round_trip(path).read_bytes() == path.read_bytes()
    run("decode", tmp_path / "a.tzp", "-o", tmp_path / "b.nii", status=1)


def test_gzip_streams_that_follow_each_other_are_not_dropped(tmp_path):
    packed = gzip.compress(content := nibabel.Nifti1Image(np.eye(4), np.eye(4)).to_bytes())
    (path := tmp_path / "a.nii.gz").write_bytes(packed + gzip.compress(b"more"))
    assert gzip.decompress(round_trip(path).read_bytes()) == content + b"more"
    path.write_bytes(packed * 2)
    assert "another gzip" in run("encode", path, "-o", tmp_path / "b.tzp", status=1).stderr


@pytest.mark.parametrize("intent", ["label", "neuroname", 3007])
def test_nifti_labels_are_exact(tmp_path, intent):
    image = nibabel.Nifti1Image(
        np.random.default_rng(0).integers(999, size=(9, 9, 9), dtype="i2"), None
    )
    image.header["intent_code"] = nibabel.nifti1.intent_codes.code.get(intent, intent)
    image.to_filename(path := tmp_path / "a.nii")
    assert round_trip(path, "--psnr", "20").read_bytes() == path.read_bytes()


def test_a_quaternion_just_past_unit_length_is_normalised(tmp_path):
    image = nibabel.Nifti1Image(np.ones((4, 4, 4), "u1"), None)
    image.header["qform_code"], image.header["quatern_b"] = 1, 1.000002
    header = image.header.binaryblock + bytes(4)
    (path := tmp_path / "a.nii").write_bytes(header + bytes(64))
    directions = nrrd.read_header(str(round_trip(path, name="a.nrrd")))["space directions"]
    np.testing.assert_allclose(directions, np.diag([-1, 1, -1]), atol=1e-6)
    assert run("decode", tmp_path / "a.tzp", "--frames", "1:3", "-o", tmp_path / "b.nii")
    assert nibabel.Nifti1Header((tmp_path / "b.nii").read_bytes()[:348])["qoffset_z"] == -1


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize("form", ["qform_code", "sform_code"])
def test_odd_numbers_in_a_nifti_header_give_no_warning(tmp_path, value, form):
    header = nibabel.Nifti1Image(np.ones((4, 4, 4), "u1"), None).header
    for field in ("pixdim", "srow_x", "quatern_c", "qoffset_x", "scl_inter", "toffset"):
        header[field] = value
    header[form], header["scl_slope"] = 1, 1e38
    (path := tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4) + bytes(range(64)))
    assert round_trip(path).read_bytes() == path.read_bytes()
    for name in ("b.nii", "b.nrrd", "b.npy", "b.tif"):
        run("decode", tmp_path / "a.tzp", "--downsample", "2", "-o", tmp_path / name)


@pytest.mark.parametrize("seed", range(40))
def test_nrrd(tmp_path, seed):
    random = np.random.default_rng(seed)
    array, path = any_array(random, REAL, 7), tmp_path / pick(random, "a.nrrd", "a.nhdr")
    fields = {"encoding": pick(random, "raw", "raw", "gzip", "bzip2", "ascii"), "Type": "CT"}
    if random.integers(2):
        fields["spacings"] = random.uniform(1, 2, array.ndim)
    if array.ndim > 1 and random.integers(2):
        array = np.stack([array[0]] * 3)
        fields["kinds"] = ["RGB-color"] + ["domain"] * (array.ndim - 1)
    nrrd.write(str(path), array, fields)
    sources = list(tmp_path.iterdir())
    back = round_trip(path)
    assert {each.name for each in back.parent.iterdir()} == {each.name for each in sources}
    for source in sources:
        old, new = source.read_bytes(), (back.parent / source.name).read_bytes()
        if fields["encoding"] == "gzip":
            old, new = (each.partition(b"\x1f\x8b")[0] for each in (old, new))
        assert new == old
    original, header = nrrd.read(str(path))
    np.testing.assert_array_equal(nrrd.read(str(back))[0], original, strict=True)
    found, new_header = nrrd.read(
        str(round_trip(path, *LOSSY, name=pick(random, "b.nrrd", "b.nhdr")))
    )
    assert_within_bound(found, original)
    for key in set(header) - {"data file", "endian", "type"}:
        np.testing.assert_array_equal(new_header[key], header[key])


ODD_HEADER = (
    "NRRD0004\r\n# A comment: µ\r\ntype: unsigned char\r\ndimension: 3\r\nsizes: 2 3 4\r\n"
    'Type:=CT\r\nspace:=3\r\nsizes:=large\r\nspacings: 1 2 3\r\nunits: "µm" "µm" "µm"\r\n'
)


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        ("encoding: raw", bytes(range(24)) + b"more"),
        ("encoding: raw\r\nline skip: 2\r\nbyte skip: 3", b"a\nb\n123" + bytes(range(24))),
        ("encoding: gz\r\nbyte skip: -1", gzip.compress(b"lead" + bytes(range(24)))),
        (
            "encoding: gz\r\nlineskip: 1\r\nbyteskip: 1",
            b"a\n" + gzip.compress(b"1" + bytes(range(24))),
        ),
        (
            "encoding: text",
            "\n".join(f"{n} {n + 1} {n + 2}" for n in range(0, 24, 3)).encode() + b"\n",
        ),
        ("encoding: txt\r\nbyte skip: 1", b"x" + b"".join(b" %+03d\t" % n for n in range(24))),
    ],
    ids=["trailing", "skips", "gzip from the end", "gzip with skips", "text", "odd text"],
)
@pytest.mark.parametrize("charset", ["utf-8", "latin-1"])
def test_odd_nrrd_headers_are_kept_and_understood(tmp_path, fields, data, charset):
    def unpacked(path):
        plain, magic, rest = path.read_bytes().partition(b"\x1f\x8b")
        return plain, magic and gzip.decompress(magic + rest)

    (path := tmp_path / "a.nrrd").write_bytes(
        f"{ODD_HEADER}{fields}\r\n\r\n".encode(charset) + data
    )
    assert unpacked(round_trip(path)) == unpacked(path)
    image = nibabel.load(round_trip(path, name="a.nii"))
    np.testing.assert_array_equal(image.dataobj, np.arange(24).reshape(4, 3, 2).T)
    assert (image.header.get_zooms(), image.header.get_xyzt_units()[0]) == ((1, 2, 3), "micron")
    part = round_trip(path, decode=["--frames", "1:3"]).read_bytes()
    assert b"\nType:=CT\nspace:=3\nsizes:=large\n" in part


@pytest.mark.parametrize(("name", "written"), [("scan.img", "scan.img"), (".profile", "a.raw")])
def test_a_data_file_keeps_only_a_plain_name(tmp_path, name, written):
    (tmp_path / name).write_bytes(bytes(range(24)))
    (path := tmp_path / "a.nhdr").write_text(f"{ODD_HEADER}encoding: raw\ndata file: {name}\n")
    assert (round_trip(path).parent / written).read_bytes() == bytes(range(24))
    assert (round_trip(path, name="b.nhdr").parent / "b.raw").read_bytes() == bytes(range(24))


@pytest.mark.parametrize("seed", SEEDS)
def test_y4m(tmp_path, seed):
    random, path = np.random.default_rng(seed), tmp_path / "a.y4m"
    width, height = 2 * random.integers(2, 9, 2)
    chroma, pixel_bytes = pick(
        random,
        ("", 1.5),
        ("C420jpeg", 1.5),
        ("C422", 2),
        ("Cmono", 1),
        ("C444p16", 6),
        ("C444alpha", 4),
    )
    optional = [
        "F50:2",
        pick(random, "It", "Im", "I?"),
        "A0:0",
        "XYSCSS=420JPEG",
        "XCOLORRANGE=FULL",
    ]
    words = [f"W{width}", f"H{height}", chroma, *random.choice(optional, random.integers(6), False)]
    header = f"YUV4MPEG2 {' '.join(filter(None, random.permutation(words)))}\n".encode()
    markers = [
        pick(random, b"FRAME\n", b"FRAME Itpp Xn=%d\n" % n if seed % 2 else b"FRAME\n")
        for n in range(5)
    ]
    frames = [marker + random.bytes(int(width * height * pixel_bytes)) for marker in markers]
    path.write_bytes(header + b"".join(frames))
    assert round_trip(path).read_bytes() == path.read_bytes()
    assert run("decode", tmp_path / "a.tzp", "-o", "-").stdout_bytes == path.read_bytes()
    part = round_trip(path, decode=["--frames", "2:4"]).read_bytes()
    assert part.partition(b"\n")[2] == b"".join(frames[2:4])
    assert (b"XYSCSS" in part) == (b"XYSCSS" in header)
    lossy = round_trip(path, *LOSSY).read_bytes()
    assert lossy.startswith(header + markers[0]) and len(lossy) == path.stat().st_size
