"""Pictures, alone or in a folder, come back with everything that they hold."""

import io
import os

import imagecodecs
import numpy as np
import pytest
import tifffile
from formats.volume_files import Decoded, noise
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tensorzip import formats
from tensorzip.errors import InputError
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.images import is_stack


def random_picture(random):
    """A suffix, and the bytes of such a file."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    suffix, size = (
        pick(".png", ".png", ".pgm", ".ppm", ".bmp", ".tif"),
        pick((9, 14), (21, 5), (1, 1)),
    )
    content, seed = io.BytesIO(), random.integers(99)
    if suffix in (".pgm", ".ppm"):
        maxval, is_text = pick(100, 255, 1023, 65535), pick(False, True)
        samples = noise(size + (3,) * (suffix == ".ppm"), "u1" if maxval < 256 else ">u2", seed)
        kind = {".pgm": 5, ".ppm": 6}[suffix] - 3 * is_text
        comment, tail = pick("", f"# exposure {seed}\n"), pick(b"", b"\n# 12 more\n")
        header = f"P{kind}\n{comment}{size[1]}{pick(' ', chr(9))}{size[0]}\n{maxval}\n".encode()
        text = b"".join(pick(b"%d ", b"%03d\n", b"%4d # 7\n") % n for n in samples.flat)
        return suffix, header + (text if is_text else samples.tobytes()) + tail
    mode = pick("L", "RGB", "P", *(("1", "LA", "RGBA", "I;16") if suffix == ".png" else ()))
    if suffix == ".png" and mode == "RGB" and pick(False, True):
        return suffix, imagecodecs.png_encode(noise((*size, pick(2, 3, 4)), "u2", seed) * 601)
    image = Image.fromarray(noise((*size, 3), "u1", seed) * 2)
    if mode == "I;16":
        image = Image.fromarray(noise(size, "u2", seed) * 601)
    image = image.quantize(pick(2, 4, 11, 200)) if mode == "P" else image.convert(mode)
    texts = PngInfo()
    texts.add_text("Exposure", str(seed))
    settings = {"dpi": (seed + 1, 72), "pnginfo": texts, "description": f"slice {seed}"}
    if mode in ("L", "P") and pick(False, True):
        settings["transparency"] = 1
    image.save(content, Image.registered_extensions()[suffix], **settings)
    return suffix, content.getvalue()


def assert_same(new, old):
    if old.suffix != ".png":
        assert new.read_bytes() == old.read_bytes()
        return
    np.testing.assert_array_equal(imagecodecs.imread(new), imagecodecs.imread(old), strict=True)
    with Image.open(new) as one, Image.open(old) as other:
        assert (one.mode, one.info, one.getpalette()) == (
            other.mode,
            other.info,
            other.getpalette(),
        )
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("seed", range(15))
def test_varied_pictures_come_back_alone_and_in_a_folder(tmp_path, seed):
    random, folder = np.random.default_rng(seed), tmp_path / "in"
    folder.mkdir()
    for number in range(12):
        suffix, content = random_picture(random)
        path = folder / f"{number}{suffix}"
        path.write_bytes(content)
        assert_same(Decoded(path).write(tmp_path), path)
    result = Decoded(folder).write(tmp_path)
    assert sorted(os.listdir(result)) == sorted(os.listdir(folder))
    for path in folder.iterdir():
        assert_same(result / path.name, path)


@pytest.mark.parametrize("suffix", [".png", ".ppm", ".bmp"])
def test_a_picture_has_the_samples_that_pillow_sees(tmp_path, suffix):
    Image.fromarray(noise((9, 7, 3))).save(tmp_path / f"a{suffix}")
    decoded = Decoded(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(decoded.array(), noise((9, 7, 3)))
    with Image.open(decoded.cut(slice(1, 4), slice(2, 7)).write(tmp_path)) as part:
        np.testing.assert_array_equal(part, noise((9, 7, 3))[1:4, 2:])


def test_a_jpeg_becomes_a_png_with_its_metadata(tmp_path):
    exif = Image.Exif()
    exif[271] = "maker"
    Image.fromarray(noise((9, 7, 3))).save(tmp_path / "a.jpg", exif=exif, comment="note")
    result = Decoded(tmp_path / "a.jpg").write(tmp_path)
    with Image.open(result) as new, Image.open(tmp_path / "a.jpg") as old:
        assert (new.format, new.getexif()[271], new.info["Comment"]) == ("PNG", "maker", "note")
        np.testing.assert_array_equal(new, old)


def slices_in(folder, names=("1.png", "2.png")):
    folder.mkdir()
    for name in names:
        Image.fromarray(noise((5, 6))).save(folder / name)
    return folder


def test_nothing_in_a_folder_is_left_out(tmp_path):
    folder = slices_in(tmp_path / "in", ["1.pgm", "2.pgm"])
    (folder / "settings/empty").mkdir(parents=True)
    for name in ("scan.log", ".hidden", "settings/1.png"):
        (folder / name).write_text(name)
    result = Decoded(folder).write(tmp_path)
    old, new = (
        {path.relative_to(root): path.is_dir() or path.read_bytes() for path in root.rglob("*")}
        for root in (folder, result)
    )
    assert new == old
    assert set(formats.source_paths(folder)) == {p for p in folder.rglob("*") if p.is_file()}


def test_a_folder_with_much_else_needs_recursive(tmp_path):
    folder = slices_in(tmp_path / "in")
    (folder / "movie.avi").touch()
    os.truncate(folder / "movie.avi", 100 << 20)
    with pytest.raises(InputError, match="--recursive"):
        Decoded(folder)
    (folder / "movie.avi").unlink()
    (folder / "elsewhere").symlink_to(tmp_path)
    with pytest.raises(InputError, match="--recursive"):
        Decoded(folder)


def test_a_folder_of_imagej_stacks_keeps_every_slice(tmp_path):
    stacks = noise((3, 12, 8, 9), "u2")
    (tmp_path / "in").mkdir()
    for number, stack in enumerate(stacks):
        settings = {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}}
        tifffile.imwrite(tmp_path / f"in/t{number}.tif", stack, **settings)
    decoded = Decoded(tmp_path / "in")
    np.testing.assert_array_equal(decoded.array(), stacks)
    result = decoded.write(tmp_path)
    for path in (tmp_path / "in").iterdir():
        assert_same(result / path.name, path)
    part = decoded.cut(slice(1, 2), slice(2, 7), slice(8), slice(9)).write(tmp_path)
    np.testing.assert_array_equal(tifffile.imread(part / "t1.tif"), stacks[1, 2:7])


def test_one_picture_of_a_folder_with_several_sizes(tmp_path):
    Image.fromarray(noise((20, 20))).save(slices_in(tmp_path / "in") / "3.png")
    decoded = Decoded(tmp_path / "in")
    assert [each.name for each in decoded.description.variables] == ["1.png", "3.png"]
    assert_same(decoded.write(tmp_path, ".png"), tmp_path / "in/3.png")


def test_a_tree_takes_only_like_slices_as_a_stack(tmp_path):
    assert is_stack(slices_in(tmp_path / "png"))
    np.save(tmp_path / "png/labels.npy", noise((5, 6)))
    assert is_stack(tmp_path / "png")
    assert len(formats.source_paths(tmp_path / "png", ReadOptions(slices_only=True))) == 2
    assert len(os.listdir(Decoded(tmp_path / "png", slices_only=True).write(tmp_path))) == 2
    assert not is_stack(slices_in(tmp_path / "jpeg", ["1.png", "2.jpg"]))
    Image.fromarray(noise((4, 4))).save(slices_in(tmp_path / "sizes") / "3.png")
    assert not is_stack(tmp_path / "sizes")
    folder = slices_in(tmp_path / "tiff", ["1.tif", "2.tif"])
    assert is_stack(folder)
    tifffile.imwrite(folder / "3.tif", noise((7, 5, 6)), imagej=True, truncate=True)
    assert not is_stack(folder)
