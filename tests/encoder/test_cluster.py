import io
import os
import pickle
import socket
import subprocess
import sys
import tracemalloc
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import islice, repeat
from operator import length_hint
from pathlib import Path

import dask.array as da
import distributed
import h5py
import numpy as np
import pytest
import threadpoolctl
import xarray
import zarr
from click.testing import CliRunner
from encoder.clips import codings, panning

import tensorzip
from tensorzip.cli import main
from tensorzip.core.settings import Settings
from tensorzip.encoder import model_fitting
from tensorzip.encoder import partitioning as cutting
from tensorzip.encoder.job import encode
from tensorzip.formats import open_source
from tensorzip.parallel import cluster as cluster_module
from tensorzip.parallel.cluster import cluster_workers
from tensorzip.parallel.scheduler import Scheduler
from tensorzip.parallel.workers import LazyBox, Workers
from tensorzip.storage.file_array import FileArray

SAMPLES = Path(__file__).parents[2] / "samples"


@contextmanager
def worker_process(address, folder, threads=1):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
    command += ["--host", "127.0.0.1", "--nthreads", str(threads), "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", str(folder)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler's address and its two worker processes, which work in another folder."""
    folder = tmp_path_factory.mktemp("workers")
    with ExitStack() as cleanup:
        scheduler = cleanup.enter_context(
            distributed.LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            )
        )
        address, processes = scheduler.scheduler_address, {}
        for _ in range(2):
            process = cleanup.enter_context(worker_process(address, folder))
            processes[process.pid] = process
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes


@pytest.fixture
def address(cluster):
    return cluster[0]


@pytest.fixture
def data(monkeypatch):
    """Eight bricks."""
    monkeypatch.setattr(cutting, "BRICK_SAMPLES", 50_000)
    z, y, x = np.ogrid[:64, :72, :80]
    noise = np.random.default_rng(0).normal(0, 0.02, (64, 72, 80))
    values = (np.sin(z / 7 + y * x / 900) + noise).astype("f4")
    values[3, :9] = np.nan
    return values


def encoded(path, workers, **options):
    stream = io.BytesIO()
    with open_source(path) as source:
        encode(source, stream, Settings.of(**options), workers)
    return stream.getvalue()


@pytest.mark.parametrize(
    "options", [{"psnr": 45}, {"ratio": 20}, {"lossless": True}, {"ranks": 6, "max_error": 0.1}]
)
def test_same_bytes_and_samples_as_a_local_run(address, data, options, tmp_path):
    local = tensorzip.compress(data, **options)
    assert tensorzip.compress(data, scheduler=address, **options) == local
    (tmp_path / "a.tzp").write_bytes(local)
    decoded = tensorzip.decompress(tmp_path / "a.tzp", scheduler=address)
    np.testing.assert_array_equal(decoded, tensorzip.decompress(local))


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_workers_read_files_themselves(address, data, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", data)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=data, chunks=(16, 16, 16))
    local = encoded(name, Workers(), psnr=45)
    monkeypatch.setattr(LazyBox, "load", lambda piece: pytest.fail("the client read a brick"))
    with cluster_workers(address, 1) as workers:
        assert encoded(name, workers, psnr=45) == local


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs /proc")
def test_a_file_that_workers_do_not_see_is_sent(address, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", data)
    path = "/proc/self/cwd/a.npy"  # Another file for each process, as on another machine.
    with cluster_workers(address, 1) as workers:
        assert encoded(path, workers, psnr=45) == encoded(path, Workers(), psnr=45)


@pytest.fixture
def small_slabs(monkeypatch):
    """The data's model is fitted in 13 slabs."""
    monkeypatch.setattr(model_fitting, "HELD_SAMPLES", 100_000)
    monkeypatch.setattr(model_fitting, "SLAB_SAMPLES", 30_000)


@pytest.fixture
def traffic(monkeypatch):
    """The bytes of the tasks that the client sends, and of the results that it fetches."""
    counts, submit, results = Counter(), Scheduler.submit, Scheduler.results

    def counted_submit(scheduler, parcel):
        counts["sent"] += len(parcel.pickled)
        return submit(scheduler, parcel)

    def counted_results(scheduler, futures):
        found = results(scheduler, futures)
        counts["fetched"] += len(pickle.dumps(found))
        return found

    monkeypatch.setattr(Scheduler, "submit", counted_submit)
    monkeypatch.setattr(Scheduler, "results", counted_results)
    return counts


@pytest.mark.parametrize(
    "options",
    [{"max_iter": 1}, {"model": "hosvd"}, {"model": "cp", "max_iter": 1}, {"tile": 40}],
    ids=["hooi", "hosvd", "cp", "tiles"],
)
def test_workers_fit_models_from_their_own_slabs(
    address, data, small_slabs, options, tmp_path, monkeypatch
):
    np.save(path := tmp_path / "a.npy", data)
    local = encoded(path, Workers(1), ranks=6, **options)
    assert encoded(path, Workers(3), ranks=6, **options) == local
    read, samples = FileArray.__getitem__, []

    def counted(array, box):
        samples.append(read(array, box).size)
        return read(array, box)

    monkeypatch.setattr(FileArray, "__getitem__", counted)
    with cluster_workers(address, 1) as workers:
        assert encoded(path, workers, ranks=6, **options) == local
    assert sum(samples) < data.size / 100


def test_a_dask_array_stays_on_the_workers(address, traffic, monkeypatch):
    monkeypatch.setattr(model_fitting, "SLAB_SAMPLES", 400_000)
    monkeypatch.setattr(model_fitting, "HELD_SAMPLES", 1_000_000)
    noise = da.random.default_rng(0).normal(size=(64, 200, 200), chunks=(32, 200, 200))
    lazy = noise + np.arange(200)
    options = {"ranks": 2, "model": "hosvd"}
    remote = tensorzip.compress(lazy, scheduler=address, **options)
    assert traffic.total() < lazy.nbytes / 10
    assert remote == tensorzip.compress(lazy.compute(), **options)


def test_an_array_that_all_tasks_need_is_not_sent_with_each(address, traffic):
    def task(model, index):
        return model[index], os.getpid()

    model = np.arange(100_000.0)
    with cluster_workers(address, 1) as workers:
        values, processes = zip(*workers.map(task, repeat(model), range(20)), strict=True)
    assert values == tuple(range(20)) and len(set(processes)) == 2
    assert traffic["sent"] < 2.1 * model.nbytes


def test_arrays_that_come_and_go_are_not_taken_for_each_other(address):
    def arrays():
        for number in range(8):
            yield from [np.full(10_000, number)] * 3

    with cluster_workers(address, 1) as workers:
        assert list(workers.map(np.max, arrays())) == np.repeat(range(8), 3).tolist()


def test_work_in_flight_grows_when_a_worker_joins(address, monkeypatch, tmp_path):
    monkeypatch.setattr("tensorzip.parallel.scheduler.CENSUS_SECONDS", 0)
    numbers = iter(range(1000))
    with cluster_workers(address, 1) as workers:
        results, client = workers.map(abs, numbers), workers.scheduler.client
        assert next(results) == 0 and 1000 - length_hint(numbers) == 2 * 2 + 2
        with worker_process(address, tmp_path, threads=30):
            client.wait_for_workers(3, timeout=60)
            assert list(islice(results, 9)) == list(range(1, 10))
            assert 1000 - length_hint(numbers) >= 2 * 32 + 2
            results.close()


@pytest.mark.parametrize(("chunks", "by_workers"), [((1, 72, 80), True), ((64, 8, 8), False)])
def test_slabs_of_deep_chunks_are_read_by_the_client(address, data, chunks, by_workers, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=data, chunks=chunks)
    with open_source(tmp_path / "a.zarr") as source, cluster_workers(address, 1) as workers:
        variable, slab = source.description.variables[0], np.s_[0:4, 0:72, 0:80]
        assert workers.can_read(variable, source.readers(0), slab) == by_workers


@pytest.fixture
def command(address, tmp_path, monkeypatch):
    """Runs a command in the test's folder, where the data makes several strips."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tensorzip.formats.common.sinks.SLAB_BYTES", 100_000)
    monkeypatch.setattr("tensorzip.decoder.cell_strips.STRIP_BYTES", 400_000)

    def run(line, status=0):
        result = CliRunner().invoke(main, line.format(cluster=f"--scheduler {address}").split())
        assert result.exit_code == status, result.output
        return result.stderr

    return run


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("layout", "target", "output"),
    [
        (None, "--psnr 45", "a.npy"),
        (None, "--ranks 6", "a.raw"),
        (None, "--psnr 45", "a.zarr --downsample 2"),
        ({"chunks": (10, 12, 20), "shards": (20, 24, 40)}, "--psnr 45", "a.zarr"),
        ({"chunks": (25, 30, 80), "zarr_format": 2, "fill_value": None}, "--ranks 6", "a.zarr"),
    ],
    ids=["npy", "raw", "new zarr", "shards", "zarr 2"],
)
def test_workers_write_outputs_themselves(command, data, traffic, layout, target, output):
    if layout:
        zarr.create_array("in.zarr", data=data, attributes={"actual_range": [0.0, 0.0]}, **layout)
    else:
        np.save("in.npy", np.asfortranarray(data) if "zarr" in output else data)
    command(f"encode in.{'zarr' if layout else 'npy'} {target} -o a.tzp")
    for folder, flags in (("local", ""), ("remote", "{cluster}")):
        os.mkdir(folder)
        command(f"decode a.tzp -o {folder}/{output} {flags}")
    assert contents("remote") == contents("local")
    assert 0 < traffic["fetched"] < data.nbytes / 50


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs /proc")
@pytest.mark.parametrize("name", ["a.npy", "a.zarr"])
def test_an_output_that_workers_do_not_see_is_written_here(command, data, traffic, name):
    Path("a.tzp").write_bytes(tensorzip.compress(data, psnr=45))
    for folder, flags in (("local", ""), ("remote", "{cluster}")):
        os.mkdir(folder)
        command(f"decode a.tzp -o /proc/self/cwd/{folder}/{name} {flags}")
    assert contents("remote") == contents("local")
    assert traffic["fetched"] > data.nbytes


def test_damage_leaves_nothing_of_what_workers_wrote(command, data):
    damaged = bytearray(tensorzip.compress(data, psnr=45))
    damaged[len(damaged) // 2] ^= 1
    Path("a.tzp").write_bytes(damaged)
    assert "is lost" in command("decode a.tzp -o a.zarr {cluster}", 1)
    assert os.listdir() == ["a.tzp"]


def test_video(address):
    options = {"psnr": 32, "effort": "fast"}
    with cluster_workers(address, 1) as workers:
        remote = encoded(SAMPLES / "bunny.mp4", workers, **options)
    assert remote == encoded(SAMPLES / "bunny.mp4", Workers(), **options)


def test_workers_use_one_blas_thread(address):
    def blas_threads(_):
        found = threadpoolctl.threadpool_info()
        return {each["num_threads"] for each in found if each["user_api"] == "blas"}

    with cluster_workers(address, 1) as workers:
        assert list(workers.map(blas_threads, range(4))) == [{1}] * 4


def test_damage_is_reported_as_locally(address, data):
    damaged = bytearray(tensorzip.compress(data, psnr=45))
    damaged[len(damaged) // 2] ^= 1
    with pytest.raises(tensorzip.DamagedError, match="is lost"):
        tensorzip.decompress(damaged, scheduler=address)


@pytest.mark.parametrize("where", ["here", "address", "current client"])
def test_each_chunk_of_a_dask_array_is_computed_once(address, data, where, tmp_path):
    log = tmp_path / "log"

    def logged(chunk):
        with open(log, "a") as file:
            file.write(f"{os.getpid()}\n")
        return chunk

    lazy = da.from_array(data, (50, 25, 33)).map_blocks(logged, meta=data[:0, :0, :0])
    with ExitStack() as cleanup:
        if where == "current client":
            cleanup.enter_context(distributed.Client(address))
        scheduler = address if where == "address" else None
        result = tensorzip.compress(xarray.DataArray(lazy), psnr=45, scheduler=scheduler)
    assert result == tensorzip.compress(data, psnr=45)
    processes = log.read_text().split()
    assert len(processes) == lazy.npartitions
    assert (str(os.getpid()) in processes) == (where == "here")


def test_a_dask_array_is_never_held_whole():
    lazy = da.ones((256, 256, 256), chunks=(256, 32, 64)) * 3
    tracemalloc.start()
    try:
        result = tensorzip.compress(lazy, max_error=0.1, threads=1)
        assert tracemalloc.get_traced_memory()[1] < lazy.nbytes / 3
    finally:
        tracemalloc.stop()
    assert (tensorzip.open(result)[200, 100] == 3).all()


def test_dask_arrays_that_cannot_be_stored():
    lazy = da.ones((6, 6))
    with pytest.raises(tensorzip.ArgumentError, match="unknown shape"):
        tensorzip.compress(lazy[lazy[0] > 0])
    with pytest.raises(tensorzip.ArgumentError, match="masked"):
        tensorzip.compress(da.ma.masked_less(lazy, 0))


def test_wrong_addresses(data, monkeypatch):
    monkeypatch.setattr("tensorzip.parallel.scheduler.CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Bound but not listening, so it refuses.
        with pytest.raises(tensorzip.TensorzipError, match="no Dask scheduler answers"):
            tensorzip.compress(data, scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    for wrong in ("", 8786):
        with pytest.raises(tensorzip.ArgumentError, match="tcp://HOST:PORT"):
            tensorzip.compress(data, scheduler=wrong)


def test_a_worker_dies_with_plans_on_it(cluster, data, monkeypatch):
    """Last in this file, as it leaves the cluster with one worker."""
    address, processes = cluster
    keep, killed = cluster_module.ClusterWorkers.keep, []

    def keep_then_kill(workers, *arguments):
        plans = keep(workers, *arguments)
        workers.nearby(type, plans)
        if not killed:
            (holder, *_), *_ = workers.scheduler.client.who_has(plans).values()
            killed.append(processes[workers.scheduler.client.run(os.getpid)[holder]])
            killed[0].kill()
            killed[0].wait()
        return plans

    monkeypatch.setattr(cluster_module.ClusterWorkers, "keep", keep_then_kill)
    assert tensorzip.compress(data, psnr=45, scheduler=address) == tensorzip.compress(data, psnr=45)
    assert len(killed) == 1


def test_a_moving_array_gives_the_same_bytes_and_samples_as_a_local_run(address):
    frames = panning((20, 64, 80)).astype("f4")
    local = tensorzip.compress(frames, psnr=38)
    assert codings(local)[0].levels
    assert tensorzip.compress(frames, scheduler=address, psnr=38) == local
    decoded = tensorzip.decompress(local, scheduler=address)
    np.testing.assert_array_equal(decoded, tensorzip.decompress(local))


def test_many_bricks_follow_the_same_feedback_on_a_cluster(address, data, monkeypatch):
    monkeypatch.setattr("tensorzip.encoder.rate_control.MANY_BRICKS", 8)
    monkeypatch.setattr("tensorzip.encoder.feedback.LEAST_LAG", 2)
    options = {"psnr": 50, "effort": "fast"}
    on_cluster = tensorzip.compress(data, scheduler=address, **options)
    assert on_cluster == tensorzip.compress(data, **options)
