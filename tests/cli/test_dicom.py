import logging
import os
import shutil
import sys
import warnings
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from formats.dicom_files import (
    ID,
    NAME,
    NORMAL,
    OBLIQUE,
    ORIGIN,
    enhanced,
    image,
    instance,
    item,
    position,
    save,
    scan,
    write_series,
)
from PIL import Image
from pydicom import uid
from pydicom.fileset import FileSet

import tensorzip
from tensorzip import formats

BIG, IMPLICIT = uid.ExplicitVRBigEndian, uid.ImplicitVRLittleEndian
ODD = 3, 9, 11
KINDS = {
    "implicit": (scan(), {"syntax": IMPLICIT}),
    "big endian": (scan(dtype="i2", level=-500), {"syntax": BIG}),
    "32 bits": (scan(dtype="u4", level=1e6), {}),
    "odd length": (scan(ODD, "u1", 100), {}),
    "signed 12 bits": (scan(dtype="i2") - 900, {"BitsStored": 12}),
    "RGB": (scan((*ODD, 3), "u1", 100), {}),
    "planar": (scan((*ODD, 3), "u1", 100), {"PlanarConfiguration": 1}),
    "YBR": (scan((*ODD, 3), "u1", 100), {"PhotometricInterpretation": "YBR_FULL"}),
    "palette": (scan(ODD, "u1", 100), {"PhotometricInterpretation": "PALETTE COLOR"}),
    "1 bit": (scan(ODD, "u1", 100) & 1, {"BitsAllocated": 1}),
    "float": (scan(dtype="f4"), {}),
    "double": (scan(dtype="f8"), {"syntax": IMPLICIT}),
}


def contents(folder):
    paths = Path(folder).rglob("*")
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in paths}


def pixels(path):
    return pydicom.pixels.pixel_array(pydicom.dcmread(path), raw=True)


def stack(folder, paths):
    return np.array([pixels(Path(folder, path.name)) for path in paths])


def expected_affine(step=2.5 * NORMAL):
    affine = np.eye(4)
    affine[:3] = np.c_[0.75 * np.array(OBLIQUE[:3]), 0.5 * np.array(OBLIQUE[3:]), step, ORIGIN]
    return np.diag([-1, -1, 1, 1]) @ affine


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_pixel_data(run, kind):
    frames, elements = KINDS[kind]
    original = save(image(frames, DataSetTrailingPadding=b"end.", **elements), "a.dcm")
    run("encode a.dcm")
    run("decode a.tzp")
    assert Path("a.decoded.dcm").read_bytes() == original.read_bytes()
    np.testing.assert_array_equal(tensorzip.open("a.tzp")[...], frames)

    run("decode a.tzp --region x=2:7,y=1:8,frames=1:3 -o part.dcm")
    np.testing.assert_array_equal(pixels("part.dcm"), frames[1:3, 1:8, 2:7])
    assert pydicom.dcmread("part.dcm").DataSetTrailingPadding == b"end."

    run("encode a.dcm --psnr 25 -o b.tzp")
    run("decode b.tzp")
    np.testing.assert_array_equal(pixels("b.decoded.dcm"), tensorzip.open("b.tzp")[...])
    is_same = Path("b.decoded.dcm").read_bytes() == original.read_bytes()
    assert is_same == (kind in ("palette", "1 bit"))


def test_bytes_in_big_endian_words(run):
    frames = scan(ODD, "u1", 100)
    dataset = image(frames, syntax=BIG)
    words = np.frombuffer(frames.tobytes() + b"\x07", "u2").byteswap()
    dataset.add_new("PixelData", "OW", words.tobytes())
    save(dataset, "a.dcm")
    run("encode a.dcm")
    run("decode a.tzp")
    assert Path("a.decoded.dcm").read_bytes() == Path("a.dcm").read_bytes()
    np.testing.assert_array_equal(tensorzip.open("a.tzp")[...], frames)


@pytest.mark.parametrize("syntax", [IMPLICIT, uid.ExplicitVRLittleEndian, BIG])
def test_a_file_with_no_suffix_preamble_or_meta(run, syntax):
    dataset = image(scan(), syntax=syntax)
    del dataset.file_meta, dataset.preamble
    dataset.save_as("bare", implicit_vr=syntax == IMPLICIT, little_endian=syntax != BIG)
    run("encode bare")
    run("decode bare.tzp")
    assert Path("bare.decoded.dcm").read_bytes() == Path("bare").read_bytes()
    np.testing.assert_array_equal(tensorzip.open("bare.tzp")[...], scan())


@pytest.mark.parametrize("dtype", ["u2", "i2"])
def test_overlay_bits_are_no_part_of_the_samples_and_stay_exact(run, dtype):
    values = scan(dtype=dtype, level=1300).clip(0, 2047) - 1000 * (dtype == "i2")
    overlay = (scan() % 7 == 0).astype("u2") << 13
    paths = write_series("s", (values.view("u2") & 0xFFF | overlay).view(dtype), BitsStored=12)
    run("encode s")
    run("decode s.tzp")
    assert contents("s.decoded") == contents("s")
    np.testing.assert_array_equal(tensorzip.open("s.tzp")[...], values)
    run("encode s --max-error 40 -o b.tzp")
    run("decode b.tzp")
    assert 0 < abs(stack("b.decoded", paths) - values.astype(int)).max() <= 40
    cells = [np.frombuffer(pydicom.dcmread(f"b.decoded/{p.name}").PixelData, "u2") for p in paths]
    np.testing.assert_array_equal(np.ravel(cells) & 0xF000, overlay.ravel())


def test_what_is_compressed_or_has_no_pixels_is_carried(run):
    packed = image(scan())
    packed.compress(uid.RLELossless)
    save(packed, "s/rle")
    save(image(scan(), 2, uid.DeflatedExplicitVRLittleEndian), "s/deflated")
    save(instance(3), "s/report")
    os.mkdir("back")
    for name in ("rle", "deflated", "report"):
        assert "kept exactly" in run(f"encode s/{name} --psnr 30 -o a.tzp -f").stderr
        run(f"decode a.tzp -o back/{name}")
    run("encode s --psnr 30")
    run("verify s.tzp")
    run("stats s.tzp s")
    run("decode s.tzp")
    assert contents("back") == contents("s.decoded") == contents("s")


def write_study():
    """Two series and an object that refers to one of their images, under a DICOMDIR."""
    files = FileSet()
    for path in write_series("one", scan()) + write_series("two", scan((3, 16, 16)), series=2):
        files.add(path)
    reference = item(
        ReferencedSOPClassUID=uid.CTImageStorage, ReferencedSOPInstanceUID="1.2.3.1.99"
    )
    contours = instance(
        series=3,
        SOPClassUID=uid.RTStructureSetStorage,
        StructureSetLabel="a",
        ROIContourSequence=[item(ContourSequence=[item(ContourImageSequence=[reference])])],
    )
    files.add(save(contours, "contours.dcm"))
    files.write("study")
    Path("study/empty").mkdir()
    Path("study/README.TXT").write_text("text")


def test_a_study_comes_back(run):
    write_study()
    run("encode study")
    run("verify study.tzp")
    assert "measured now" in run("stats study.tzp study").stdout
    run("decode study.tzp -o back")
    assert contents("back") == contents("study")
    np.testing.assert_array_equal(tensorzip.open("study.tzp", variable="series1")[...], scan())
    run("decode study.tzp --variable series2 -o second")
    assert sum(map(bool, contents("second").values())) == 3


@pytest.mark.parametrize("flags", ["", "-r --output-dir packed"])
def test_references_follow_the_new_uids(run, flags):
    write_study()
    run(f"encode study --psnr 30 {flags}")
    run("decode packed -r --output-dir back" if flags else "decode study.tzp -o back")
    found = {each.SOPInstanceUID: each.load() for each in FileSet("back/DICOMDIR")}
    assert len(found) == 10 and all(key == each.SOPInstanceUID for key, each in found.items())
    assert all(key.startswith("2.25.") for key in found)
    (contours,) = (each for each in found.values() if "ROIContourSequence" in each)
    reference = contours.ROIContourSequence[0].ContourSequence[0].ContourImageSequence[0]
    assert found[reference.ReferencedSOPInstanceUID].InstanceNumber == 99


@pytest.mark.parametrize(
    ("flags", "has_index"), [("", True), ("", False), ("-r --output-dir packed", True)]
)
def test_a_disc_with_pictures_at_the_top_is_a_study(run, flags, has_index):
    write_study()
    for name in ("logo.bmp", "cover.jpg"):
        Image.new("RGB", (40, 30)).save(f"study/{name}")
    if not has_index:
        os.remove("study/DICOMDIR")
    run(f"encode study {flags}")
    archive = "packed/study.tzp" if flags else "study.tzp"
    np.testing.assert_array_equal(tensorzip.open(archive, variable="series1")[...], scan())
    run("decode packed -r --output-dir back" if flags else "decode study.tzp -o back")
    assert contents("back") == contents("study")


def test_in_a_tree_slices_above_a_series_stay_slices(run):
    write_series("tree/series", scan())
    for number, plane in enumerate(scan()[:3]):
        Image.fromarray(plane).save(f"tree/{number}.png")
    run("encode tree -r --output-dir packed --lossless")
    np.testing.assert_array_equal(tensorzip.open("packed/tree.tzp")[...], scan()[:3])
    np.testing.assert_array_equal(tensorzip.open("packed/series.tzp")[...], scan())


def test_series_in_the_same_units_share_a_target(run):
    write_series("study/a", scan(), RescaleIntercept=-1024, RescaleSlope=1)
    write_series("study/b", scan(), series=2, RescaleIntercept=0, RescaleSlope=2)
    run("encode study --max-error 8")
    for name, bound in ("series1", 8), ("series2", 4):
        back = tensorzip.decompress("study.tzp", variable=name).astype(int)
        assert 0 < abs(back - scan()).max() <= bound
    write_series("study/c", scan(), series=3, Modality="MR")
    assert "units differ" in run("encode study --max-error 8 --force", 2).stderr


def test_a_tree_has_an_archive_for_each_folder(run):
    write_series("tree/a", scan())
    write_series("tree/b/c", scan(), series=2)
    Path("tree/a/notes.txt").write_text("text")
    save(image(scan()), "tree/b/1.2.840.264")
    before = contents("tree")
    run("encode tree -r --output-dir packed")
    for name in ("a/a", "b/c", "b/1.2.840.264"):
        np.testing.assert_array_equal(tensorzip.open(f"packed/{name}.tzp")[...], scan())
    run("stats packed/a/a.tzp tree/a")
    run("decode packed -r --output-dir back")
    assert contents("back") == before
    run("encode tree -r")
    run("decode tree -r")
    assert contents("tree").items() >= before.items()
    run("encode 'back/a/IM*' -o glob.tzp")
    np.testing.assert_array_equal(tensorzip.open("glob.tzp")[...], scan())


def test_a_loss_is_marked(run):
    earlier = {"LossyImageCompression": "01", "LossyImageCompressionRatio": 3}
    extremes = {"SmallestImagePixelValue": 1, "LargestImagePixelValue": 2}
    paths = write_series("s", scan(), syntax=IMPLICIT, **earlier, **extremes)
    run("encode s --psnr 30")
    run("encode s --psnr 31 -o other.tzp")
    for line in ("s.tzp -o a", "s.tzp -o b", "s.tzp --frames 2 -o one", "other.tzp -o c"):
        run(f"decode {line}")
    assert contents("a") == contents("b")
    assert contents("one") == {paths[2].name: contents("a")[paths[2].name]}
    uids = {pydicom.dcmread(Path(f, p.name)).SOPInstanceUID for p in paths for f in "sac"}
    assert len(uids) == 18 and all(each.is_valid for each in uids)
    old, new = pydicom.dcmread(paths[0]), pydicom.dcmread(Path("a", paths[0].name))
    assert new.file_meta.MediaStorageSOPInstanceUID == new.SOPInstanceUID
    assert new.SourceImageSequence[0].ReferencedSOPInstanceUID == old.SOPInstanceUID
    assert new.ImageType == ["DERIVED", "PRIMARY", "AXIAL"] and new.LossyImageCompression == "01"
    assert new.LossyImageCompressionMethod == ["", "TENSORZIP"]
    assert new.LossyImageCompressionRatio[0] == 3 and new.LossyImageCompressionRatio[1] > 4
    assert new.SmallestImagePixelValue == new.pixel_array.min()
    assert new.LargestImagePixelValue == new.pixel_array.max()
    changed = {each.keyword for each in old if each != new[each.tag]}
    assert changed == {"ImageType", "SOPInstanceUID", "PixelData", *extremes, *list(earlier)[1:]}


@pytest.mark.parametrize("limit", [None, -1990, -1000])
def test_padding_and_the_stored_range_are_kept(run, limit):
    volume = scan(dtype="i2", level=1500).clip(0, 2047)
    volume[:, :5] = np.random.default_rng(0).integers(-2000, (limit or -2000) + 1, (6, 5, 24))
    padding = {"PixelPaddingValue": -2000} | ({"PixelPaddingRangeLimit": limit} if limit else {})
    paths = write_series("s", volume, BitsStored=12, **padding)
    run("encode s --psnr 20")
    run("decode s.tzp")
    back = stack("s.decoded", paths)
    np.testing.assert_array_equal(back[:, :5], volume[:, :5])
    assert back[:, 5:].min() >= 0 and 0 < abs(back - volume).max() < 1000


def test_slopes_that_differ(run):
    slopes, volume = np.array([0.1, 4, 0.5, 2, 1, 3]), scan()
    each = lambda n: {"RescaleSlope": slopes[n], "RescaleIntercept": -n}  # noqa: E731
    paths = write_series("s", volume, each=each)
    run("encode s --max-error 100")
    run("decode s.tzp")
    back = stack("s.decoded", paths).astype(float)
    assert 50 < abs((back - volume).T * slopes).max() <= 100
    for name, load in {"a.npy": np.load, "a.nii": lambda p: nibabel.load(p).get_fdata().T}.items():
        run(f"decode s.tzp --frames 1:5 -o {name}")
        np.testing.assert_allclose(load(name), (back.T * slopes - np.arange(6)).T[1:5], 1e-6)
    assert "cannot be averaged" in run("decode s.tzp --downsample 2 -o b.npy", 1).stderr


@pytest.mark.parametrize("source", ["s", "e.dcm"])
def test_order_and_affine(run, source):
    write_series("s", scan(), RescaleSlope=1, RescaleIntercept=0)
    save(enhanced(scan(), [3, 0, 5, 1, 4, 2]), "e.dcm")
    run(f"encode {source} -o a.tzp")
    run("decode a.tzp -o a.nii.gz")
    whole = nibabel.load("a.nii.gz")
    np.testing.assert_array_equal(whole.get_fdata().T, scan())
    np.testing.assert_allclose(whole.affine, expected_affine(), atol=1e-4)

    run("decode a.tzp --region 3:9,4:12,1:5 --downsample 2 -o b.nii")
    to_whole = nibabel.affines.from_matvec(2 * np.eye(3), [3.5, 4.5, 1.5])
    np.testing.assert_allclose(nibabel.load("b.nii").affine, whole.affine @ to_whole, atol=1e-4)

    run("decode a.tzp --region 3:9,4:12,1:5 -o part")
    run("encode part")
    run("decode part.tzp -o c.nii")
    part, wanted = nibabel.load("c.nii"), whole.slicer[3:9, 4:12, 1:5]
    np.testing.assert_allclose(part.affine, wanted.affine, atol=1e-4)
    np.testing.assert_array_equal(part.get_fdata(), wanted.get_fdata())


def test_an_enhanced_image_is_marked_in_its_frames_too(run):
    order, slopes = [3, 0, 5, 1, 4, 2], [1, 2, 3, 4, 5, 6]
    save(enhanced(scan(), order, slopes), "e.dcm")
    run("encode e.dcm --max-error 120")
    run("decode e.tzp")
    back = pydicom.dcmread("e.decoded.dcm")
    kinds = back.SharedFunctionalGroupsSequence[0].CTImageFrameTypeSequence
    assert kinds[0].FrameType[0] == "DERIVED"
    assert 0 < abs(back.pixel_array - scan()[order].astype(int)).max() <= 20


def test_repeats_get_an_axis_and_a_scout_is_apart(run):
    scout = lambda n: {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]} if n == 6 else {}  # noqa: E731
    volume = scan((7, 20, 24))
    write_series("s", volume, [0, 2.5, 5, 0, 2.5, 5, 0], scout)
    run("encode s")
    run("decode s.tzp -o a.nii")
    found = nibabel.load("a.nii")
    np.testing.assert_array_equal(found.get_fdata().T, [volume[3:6], volume[:3]])
    np.testing.assert_allclose(found.affine, expected_affine(), atol=1e-4)


@pytest.mark.parametrize(
    "element",
    [
        {"TemporalPositionIdentifier": [1, 2, 3]},
        {"AcquisitionNumber": [8, 9, 10]},
        {"AcquisitionTime": ["095959.5", "100001", "100002.5"]},
    ],
)
def test_volumes_whose_instance_numbers_start_again(run, element):
    volumes, ((key, values),) = scan((3, 4, 20, 24)), element.items()
    for folder, volume, value in zip("bca", volumes, values, strict=True):
        write_series(f"series/{folder}", volume, **{key: value})
    run("encode series")
    np.testing.assert_array_equal(tensorzip.open("series.tzp")[...], volumes)


def test_the_frames_of_an_enhanced_image_follow_its_dimensions(run):
    volumes, order = scan((3, 4, 20, 24)), np.random.default_rng(0).permutation(12)
    dataset = enhanced(volumes.reshape(12, 20, 24), order)
    for groups, number in zip(dataset.PerFrameFunctionalGroupsSequence, order, strict=True):
        time, height = divmod(int(number), 4)
        groups.PlanePositionSequence[0].ImagePositionPatient = position(height)
        groups.FrameContentSequence = [item(DimensionIndexValues=[height + 1, time + 1])]
    save(dataset, "a.dcm")
    run("encode a.dcm")
    np.testing.assert_array_equal(tensorzip.open("a.tzp")[...], volumes)
    run("decode a.tzp")
    assert Path("a.decoded.dcm").read_bytes() == Path("a.dcm").read_bytes()


def test_a_conversion_says_that_it_lacks_the_carried_images(run):
    last = write_series("series", scan())[-1]
    dataset = pydicom.dcmread(last)
    dataset.compress(uid.RLELossless)
    dataset.save_as(last)
    run("encode series")
    assert "carried as they are (1)" in run("decode series.tzp -o a.nii").stderr
    assert nibabel.load("a.nii").shape[2] == 5


def test_a_tilt_is_a_shear(run):
    step = np.array([0, 0, 2.5])
    write_series("s", scan(), each=lambda n: {"ImagePositionPatient": list(ORIGIN + n * step)})
    run("encode s")
    assert "gantry tilt of 36.9°" in run("decode s.tzp -o a.nii").stderr
    np.testing.assert_allclose(nibabel.load("a.nii").affine, expected_affine(step), atol=1e-4)


@pytest.mark.parametrize(
    ("heights", "fourth", "reason"),
    [
        ([0, 1, 2, 4, 5, 6], {}, "unevenly spaced, 1 to 2 mm"),
        ([0, 1, 2, 2, 3, 4], {}, "positions repeat"),
        (
            range(6),
            {"ImagePositionPatient": list(np.add(position(3), OBLIQUE[:3]).round(5))},
            "shif",
        ),
        (range(6), {"PixelSpacing": [1, 1]}, "size of their pixels"),
        (range(6), {"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic"),
    ],
)
def test_an_irregular_series_gets_a_reason(run, heights, fourth, reason):
    write_series("s", scan(), heights, lambda n: fourth if n == 3 else {})
    run("encode s")
    assert reason in run("decode s.tzp -o a.nii", 1).stderr
    assert reason in run("decode s.tzp -o a.h5").stderr
    run("decode s.tzp --frames :3 -o a.nii")


def test_no_name_is_printed(run):
    paths = write_series(f"{ID}/{NAME}", scan()) + write_series(f"{ID}/b", scan(), series=2)
    save(instance(), f"{ID}/{NAME}.dcm")
    run(f"encode {ID} -o a.tzp")
    said = run("stats a.tzp").output + run("stats a.tzp --json").output
    said += run("stats a.tzp --csv").output + run("decode a.tzp -o back").output
    os.rename(ID, "in")
    said += run("encode in --psnr 30").output
    os.truncate(Path("in", NAME, paths[0].name).rename(f"in/{NAME}.1"), 900)
    said += run("encode in -f", 1).output
    assert "-size 900c" in said and "Quimby" not in said and ID not in said


def test_broken_headers_come_back_and_say_nothing(caplog):
    """pydicom quotes what it cannot parse, and a wrong length makes that the patient's name."""
    dataset = image(scan((1, 8, 8)), syntax=IMPLICIT, SpecificCharacterSet="ISO_IR 100")
    content, random = save(dataset, "a.dcm").read_bytes(), np.random.default_rng(0)
    lengths = [each.value_tell - 4 for each in pydicom.dcmread("a.dcm").values() if each.is_raw]
    lengths.append(content.index(b"ISO_IR") - 4)
    broken = [
        content[:at] + bytes([size]) + content[at + 1 :] for at in lengths for size in (90, 250)
    ]
    broken += [content[:at] + random.bytes(2) + content[at + 2 :] for at in range(132, 600, 7)]
    caplog.set_level(logging.DEBUG)
    said = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        for content in broken:
            Path("a.dcm").write_bytes(content)
            try:
                with formats.open_source("a.dcm") as source:
                    said += [*source.notes, repr(source.description)]
                    formats.restore(source, Path("b.dcm"))
            except tensorzip.InputError as error:
                said.append(f"{error} {error.__cause__}")
            else:
                assert Path("b.dcm").read_bytes() == content
    assert not caught and not caplog.records
    assert not [line for line in said if "Quimby" in line or ID in line]


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_a_file_that_is_cut_short_is_an_error(run, syntax):
    dataset = image(scan())
    if syntax:
        dataset.compress(syntax)
    os.truncate(save(dataset, "s/IM1"), 3000)
    assert "IM1: the file is cut short" in run("encode s", 1).stderr


def test_in_a_tree_only_the_file_that_is_cut_short_fails(run):
    os.truncate(write_series("tree", scan())[0], 1500)
    run("encode tree -r --output-dir packed", 1)
    assert len(os.listdir("packed")) == 5


def test_the_default_of_a_sweep_is_lossless(run):
    write_series("s", scan((8, 32, 32)))
    assert "lossless, as medical images" in run("sweep s").stdout


def test_only_a_change_needs_pydicom(run, monkeypatch):
    write_series("s", scan())
    run("encode s")
    shutil.move("s", "t")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    run("decode s.tzp -o s")
    assert contents("s") == contents("t")
    assert ".[dicom]" in run("encode t", 1).stderr
