import json

import imagecodecs
import numpy as np
import pytest
import tifffile
from formats.volume_files import Decoded, noise, truncate
from PIL import Image

from tensorzip import formats
from tensorzip.errors import DamagedError, InputError


def save_slices(folder, stack, pattern, **settings):
    folder.mkdir(exist_ok=True)
    for index, picture in enumerate(stack):
        Image.fromarray(picture).save(folder / pattern.format(index), **settings)
    return folder


@pytest.mark.parametrize(
    ("pattern", "dtype", "colours"),
    [
        ("s{}.png", "u1", ()),
        ("s{}.png", "?", ()),
        ("s{:03}.PNG", "u2", ()),
        ("100% {}.png", "u1", (4,)),
        ("s{}.png", "u1", (2,)),
        ("{}.pgm", "u1", ()),
        ("{}.ppm", "u1", (3,)),
        ("{}.bmp", "u1", (3,)),
        ("срез{0}_{0}.tif", "f4", ()),
    ],
)
def test_slices_come_back_under_their_names(tmp_path, pattern, dtype, colours):
    stack = noise((12, 5, 6, *colours), dtype)
    folder = save_slices(tmp_path / "in [1]", stack, pattern)
    for stray in (".DS_Store", "._s1.png", "notes.txt"):
        (folder / stray).write_text("stray")
    decoded = Decoded(folder)
    np.testing.assert_array_equal(decoded.array(), stack, strict=True)
    result = decoded.write(tmp_path)
    assert len(list(result.iterdir())) == 15
    assert (result / "._s1.png").read_text() == "stray"
    for index, picture in enumerate(stack):
        with Image.open(result / pattern.format(index)) as image:
            np.testing.assert_array_equal(image, picture)


def test_glob_picks_slices(tmp_path):
    folder = save_slices(tmp_path / "in [1]", noise((3, 5, 6)), "a{}.png")
    save_slices(folder, noise((2, 7, 7)), "b{}.png")
    assert Decoded(folder / "a*.png").variable.shape == (3, 5, 6)
    assert formats.source_paths(folder / "b?.png") == [folder / "b0.png", folder / "b1.png"]
    assert formats.stem(str(folder / "a*.png")) == "in [1]"


def test_twelve_bit_pgm_is_not_rescaled(tmp_path):
    picture = noise((4, 5), ">u2")
    content = b"P5\n5 4\n4095\n" + picture.tobytes()
    (tmp_path / "1.pgm").write_bytes(content)
    (tmp_path / "2.pgm").write_text("P2\n# note\n5 4 4095\n" + " ".join(map(str, picture.flat)))
    decoded = Decoded(tmp_path)
    np.testing.assert_array_equal(decoded.array(), [picture, picture])
    decoded.altered, decoded.planes[0][0][0, 0, 0] = True, 4100
    assert (decoded.write(tmp_path) / "1.pgm").read_bytes() == content[:12] + b"\x0f\xff" + content[
        14:
    ]


def test_sixteen_bit_colour_png_keeps_its_depth(tmp_path):
    picture = noise((4, 5, 3), "u2") * 600
    (tmp_path / "1.png").write_bytes(imagecodecs.png_encode(picture))
    result = Decoded(tmp_path).write(tmp_path)
    np.testing.assert_array_equal(imagecodecs.imread(result / "1.png"), picture)


def test_a_palette_keeps_its_indices_and_its_colours(tmp_path):
    image = Image.fromarray(noise((8, 8, 3))).quantize(7)
    image.save(tmp_path / "1.png")
    decoded = Decoded(tmp_path / "1.png")
    assert decoded.variable.exact
    with Image.open(decoded.cut(slice(2, 6), slice(1, 8)).write(tmp_path)) as part:
        np.testing.assert_array_equal(part, np.asarray(image)[2:6, 1:])
        assert part.getpalette() == image.getpalette()[:21]


def test_jpeg_slices_come_back_exact_as_png(tmp_path):
    decoded = Decoded(save_slices(tmp_path / "in", noise((2, 8, 8, 3)), "{}.jpg"))
    result = decoded.write(tmp_path)
    with Image.open(result / "1.png") as new, Image.open(tmp_path / "in/1.jpg") as old:
        np.testing.assert_array_equal(new, old)
    assert ".png" in decoded.written_notes[0]


def test_a_window_picks_names_and_scales_resolution(tmp_path):
    folder = save_slices(tmp_path / "in", noise((9, 8, 8)), "z{}.tif", dpi=(300, 300))
    result = Decoded(folder).cut(slice(2, 7, 2), slice(0, 8, 2), slice(0, 8, 4)).write(tmp_path)
    assert sorted(path.name for path in result.iterdir()) == ["z2.tif", "z4.tif", "z6.tif"]
    with tifffile.TiffFile(result / "z4.tif") as file:
        assert file.pages[0].resolution == (75, 150)


@pytest.mark.parametrize("name", ["../x.png", "/x.png", "a/../../x.png", "", "0_0.png", 7])
def test_stored_names_cannot_choose_a_path(tmp_path, name):
    decoded = Decoded(save_slices(tmp_path / "in", noise((2, 4, 4)), "{0}_{0}.png"))
    decoded.kept["files"] = decoded.kept["files"].replace(b'"1_1.png"', json.dumps(name).encode())
    with pytest.raises(DamagedError):
        decoded.write(tmp_path)


@pytest.mark.parametrize("name", ["../x.png", "/x.png", "x.sh", ".x.png", "a.png", 7])
def test_names_of_version_1_cannot_choose_a_path(tmp_path, name):
    decoded = Decoded(save_slices(tmp_path / "in", noise((2, 4, 4)), "{0}_{0}.png"))
    decoded.kept = {"names": json.dumps(["a.png", name]).encode()}
    with pytest.raises(DamagedError):
        decoded.write(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "pgm", "tif", "jpg"])
def test_a_cut_slice_is_named(tmp_path, suffix):
    save_slices(tmp_path, noise((3, 40, 40)), "{}." + suffix)
    truncate(tmp_path / f"1.{suffix}", 200)
    with pytest.raises(InputError, match=rf"1\.{suffix}"):
        Decoded(tmp_path)
