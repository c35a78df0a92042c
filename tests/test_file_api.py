"""`encode` and `decode` from Python make the commands' files, and keep the commands' promises."""

import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from file_server import served

import tensorzip
from tensorzip.cli import main
from tensorzip.encoder import job
from tensorzip.formats import rehearsal

CUBE = np.random.default_rng(0).normal(size=(20, 24, 28)).cumsum(0).astype("f4")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/inner").mkdir(parents=True)
    np.save("data/a.npy", CUBE)
    np.savez("data/inner/b.npz", temp=CUBE, wind=CUBE * 2)
    Path("data/notes.txt").write_text("words")


def command(line):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 0, result.output


def files_in(root):
    paths = filter(Path.is_file, Path(root).rglob("*"))
    return {path.relative_to(root): (path.read_bytes(), path.stat().st_mtime) for path in paths}


def test_a_tree_is_that_of_the_commands_with_no_word_and_no_handler(capfd, monkeypatch):
    command("encode data -r --output-dir theirs --max-error 0.5 --max-error te*=0.01 --exact wind")
    command("decode theirs -r --output-dir theirs.back")
    monkeypatch.setattr(signal, "signal", None)
    options = {"recursive": True, "max_error": {"": 0.5, "te*": 0.01}, "exact": "wind"}
    assert tensorzip.encode(Path("data"), output_dir="ours", **options) == Path("ours")
    assert tensorzip.decode("ours", recursive=True, output_dir="ours.back") == Path("ours.back")
    tensorzip.encode("data", output_dir="theirs", skip_existing=True, **options)
    assert files_in("ours") == files_in("theirs") and len(files_in("ours")) == 3
    assert files_in("ours.back") == files_in("theirs.back")
    assert capfd.readouterr() == ("", "")


def test_one_file_has_the_default_names_and_nothing_is_replaced_unasked():
    packed = tensorzip.encode("data/a.npy", lossless=True)
    assert (packed, tensorzip.decode(packed)) == (Path("data/a.tzp"), Path("data/a.decoded.npy"))
    for again in (lambda: tensorzip.encode("data/a.npy"), lambda: tensorzip.decode(packed)):
        with pytest.raises(tensorzip.OutputError, match="exists"):
            again()
    with pytest.raises(tensorzip.OutputError, match="is an input"):
        tensorzip.encode("data/a.npy", "data/a.npy", force=True)
    part = tensorzip.decode(packed, force=True, region=np.s_[2:5, :, 7])
    assert np.array_equal(np.load(part), CUBE[2:5, :, 7:8])
    part = tensorzip.decode(packed, force=True, region="3:5,:,7")
    assert np.array_equal(np.load(part), CUBE[3:5, :, 7:8])


def test_a_raw_file_and_a_note():
    CUBE.astype(">f4").tofile("a.raw")
    with pytest.warns(tensorzip.TensorzipWarning, match="a.raw: .*rank") as caught:
        packed = tensorzip.encode("a.raw", shape=CUBE.shape, dtype=np.dtype(">f4"), ranks=50)
    assert caught[0].filename == __file__
    assert abs(tensorzip.decompress(packed) - CUBE).max() < 0.5


def test_a_url_with_its_options():
    with served(tensorzip.compress(CUBE, lossless=True)) as server:
        server.token = "word"
        path = tensorzip.decode(server.url, storage_options={"headers": {"Authorization": "word"}})
    assert np.array_equal(np.load(path), CUBE)


@pytest.mark.parametrize(
    ("fault", "error"),
    [("change", tensorzip.InputError), ("rehearsal", tensorzip.InputError), ("^C", BaseException)],
)
def test_an_encode_that_is_not_sound_leaves_nothing(fault, error, monkeypatch):
    before, original = sorted(os.listdir("data")), job.encode

    def encode(*arguments):
        encoded = original(*arguments)
        if fault == "^C":
            raise KeyboardInterrupt
        if fault == "change":
            np.save("data/a.npy", CUBE + 1)
        return encoded

    def rehearse(*_):
        raise tensorzip.DamagedError("a writer's fault")

    monkeypatch.setattr(job, "encode", encode)
    if fault == "rehearsal":
        monkeypatch.setattr(rehearsal, "rehearse", rehearse)
    with pytest.raises(error, match={"change": "changed", "rehearsal": "would not"}.get(fault)):
        tensorzip.encode("data/a.npy")
    assert sorted(os.listdir("data")) == before


def test_a_tree_goes_on_past_a_failure():
    Path("data/0.npy").write_bytes(Path("data/a.npy").read_bytes()[:-99])
    with pytest.raises(tensorzip.BatchError, match=r"1 failed: data/0\.npy") as caught:
        tensorzip.encode("data", recursive=True, output_dir="packed")
    errors = pickle.loads(pickle.dumps(caught.value)).errors
    assert isinstance(errors["data/0.npy"], tensorzip.InputError) and len(files_in("packed")) == 3


def test_a_salvage_writes_and_then_raises():
    packed = tensorzip.encode("data/a.npy", lossless=True)
    packed.write_bytes(packed.read_bytes()[:-9])
    with pytest.raises(tensorzip.DamagedError, match=r"what is left is in left\.npy"):
        tensorzip.decode(packed, "left.npy", salvage=True)
    assert np.array_equal(np.load("left.npy"), CUBE)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tensorzip.encode(CUBE),
        lambda: tensorzip.encode("data/a.npy", quality=3),
        lambda: tensorzip.encode("data/a.npy", endian="middle"),
        lambda: tensorzip.encode("data/a.npy", dims=(2, 2), shape=(2, 2)),
        lambda: tensorzip.encode("data", recursive=True, exact="nothing"),
        lambda: tensorzip.decode("data/a.tzp", crf=99),
        lambda: tensorzip.decode("data/a.tzp", window=(3, 1)),
    ],
)
def test_wrong_options(call):
    with pytest.raises(tensorzip.ArgumentError):
        call()
