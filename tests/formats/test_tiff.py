import numpy as np
import pytest
import tifffile
from formats.volume_files import Decoded, noise, truncate
from PIL import Image

from tensorzip.errors import InputError

GREY = {"photometric": "minisblack"}
IMAGEJ = {
    "imagej": True,
    "resolution": (4, 4),
    "metadata": {"axes": "TZCYX", "spacing": 1.5, "unit": "um", "Info": "scope"},
}
OME = {"ome": True, "metadata": {"axes": "TZYX", "PhysicalSizeX": 0.25, "PhysicalSizeZ": 1.5}}


@pytest.mark.parametrize(
    ("shape", "dtype", "settings"),
    [
        ((3, 8, 9), "u1", GREY),
        ((5, 8, 3), "u1", GREY),
        ((5, 8, 3), "u1", {"photometric": "rgb"}),
        ((3, 8, 9), "u2", {"photometric": "rgb", "planarconfig": "separate"}),
        ((5, 8, 9), ">u2", {"byteorder": ">", "bigtiff": True}),
        ((5, 8, 9), "u2", {"compression": "lzw", "predictor": True}),
        ((5, 32, 32), "f4", {"compression": "zlib", "predictor": True, "tile": (16, 16)}),
        ((5, 8, 9), "?", {}),
        ((5, 8, 9), "u1", {"photometric": "palette", "colormap": noise((3, 256), "u2")}),
        ((5, 8, 9, 4), "u1", {"photometric": "rgb"}),
        ((5, 3, 8, 9), "u1", {"photometric": "rgb", "planarconfig": "separate"}),
        ((8, 9, 7), "i2", {**GREY, "planarconfig": "contig", "metadata": None}),
        ((2, 1, 5, 8, 9), "f8", {"metadata": {"sample": "A1"}}),
        ((5, 8, 9), "u1", {"description": "µCT".encode(), "metadata": None, "software": "scan"}),
        ((1, 5, 2, 8, 9), "u2", IMAGEJ),
        ((2, 5, 1, 8, 9), "f4", {**IMAGEJ, "truncate": True}),
        ((2, 5, 8, 9), "u2", OME),
    ],
)
def test_stacks_come_back_the_same(tmp_path, shape, dtype, settings):
    tifffile.imwrite(tmp_path / "a.TIF", noise(shape, dtype), **settings)
    result = Decoded(tmp_path / "a.TIF").write(tmp_path)
    with tifffile.TiffFile(tmp_path / "a.TIF") as old, tifffile.TiffFile(result) as new:
        np.testing.assert_array_equal(new.asarray(), old.asarray(), strict=True)
        assert new.series[0].get_shape(False) == old.series[0].get_shape(False) or new.is_shaped
        for name in ("imagej_metadata", "ome_metadata", "byteorder", "is_bigtiff"):
            assert getattr(new, name) == getattr(old, name)
        for name in ("compression", "photometric", "resolution", "software", "colormap"):
            np.testing.assert_equal(getattr(new.pages[0], name), getattr(old.pages[0], name))
        if old.pages[0].description and set((old.shaped_metadata or [{}])[0]) != {"shape"}:
            assert new.pages[0].description == old.pages[0].description


@pytest.mark.parametrize("settings", [{}, {"metadata": None}])
def test_pages_appended_one_by_one_are_a_stack(tmp_path, settings):
    stack = noise((6, 8, 9))
    for index, page in enumerate(stack):
        compression = "zlib" if index % 2 else None
        tifffile.imwrite(tmp_path / "a.tif", page, append=True, compression=compression, **settings)
    decoded = Decoded(tmp_path / "a.tif")
    np.testing.assert_array_equal(decoded.array(), stack)
    with tifffile.TiffFile(decoded.write(tmp_path)) as file:
        np.testing.assert_array_equal([page.asarray() for page in file.pages], stack)


def test_a_stack_from_pillow(tmp_path):
    stack = noise((4, 8, 9), "u2")
    first, *rest = map(Image.fromarray, stack)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    np.testing.assert_array_equal(Decoded(tmp_path / "a.tif").array(), stack)


@pytest.mark.parametrize("settings", [{}, {"imagej": True}, {"compression": "zlib"}, {"ome": True}])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
def test_a_cut_stack_is_refused(tmp_path, settings, share):
    tifffile.imwrite(tmp_path / "a.tif", noise((6, 40, 40)), **settings)
    truncate(tmp_path / "a.tif", int(share * (tmp_path / "a.tif").stat().st_size))
    with pytest.raises(InputError, match="cut short"):
        Decoded(tmp_path / "a.tif")


def test_series_of_different_sizes_are_named_variables(tmp_path):
    for shape in ((8, 9), (5, 6, 7), (5, 10, 10)):
        tifffile.imwrite(tmp_path / "a.tif", noise(shape), append=True)
    decoded = Decoded(tmp_path / "a.tif")
    assert [each.name for each in decoded.description.variables] == ["0", "1", "2"]
    assert decoded.write(tmp_path).read_bytes() == (tmp_path / "a.tif").read_bytes()
    np.testing.assert_array_equal(np.load(decoded.write(tmp_path, ".npy")), noise((5, 10, 10)))
    picked = Decoded(tmp_path / "a.tif", variables=("1",))
    assert (picked.variable.name, picked.variable.shape) == ("1", (5, 6, 7))
    np.testing.assert_array_equal(tifffile.imread(picked.write(tmp_path)), noise((5, 6, 7)))
    two = Decoded(tmp_path / "a.tif", variables=("0", "2")).write(tmp_path)
    with tifffile.TiffFile(two) as file:
        assert [series.shape for series in file.series] == [(8, 9), (5, 10, 10)]


def test_a_window_corrects_spacing(tmp_path):
    half = slice(None, None, 2)
    tifffile.imwrite(tmp_path / "a.tif", noise((1, 6, 2, 8, 8), "u2"), **IMAGEJ)
    decoded = Decoded(tmp_path / "a.tif").cut(half, slice(None), half, half)
    with tifffile.TiffFile(decoded.write(tmp_path)) as file:
        assert (file.series[0].axes, file.series[0].shape) == ("ZCYX", (3, 2, 4, 4))
        assert (file.imagej_metadata["spacing"], file.pages[0].resolution) == (3, (2, 2))
    tifffile.imwrite(tmp_path / "b.tif", noise((2, 6, 8, 8), "u2"), **OME)
    decoded = Decoded(tmp_path / "b.tif").cut(slice(None), half, half, half)
    with tifffile.TiffFile(decoded.write(tmp_path)) as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (pixels["SizeZ"], pixels["PhysicalSizeX"], pixels["PhysicalSizeZ"]) == (3, 0.5, 3)


def test_geotiff_keeps_its_place_and_no_data(tmp_path):
    tags = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, 500, 900, 0)),
        (42113, "s", 0, "-9999"),
    ]
    tifffile.imwrite(
        tmp_path / "a.tif", noise((5, 8, 8), "i2"), planarconfig="separate", extratags=tags, **GREY
    )
    decoded = Decoded(tmp_path / "a.tif").cut(slice(None), slice(4, 8, 2), slice(2, 8, 2))
    assert decoded.variable.fill_values == (-9999,)
    with tifffile.TiffFile(decoded.write(tmp_path)) as file:
        assert file.pages[0].tags[33550].value == (60, 60, 0)
        assert file.pages[0].tags[33922].value == (-1, -2, 0, 500, 900, 0)


@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_one_band_of_a_page_with_several(tmp_path, layout):
    array = noise((5, 5, 5))
    tifffile.imwrite(tmp_path / "a.tif", array, planarconfig=layout, **GREY)
    box = (slice(1, 2), slice(0, 5), slice(0, 5))[:: 1 if layout == "separate" else -1]
    result = Decoded(tmp_path / "a.tif").cut(*box).write(tmp_path)
    np.testing.assert_array_equal(tifffile.imread(result), array[box])
