"""Frame rates, timestamps, audio and subtitles, in whole videos and in parts of them."""

from fractions import Fraction

import numpy as np
import pytest
from formats import video_clips as clips

from tensorzip.formats import video
from tensorzip.formats.common.options import ReadOptions

TIMES = [0, 3001, 6000, 6100, 30000, 33003, 36006, 39009, 90001]
TICK = Fraction(1, 90000)
CUES = "1\n00:00:00,100 --> 00:00:00,300\nfirst\n\n2\n00:00:00,600 --> 00:00:00,700\nsecond\n"


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return clips.make_timed(tmp_path_factory.mktemp("uneven") / "a.mp4", TIMES, TICK)


def talkie(path, codecs=""):
    cues = path.with_name("cues.srt")
    cues.write_text(CUES)
    options = f"-pix_fmt yuv420p -metadata:s:a language=fra {codecs}"
    return clips.make(path, options, frames=25, inputs=f"{clips.TONE} -i {cues}")


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return talkie(tmp_path_factory.mktemp("film") / "a.mp4", "-c:s mov_text")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".y4m", ".ts"])
@pytest.mark.parametrize("rate", ["30000/1001", "60000/1001"])
def test_a_fractional_rate_stays_exact(tmp_path, suffix, rate):
    path = clips.make(tmp_path / f"a{suffix}", "-pix_fmt yuv420p", rate=rate, frames=30)
    source = clips.load(path)
    assert (source.description.metadata["rate"], source.attached) == (rate, {})
    before, after = clips.view(path), clips.view(clips.round_trip(path))
    assert (after.rate, after.times) == (before.rate, before.times)


def test_variable_timestamps_survive(uneven):
    output = clips.round_trip(uneven)
    before, after = clips.view(uneven), clips.view(output)
    assert output.suffix == ".mp4"
    assert clips.same(after.planes, before.planes)
    assert after.times == [time * TICK for time in TIMES]
    assert after.duration == before.duration


def test_many_irregular_timestamps_survive_in_matroska(tmp_path):
    times = np.cumsum(np.random.default_rng(0).integers(1, 90, 600)).tolist()
    path = clips.make_timed(tmp_path / "a.mkv", times, Fraction(1, 1000), (16, 16))
    assert clips.view(clips.round_trip(path)).times == [Fraction(t, 1000) for t in times]


def test_a_lossy_copy_keeps_variable_timestamps(uneven, tmp_path):
    clips.write(clips.load(uneven), tmp_path / "b.mp4", crf=25)
    assert clips.view(tmp_path / "b.mp4").times == [time * TICK for time in TIMES]


@pytest.mark.parametrize("suffix", [".mkv", ".avi", ".y4m"])
def test_a_coarser_clock_keeps_every_frame_and_says_so(uneven, tmp_path, suffix):
    source = clips.load(uneven)
    notes = clips.write(source, tmp_path / f"b{suffix}")
    assert clips.same(clips.view(tmp_path / f"b{suffix}").planes, source.planes)
    assert any("timestamps" in note for note in notes)


def test_repeated_timestamps_lose_no_frame(tmp_path):
    options = r"-c:v ffv1 -bsf:v setts=ts=if(eq(N\,2)\,PREV_OUTPTS\,PTS)"
    source = clips.load(clips.make(tmp_path / "a.mkv", options))
    assert any("timestamps" in note for note in source.notes)
    clips.write(source, tmp_path / "b.mp4")
    after = clips.view(tmp_path / "b.mp4")
    assert clips.same(after.planes, source.planes)
    assert after.times == [Fraction(n, 1000) for n in (0, 40, 41, 120, 160)]


def test_a_source_can_be_written_as_it_is_read(uneven, tmp_path):
    with video.read(uneven, ReadOptions()) as source:
        clips.write(source, tmp_path / "b.mp4")
    assert clips.view(tmp_path / "b.mp4").times == clips.view(uneven).times


def test_without_attachments_the_rate_is_constant(uneven, tmp_path):
    source = clips.load(uneven).with_metadata(rate="30")
    source.attached = {}
    clips.write(source, tmp_path / "b.mp4")
    assert clips.view(tmp_path / "b.mp4").times == [Fraction(n, 30) for n in range(len(TIMES))]


@pytest.mark.parametrize(
    ("suffix", "codecs"), [(".mp4", "-c:s mov_text"), (".mkv", "-c:a flac -c:s srt")]
)
def test_audio_and_subtitles_are_copied(tmp_path, suffix, codecs):
    path = talkie(tmp_path / f"a{suffix}", codecs)
    output = clips.round_trip(path)
    assert clips.view(output).times == clips.view(path).times
    assert clips.packets(output, "audio") == clips.packets(path, "audio")
    cues = [
        [cue for cue in clips.packets(p, "subtitle") if len(cue[1]) > 2] for p in (path, output)
    ]
    assert cues[0] == cues[1]
    assert b"fra" in output.read_bytes() or suffix == ".mp4"


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        (".mp4", "aac"),
        (".mkv", "aac"),
        (".ts", "mp2"),
        (".webm", "libopus"),
        (".mov", "pcm_s16le"),
        (".avi", "mp3"),
    ],
)
def test_late_video_stays_in_sync(tmp_path, suffix, codec):
    options = f"-pix_fmt yuv420p -vf setpts=PTS+5 -fps_mode passthrough -c:a {codec}"
    path = clips.make(tmp_path / f"a{suffix}", options, inputs=clips.TONE)
    output = clips.round_trip(path)
    assert output.suffix == suffix
    assert clips.view(output).times == clips.view(path).times
    before, after = clips.packets(path, "audio"), clips.packets(output, "audio")
    assert b"".join(data for _, data in after) == b"".join(data for _, data in before)
    assert clips.near([after[0][0]], [before[0][0]])


def test_a_broadcast_clock_starts_at_zero_in_other_containers(tmp_path):
    options = "-pix_fmt yuv420p -c:a aac -output_ts_offset 5000"
    path = clips.make(tmp_path / "a.ts", options, inputs=clips.TONE)
    start = clips.view(path).times[0]
    assert clips.view(clips.round_trip(path)).times[0] == start
    output = clips.round_trip(path, ".mkv")
    assert clips.view(output).times[0] == 0
    ends = [clips.packets(p, "audio")[-1][0] for p in (path, output)]
    assert clips.near([ends[1]], [ends[0] - start])


def test_frames_before_zero_are_not_hidden(film, tmp_path):
    clips.write(clips.load(film, audio=False).with_metadata(start="-1/5"), tmp_path / "b.mp4")
    assert clips.view(tmp_path / "b.mp4").times == [Fraction(n, 25) for n in range(25)]


def test_tracks_are_the_same_bytes_each_time_and_can_be_dropped(tmp_path):
    path = talkie(tmp_path / "a.mkv")
    assert clips.load(path).attached["tracks"] == clips.load(path).attached["tracks"]
    assert clips.load(path, audio=False).attached == {}


@pytest.mark.parametrize(
    ("suffix", "kinds", "remark"),
    [
        (".mkv", ["video", "audio", "subtitle"], "subtitles are converted"),
        (".webm", ["video", "audio", "subtitle"], "audio is converted"),
        (".ts", ["video", "audio"], "subtitles are left out"),
        (".y4m", ["video"], "audio and subtitles are left out"),
    ],
)
def test_tracks_are_fitted_to_another_container(film, tmp_path, suffix, kinds, remark):
    notes = clips.write(clips.load(film), tmp_path / f"b{suffix}")
    assert clips.view(tmp_path / f"b{suffix}").kinds == kinds
    assert any(remark in note for note in notes)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_frame_range_trims_the_tracks(film, tmp_path, suffix):
    output, start, stop = tmp_path / f"b{suffix}", Fraction(10, 25), Fraction(20, 25)
    clips.write(clips.load(film).part(10, 20), output)
    assert clips.view(output).times == [Fraction(n, 25) for n in range(10)]
    expected = [(t - start, data) for t, data in clips.packets(film, "audio") if start <= t < stop]
    audio = clips.packets(output, "audio")
    assert [data for _, data in audio] == [data for _, data in expected]
    assert clips.near([t for t, _ in audio], [t for t, _ in expected])
    cues = [cue for cue in clips.packets(output, "subtitle") if len(cue[1]) > 2]
    assert [(time, data[-6:]) for time, data in cues] == [(Fraction(1, 5), b"second")]


def test_a_window_selects_variable_timestamps(uneven, tmp_path):
    clips.write(clips.load(uneven).part(2, 7, (2, 1, 1)), tmp_path / "b.mp4")
    after = clips.view(tmp_path / "b.mp4")
    assert after.times == [(time - TIMES[2]) * TICK for time in TIMES[2:7:2]]
    assert after.duration == (TIMES[7] - TIMES[2]) * TICK


def test_downsampling_corrects_rate_and_aspect(film, tmp_path):
    clips.write(clips.load(film).part(0, 25, (5, 2, 4)), tmp_path / "b.mp4")
    after = clips.view(tmp_path / "b.mp4")
    assert (after.rate, after.aspect, after.duration) == (5, 2, 1)
    assert clips.packets(tmp_path / "b.mp4", "audio") == clips.packets(film, "audio")
