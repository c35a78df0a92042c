"""Standard input and output, terminals, signals and start-up."""

import errno
import io
import json
import os
import pty
import resource
import signal
import subprocess
import sys
import termios
import threading
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
import xarray
from cli.files import COMMAND, tree, volume, y4m

from tensorzip.encoder.partitioning import VIDEO_DEPTH


def clip(frames):
    return y4m(volume((frames, 32, 32), "u1"))


@pytest.mark.parametrize("frames", [1, VIDEO_DEPTH, 2 * VIDEO_DEPTH + 5])
def test_y4m_through_pipes(run, frames):
    packed = run("encode - --lossless", input=clip(frames)).stdout_bytes
    assert run("decode - -o -", input=packed).stdout_bytes == clip(frames)
    run("decode - -o a.y4m", input=packed)
    assert Path("a.y4m").read_bytes() == clip(frames)
    run("verify -", input=packed)
    assert json.loads(run("stats - --json", input=packed).stdout)["shape"] == [32, 32, frames]
    assert "cut short" in run("decode -", 1, input=packed[:-30]).stderr


@pytest.mark.parametrize("target", ["--ranks 4", "--ratio 20"])
def test_targets_that_need_the_whole_pipe(run, target):
    frames = VIDEO_DEPTH + 5
    packed = run(f"encode - {target}", input=clip(frames)).stdout_bytes
    assert len(packed) <= frames * 32 * 32 / 20
    assert len(run("decode -", input=packed).stdout_bytes) == len(clip(frames))


def test_arrays_through_pipes(run):
    packed = run("encode - --lossless", input=Path("scan.npy").read_bytes()).stdout_bytes
    decoded = run("decode - --frames 2:4", input=packed).stdout_bytes
    np.testing.assert_array_equal(np.load(io.BytesIO(decoded)), volume()[2:4])
    raw = volume().tobytes()
    packed = run("encode - --lossless --shape 12,20,28 --dtype float32", input=raw).stdout_bytes
    assert run("decode -", input=packed).stdout_bytes == raw


def test_frames_come_out_before_the_input_ends_and_a_closed_pipe_is_quiet():
    with (
        subprocess.Popen([COMMAND, "encode", "-q", "-"], stdin=PIPE, stdout=PIPE) as encoder,
        subprocess.Popen(
            [COMMAND, "decode", "-"], stdin=encoder.stdout, stdout=PIPE, stderr=PIPE
        ) as decoder,
    ):
        watchdog = threading.Timer(30, encoder.kill)
        watchdog.start()
        encoder.stdin.write(clip(VIDEO_DEPTH + 5))
        encoder.stdin.flush()
        assert decoder.stdout.read(9) == b"YUV4MPEG2"
        assert encoder.poll() is None
        watchdog.cancel()
        decoder.stdout.close()
        encoder.stdin.close()
        assert not decoder.stderr.read()
        assert decoder.wait() == 141


@pytest.mark.parametrize(
    ("number", "target"), [(signal.SIGINT, "--ranks=4"), (signal.SIGTERM, "--psnr=40")]
)
def test_a_signal_leaves_nothing_and_keeps_the_older_file(number, target):
    Path("a.tzp").write_text("old")
    before = tree()
    with subprocess.Popen(
        [COMMAND, "encode", "-", "-fo", "a.tzp", target],
        stdin=PIPE,
        stderr=PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(clip(VIDEO_DEPTH + 70))
        process.stdin.flush()
        while not list(Path().glob(".tensorzip-*/a.tzp")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait(20) == 128 + number
        assert not process.stderr.read()
    assert tree() == before


def test_a_full_disk_leaves_nothing_and_keeps_the_older_file(run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("scan.tzp").write_text("old")
    before = tree()
    monkeypatch.setattr(os, "fsync", full)
    assert "(scan.tzp); free some space" in run("encode scan.npy --force", 1).stderr
    assert tree() == before


@pytest.mark.parametrize("name", ["old.nc", "new.nc", "a.h5", "a.zarr", "a.mkv"])
def test_a_library_that_runs_out_of_room_gives_one_line(run, name):
    array = np.random.default_rng(0).integers(0, 127, (20, 60, 60), "u1")
    if name == "old.nc":
        dataset = xarray.Dataset({"t": (("z", "y", "x"), array.astype("f4"))})
        dataset.to_netcdf("scan.nc", format="NETCDF3_CLASSIC")
    else:
        np.save("scan.npy", array)
    run(f"encode scan.{'nc' if name == 'old.nc' else 'npy'}")
    before = tree()
    result = subprocess.run(
        [COMMAND, "decode", "scan.tzp", "-o", name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    assert any(words in result.stderr for words in ("larger files", "disk", "free space"))
    assert tree() == before


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    shown = b""
    with subprocess.Popen([COMMAND, *words], stdout=theirs, stderr=theirs), suppress(OSError):
        os.close(theirs)
        while piece := os.read(ours, 4096):
            shown += piece
    os.close(ours)
    return shown.decode()


def test_a_terminal_gets_a_bar_and_no_binary():
    assert "%|" in on_a_terminal("encode", "scan.npy")
    assert "not written to a terminal" in on_a_terminal("decode", "scan.tzp", "-o", "-")


def test_stats_does_not_load_the_codec(run):
    run("encode scan.npy")
    words = [sys.executable, "-X", "importtime", "-m", "tensorzip", "stats", "scan.tzp"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "PSNR" in result.stdout
    assert not [name for name in ("tensorzip.codec", "scipy", "tqdm") if name in result.stderr]


def test_shell_completion():
    asked = {
        "_TENSORZIP_COMPLETE": "bash_complete",
        "COMP_WORDS": "tensorzip encode --ps",
        "COMP_CWORD": "2",
    }
    result = subprocess.run([COMMAND], env=os.environ | asked, capture_output=True, text=True)
    assert "--psnr" in result.stdout
