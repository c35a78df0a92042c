"""TIFF files of every layout come back: byte for byte, or else with the same samples and tags."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from formats.volume_files import Decoded, noise, truncate
from PIL import Image

from tensorzip import formats
from tensorzip.cli import main
from tensorzip.errors import DamagedError, InputError

GREY = {"photometric": "minisblack"}
PLACES = {273, 279, 324, 325}
FIRST_RELEASE = Path(__file__).with_name("version1")


def write_random_tiff(path, random):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    kind = pick("shaped", "shaped", "bare", "imagej", "ome")
    is_imagej, is_compressed = kind == "imagej", random.random() < 0.4
    with tifffile.TiffWriter(
        path,
        bigtiff=not is_imagej and pick(False, True),
        byteorder=pick("<", ">"),
        imagej=is_imagej,
        ome=kind == "ome",
    ) as file:
        for _ in range(1 if is_imagej else pick(1, 1, 2, 3)):
            dtype = pick("u1", "u2", "f4", *(() if is_imagej else ("i2", "i4", "f8", "?")))
            outer, plane = pick((), (1,), (5,), (2, 3)), pick((70, 65), (16, 32), (7, 1), (33, 18))
            samples = 1 if is_imagej or dtype == "?" else pick(1, 1, 3, 4, 5)
            settings = {"photometric": "rgb" if samples in (3, 4) else "minisblack"}
            if samples > 1:
                settings["planarconfig"] = pick("contig", "separate")
                plane = (*plane, samples) if "contig" in settings.values() else (samples, *plane)
            if not is_imagej:
                settings.update(pick({}, {"rowsperstrip": 5}, {"tile": (16, 32)}))
            if is_compressed:
                settings["compression"] = pick("zlib", "lzw", "zstd", "packbits", "lzma")
                can_predict = dtype != "?" and settings["compression"] != "packbits"
                settings["predictor"] = can_predict and pick(False, True)
            elif kind in ("shaped", "imagej") and "tile" not in settings and dtype != "?":
                settings["truncate"] = is_imagej and pick(False, True)
            if kind == "bare":
                settings.update(metadata=None, description=f"frame {random.integers(99)}")
            settings["extratags"] = [(65000, "H", 3, random.integers(99, size=3).tolist(), False)]
            array = noise(outer + plane, dtype, random.integers(99))
            has_level = kind in ("shaped", "ome") and samples == 1 and pick(False, True)
            file.write(array, subifds=1 if has_level else None, **settings)
            if has_level:
                file.write(array[..., ::2, ::2], subfiletype=1, **settings)
    return is_compressed


def content_of(path):
    """The tags and samples of every page, as tifffile sees them."""
    with tifffile.TiffFile(path) as file:
        pages = [each for page in file.pages for each in (page, *(page.pages or ()))]
        return [
            ({t.code: t.value for t in page.tags if t.code not in PLACES}, page.asarray())
            for page in pages
        ]


def is_restored(path):
    return Decoded(path).write(path.parent).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("seed", range(120))
def test_varied_files_come_back(tmp_path, seed):
    path = tmp_path / "a.tif"
    is_compressed = write_random_tiff(path, np.random.default_rng(seed))
    decoded = Decoded(path)
    result = decoded.write(tmp_path)
    np.testing.assert_equal(content_of(result), content_of(path))
    assert is_compressed or result.read_bytes() == path.read_bytes()
    # Other samples must land where a reader finds them, and nowhere else.
    for planes in decoded.planes:
        for plane in planes:
            plane[...] = ~plane if plane.dtype == bool else plane * 2 + 1
    changed = decoded.write(tmp_path)
    np.testing.assert_equal(Decoded(changed).planes, decoded.planes)
    np.testing.assert_equal(*([tags for tags, _ in content_of(p)] for p in (changed, path)))


@pytest.mark.parametrize(
    ("shape", "dtype", "settings"),
    [
        ((20, 40, 40), "u2", {"volumetric": True, "tile": (16, 16, 16), **GREY}),
        ((2, 3, 5, 9, 9), "u1", {"volumetric": True, "photometric": "rgb", "planarconfig": 2}),
        ((2, 9, 11, 3), "u1", {"photometric": "ycbcr", "subsampling": (1, 1)}),
        ((2, 9, 11, 4), "u1", {"photometric": "separated"}),
        ((5, 9, 11), "u2", {"truncate": True}),
        ((9, 11), "c8", {}),
    ],
)
def test_rarer_layouts_come_back_byte_for_byte(tmp_path, shape, dtype, settings):
    tifffile.imwrite(tmp_path / "a.tif", noise(shape, dtype), **settings)
    assert is_restored(tmp_path / "a.tif")


@pytest.mark.parametrize("bits", [4, 12])
def test_packed_samples_come_back_byte_for_byte(tmp_path, bits):
    rows = noise((9, 6))
    tifffile.imwrite(tmp_path / "a.tif", rows, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(bits)
        file.pages[0].tags["ImageWidth"].overwrite(48 // bits)
    assert Decoded(tmp_path / "a.tif").array()[0, 0] == int.from_bytes(rows[0, :2]) >> (16 - bits)
    assert is_restored(tmp_path / "a.tif")


def test_spare_bits_at_the_end_of_a_row_are_kept(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((9, 11), bool))
    content = (tmp_path / "a.tif").read_bytes()
    assert content.endswith(b"\xff\xe0")
    (tmp_path / "a.tif").write_bytes(content[:-1] + b"\xe5")
    assert is_restored(tmp_path / "a.tif")


@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"])
def test_libtiff_reads_its_own_files_back(tmp_path, compression):
    first, *rest = map(Image.fromarray, noise((3, 200, 170, 3)))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, compression=compression)
    decoded = Decoded(tmp_path / "a.tif")
    result = decoded.write(tmp_path).read_bytes()
    for index, page in enumerate(decoded.array()):
        np.testing.assert_array_equal(imagecodecs.tiff_decode(result, index), page)


def test_pages_that_outgrow_their_room_take_each_others(tmp_path):
    stack = noise((40, 32, 32))
    for number, page in enumerate(stack):
        page[: number * 7 % 30] = 0
    tifffile.imwrite(tmp_path / "a.tif", stack, compression="zlib")
    decoded = Decoded(tmp_path / "a.tif")
    decoded.planes[0][0][:, 0, :8] = noise((40, 8), seed=1)
    result = decoded.write(tmp_path)
    np.testing.assert_array_equal(tifffile.imread(result), decoded.array())
    assert result.stat().st_size < 1.4 * (tmp_path / "a.tif").stat().st_size


def test_jpeg_comes_back_as_rgb_and_plain_ycbcr_as_it_is(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((2, 32, 32, 3)), compression="jpeg")
    with tifffile.TiffFile(Decoded(tmp_path / "a.tif").write(tmp_path)) as file:
        assert file.pages[1].photometric.name == "RGB"
        np.testing.assert_array_equal(file.asarray(), tifffile.imread(tmp_path / "a.tif"))
    tifffile.imwrite(tmp_path / "b.tif", noise((8, 8, 3)), photometric="ycbcr", subsampling=(1, 1))
    part = Decoded(tmp_path / "b.tif").cut(slice(4), slice(4), slice(3)).write(tmp_path)
    with tifffile.TiffFile(part) as file:
        assert file.pages[0].photometric.name == "YCBCR"


@pytest.mark.parametrize("text", ["-3.4028234663852886e+38", "-3.40282e+38"])
def test_absent_tiles_hold_the_no_data_value(tmp_path, text):
    tiles = iter([noise((16, 16), "f4"), None])
    settings = {"shape": (16, 32), "dtype": "f4", "tile": (16, 16)}
    tifffile.imwrite(tmp_path / "a.tif", tiles, extratags=[(42113, "s", 0, text)], **settings)
    decoded = Decoded(tmp_path / "a.tif")
    assert decoded.variable.fill_values[0] == decoded.array()[0, 20] == np.finfo("f4").min
    assert is_restored(tmp_path / "a.tif")


def test_channels_are_named_and_palettes_are_exact(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((2, 8, 9), "u2"), imagej=True)
    assert Decoded(tmp_path / "a.tif").variable.axes == ("channel", "height", "width")
    tifffile.imwrite(tmp_path / "a.tif", noise((8, 9, 6), "u2"), planarconfig="contig", **GREY)
    assert Decoded(tmp_path / "a.tif").variable.axes == ("height", "width", "channel")
    ramp = np.tile(np.arange(256, dtype="u2") * 257, (3, 1))
    for colours, exact in ((ramp, False), (noise((3, 256), "u2"), True)):
        tifffile.imwrite(tmp_path / "a.tif", noise((2, 8, 9)), imagej=True, colormap=colours)
        assert Decoded(tmp_path / "a.tif").variable.exact == exact


@pytest.mark.parametrize("pages", [1, 12])
def test_one_whole_part_of_a_split_imagej_recording(tmp_path, pages):
    text = "ImageJ=1.53t\nimages=30\nframes=30\n"
    tifffile.imwrite(tmp_path / "a.tif", noise((pages, 8, 9)), description=text, metadata=None)
    np.testing.assert_array_equal(
        Decoded(tmp_path / "a.tif").array(), noise((pages, 8, 9)).squeeze()
    )
    assert is_restored(tmp_path / "a.tif")


def test_a_cut_imagej_stack_with_one_directory_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise((6, 8, 9)), imagej=True, truncate=True)
    with pytest.raises(InputError, match="cut short"):
        Decoded(truncate(tmp_path / "a.tif", 72))


def write_ome(path, array, parts, own=""):
    planes = "".join(
        f'<TiffData FirstZ="{len(array) * n}" PlaneCount="{len(array)}">'
        f'<UUID FileName="{name}">urn:uuid:{n}</UUID></TiffData>'
        for n, name in enumerate(parts)
    )
    text = (
        f'<?xml version="1.0"?><OME {own}><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" '
        f'Type="uint8" SizeX="9" SizeY="8" SizeZ="{len(array) * len(parts)}" SizeC="1" SizeT="1">'
        f"{planes}</Pixels></Image></OME>"
    )
    tifffile.imwrite(path, array, description=text, metadata=None, ome=False, **GREY)


def test_ome_xml_that_names_its_file_follows_a_new_name(tmp_path):
    write_ome(tmp_path / "a.ome.tif", noise((5, 8, 9)), ["a.ome.tif"])
    decoded = Decoded(tmp_path / "a.ome.tif")
    (tmp_path / "back").mkdir()
    formats.write_source(decoded, tmp_path / "back/a.ome.tif")
    assert (tmp_path / "back/a.ome.tif").read_bytes() == (tmp_path / "a.ome.tif").read_bytes()
    decoded.planes[0][0][...] += 1
    formats.write_source(decoded, tmp_path / "µ & a.ome.tif")
    with tifffile.TiffFile(tmp_path / "µ & a.ome.tif") as file:
        assert file.series[0].kind == "ome"
        np.testing.assert_array_equal(file.asarray(), noise((5, 8, 9)) + 1)


def test_each_part_of_an_ome_set_stands_for_itself(tmp_path):
    names, stack = ["a.ome.tif", "b.ome.tif"], noise((2, 5, 8, 9))
    (tmp_path / "back").mkdir()
    for number, name in enumerate(names):
        write_ome(tmp_path / name, stack[number], names, f'UUID="urn:uuid:{number}"')
    for number, name in enumerate(names):
        decoded = Decoded(tmp_path / name)
        np.testing.assert_array_equal(decoded.array(), stack[number])
        formats.write_source(decoded, tmp_path / "back" / name)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "back/a.ome.tif"), np.vstack(stack))


def test_stated_extremes_cover_altered_samples(tmp_path):
    tags = [(280, "H", 1, 5), (281, "H", 1, 50)]
    tifffile.imwrite(tmp_path / "a.tif", noise((2, 8, 9), "u2").clip(5, 50), extratags=tags)
    decoded = Decoded(tmp_path / "a.tif")
    decoded.altered, decoded.planes[0][0][1, 0, 0] = True, 52
    with tifffile.TiffFile(decoded.write(tmp_path)) as file:
        assert [(p.tags[280].value, p.tags[281].value) for p in file.pages] == [(5, 50), (5, 52)]


@pytest.mark.parametrize("packed", [b"[[8,0]]", b"[[8]]", b"[[1000000,5]]", b"[null]", b"[]"])
def test_a_false_list_of_pages_is_refused(tmp_path, packed):
    tifffile.imwrite(tmp_path / "a.tif", noise((2, 8, 9)), compression="zlib")
    decoded = Decoded(tmp_path / "a.tif")
    decoded.kept["packed"] = packed
    with pytest.raises(DamagedError):
        decoded.write(tmp_path)


@pytest.mark.parametrize(
    ("name", "member", "shape"),
    [
        ("no_compression_tag", "", (2, 8, 9)),
        ("slices_without_compression_tag", "0.tif", (8, 9)),
        ("one_rgb_picture", "", (8, 9, 3)),
        ("ome_naming_itself", "", (5, 8, 9)),
    ],
)
def test_files_of_the_first_release_decode(tmp_path, name, member, shape):
    tifffile.imwrite(tmp_path / "a.ome.tif", np.zeros((5, 8, 9), "u1"))
    output = tmp_path / ("slices" if member else "b.tif")
    result = CliRunner().invoke(main, ["decode", f"{FIRST_RELEASE / name}.tzp", "-o", str(output)])
    assert result.exit_code == 0, result.output
    np.testing.assert_array_equal(tifffile.imread(output / member), noise(shape))
