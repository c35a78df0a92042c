"""Samples, and the properties that say how to show them, through reading and writing."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange
from formats import video_clips as clips

from tensorzip.core.dataset import UNKNOWN_LENGTH
from tensorzip.errors import OutputError
from tensorzip.formats import video
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.video import containers, ffmpeg, frames, pixels

BT709 = "setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709"


def noise(name, height=17, width=23):
    layout = pixels.named(name)
    variable = layout.variable(height, width)
    rng = np.random.default_rng(1)
    planes = [
        rng.integers(0, 2**layout.bits, (3, *shape[1:]), variable.dtype)
        for shape in variable.plane_shapes
    ]
    fields = {"subsampling": variable.subsampling, "bits": variable.bits}
    return clips.from_arrays(*planes, colour=variable.colour, format="video", **fields)


@pytest.mark.parametrize(
    "name",
    "gray gray16le yuv420p yuv410p yuv422p10le yuva420p gbrp gbrap12le rgb24 bgra bgr0 rgb48be "  # noqa: SIM905
    "rgba64le ya8 ya16be gray16be yuv420p10be".split(),
)
def test_pixel_formats_survive_at_an_odd_size(tmp_path, name):
    codec = "png" if name == "ya16be" else "rawvideo"  # NUT has no code for raw ya16be
    path = clips.make(tmp_path / "a.nut", f"-c:v {codec} -pix_fmt {name}", size="65x49")
    source, original = clips.load(path), clips.view(path)
    assert clips.same(source.planes, original.planes)
    assert source.description.variables[0].bits == av.VideoFormat(name).components[0].bits
    clips.write(source, tmp_path / "b.mkv")
    assert clips.same(clips.view(tmp_path / "b.mkv").planes, original.planes)


@pytest.mark.parametrize(
    ("packed", "planar"), [("nv12", "yuv420p"), ("uyvy422", "yuv422p"), ("yuyv422", "yuv422p")]
)
def test_packed_yuv_is_repacked_exactly(tmp_path, packed, planar):
    source = noise(planar, 16, 24)
    clips.write(source, tmp_path / "a.y4m")
    clips.run_ffmpeg(
        "-i", tmp_path / "a.y4m", "-pix_fmt", packed, "-c:v", "rawvideo", tmp_path / "b.nut"
    )
    assert clips.same(clips.load(tmp_path / "b.nut").planes, source.planes)


def test_a_palette_is_looked_up_exactly(tmp_path):
    path = clips.make(tmp_path / "a.mov", "-c:v png -pix_fmt pal8")
    indices, palette = clips.view(path).frames[0].to_ndarray()
    expected = np.moveaxis(palette[indices], -1, 0)[[1, 2, 3, 0]]
    assert clips.same([plane[0] for plane in clips.load(path).planes], expected)


@pytest.mark.parametrize("suffix", sorted(set(containers.CONTAINERS) - {".gif"}))
def test_each_container_holds_the_samples_exactly(tmp_path, suffix):
    source, path = noise("yuv420p", 48, 64), tmp_path / f"a{suffix.upper()}"
    notes = clips.write(source, path)
    assert clips.same(clips.view(path).planes, source.planes)
    assert clips.view(path).times == [Fraction(n, 25) for n in range(3)]
    assert sum("--crf" in note for note in notes) == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".avi", ".webm", ".y4m"])
@pytest.mark.parametrize("name", ["yuv420p", "yuv444p12le"])
def test_odd_sizes_are_not_rescaled(tmp_path, suffix, name):
    source = noise(name)
    clips.write(source, tmp_path / f"a{suffix}")
    assert clips.same(clips.view(tmp_path / f"a{suffix}").planes, source.planes)


def test_a_container_that_cannot_hold_the_samples_names_one_that_can(tmp_path):
    for suffix in (".ts", ".webm", ".y4m", ".gif", ".mpg"):
        with pytest.raises(OutputError, match=r"\.mkv"):
            clips.write(noise("gbrap12le"), tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    ("name", "options", "exact", "lossy"),
    [
        ("a.MP4", "", ".mp4", ".mp4"),
        ("a.y4m", "-pix_fmt yuv420p", ".y4m", ".mp4"),
        ("a.gif", "", ".mkv", ".gif"),
        ("a.mpg", "", ".mkv", ".mp4"),
        ("a.avi", "-c:v mjpeg -s 65x49", ".mkv", ".avi"),
    ],
)
def test_default_suffix(tmp_path, name, options, exact, lossy):
    with video.read(clips.make(tmp_path / name, options), ReadOptions()) as source:
        assert video.default_suffix(source.description, WriteOptions()) == exact
        assert video.default_suffix(source.description, WriteOptions(crf=20)) == lossy


@pytest.mark.parametrize("size", [(48, 64), (49, 65)])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mov"])
def test_full_range_colour_tags_and_aspect_survive(tmp_path, suffix, size):
    tags = {"range": "pc", "matrix": "bt709", "primaries": "bt2020", "transfer": "smpte2084"}
    source = noise("yuv420p", *size).with_metadata(aspect="128/117", **tags)
    notes = clips.write(source, tmp_path / f"a{suffix}")
    after = clips.view(tmp_path / f"a{suffix}")
    assert clips.same(after.planes, source.planes)
    assert (after.tags, after.aspect) == ((1, 9, 16), Fraction(128, 117))
    if any("range" in note for note in notes):
        assert (suffix, after.range) == (".mov", ColorRange.UNSPECIFIED)
    else:
        assert after.range == ColorRange.JPEG
        assert (
            clips.load(tmp_path / f"a{suffix}").description.metadata == source.description.metadata
        )


def test_limited_range_grey_is_not_stretched(tmp_path):
    path = clips.make(tmp_path / "a.mkv", "-c:v ffv1 -vf format=gray,setparams=range=tv")
    before, after = clips.view(path), clips.view(clips.round_trip(path))
    assert clips.same(after.planes, before.planes)
    assert (after.format, after.range) == ("gray", before.range)


def test_a_property_that_the_container_lacks_is_named(tmp_path):
    source = noise("gray").with_metadata(range="tv", rotation=90)
    assert "range and rotation: .mkv" in clips.write(source, tmp_path / "a.avi")[0]
    assert "range: .mkv" in clips.write(source, tmp_path / "a.mp4")[0]


def test_interlacing_survives(tmp_path):
    options = "-pix_fmt yuv420p -vf setfield=bff -c:v mpeg2video -flags +ildct"
    path = clips.make(tmp_path / "a.ts", options)
    output = clips.round_trip(path)
    assert clips.same(clips.view(output).planes, clips.load(path).planes)
    assert clips.load(output).description.metadata["fields"] == "bff"


def turned(folder, options):
    plain = clips.make(folder / "plain.mp4", f"-pix_fmt yuv444p -vf {BT709}")
    clips.run_ffmpeg(*options.split(), "-i", plain, "-c", "copy", folder / "a.mp4")
    return folder / "a.mp4"


def as_shown(path):
    return clips.run_ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(
    "options", ["-display_rotation 90", "-display_vflip", "-display_rotation -90 -display_hflip"]
)
def test_rotation_and_mirroring_stay_tags(tmp_path, options, suffix):
    path = turned(tmp_path, options)
    output = clips.round_trip(path, suffix)
    assert clips.same(clips.view(output).planes, clips.view(path).planes)
    assert as_shown(output) == as_shown(path)
    shown = np.stack(clips.gather(video.to_rgb(clips.load(path))), -1).astype(int)
    assert np.abs(shown.ravel() - np.frombuffer(as_shown(path), np.uint8)).max() <= 2


@pytest.mark.parametrize(
    "filters",
    [
        "format=yuv420p",
        "scale=out_color_matrix=bt709:out_range=pc,format=yuv422p",
        "scale=out_color_matrix=bt2020,format=yuva444p10le",
        "scale=out_range=tv,format=gray",
    ],
)
def test_to_rgb_gives_back_the_colour(tmp_path, filters):
    colour = (90, 90, 90) if "gray" in filters else (200, 40, 90)
    pattern = "color=0x{:02x}{:02x}{:02x}:s=34x18:d=0.1,format=rgb24,crop=33:17".format(*colour)
    path = tmp_path / "a.mkv"
    clips.run_ffmpeg("-f", "lavfi", "-i", pattern, "-vf", filters, "-c:v", "ffv1", path)
    shown = video.to_rgb(clips.load(path))
    planes = clips.gather(shown)
    assert [p.shape for p in planes] == list(shown.description.variables[0].plane_shapes)
    for plane, expected in zip(planes, (*colour, 255), strict=False):
        assert np.abs(plane / np.iinfo(plane.dtype).max * 255 - expected).max() <= 2


def test_webm_alpha_is_read(tmp_path):
    options = "-vf format=yuva420p,lutyuv=a=77 -c:v libvpx-vp9 -lossless 1"
    source = clips.load(clips.make(tmp_path / "a.webm", options))
    assert source.description.variables[0].colour == "YUVA"
    assert (source.planes[3] == 77).all()


def test_gif_survives_with_its_delays(tmp_path):
    path = clips.make(tmp_path / "a.gif", "-vf setpts=N*N+N -fps_mode passthrough -final_delay 50")
    before, after = clips.view(path), clips.view(clips.round_trip(path, ".gif"))
    assert clips.same(after.planes, before.planes)
    assert (after.times, after.duration) == (before.times, before.duration)


def test_gif_transparency_survives(tmp_path):
    hole = np.zeros((3, 8, 8), bool)
    hole[[0, 1, 2], [1, 3, 5]] = True
    grey, alpha = (np.where(hole, *values).astype(np.uint8) for values in ((255, 9), (0, 255)))
    source = clips.from_arrays(grey, grey, grey, alpha, colour="RGBA")
    clips.write(source, tmp_path / "a.gif")
    assert clips.same(clips.view(tmp_path / "a.gif").planes, source.planes)


def test_gif_with_too_many_colours_needs_crf(tmp_path):
    with pytest.raises(OutputError, match=r"256 colours.*--crf"):
        clips.write(noise("gbrp"), tmp_path / "a.gif")
    clips.write(noise("gbrp"), tmp_path / "a.gif", crf=20)
    assert len(clips.view(tmp_path / "a.gif").frames) == 3


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_crf_gives_an_ordinary_video_with_the_same_colours(tmp_path, suffix):
    colour = (200, 40, 90)
    source = clips.from_arrays(*(np.full((4, 17, 33), v, np.uint8) for v in colour), colour="RGB")
    assert clips.write(source, tmp_path / f"a{suffix}", crf=18) == []
    assert clips.view(tmp_path / f"a{suffix}").format == "yuv420p"
    shown = np.frombuffer(as_shown(tmp_path / f"a{suffix}"), np.uint8).reshape(4, 18, 34, 3)
    assert np.abs(shown - np.array(colour)).max() <= 4


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("colour", ["", "RGB", "RGBA"])
def test_arrays_from_other_formats_become_video(tmp_path, colour, dtype):
    shape = (len(colour) or 1, 2, 10, 12)
    planes = np.random.default_rng(2).integers(0, np.iinfo(dtype).max, shape, dtype)
    clips.write(clips.from_arrays(*planes, colour=colour), tmp_path / "a.mp4")
    assert clips.same(clips.view(tmp_path / "a.mp4").planes, planes)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 64, 64), (3, 1, 5)])
def test_tiny_clips(tmp_path, shape):
    plane = np.arange(np.prod(shape)).astype(np.uint8).reshape(shape)
    clips.write(clips.from_arrays(plane), tmp_path / "a.mkv")
    assert clips.same(clips.load(tmp_path / "a.mkv").planes, [plane])


@pytest.mark.parametrize("array", [np.zeros((2, 4, 4), "f4"), np.zeros((2, 2, 4, 4), "u1")])
def test_arrays_that_are_no_video_are_refused(tmp_path, array):
    with pytest.raises(OutputError, match="3 axes of uint8 or uint16"):
        clips.write(clips.from_arrays(array), tmp_path / "a.mkv")


def test_an_ordinary_clip_streams_from_one_run_with_little_metadata(tmp_path, monkeypatch):
    path = clips.make(tmp_path / "a.mp4", "-pix_fmt yuv420p", frames=10)
    monkeypatch.setattr(frames, "SLAB_BYTES", 4 * 64 * 48 * 3 // 2)
    runs, start = [], ffmpeg.Process
    monkeypatch.setattr(ffmpeg, "Process", lambda *a, **k: runs.append(a) or start(*a, **k))
    with video.read(path, ReadOptions()) as source:
        assert source.description.variables[0].shape == (UNKNOWN_LENGTH, 48, 64)
        assert (source.description.metadata, source.frames_hint) == ({}, 10)
        assert [slab.box[0] for slab in source.slabs(0)] == [slice(0, 4), slice(4, 8), slice(8, 10)]
        assert (source.attachments(), source.notes, len(runs)) == ({}, [], 1)
        assert clips.same(clips.gather(source), clips.view(path).planes)


@pytest.mark.parametrize(
    ("name", "options", "for_viewing"),
    [
        ("a.mkv", "-c:v ffv1 -pix_fmt gray16le", False),
        ("a.avi", "-c:v ljpeg -pix_fmt bgr24", False),
        ("a.mp4", "-c:v libx264rgb -qp 0", False),
        ("a.mp4", "-c:v libx265 -x265-params lossless=1 -pix_fmt gray", False),
        ("a.y4m", "-pix_fmt gray", False),
        ("a.mkv", "-c:v ffv1 -pix_fmt yuv420p", True),
        ("a.mp4", "-c:v libx264rgb -qp 10", True),
        ("a.mp4", "-c:v libx265 -pix_fmt gray", True),
    ],
)
def test_only_grey_or_rgb_without_loss_is_a_measurement(tmp_path, name, options, for_viewing):
    with video.read(clips.make(tmp_path / name, options), ReadOptions()) as source:
        assert source.description.variables[0].for_viewing == for_viewing
