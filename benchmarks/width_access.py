"""The sections of width.py that use the data in place: Zarr, xarray, lazy arrays and URLs."""

import sys
from pathlib import Path

import numpy as np
from fields import field
from measuring import header, row
from width_bench import simulation

import tensorzip

TESTS = Path(__file__).parent.parent / "tests"


def time_zarr_codec(bench):
    import zarr

    header("Chunks of 100³", "Codec, max_error 0.05", "Ratio", "Write", "Read")
    for side in bench.sizes(100, 200):
        cube = field((side,) * 3)
        for effort in ("default", "fastest"):
            codec = {"name": "tensorzip", "configuration": {"max_error": 0.05, "effort": effort}}
            array = zarr.create_array(
                bench.folder / f"{effort}{side}.zarr",
                shape=cube.shape,
                dtype=cube.dtype,
                chunks=(100,) * 3,
                serializer=codec,
                compressors=None,
            )
            writing, _ = bench.call(array.__setitem__, ..., cube)
            reading, _ = bench.call(array.__getitem__, ...)
            row(f"{side}³", effort, f"{cube.nbytes / array.nbytes_stored():.1f}", writing, reading)


def time_xarray(bench):
    import xarray as xr

    def read(path, part):
        with xr.open_dataset(path) as data:
            return part(data)

    parts = (lambda data: None, lambda data: data.temp.isel(time=9).values, xr.Dataset.load)
    header("xarray, three fields", "File", "Open", "Open and read a slice", "Open and read all")
    for side in bench.sizes(32, 128):
        source = bench.folder / f"run{side}.nc"
        simulation(side).to_netcdf(source)
        for path in (source, tensorzip.encode(source)):
            row(f"{side}³", path.suffix, *(bench.call(read, path, part)[0] for part in parts))


def step_through(data, axis):
    lazy = tensorzip.open(data)
    for index in range(lazy.shape[axis]):
        lazy[(slice(None),) * axis + (index,)]


def time_lazy_array(bench):
    header("Lazy array", "decompress", *(f"Every slice of axis {axis}" for axis in range(3)))
    for side in bench.sizes(48, 256):
        data = tensorzip.compress(field((side,) * 3), psnr=55)
        stepping = (bench.call(step_through, data, axis)[0] for axis in range(3))
        row(f"{side}³", bench.call(tensorzip.decompress, data)[0], *stepping)


def time_http(bench):
    sys.path.append(str(TESTS))
    from file_server import served

    header("A 32³ region", "Requests", "Share read", "API, bytes", "API, HTTP", "Command, HTTP")
    region, output = np.s_[:32, :32, :32], bench.folder / "part.npy"
    for side in bench.sizes(48, 256):
        data = tensorzip.compress(field((side,) * 3), psnr=70)
        with served(data) as server:
            tensorzip.decompress(server.url, region=region)
            row(
                f"of {side}³",
                server.requests,
                f"{server.sent / len(data):.0%}",
                bench.call(tensorzip.decompress, data, region=region)[0],
                bench.call(tensorzip.decompress, server.url, region=region)[0],
                bench.command("decode", server.url, "--region", ":32,:32,:32", "-o", output, "-qf"),
            )
