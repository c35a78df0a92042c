"""Files that hold several variables."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from cli.files import volume

import tensorzip

LARGE, SMALL = volume((12, 20, 28)), volume((8, 10, 16), seed=1)


@pytest.fixture
def archive(run):
    with h5py.File("model.h5", "w") as file:
        file["air/wind"], file["ocean/temp"] = LARGE, SMALL
    run("encode model.h5 --lossless")
    return "model.tzp"


@pytest.mark.parametrize(
    ("flags", "options", "expected"),
    [
        ("--region 2:6,:,4:9", {"region": np.s_[2:6, :, 4:9]}, SMALL[2:6, :, 4:9]),
        ("--downsample 2", {"downsample": 2}, SMALL.reshape(4, 2, 5, 2, 8, 2).mean((1, 3, 5))),
    ],
)
def test_a_region_cuts_the_variable_that_is_named(run, archive, flags, options, expected):
    run(f"decode {archive} --variable ocean/temp {flags} -o part.npy")
    np.testing.assert_allclose(np.load("part.npy"), expected, rtol=1e-6)
    found = tensorzip.decompress(archive, variable="ocean/temp", **options)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_variable_is_found_without_its_group(run, archive):
    run(f"decode {archive} --variable temp -o temp.npy")
    np.testing.assert_array_equal(np.load("temp.npy"), SMALL)
    np.testing.assert_array_equal(tensorzip.open(archive, variable="temp")[...], SMALL)
    assert "air/wind, ocean/temp" in run(f"decode {archive} --variable salt", status=2).stderr


def largest_errors(path, originals, relative=False):
    decoded = {name: tensorzip.decompress(path, variable=name) for name in originals}
    return {
        name: np.max(np.abs(decoded[name] - array) / (np.abs(array) if relative else 1))
        for name, array in originals.items()
    }


def test_each_variable_takes_the_target_of_its_name_or_pattern(run):
    names = ["temp", "q", "qi", "ql", "weights", "wind"]
    arrays = {name: volume(seed=seed) for seed, name in enumerate(names)}
    np.savez("run.npz", **arrays)
    rules = "--max-error temp=0.01 --max-rel-error 'q*=0.001' --max-error qi=9 --exact weights"
    run(f"encode run.npz {rules} --max-error 3")
    absolute, relative = (largest_errors("run.tzp", arrays, each) for each in (False, True))
    assert (
        0.005 < absolute["temp"] <= 0.01 and 4 < absolute["qi"] <= 9 and 2 < absolute["wind"] <= 3
    )
    assert 0.0005 < relative["q"] <= 0.001 and 0.0005 < relative["ql"] <= 0.001
    assert absolute["weights"] == 0
    assert "skipped" in run(f"encode run.npz {rules} --max-error 3 --skip-existing").stderr


def test_named_targets_go_with_a_size_for_the_rest(run):
    arrays = {"a": volume(), "b": volume(seed=1)}
    np.savez("run.npz", **arrays)
    run("encode run.npz --size 5kB --max-error a=2")
    assert 4800 <= os.path.getsize("run.tzp") <= 5000
    assert largest_errors("run.tzp", arrays)["a"] <= 2


def test_in_a_tree_patterns_match_file_names_too(run):
    os.mkdir("study")
    for name in ("t1", "weights_1"):
        np.save(f"study/{name}.npy", LARGE)
    run("encode study -r --output-dir packed --exact 'weights*'")
    found = {path.name[0]: tensorzip.stats(path)["max_error"] for path in Path("packed").iterdir()}
    assert found["w"] == 0 < found["t"]
    assert "'x*' matches no" in run("encode study -r --output-dir again --exact 'x*'", 2).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--exact tmep", "--exact tmep matches no variable"),
        ("--psnr temp=40 --rmse temp=1", "for ocean/temp, --psnr and --rmse"),
        ("--max-error temp=x", "NAME=NUMBER"),
        ("--max-rel-error 0.1 --max-error 1", "takes no --max-error"),
    ],
)
def test_targets_that_fit_no_variable_are_refused(run, archive, flags, cause):
    assert cause in run(f"encode model.h5 -o other.tzp {flags}", 2).stderr
    assert not os.path.exists("other.tzp")


def test_a_target_that_spells_out_a_name_overrides_what_the_variable_looks_like(run):
    arrays = {"data": volume(), "mask": volume(seed=1), "bands": (volume() // 40).astype("f4") * 9}
    np.savez("run.npz", **arrays)
    run("encode run.npz --max-error '*=6'")
    errors = largest_errors("run.tzp", arrays)
    assert errors["mask"] == errors["bands"] == 0 < errors["data"]
    run("encode run.npz -f --max-error mask=6 --rmse bands=6")
    assert all(largest_errors("run.tzp", arrays).values())
