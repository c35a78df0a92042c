"""The sections of width.py that vary the target, the effort and the kind of samples."""

import numpy as np
from fields import field
from measuring import EFFORTS, header, row
from width_bench import FILE_COLUMNS, flags_of, simulation, title_of

import tensorzip

TARGETS = [
    {},
    {"noise": 1},
    {"psnr": 55},
    {"psnr": 55, "effort": "fast"},
    {"psnr": 55, "effort": "max"},
    {"rmse": 0.02},
    {"rel_error": 0.02},
    {"ratio": 50},
    {"size": 20000},
    {"max_error": 0.05},
    {"max_rel_error": 0.01},
    {"lossless": True},
    {"effort": "fastest"},
    {"psnr": 55, "effort": "fastest"},
    {"max_error": 0.05, "effort": "fastest"},
    {"ratio": 50, "effort": "fastest"},
]
MODELS = [
    {"ranks": 24},
    {"ranks": 24, "model": "hosvd"},
    {"ranks": 24, "model": "cp"},
    {"ranks": 24, "blocks": 3},
    {"ranks": 12, "tile": 32},
    {"ranks": 24, "quantizer": "fixed"},
    {"ranks": 24, "quantizer": "log"},
    {"ranks": 24, "max_error": 0.5},
]
SHAPES = [(2048, 2048), (400_000, 3, 3), (3, 3, 400_000), (24, 48, 56, 64), (8, 16, 24, 32, 40)]
BY_NAME = {
    "max_error": {"temp": 0.05, "": 0.01},
    "max_rel_error": {"hum*": 0.01},
    "exact": ["weights"],
}


def time_targets(bench):
    time_arrays(bench, cubes(bench, TARGETS))


def time_models(bench):
    time_arrays(bench, cubes(bench, MODELS))


def time_kinds(bench):
    time_arrays(bench, ((title, array, {}) for title, array in kinds(bench)))


def cubes(bench, choices):
    for side in bench.sizes(48, 192):
        cube = field((side,) * 3)
        yield from ((f"{side}³", cube, options) for options in choices)


def kinds(bench):
    cube = field((bench.sizes(48, 160)[-1],) * 3)
    yield "float64", cube.astype(np.float64)
    yield "uint16", (cube * 300 + 3000).astype(np.uint16)
    yield "Fortran order", np.asfortranarray(cube)
    yield "mask", cube > 0.5
    yield "labels", np.floor(cube * 2).astype(np.int16)
    yield "30% NaN", np.where(field(cube.shape, 1) > 0.5, np.nan, cube)
    yield "noise", np.random.default_rng(0).standard_normal(cube.shape, np.float32)
    for shape in [] if bench.is_small else SHAPES:
        yield "×".join(map(str, shape)), field(shape)


def time_arrays(bench, cases):
    header("Input", "Options", "Ratio", "compress", "decompress", *FILE_COLUMNS[-2:])
    source = bench.folder / "case.npy"
    for title, array, options in cases:
        np.save(source, array)
        encoding, data = bench.call(tensorzip.compress, array, **options)
        row(
            title,
            title_of(options),
            f"{array.nbytes / len(data):.1f}",
            encoding,
            bench.call(tensorzip.decompress, data)[0],
            bench.command("encode", source, *flags_of(options), "-qf"),
            bench.command("decode", source.with_suffix(".tzp"), "-qf"),
        )


def time_targets_by_name(bench):
    header("netCDF, three fields", "Options", *FILE_COLUMNS)
    for side in bench.sizes(32, 128):
        source = bench.folder / f"run{side}.nc"
        simulation(side).to_netcdf(source)
        for options in ({}, {"max_error": {"*": 0.05}}, BY_NAME):
            row(f"{side}³", title_of(options), *bench.round_trip(source, **options))


def write_pan(path, width, height, frames):
    """A colour clip of a camera that pans by three samples a frame, and tilts by one."""
    scenes = [field((height + frames, width + 3 * frames), seed) * 35 + 128 for seed in range(3)]
    rng = np.random.default_rng(0)
    with open(path, "wb") as file:
        file.write(f"YUV4MPEG2 W{width} H{height} F25:1 Ip C420jpeg\n".encode())
        for frame in range(frames):
            file.write(b"FRAME\n")
            for scene, step in zip(scenes, (1, 2, 2), strict=True):
                view = scene[frame:, 3 * frame :][:height:step, :width:step]
                file.write(np.clip(rng.normal(view, 1), 0, 255).astype(np.uint8).tobytes())


def time_video(bench):
    header("Moving clip", "Options", *FILE_COLUMNS)
    for sizes in bench.sizes((176, 144, 16), (640, 360, 32)):
        title = "×".join(map(str, sizes))
        source = bench.folder / f"{title}.y4m"
        write_pan(source, *sizes)
        repeats = 2 if sizes[0] < 640 else 1
        for effort in EFFORTS:
            row(title, f"--effort {effort}", *bench.round_trip(source, repeats, effort=effort))
