import json
import subprocess
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from click.testing import CliRunner
from encoder.clips import codings
from PIL import Image
from scipy.ndimage import gaussian_filter

import tensorzip
from tensorzip.analysis import default_cost, needed_ranks
from tensorzip.analysis.sweep import sweep
from tensorzip.api import array_source, open_container
from tensorzip.cli import main
from tensorzip.core.dataset import ArraySource, Description, Variable
from tensorzip.encoder import partitioning
from tensorzip.parallel.workers import Workers

SAMPLES = Path(__file__).parents[2] / "samples"


def swept(data, threads=None):
    return sweep(array_source(data), Workers(threads))[0]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def noisy(shape, deviation):
    smooth = sum(np.sin(index / 6) for index in np.indices(shape, sparse=True)) ** 2
    return smooth + np.random.default_rng(0).normal(0, deviation, shape)


@pytest.mark.parametrize("order", ["C", "F"])
def test_sizes_and_ranks_match_real_encodes(order):
    data = np.asarray(np.load(SAMPLES / "pines.npy"), order=order)
    points = swept(data).points
    for point in points[1::3]:
        assert point.size == pytest.approx(len(tensorzip.compress(data, psnr=point.psnr)), rel=0.1)
    for point in points[0], points[3]:
        reached = tensorzip.stats(tensorzip.compress(data, ranks=point.ranks))["psnr"]
        assert -0.1 < reached - point.psnr < 1


@pytest.mark.parametrize("shape", [(150, 200), (30, 40, 50), (2, 12, 20, 24)])
def test_the_noise_floor_is_the_noise_that_was_added(shape):
    data = noisy(shape, 1)
    data[..., :4] = -9999
    result = swept(data)
    assert result.noise_rmse == pytest.approx(1, rel=0.1)
    assert result.noise_rmse == pytest.approx(tensorzip.stats(tensorzip.compress(data))["noise"])
    assert result.noise_psnr == pytest.approx(20 * np.log10(np.ptp(data[..., 4:])), abs=1)
    point = result.points[4]
    real = tensorzip.compress(data, psnr=point.psnr, fill_value=-9999)
    assert point.size == pytest.approx(len(real), rel=0.1)


def test_the_default_is_estimated_from_a_sample_of_unlike_bricks(monkeypatch):
    monkeypatch.setattr(partitioning, "BRICK_SAMPLES", 1 << 14)
    data = noisy((32, 128, 256), 0.1).astype("f4")
    data[:, :, :90], data[:, 100:] = 0, 3 * data[:, 100:]
    coded, choose = [], default_cost.spread_sample
    monkeypatch.setattr(
        default_cost, "spread_sample", lambda *given: coded.append(choose(*given)) or coded[0]
    )
    default, real = swept(data).default, tensorzip.stats(tensorzip.compress(data))
    assert len(coded[0][0]) <= 16
    assert default.size == pytest.approx(real["bytes"], rel=0.1)
    assert default.rmse == pytest.approx(real["rmse"], rel=0.1)


def test_the_default_for_labels_is_lossless(tmp_path):
    labels = (noisy((20, 40, 40), 0) > 2).astype("u1") * 200
    np.save(tmp_path / "a.npy", labels)
    result = run("sweep", tmp_path / "a.npy", "--plot", tmp_path / "a.svg")
    assert result.stdout.splitlines()[-3].split()[:2] == ["default", "lossless"]
    assert "default: lossless" in (tmp_path / "a.svg").read_text()
    assert swept(labels).default.size == pytest.approx(len(tensorzip.compress(labels)), rel=0.1)


def test_ranks_beyond_reach_are_left_out(monkeypatch):
    monkeypatch.setattr(needed_ranks, "CORE_BYTES", 8000)
    data = noisy((30, 40, 50), 0.02)
    points = swept(data).points
    assert tensorzip.stats(tensorzip.compress(data, ranks=points[0].ranks))["psnr"] > points[0].psnr
    assert max(points[0].ranks) <= 5 and points[-1].ranks is None


def test_subsampled_colour_with_a_core_that_is_cut_short(monkeypatch):
    variable = Variable(
        (10, 41, 51), np.dtype("u1"), colour="YUV", subsampling=(2, 2), bits=8, video=True
    )
    planes = tuple((60 + 20 * noisy(shape, 0.1)).astype("u1") for shape in variable.plane_shapes)
    source = ArraySource(Description("array", (variable,)), planes)
    complete = sweep(source, Workers())[0].points[1]
    monkeypatch.setattr(needed_ranks, "CORE_BYTES", 40_000)
    assert sweep(source, Workers())[0].points[1] == complete


def test_any_number_of_threads_gives_the_same():
    data = noisy((40, 70, 100), 0.02)
    assert swept(data, 1) == swept(data, 2)


@pytest.mark.parametrize(
    "data", [np.eye(2), np.eye(9, dtype="u1"), np.eye(9, dtype="i2"), 1e200 * noisy((1, 9, 9), 1)]
)
def test_tiny_and_odd_arrays(data):
    sizes = [point.size for point in swept(data).points]
    assert sizes == sorted(sizes) and 0 < sizes[0] < 2000


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((5, 5)), "constant"),
        (np.full((5, 5), np.nan), "constant"),
        (np.eye(5, dtype=bool), "nothing to approximate"),
    ],
)
def test_data_without_a_curve(data, message):
    with pytest.raises(tensorzip.InputError, match=message):
        swept(data)


def test_the_command_on_a_video(tmp_path):
    clip, plot = tmp_path / "short.mkv", tmp_path / "curve.png"
    options = [
        "-v",
        "error",
        "-frames:v",
        "20",
        "-vf",
        "scale=192:108",
        "-c:v",
        "ffv1",
        "-c:a",
        "copy",
    ]
    cut = "-i", SAMPLES / "bunny.mp4", *options, clip
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), *cut], check=True)
    values = json.loads(run("sweep", clip, "--json", "--plot", plot).stdout)
    assert values["axes"] == ["width", "height", "frames", "colour"]
    assert Image.open(plot).width > 1000
    point = values["points"][1]

    def real(*target):
        return json.loads(run("encode", clip, *target, "-fo", tmp_path / "a.tzp", "--json").stdout)

    plain = real()
    assert plain["track_bytes"] and codings((tmp_path / "a.tzp").read_bytes())[0].levels
    assert values["default"]["bytes"] == pytest.approx(plain["bytes"] - plain["track_bytes"], 0.1)
    sized = real("--psnr", point["psnr"])
    assert point["bytes"] == pytest.approx(sized["bytes"] - sized["track_bytes"], rel=0.1)
    assert -0.1 < real("--ranks", ",".join(map(str, point["ranks"])))["psnr"] - point["psnr"] < 1
    assert "exists" in run("sweep", clip, "--plot", plot).stderr


def test_the_command_asks_for_one_variable(tmp_path):
    path = tmp_path / "two.npz"
    np.savez(path, a=noisy((20, 30, 30), 0.02), b=noisy((20, 30, 30), 0.1))
    refused = run("sweep", path)
    assert refused.exit_code == 2 and "--variable with any of a, b" in refused.stderr
    lines = run("sweep", path, "--variable", "b").stdout.splitlines()
    assert lines[1].split()[:4] == ["--psnr", "RMSE", "size", "ratio"]
    assert sum(line.split()[0] == "default" for line in lines) == 1
    assert lines[-1].startswith("The noise floor") and "is no target" in lines[-1]
    both = run("sweep", path, "--variable", "a", "--variable", "b", "--json").stdout.splitlines()
    assert [json.loads(line)["variable"] for line in both] == ["a", "b"]


@pytest.fixture(scope="module")
def pan():
    generator = np.random.default_rng(0)
    scene = 300 * gaussian_filter(generator.normal(size=(130, 220)), 1.5) + 128
    frames = np.array([scene[n : n + 96, 2 * n : 2 * n + 160] for n in range(24)])
    return (frames + generator.normal(0, 2, frames.shape)).astype("f4")


def test_sizes_follow_the_motion_of_an_array(pan):
    result = swept(pan)
    assert result.default.size == pytest.approx(len(tensorzip.compress(pan)), rel=0.05)
    # The first row is a file of 2 kB, whose size hangs on a few motion vectors.
    for point in result.points[1:4]:
        real = tensorzip.compress(pan, psnr=point.psnr)
        assert point.size == pytest.approx(len(real), rel=0.15)


def test_a_moving_array_measures_as_it_was_encoded(pan, tmp_path):
    np.save(tmp_path / "a.npy", pan)
    encoded = json.loads(run("encode", tmp_path / "a.npy", "--json").stdout)
    assert open_container(tmp_path / "a.tzp").header.partitions[0].may_move
    measured = json.loads(run("stats", tmp_path / "a.tzp", tmp_path / "a.npy", "--json").stdout)
    for field in ("psnr", "noise", "error_over_noise"):
        assert measured[field] == pytest.approx(encoded[field], rel=1e-4)
