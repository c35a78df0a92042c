"""What encode, decode and stats say about a file does not flatter it."""

import csv
import json
import os
import re
from pathlib import Path

import netCDF4
import numpy as np
import pytest

import tensorzip
from tensorzip.cli import terminal

VERSION_1 = Path(__file__).parent / "dim_channel_v1.tzp"
"""The first release made it of `channels()`, with no target. RandomState never changes."""


def channels():
    return np.random.RandomState(0).poisson([60000, 20], (4, 24, 32, 2)).astype("u2")


def stats(run, line):
    return json.loads(run(f"stats {line} --json").stdout)


def test_the_default_is_not_summed_up_by_a_psnr(run):
    data = np.random.default_rng(0).poisson(200, (16, 32, 32)).astype("u2")
    data[3, 4, 5] = 60000
    np.save("a.npy", data)
    for flags in "", "--noise 0.3":
        line = run(f"encode a.npy -f {flags}").stderr
        assert re.search(r"error 0\.[23]\d* × noise", line) and "PSNR" not in line
    assert re.search(r"PSNR \S+ dB, error [34]\S* × noise", run("encode a.npy -f --psnr 60").stderr)


def test_the_summary_says_when_the_file_grew(run):
    frame = np.random.default_rng(0).normal(size=64).astype("f4")
    np.savez_compressed("a.npz", np.tile(frame, 500).reshape(-1, 25, 20))
    line = run("encode a.npz --ranks 64,25,20 --quantizer fixed").stderr
    sizes = [terminal.size_text(os.path.getsize(name)) for name in ("a.npz", "a.tzp")]
    assert f"the file grew, from {sizes[0]} to {sizes[1]}" in line
    assert "so the file grew" in run("stats a.tzp").stdout
    line = run("encode scan.npy").stderr
    ratio = float(re.search(r"([\d.]+):1 against the source file", line)[1])
    assert ratio == pytest.approx(os.path.getsize("scan.npy") / os.path.getsize("scan.tzp"), 0.01)
    assert "grew" not in line


def test_many_variables_and_choices_make_a_short_line(run):
    random = np.random.default_rng(0)
    kinds = [
        lambda: random.normal(size=(30, 40)),
        lambda: np.ones((30, 40)).cumsum(0) // 10,
        lambda: random.integers(2, size=(30, 40)).astype("f4"),
    ]
    np.savez("a.npz", **{f"v{n}": kinds[n % 3]() for n in range(30)})
    line = run("encode a.npz").stderr.splitlines()[-1]
    assert "(30 variables, 20 exact)" in line and len(line) < 130
    assert line.endswith("; chose an error of a quarter of the noise")
    line = run("encode a.npz -f --psnr 30").stderr.splitlines()[-1]
    assert "the worst of 30 variables" in line and "lossless" not in line


def test_stats_of_a_carried_file_compare_its_bytes(run):
    Path("tree").mkdir()
    Path("tree/notes.txt").write_text("scanned twice\n" * 99)
    np.save("tree/names.npy", ["a", "b"])
    Path("tree/link").symlink_to("notes.txt")
    run("encode tree -r --output-dir packed")
    shown = run("stats packed -r").stdout + run("stats packed/notes.txt.tzp").stdout
    assert "carried exactly" in shown and not re.search(r"undefined|\s0:1", shown)
    assert stats(run, "packed/notes.txt.tzp")["ratio"] is None
    for name in "notes.txt", "names.npy", "link":
        assert "same as the original" in run(f"stats packed/{name}.tzp tree/{name}").stdout
    piped = run("stats packed/notes.txt.tzp -", input=Path("tree/notes.txt").read_bytes())
    assert "same as the original" in piped.stdout
    assert "other content" in run("stats packed/notes.txt.tzp scan.npy", 1).stderr
    assert "no samples" in run("stats packed/link.tzp tree/link --plot a.png", 1).stderr
    assert "gone.txt" in run("stats packed/notes.txt.tzp gone.txt", 1).stderr


@pytest.mark.parametrize("made", ["", "--rmse 40", "--ranks 2", "version 1"])
def test_each_channel_is_measured_afresh(run, made):
    data = channels()
    np.save("a.npy", data)
    if made == "version 1":
        Path("a.tzp").write_bytes(VERSION_1.read_bytes())
        assert stats(run, "a.tzp")["bias"] is None
    else:
        run(f"encode a.npy {made}")
    errors = tensorzip.decompress("a.tzp") - data.astype(float)
    values = stats(run, "a.tzp a.npy")
    assert values["bias"] == pytest.approx(errors.mean())
    for index, (row, mean) in enumerate(zip(values["channels"], (60000, 20), strict=True)):
        own = errors[..., index]
        assert row["channel"] == f"axis3 {index}" and row["max_error"] == np.abs(own).max()
        assert (row["rmse"], row["bias"]) == pytest.approx((np.sqrt(np.mean(own**2)), own.mean()))
        assert row["noise"] == pytest.approx(np.sqrt(mean), rel=0.12)
        assert row["error_over_noise"] == pytest.approx(row["rmse"] / row["noise"])
    assert values["error_over_noise"] == max(row["error_over_noise"] for row in values["channels"])
    assert (values["error_over_noise"] > 0.8) == bool(made)
    piped = run("stats a.tzp --original - --json", input=Path("a.npy").read_bytes())
    assert json.loads(piped.stdout)["channels"] == values["channels"]


def test_the_worst_variable_is_the_worst_against_its_noise(run):
    random, shape = np.random.default_rng(0), (8, 30, 40)
    with netCDF4.Dataset("a.nc", "w") as file:
        axes = [file.createDimension(name, n) for name, n in zip("abc", shape, strict=True)]
        for name, units, scale in ("rough", "K", 1), ("spiked", "m s-1", -0.01):
            variable = file.createVariable(name, "i2", axes)
            variable.units, variable.scale_factor = units, scale
            variable[:] = random.normal(0, 100, shape) * scale
        file["spiked"][1, 2, 3] = 300
    run("encode a.nc --rmse rough=30 --rmse spiked=0.7")
    values = stats(run, "a.tzp")
    rough, spiked = values["variables"]
    assert values["variable"] == "spiked" and spiked["psnr"] > rough["psnr"]
    assert (spiked["noise"], spiked["error_over_noise"]) == pytest.approx((1, 0.75), rel=0.2)
    run("decode a.tzp -o b.nc")
    with netCDF4.Dataset("a.nc") as a, netCDF4.Dataset("b.nc") as b:
        assert spiked["bias"] == pytest.approx((b["spiked"][:] - a["spiked"][:]).mean(), rel=1e-3)
    rows = [re.split(r"  +", line) for line in run("stats a.tzp").stdout.splitlines()[-3:]]
    assert [(row[0], row[3]) for row in rows[1:]] == [("rough", "K"), ("spiked", "m s-1")]
    assert float(rows[2][rows[0].index("error/noise")]) == round(spiked["error_over_noise"], 3)
    (row,) = csv.DictReader(run("stats a.tzp --csv").stdout.splitlines())
    assert row["units"] == "m s-1"
    assert float(row["error_over_noise"]) == values["error_over_noise"]
    titles, first, _ = run("stats a.tzp a.tzp").stdout.splitlines()
    assert titles.endswith("error/noise") and first.endswith(f"{spiked['error_over_noise']:.3g}")


@pytest.mark.parametrize("name", ["a.npy", "a.nhdr", "a.zarr"])
def test_decode_says_how_large_its_output_is(run, name):
    run("encode scan.npy")
    Path("out").mkdir()
    line = run(f"decode scan.tzp -o out/{name}").stderr.splitlines()[-1]
    size = sum(path.stat().st_size for path in Path("out").rglob("*") if path.is_file())
    assert line.endswith(f"{name}, {terminal.size_text(size)}")
