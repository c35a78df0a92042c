"""Options, printed results and errors."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli.files import flip, psnr, tree, volume, write_slices
from formats import video_clips

import tensorzip
from tensorzip.cli import COMMANDS


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(run, command):
    assert f"tensorzip {command}" in run(f"{command} --help").stdout.partition("Examples:")[2]


def test_version(run):
    assert run("--version").stdout.startswith("tensorzip 0.")


def test_summary_names_each_axis_with_its_rank(run):
    write_slices("clip", volume((10, 48, 64), "u1"))
    result = run("encode clip/ --ranks 40,40,15")
    note, summary = result.stderr.splitlines()
    assert "frames is lowered from 15 to 10" in note
    assert summary.startswith(
        "clip.tzp: width 64 (rank 40) × height 48 (rank 40) × frames 10 (rank 10)"
    )
    assert ":1, PSNR " in summary
    assert not result.stdout


def test_summary_says_what_was_chosen_unless_quiet(run):
    assert "chose an error of a quarter of the noise" in run("encode scan.npy").stderr
    assert not run("encode scan.npy --force --quiet").output


def test_tracks_are_counted_apart_or_dropped(run):
    video_clips.make(Path("a.mp4"), "-pix_fmt yuv420p", inputs=video_clips.TONE)
    assert "of audio and subtitles" in run("encode a.mp4").stderr
    assert "tracks" in run("decode a.tzp -o -").stderr
    assert "--crf" in run("decode a.tzp").stderr
    run("decode a.tzp --crf 30 -o small.mp4")
    assert os.path.getsize("small.mp4") < os.path.getsize("a.decoded.mp4")
    assert json.loads(run("encode a.mp4 --no-audio -f --json").stdout)["track_bytes"] == 0


def test_a_late_start_that_avi_loses_is_named(run):
    video_clips.make(Path("a.mkv"), "-c:v ffv1 -pix_fmt yuv420p -output_ts_offset 0.2")
    run("encode a.mkv")
    assert "from time zero" in run("decode a.tzp -o a.avi").stderr


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--rmse 4.3e-06", {"rmse": 4.3e-06}),
        ("--size 2kB --effort fast", {"size": 2000, "effort": "fast"}),
        ("--psnr 40 --max-error 3", {"psnr": 40, "max_error": 3}),
        (
            "--ranks 4 --model cp --init random --seed 3",
            {"ranks": 4, "model": "cp", "init": "random", "seed": 3},
        ),
        (
            "--ranks 3,4,5 --tile 6,0,0 --quantizer log",
            {"ranks": (3, 4, 5), "tile": (6, 0, 0), "quantizer": "log"},
        ),
    ],
)
def test_flags_mean_what_keywords_do(run, flags, options):
    run(f"encode scan.npy {flags}")
    expected = tensorzip.decompress(tensorzip.compress(volume(), **options))
    # A size counts the stored name too.
    np.testing.assert_allclose(
        tensorzip.decompress("scan.tzp"), expected, atol=9 * ("size" in options)
    )


def test_fill_values_may_be_repeated(run):
    array = volume()
    array[0, :5], array[1, :5] = -1, 300
    np.save("a.npy", array)
    run("encode a.npy --psnr 30 --fill-value -1 --fill-value 300")
    np.testing.assert_array_equal(tensorzip.decompress("a.tzp")[:2, :5], array[:2, :5])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--region 2:5,:,-1", {"region": (slice(2, 5), slice(None), -1)}),
        ("--frames 3: --downsample 1,2,4", {"frames": slice(3, None), "downsample": (1, 2, 4)}),
        ("--ranks 2,2,3", {"ranks": (2, 2, 3)}),
        ("--blocks 1", {"blocks": 1}),
    ],
)
def test_parts_and_previews(run, flags, options):
    run("encode scan.npy --ranks 6 --blocks 2")
    run(f"decode scan.tzp {flags}")
    expected = tensorzip.decompress("scan.tzp", **options)
    np.testing.assert_array_equal(np.load("scan.decoded.npy"), expected)


@pytest.mark.parametrize("sizes", ["--dims 28,20,12", "--shape 12,20,28"])
def test_stats_remembers_raw_flags(run, sizes):
    Path("a.vol").write_bytes(b"head" + volume(dtype=">i2").tobytes())
    encoded = run(f"encode a.vol {sizes} --dtype int16 --endian big --offset 4 --psnr 40 --json")
    afresh = json.loads(run("stats a.tzp --original a.vol --json").stdout)
    assert afresh["measured"]
    assert afresh["mse"] == pytest.approx(json.loads(encoded.stdout)["mse"], rel=1e-4)


def test_stats_measures_the_original_that_it_is_given(run):
    run("encode scan.npy")
    np.save("other.npy", volume(seed=1))
    expected = psnr(volume(seed=1), tensorzip.decompress("scan.tzp"))
    assert f"{expected:.2f} dB" in run("stats scan.tzp other.npy").stdout
    np.save("other.npy", volume((3, 4, 5)))
    assert "give the file that was encoded" in run("stats scan.tzp other.npy", 1).stderr


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_stats_of_a_constant_is_valid_json(run, value):
    np.save("a.npy", np.full((10, 10, 10), value, "f4"))
    run("encode a.npy --psnr 40")
    for line in ("stats a.tzp --json", "stats a.tzp a.npy --json"):
        values = json.loads(run(line).stdout, parse_constant=pytest.fail)
        assert (values["psnr"], values["mse"], values["max_error"]) == (None, 0, 0)
    assert "exact" in run("stats a.tzp").stdout


def test_names_stay_text(run):
    name = "=cmd|\x1b[31m\n: 100% 体"
    shutil.copy("scan.npy", f"{name}.npy")
    assert "\x1b" not in run(["encode", f"{name}.npy", "scan.npy"]).stderr
    files = [f"{name}.tzp", "scan.tzp"]
    table = run(["stats", *files]).stdout
    assert len(table.splitlines()) == 3
    assert "\\x1b[31m\\n" in table
    rows = list(csv.DictReader(run(["stats", "--csv", *files]).stdout.splitlines()))
    assert [row["source"][:2] for row in rows] == ["'=", "sc"]
    assert rows[1]["shape"] == "12 20 28"
    lines = run(["stats", "--json", *files]).stdout.splitlines()
    assert [json.loads(line)["file"] for line in lines] == files


def test_plots_are_named_after_their_files(run):
    run("encode scan.npy")
    run("encode scan.npy --psnr 40 -o low.tzp")
    assert "report.png" in run("stats scan.tzp scan.npy --plot report.png").stderr
    assert Path("report.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in run("stats scan.tzp scan.npy --plot report.png", 1).stderr
    run("stats scan.tzp low.tzp --original scan.npy --plot r.png --output-dir plots")
    assert sorted(os.listdir("plots")) == ["low.r.png", "scan.r.png"]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("encode", 2, "INPUTS"),
        ("encode scan.npy --nope", 2, "--nope"),
        ("encode scan.npy --psnr 40 --ratio 9", 2, "only one"),
        ("encode scan.npy --ranks 4,x,y", 2, "whole numbers"),
        ("encode scan.npy --ranks 4,4", 2, "scan.npy: --ranks has 2"),
        ("encode scan.npy --threads 0", 2, "--threads"),
        ("encode scan.npy --size 10", 1, "nearest"),
        ("encode scan.npy -o - --json", 2, "standard output"),
        ("encode scan.npy -o no/a.tzp", 1, "no folder"),
        ("encode scan.npy -o .", 1, "--output-dir"),
        ("encode gone.npy", 1, "gone.npy: no such file"),
        ("encode junk.mp4", 1, "junk.mp4: "),
        ("encode junk.raw --dims 4,4,4 --dtype uint8", 1, "junk.raw: the file has 9 bytes"),
        ("encode good.tzp", 1, "compressed already"),
        ("encode slices/s0.png slices/s1.png", 2, '"slices/*.png"'),
        ("decode scan.npy", 1, "scan.npy: not a .tzp"),
        ("decode slices", 1, "--recursive"),
        ("decode good.tzp --region 1:2", 2, "one range for each"),
        ("decode good.tzp --frames 1:2:3", 2, "--frames"),
        ("decode good.tzp --ranks 2", 2, "--downsample"),
        ("decode good.tzp -o a.xyz", 1, ".xyz files are not written"),
        ("decode good.tzp -o - --crf 20", 2, "--crf"),
        ("stats good.tzp --plot a.png", 2, "original"),
        ("stats good.tzp gone.npy", 1, "the original gone.npy"),
        ("verify slices -r", 1, "nothing to read"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(run, line, status, words):
    Path("good.tzp").write_bytes(tensorzip.compress(volume()))
    for name in ("junk.raw", "junk.mp4"):
        Path(name).write_text("some junk")
    write_slices("slices", volume((2, 8, 8), "u1"))
    before = tree()
    result = run(line, status)
    assert len(result.stderr.splitlines()) == 1
    assert words in result.stderr
    assert tree() == before


def test_running_out_of_memory_is_one_line(run, monkeypatch):
    def exhaust(*arguments):
        raise MemoryError

    monkeypatch.setattr("tensorzip.encoder.job.encode", exhaust)
    assert "scan.npy: out of memory" in run("encode scan.npy", 1).stderr


def test_damage_is_reported_and_salvaged(run):
    np.save("a.npy", volume((24, 40, 40)))
    run("encode a.npy --ranks 8 --tile 8,0,0")
    intact = tensorzip.decompress("a.tzp")
    flip("a.tzp", 0.5)
    assert "region 8:16,0:40,0:40 is lost" in run("verify a.tzp", 1).stderr
    assert "damaged" in run("stats a.tzp", 1).stderr
    assert "--salvage" in run("decode a.tzp", 1).stderr
    assert not os.path.exists("a.decoded.npy")
    os.truncate("a.tzp", os.path.getsize("a.tzp") - 9)
    message = run("decode a.tzp --salvage", 1).stderr
    assert "cut short" in message
    assert "region 8:16" in message
    kept = np.r_[0:8, 16:24]
    np.testing.assert_array_equal(np.load("a.decoded.npy")[kept], intact[kept])
