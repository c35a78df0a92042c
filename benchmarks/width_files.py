"""The sections of width.py that vary the format, the number of files and the command."""

import shutil
import sys
from pathlib import Path

import numpy as np
from fields import field
from measuring import header, row
from width_bench import FILE_COLUMNS, scan, simulation, title_of

import tensorzip

SAMPLE_CLIP = Path(__file__).parent.parent / "samples" / "bunny.mp4"
SUFFIXES = "npy npz raw nii nii.gz hdr mgz mrc nrrd tif h5 nc zarr".split()  # noqa: SIM905


def time_formats(bench):
    header("Format, uint16", "Size", *FILE_COLUMNS)
    for side in bench.sizes(32, 160):
        stored = bench.folder / "scan.tzp"
        stored.write_bytes(tensorzip.compress(scan((side,) * 3), lossless=True, effort="fastest"))
        for suffix in (*SUFFIXES, ""):
            source = bench.folder / f"scan_{side}x{side}x{side}_uint16.{suffix}".rstrip(".")
            tensorzip.decode(stored, source)
            # The small input has paid for the imports.
            cells = bench.round_trip(source, repeats=2 if side == 32 else 1)
            row(suffix or "PNG slices", f"{side}³", *cells)


def write_series(folder, volume):
    from pydicom import Dataset, uid

    folder.mkdir()
    for number, pixels in enumerate(volume, 1):
        image = Dataset()
        image.SOPClassUID, image.Modality = uid.CTImageStorage, "CT"
        image.StudyInstanceUID, image.SeriesInstanceUID = "2.25.1", "2.25.2"
        image.InstanceNumber, image.ImagePositionPatient = number, [0, 0, number]
        image.ImageOrientationPatient, image.PixelSpacing = [1, 0, 0, 0, 1, 0], [0.5, 0.5]
        image.RescaleSlope, image.RescaleIntercept = 1, -1024
        image.set_pixel_data(pixels, "MONOCHROME2", 16)
        image.save_as(folder / f"{number:03}.dcm", enforce_file_format=True)


def time_dicom(bench):
    header("DICOM series", "Options", *FILE_COLUMNS)
    for shape in bench.sizes((16, 64, 64), (100, 256, 256)):
        title = "×".join(map(str, shape))
        write_series(bench.folder / title, scan(shape))
        for options in ({"lossless": True}, {"max_error": 10}):
            row(title, title_of(options), *bench.round_trip(bench.folder / title, **options))


def time_zarr_groups(bench):
    header("Zarr group, three fields", "Chunks", *FILE_COLUMNS)
    for side in bench.sizes(32, 128):
        source, data = bench.folder / f"run{side}.zarr", simulation(side)
        chunks = {name: {"chunks": (32,) * each.ndim} for name, each in data.items()}
        data.to_zarr(source, encoding=chunks, consolidated=False)
        row(f"{side}³", "32³", *bench.round_trip(source, repeats=2 if side == 32 else 1))


def time_trees(bench):
    header("Tree: half 32³ arrays, half text", "Step", "API", "Command")
    for count in bench.sizes(10, 200):
        tree, packed, back = (bench.folder / f"{name}{count}" for name in ("in", "packed", "back"))
        for index in range(count // 2):
            branch = tree / f"day{index // 10}"
            branch.mkdir(parents=True, exist_ok=True)
            np.save(branch / f"scan{index}.npy", scan((32,) * 3, index))
            (branch / f"log{index}.txt").write_text(f"scan {index} went well\n" * 100)
        title, options = f"{count} files", {"recursive": True, "force": True}
        for step, source, output in (("encode", tree, packed), ("decode", packed, back)):
            call, _ = bench.call(getattr(tensorzip, step), source, output_dir=output, **options)
            shutil.rmtree(output)
            row(title, step, call, bench.command(step, source, "-rq", "--output-dir", output))
        call, _ = bench.call(verify_all, packed)
        row(title, "verify", call, bench.command("verify", packed, "-rq"))


def verify_all(folder):
    return [tensorzip.verify(path) for path in folder.rglob("*.tzp")]


def time_batch(bench):
    count = bench.sizes(10, 200)[-1]
    header(f"{count} files of 48³", "API, one after another", "One command")
    arrays = [field((48,) * 3, seed) for seed in range(count)]
    paths = [bench.folder / f"small{index}.npy" for index in range(count)]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    encoding, stored = bench.call(lambda: list(map(tensorzip.compress, arrays)), repeats=1)
    decoding, _ = bench.call(lambda: list(map(tensorzip.decompress, stored)), repeats=1)
    for name, call, suffix in (("encode", encoding, ".npy"), ("decode", decoding, ".tzp")):
        row(name, call, bench.command(name, *(path.with_suffix(suffix) for path in paths), "-q"))


def time_commands(bench):
    side, folder = bench.sizes(48, 160)[-1], bench.folder
    header(f"Command, {side}³ int16", "Time")
    source, clip = folder / "scan.npy", folder / "clip.tzp"
    np.save(source, scan((side,) * 3).astype(np.int16))
    stored, part = tensorzip.encode(source), ("-o", folder / "part.npy", "-qf")
    bare = bench.command("-c", "import numpy", repeats=5, program=sys.executable)
    row("python -c 'import numpy'", bare)
    for title, *arguments in [
        ("--help", "--help"),
        ("stats", "stats", stored),
        ("stats with the original", "stats", stored, source),
        ("stats --plot", "stats", stored, source, "--plot", folder / "report.png", "-qf"),
        ("verify", "verify", stored, "-q"),
        ("sweep", "sweep", source, "-q"),
        ("decode --region", "decode", stored, "--region", "0:32,0:32,0:32", *part),
        ("decode --downsample", "decode", stored, "--downsample", "4", *part),
        ("a PNG preview", "decode", stored, "--frames", "9:10", "-o", folder / "a.png", "-qf"),
        ("encode the sample clip", "encode", SAMPLE_CLIP, "-o", clip, "-qf"),
        ("decode the sample clip", "decode", clip, "-qf"),
    ]:
        row(title, bench.command(*arguments, repeats=2))
