"""Where outputs go, what they may replace, and batches."""

import json
import os
import stat
from pathlib import Path

import nrrd
import numpy as np
import pytest
import zarr
from cli.files import flip, tree, volume, write_slices


def test_nothing_is_replaced_without_force(run):
    Path("scan.tzp").write_text("old")
    assert "--force" in run("encode scan.npy", 1).stderr
    assert Path("scan.tzp").read_text() == "old"
    run("encode scan.npy --force")
    run("verify scan.tzp")
    assert set(tree()) == {"scan.npy", "scan.tzp"}
    assert os.stat("scan.tzp").st_mode == os.stat("scan.npy").st_mode


@pytest.mark.parametrize(
    "line",
    [
        "encode scan.npy -o scan.npy",
        "encode scan.npy -o soft.tzp",
        "encode scan.npy -o hard.tzp",
        "encode soft.npy -o scan.npy",
        "encode slices -o slices",
        "encode slices -o slices/s1.png",
        "encode 'slices/*.png' -o slices",
        "encode head.nhdr -o head.raw",
        "decode slices/in.tzp -o slices/in.tzp",
        "decode slices/in.tzp -o slices",
        "stats slices/in.tzp slices --plot slices/s0.png",
    ],
)
def test_an_input_is_never_replaced(run, line):
    os.symlink("scan.npy", "soft.tzp")
    os.symlink("scan.npy", "soft.npy")
    os.link("scan.npy", "hard.tzp")
    write_slices("slices", volume(dtype="u1"))
    nrrd.write("head.nhdr", volume(), {"encoding": "raw"})
    run("encode slices -o slices/in.tzp")
    before = tree()
    assert "an input" in run(f"{line} --force", 1).stderr
    assert tree() == before


def test_a_headers_data_file_is_an_output_too(run):
    run("encode scan.npy")
    Path("out.raw").write_text("mine")
    before = tree()
    assert "out.raw exists" in run("decode scan.tzp -o out.nhdr", 1).stderr
    assert tree() == before


def test_force_replaces_a_folder_only_if_it_is_an_earlier_output(run):
    write_slices("slices", volume(dtype="u1"))
    zarr.create_array("a.zarr", data=volume(), chunks=(4, 20, 28))
    run("encode slices a.zarr")
    run("decode slices.tzp a.tzp")
    run("decode slices.tzp a.tzp", 1)
    run("decode slices.tzp --force")
    run("decode a.tzp --force --frames 0:4")
    assert zarr.open_array("a.decoded.zarr").shape == (4, 20, 28)
    for name in ("slices.decoded/photo.png", "a.decoded.zarr/notes.txt"):
        Path(name).write_text("mine")
    before = tree()
    assert run("decode slices.tzp a.tzp --force", 1).stderr.count("would delete") == 2
    assert "is a folder" in run("encode scan.npy -o slices --force", 1).stderr
    assert tree() == before


def test_outputs_lie_beside_inputs_and_are_named_after_them(run, monkeypatch):
    write_slices("deep/run_1.5", volume(dtype="u1"))
    run("encode 'deep/run_1.5/*.png'")
    os.rename("deep/run_1.5.tzp", "-new.TZP")
    run("decode -- -new.TZP")
    assert os.path.exists("-new.decoded/s0.png")
    monkeypatch.chdir("deep/run_1.5")
    run("encode .")
    assert os.path.exists("../run_1.5.tzp")


def test_collisions_are_refused_before_any_work(run):
    np.save("first.npy", volume())
    np.savez("scan.npz", volume())
    before = tree()
    assert "both write scan.tzp" in run("encode first.npy scan.npy scan.npz -f", 2).stderr
    assert "--output-dir" in run("encode first.npy scan.npy -o a.tzp", 2).stderr
    assert tree() == before


def test_a_batch_goes_on_past_failures_and_gives_the_same_bytes(run):
    names = [f"v{n}" for n in range(6)]
    for seed, name in enumerate(names):
        np.save(name, volume(seed=seed))
    Path("v2.npy").write_text("junk")
    inputs = " ".join(f"{name}.npy" for name in names)
    result = run(f"encode {inputs} gone.npy --threads 3", 1)
    assert result.stderr.endswith("2 of 7 failed:\n  v2.npy\n  gone.npy\n")
    run(f"encode {inputs} --threads 1 --output-dir one", 1)
    assert len(os.listdir("one")) == 5
    for name in os.listdir("one"):
        assert Path("one", name).read_bytes() == Path(name).read_bytes()
    assert "1 of 3 failed" in run("decode v0.tzp v2.npy v1.tzp --threads 2", 1).stderr
    assert os.path.exists("v1.decoded.npy")


def test_skip_existing_skips_only_the_same_intact_encode(run):
    volume().tofile("a.raw")
    line = "encode a.raw --dims 28,20,12 --dtype float32 --psnr 50 --skip-existing"
    run(line)
    assert json.loads(run(f"{line} --json").stdout)["skipped"]
    assert "made with --psnr 50" in run(line.replace("50", "51"), 1).stderr
    assert "made with" in run(line.replace("28,20", "20,28"), 1).stderr
    assert "another name" in run("encode scan.npy -o a.tzp --skip-existing", 1).stderr
    flip("a.tzp", 0.5)
    assert "damaged" in run(line, 1).stderr
    assert "skipped" not in run(f"{line} --force").stderr
    run("verify a.tzp")


def test_a_named_pipe_is_written_to_and_not_replaced(run):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    run("encode scan.npy --size 2kB -o pipe --force")
    assert os.read(reader, 4) == b"\x89TZP"
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)
    os.close(reader)
