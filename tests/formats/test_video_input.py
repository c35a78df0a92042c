"""Pipes, awkward names, and inputs that are cut short, foreign or contradictory."""

import struct
import subprocess
import sys
import threading
import zlib
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from formats import video_clips as clips

from tensorzip import formats
from tensorzip.errors import DamagedError, InputError, OutputError
from tensorzip.formats import video
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.video import frames


class Pipe(BytesIO):
    def seekable(self):
        return False

    def seek(self, *_):
        raise OSError("a pipe cannot seek")


def grey_video():
    return clips.from_arrays(np.zeros((3, 16, 16), np.uint8), format="video", bits=8)


def refusal(path):
    with pytest.raises(InputError) as caught:
        clips.load(path)
    message = str(caught.value)
    assert "\n" not in message and path.name not in message
    return message


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clip.mp4", ""),
        ("clip.mp4", "-movflags +faststart"),
        ("clip.mkv", ""),
        ("clip.avi", ""),
        ("clip.ts", ""),
        ("clip.gif", ""),
        ("clip.y4m", "-pix_fmt yuv420p"),
    ],
)
def test_a_cut_file_is_refused(tmp_path, name, options):
    path = clips.make(tmp_path / name, f"-g 2 {options}", frames=40)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    assert "cut short" in refusal(path)


def test_files_without_video_are_refused(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("Plain text, which ffmpeg would draw as a film.\n" * 99)
    (tmp_path / "noise.xyz").write_bytes(bytes(range(256)) * 9)
    clips.run_ffmpeg(*clips.TONE.split(), tmp_path / "tone.mp4")
    for path in tmp_path.iterdir():
        assert "video" in refusal(path)


def test_a_file_cannot_make_ffmpeg_open_others(tmp_path):
    clips.make(tmp_path / "other.ts")
    clips.make(tmp_path / "p%d.jpg")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
    (tmp_path / "p%d.jpg").write_bytes(b"not a picture")
    for name in ("list.mp4", "p%d.jpg"):
        assert "self-contained" in refusal(tmp_path / name)


def test_an_unusual_container_is_read(tmp_path):
    path = clips.make(tmp_path / "a.apng")
    assert clips.same(clips.load(path).planes, clips.view(path).planes)


@pytest.mark.parametrize("name", ["take:1.mp4", "-x.mp4", "50% p%d 'é' 動画.mkv"])
def test_awkward_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    clips.write(grey_video(), Path(name))
    source = clips.load(Path(name))
    assert source.description.name == name
    assert clips.same(source.planes, grey_video().planes)


def test_what_cannot_be_kept_is_named(tmp_path):
    chapters = tmp_path / "chapters"
    chapters.write_text(";FFMETADATA1\ntitle=x\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=1\n")
    options = "-map 0:v -map 0:v -map_metadata 1"
    (note,) = clips.load(clips.make(tmp_path / "a.mkv", options, inputs=f"-i {chapters}")).notes
    assert all(words in note for words in ("video stream 1", "chapters", "title"))


def test_a_change_of_size_is_named(tmp_path):
    parts = [clips.make(tmp_path / f"{s}.h264", size=s).read_bytes() for s in ("64x48", "32x32")]
    (tmp_path / "a.h264").write_bytes(b"".join(parts))
    source = clips.load(tmp_path / "a.h264")
    assert source.planes[0].shape == (10, 48, 64)
    assert any("changes midway" in note for note in source.notes)


def test_leaving_early_stops_the_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "SLAB_BYTES", 1)
    path = clips.make(tmp_path / "a.avi", size="640x480", frames=12)
    threads = threading.active_count()
    with video.read(path, ReadOptions()) as source:
        slabs = source.slabs(0)
        next(slabs)
    assert threading.active_count() == threads


def test_a_failed_write_raises(tmp_path):
    (tmp_path / "a.mp4").mkdir()
    with pytest.raises(OutputError, match="cannot write"):
        clips.write(grey_video(), tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["yuv420p", "gray", "yuv422p10le", "yuva444p"])
def test_y4m_passes_through_pipes(tmp_path, name):
    options = f"-strict -1 -vf format={name},setsar=4/3,setparams=range=pc:field_mode=tff"
    path = clips.make(tmp_path / "a.y4m", options, size="34x17", rate="30000/1001")
    with formats.read_stream(Pipe(path.read_bytes()), ReadOptions()) as source:
        with (tmp_path / "b.y4m").open("wb") as output:
            video.write_stream(source, output)
        assert source.description.metadata["fields"] == "tff"
    before, after = clips.view(path), clips.view(tmp_path / "b.y4m")
    assert clips.same(after.planes, before.planes)
    assert (after.rate, after.aspect, after.range) == (before.rate, before.aspect, before.range)


def test_y4m_is_read_no_further_than_needed(monkeypatch):
    monkeypatch.setattr(frames, "SLAB_BYTES", 16)
    pipe = Pipe(b"YUV4MPEG2 W4 H4 Cmono\n" + (b"FRAME Ip\n" + bytes(16)) * 100)
    next(formats.read_stream(pipe, ReadOptions()).slabs(0))
    assert pipe.tell() < 100


@pytest.mark.parametrize(
    "rest",
    [
        b"W4 H4",
        b"W4 H4 Cmono\n",
        b"W4 H4 Cmono\nFRA",
        b"W4 H4 Cmono\nFRAME\n" + bytes(15),
        b"W4 H4 Cmono\nFRAME\n" + bytes(20) + b"\n",
        b"W4 H4 Cother\n",
        b"W999999 H999999\n",
        b"W-4 H4\n",
    ],
)
def test_bad_y4m_on_a_pipe_is_refused(rest):
    with pytest.raises(InputError):
        clips.store(formats.read_stream(Pipe(b"YUV4MPEG2 " + rest), ReadOptions()))


def test_an_mp4_on_a_pipe_is_spooled(tmp_path):
    path = clips.make(tmp_path / "a.mp4", "-vf noise=alls=99 -qp 0", size="320x320")
    assert path.stat().st_size > 300_000
    source = clips.store(formats.read_stream(Pipe(path.read_bytes()), ReadOptions()))
    assert clips.same(source.planes, clips.view(path).planes)


@pytest.mark.parametrize(
    "metadata",
    [
        {"rate": "25,hflip"},
        {"rate": "1/0"},
        {"rate": "0"},
        {"rate": "1e999999999"},
        {"rate": 25},
        {"start": "9" * 20},
        {"aspect": "-1"},
        {"rotation": float("nan")},
        {"rotation": "90"},
        {"mirror": "yes"},
        {"matrix": "bt709,hflip"},
        {"range": ["pc"]},
    ],
)
def test_nonsense_metadata_is_damage(tmp_path, metadata):
    with pytest.raises(DamagedError):
        clips.write(grey_video().with_metadata(**metadata), tmp_path / "a.mkv")


def test_planes_that_no_video_has_are_damage(tmp_path):
    source = grey_video()
    variable = replace(source.description.variables[0], bits=10)
    source.description = replace(source.description, variables=(variable,))
    with pytest.raises(DamagedError):
        clips.write(source, tmp_path / "a.mkv")


def timestamps(tick, durations):
    return struct.pack("<II", *tick) + zlib.compress(np.array(durations, "<i8").tobytes())


@pytest.mark.parametrize(
    "data",
    [
        b"",
        timestamps((1, 25), [1, 1, 1])[:10],
        timestamps((1, 0), [1, 1, 1]),
        timestamps((0, 1), [1, 1, 1]),
        timestamps((1, 25), [1, 1]),
        timestamps((1, 25), [1] * 100_000),
        timestamps((1, 25), [1, -1, 1]),
        timestamps((1, 25), [2**62] * 3),
    ],
    ids=range(8),
)
def test_nonsense_timestamps_are_damage(tmp_path, data):
    source = grey_video()
    source.attached = {"timestamps": data}
    with pytest.raises(DamagedError):
        clips.write(source, tmp_path / "a.mkv")


def test_a_playlist_stored_as_tracks_is_damage(tmp_path):
    clips.run_ffmpeg(*clips.TONE.split(), tmp_path / "other.ts")
    source = grey_video()
    source.attached = {"tracks": f"ffconcat version 1.0\nfile {tmp_path}/other.ts\n".encode()}
    with pytest.raises(DamagedError):
        clips.write(source, tmp_path / "a.mkv")


def test_importing_the_package_loads_none_of_its_modules():
    code = "import sys, tensorzip.formats.video; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "tensorzip.formats.video." not in modules
