"""Ctrl-C, SIGKILL, closed streams and a lost scheduler."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import distributed
import numpy as np
import pytest
import zarr
from cli.files import COMMAND, tree, volume

from tensorzip.parallel.cluster import ClusterWorkers

SPOOLING = """
import sys, numpy as np
from tensorzip.core.dataset import Variable
from tensorzip.storage import pipes, spool

spool.MEMORY_BYTES = 10
held = spool.Spool(Variable((4, 5), np.dtype("u1")))
held.put((slice(0, 4), slice(0, 5)), (np.ones((4, 5), "u1"),))
with pipes.copied_to_file(sys.stdin.buffer):
    pass
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def decoding_many_chunks(run, prepare):
    array = np.random.default_rng(0).random((16, 64, 64))
    zarr.create_array("a.zarr", data=array, chunks=(8, 4, 4))
    run("encode a.zarr --psnr 40 -o a.tzp")
    before, words = tree(), [COMMAND, "decode", "a.tzp", "-o", "b.zarr"]
    with subprocess.Popen(words, stderr=PIPE, preexec_fn=prepare) as process:
        yield process
    assert tree() == before and not list(Path().glob(".tensorzip-*"))


def test_ctrl_c_again_and_again_during_a_zarr_decode(run):
    with decoding_many_chunks(run, lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_for(lambda: list(Path().glob(".tensorzip-*/b.zarr/c")))
        while process.poll() is None:
            process.send_signal(signal.SIGINT)
            time.sleep(0.01)
        assert (process.returncode, process.stderr.read()) == (130, b"")


def test_a_zarr_decode_that_fails_among_its_chunks(run):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))

    with decoding_many_chunks(run, limit) as process:
        assert len(process.stderr.readlines()) == 1 and process.wait() == 1


def test_sigkill_leaves_no_spool_and_no_copy_of_a_pipe(tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen([sys.executable, "-c", SPOOLING], stdin=PIPE, env=environment) as process:
        wait_for(lambda: list(folder.glob("*/input")))
        process.kill()
    wait_for(lambda: not list(folder.iterdir()))


@pytest.mark.parametrize("closing", ["2>&-", "<&- >&- 2>&-"])
def test_closed_streams_are_no_failure(run, closing):
    subprocess.run(["sh", "-c", f'"$0" encode scan.npy -o a.tzp {closing}', COMMAND], check=True)
    run("verify a.tzp")


def test_output_to_a_closed_stream_is_a_failure():
    words = ["sh", "-c", '"$0" encode scan.npy -o - >&-', COMMAND]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode and "standard output" in result.stderr


@pytest.mark.parametrize("step", ["lazy_boxes", "feed"])
def test_a_lost_scheduler_gives_one_line(run, monkeypatch, step):
    np.save("a.npy", volume())
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        proceed, address = getattr(ClusterWorkers, step), cluster.scheduler_address

        def lose_scheduler(workers, *arguments):
            cluster.close()
            wait_for(lambda: workers.scheduler.client.status != "running")
            return proceed(workers, *arguments)

        monkeypatch.setattr(ClusterWorkers, step, lose_scheduler)
        lines = run(f"encode a.npy --psnr 50 --scheduler {address}", 1).stderr.splitlines()
    assert len(lines) == 1 and "scheduler has gone" in lines[0]
    assert not Path("a.tzp").exists()
