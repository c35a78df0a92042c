"""Each compressed chunk is unpacked once and packed once, whatever its shape and the command."""

import bz2
import gzip
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from zarr.codecs import ZstdCodec

import tensorzip
from tensorzip.core.regions import Grid
from tensorzip.encoder import partitioning
from tensorzip.encoder.ledger import Ledger
from tensorzip.formats.common import sinks
from tensorzip.formats.common.content import _Rest
from tensorzip.formats.hdf import blocks, netcdf4_reader
from tensorzip.storage import chunked_array, spool
from tensorzip.storage.chunked_array import ChunkCache, ChunkedArray

SHAPE = 24, 20, 22
DATA = (np.indices(SHAPE).sum(0) + np.random.default_rng(0).normal(size=SHAPE)).astype("f4")
CHUNKS = [(24, 1, 3), SHAPE, (5, 20, 22), (7, 8, 9)]


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    """The array makes several bricks and batches, and fits neither in memory nor in a row."""
    monkeypatch.setattr(partitioning, "BRICK_SAMPLES", 3000)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(chunked_array, "BATCH_BYTES", 5000)
    monkeypatch.setattr(sinks, "CHUNK_ROW_BYTES", 1000)
    monkeypatch.setattr(sinks, "SLAB_BYTES", 5000)
    monkeypatch.setattr(blocks, "CHUNK_ROW_BYTES", 1000)
    monkeypatch.setattr(blocks, "SLAB_BYTES", 5000)


@pytest.fixture
def calls(monkeypatch):
    """The arguments of each call to a function."""

    def watch(owner, name):
        seen, real = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(a) or real(*a, **k))
        return seen

    return watch


def visits(seen, chunks):
    """The least and the most often that any chunk is touched by the boxes of these calls."""
    grid = Grid(SHAPE, chunks)
    counts = Counter(number for _, box, *_ in seen for number in grid.touching(box))
    seen.clear()
    return min(counts[number] for number in range(grid.count)), max(counts.values(), default=0)


def commands(name):
    targets = "", "--psnr 50", "--ratio 8", "--max-error 0.1", "--lossless", "--ranks 3,3,3"
    encodes = [f"encode {name} -o out.tzp --force {target}" for target in targets]
    return [*encodes, f"stats out.tzp {name}", f"sweep {name}"]


def write_hdf5(chunks, data=DATA, name="a.h5"):
    with h5py.File(name, "w") as file:
        file.create_dataset("a", data=data, chunks=chunks, compression="gzip")


@pytest.mark.parametrize("chunks", CHUNKS)
def test_hdf5(run, calls, chunks):
    write_hdf5(chunks)
    reads = calls(h5py.Dataset, "__getitem__")
    for line in commands("a.h5")[:: 1 if chunks == CHUNKS[0] else 4]:
        run(line)
        assert visits(reads, chunks) == (1, 1), line
    writes = calls(h5py.Dataset, "__setitem__")
    run("decode out.tzp -o back.h5")
    assert visits(writes, chunks) == (1, 1)


def test_a_virtual_dataset_has_the_chunks_of_its_source(run, calls):
    write_hdf5(CHUNKS[0])
    layout = h5py.VirtualLayout(SHAPE, DATA.dtype)
    layout[:] = h5py.VirtualSource("a.h5", "a", SHAPE)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("v", layout)
    reads = calls(h5py.Dataset, "__getitem__")
    run("encode virtual.h5")
    assert visits(reads, CHUNKS[0]) == (1, 1)


@pytest.mark.parametrize("dtype", [">c8", [("x", "<f4"), ("y", ">i2")]])
def test_tall_chunks_of_an_array_that_is_no_variable(run, calls, dtype):
    data = DATA.astype(dtype)
    write_hdf5(CHUNKS[0], data)
    with h5py.File("a.h5", "a") as file:
        file["b"] = DATA
    reads = calls(h5py.Dataset, "__getitem__")
    run("encode a.h5")
    assert visits(reads, CHUNKS[0]) == (1, 1)
    writes = calls(h5py.Dataset, "__setitem__")
    run("decode a.tzp -o back.h5")
    assert visits([each for each in writes if each[2].dtype == data.dtype], CHUNKS[0]) == (1, 1)
    with h5py.File("back.h5") as file:
        assert file["a"].dtype == data.dtype and np.array_equal(file["a"][...], data)


def test_netcdf(run, calls):
    with netCDF4.Dataset("a.nc", "w") as root:
        axes = list(map(root.createDimension, "tyx", SHAPE))
        root.createVariable("a", "f4", axes, "zlib", chunksizes=CHUNKS[0])[:] = DATA
    reads = calls(netcdf4_reader._VariableReader, "__getitem__")
    for line in commands("a.nc")[1::2]:
        run(line)
        assert visits(reads, CHUNKS[0]) == (1, 1), line


@pytest.mark.parametrize("shards", [None, (24, 20, 12)])
def test_zarr(run, calls, shards):
    array = zarr.create_array("a.zarr", data=DATA, chunks=(24, 5, 6), shards=shards)
    inflated = calls(ZstdCodec, "_decode_single")
    for line in commands("a.zarr")[1::2]:
        run(line)
        assert len(inflated) == array.nchunks, line
        inflated.clear()
    deflated = calls(ZstdCodec, "_encode_single")
    run("decode out.tzp -o back.zarr")
    assert (len(inflated), len(deflated)) == (0, array.nchunks)


def test_arrays_of_other_libraries(calls):
    write_hdf5(CHUNKS[0])
    expected = tensorzip.compress(DATA, psnr=50)
    reads, inflated = calls(h5py.Dataset, "__getitem__"), calls(ZstdCodec, "_decode_single")
    with h5py.File("a.h5") as file:
        assert tensorzip.compress(file["a"], psnr=50) == expected
    assert visits(reads, CHUNKS[0]) == (1, 1)
    stored = {"a": {"chunks": (24, 5, 22)}}
    xarray.Dataset({"a": (list("tyx"), DATA)}).to_zarr(
        "a.zarr", encoding=stored, consolidated=False
    )
    lazy = xarray.open_zarr("a.zarr", chunks=None, consolidated=False)["a"]
    for array in lazy, zarr.open_array("a.zarr/a"):
        inflated.clear()
        assert tensorzip.compress(array, psnr=50) == expected
        assert len(inflated) == 4


@pytest.mark.parametrize("layout", [{"rowsperstrip": 20}, {"tile": (16, 16)}])
def test_tiff(run, calls, layout):
    tifffile.imwrite("a.tif", DATA, compression="zlib", **layout)
    reads = calls(tifffile.TiffPage, "segments")
    for line in commands("a.tif")[1::2]:
        run(line)
        assert len(reads) == SHAPE[0], line
        reads.clear()


@pytest.mark.parametrize(
    ("module", "skip", "before", "after"),
    [(bz2, 0, b"", b""), (gzip, 0, b"", b""), (gzip, 0, b"", b"more"), (gzip, -1, b"lead", b"")],
)
def test_a_packed_stream(run, monkeypatch, module, skip, before, after):
    header = (
        "NRRD0004\ntype: float\ndimension: 3\nsizes: 22 20 24\nendian: little\n"
        f"encoding: {module.__name__}\nbyte skip: {skip}\n\n"
    ).encode()
    content = before + DATA.astype("<f4").tobytes() + after
    Path("a.nrrd").write_bytes(header + module.compress(content))
    sizes, real = [], _Rest.readinto
    monkeypatch.setattr(_Rest, "readinto", lambda *a: sizes.append(real(*a)) or sizes[-1])
    run("encode a.nrrd --lossless")
    assert sum(sizes) == Path("a.nrrd").stat().st_size - len(header)
    run("decode a.tzp -o back.nrrd")
    assert module.decompress(Path("back.nrrd").read_bytes()[len(header) :]) == content


def test_variables_that_share_a_size_target_are_not_all_held(run, monkeypatch):
    with h5py.File("a.h5", "w") as file:
        for name in "abcde":
            file.create_dataset(name, data=DATA[:6], chunks=True, compression="gzip")
    alive, counts, real = weakref.WeakSet(), [], ChunkCache.__init__

    def make(cache, stored):
        real(cache, stored)
        alive.add(cache)
        counts.append(len(alive))

    monkeypatch.setattr(ChunkCache, "__init__", make)
    run("encode a.h5 --ratio 4 --threads 1")
    assert len(counts) == 10 and max(counts) <= 2


def test_no_call_handles_very_many_chunks(run, calls, monkeypatch):
    monkeypatch.setattr(chunked_array, "BATCH_CHUNKS", 50)
    monkeypatch.setattr(sinks, "CHUNK_ROW_BYTES", DATA.nbytes)
    write_hdf5((1, 2, 2))
    reads, writes = calls(h5py.Dataset, "__getitem__"), calls(h5py.Dataset, "__setitem__")
    run("encode a.h5 --lossless")
    run("decode a.tzp -o back.h5")
    assert reads and writes and max(DATA[box].size for _, box, *_ in reads + writes) <= 50 * 4


class Watched:
    def __getitem__(self, box):
        return DATA[box]


def test_threads_share_a_cache(calls):
    reads = calls(Watched, "__getitem__")
    cache = ChunkCache(ChunkedArray(Watched(), SHAPE, DATA.dtype, CHUNKS[0]))
    boxes = Grid(SHAPE, (3, 7, 11)).boxes()
    with ThreadPoolExecutor(8) as pool:
        for box, part in zip(boxes, pool.map(cache.__getitem__, boxes), strict=True):
            assert np.array_equal(part, DATA[box])
    assert visits(reads, CHUNKS[0]) == (1, 1)


def test_a_size_target_costs_each_variable_the_same(run, calls):
    summaries, counts = calls(Ledger, "summary"), []
    for count in 5, 15:
        np.savez("many.npz", *DATA[:count].reshape(count, 2, 10, 22))
        run("encode many.npz --ratio 3 --force")
        counts.append(len(summaries) / count)
        summaries.clear()
    assert counts[0] == counts[1]
