"""Time every feature through the API and the command, on synthetic inputs, small and large.

python benchmarks/width.py
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from commands import TENSORZIP, seconds_of
from fields import field
from measuring import header, row, timed

import tensorzip

SAMPLE_CLIP = Path(__file__).parent.parent / "samples" / "bunny.mp4"
FEATURES = [
    {"psnr": 55},
    {"psnr": 55, "effort": "fast"},
    {"psnr": 55, "effort": "max"},
    {"rmse": 0.02},
    {"rel_error": 0.02},
    {"ratio": 50},
    {"size": 20000},
    {"max_error": 0.05},
    {"max_error": 0},
    {"ranks": 24},
    {"ranks": 24, "model": "hosvd"},
    {"ranks": 24, "model": "cp"},
    {"ranks": 24, "blocks": 3},
    {"ranks": 12, "tile": 32},
    {"ranks": 24, "quantizer": "fixed"},
    {"ranks": 24, "quantizer": "log"},
    {"ranks": 24, "max_error": 0.5},
]
SUFFIXES = ("npy", "npz", "raw", "nii", "nii.gz", "nrrd", "tif", "h5", "nc", "zarr")


def kinds():
    cube = field((160, 160, 160))
    yield "float64", cube.astype(np.float64)
    yield "uint16", (cube * 300 + 3000).astype(np.uint16)
    yield "Fortran order", np.asfortranarray(cube)
    yield "mask", cube > 0.5
    yield "labels", np.floor(cube * 2).astype(np.int16)
    yield "30% NaN", np.where(field(cube.shape, 1) > 0.5, np.nan, cube)
    yield "noise", np.random.default_rng(0).standard_normal(cube.shape, np.float32)
    for shape in [
        (2048, 2048),
        (400_000, 3, 3),
        (3, 3, 400_000),
        (24, 48, 56, 64),
        (8, 16, 24, 32, 40),
    ]:
        yield "×".join(map(str, shape)), field(shape)


def time_case(folder, title, array, options):
    np.save(folder / "case.npy", array)
    flags = [
        text
        for key, value in options.items()
        for text in ("--" + key.replace("_", "-"), str(value))
    ]
    encoding, data = timed(partial(tensorzip.compress, array, **options), 2)
    decoding, _ = timed(partial(tensorzip.decompress, data), 2)
    commands = (
        seconds_of(TENSORZIP, "encode", folder / "case.npy", *flags, "-qf"),
        seconds_of(TENSORZIP, "decode", folder / "case.tzp", "-qf"),
    )
    times = (f"{each * 1e3:.0f}" for each in (encoding, decoding, *commands))
    row(title, " ".join(flags), f"{array.nbytes / len(data):.1f}", *times)


def time_formats(folder):
    header("Format, 160³ uint16", "Decode to it, ms", "Encode from it, ms")
    stored = folder / "formats.tzp"
    stored.write_bytes(tensorzip.compress((field((160,) * 3) * 300 + 3000).astype(np.uint16)))
    for suffix in (*SUFFIXES, ""):
        path = folder / f"volume_160x160x160_uint16.{suffix}".rstrip(".")
        decoding = seconds_of(TENSORZIP, "decode", stored, "-o", path, "-q")
        encoding = seconds_of(TENSORZIP, "encode", path, "-o", folder / "again.tzp", "-qf")
        row(suffix or "PNG slices", f"{decoding * 1e3:.0f}", f"{encoding * 1e3:.0f}")


def time_commands(folder):
    header("Command", "ms")
    source, stored, clip = (
        folder / "volume_160x160x160_uint16.npy",
        folder / "formats.tzp",
        folder / "clip.tzp",
    )
    row(
        "python -c 'import numpy'",
        f"{seconds_of(sys.executable, '-c', 'import numpy', repeats=5) * 1e3:.0f}",
    )
    for title, *arguments in [
        ("--help", "--help"),
        ("stats", "stats", stored),
        ("stats with the original", "stats", stored, source),
        ("stats --plot", "stats", stored, source, "--plot", folder / "report.png", "-qf"),
        ("verify", "verify", stored, "-q"),
        ("sweep", "sweep", source, "-q"),
        ("decode --region", "decode", stored, "--region", "0:32,0:32,0:32", "-qf"),
        ("decode --downsample", "decode", stored, "--downsample", "4", "-qf"),
        ("encode the sample clip", "encode", SAMPLE_CLIP, "-o", clip, "-qf"),
        ("decode the sample clip", "decode", clip, "-qf"),
    ]:
        row(title, f"{seconds_of(TENSORZIP, *arguments, repeats=3) * 1e3:.0f}")


def time_batch(folder, count=200):
    header(f"{count} files of 48³", "API, one after another, ms", "One command, ms")
    arrays = [field((48,) * 3, seed) for seed in range(count)]
    paths = [folder / f"small{index}.npy" for index in range(count)]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    encoding, stored = timed(lambda: [tensorzip.compress(array) for array in arrays], 2)
    decoding, _ = timed(lambda: [tensorzip.decompress(data) for data in stored], 2)
    for name, seconds, suffix in (("encode", encoding, ".npy"), ("decode", decoding, ".tzp")):
        command = seconds_of(TENSORZIP, name, *(path.with_suffix(suffix) for path in paths), "-q")
        row(name, f"{seconds * 1e3:.0f}", f"{command * 1e3:.0f}")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header(
            "Input",
            "Options",
            "Ratio",
            "compress, ms",
            "decompress, ms",
            "encode, ms",
            "decode, ms",
        )
        for side in (48, 192):
            cube = field((side,) * 3)
            for options in FEATURES:
                time_case(folder, f"{side}³", cube, options)
        for title, array in kinds():
            time_case(folder, title, array, {})
        for section in (time_formats, time_commands, time_batch):
            print()
            section(folder)


if __name__ == "__main__":
    main()
