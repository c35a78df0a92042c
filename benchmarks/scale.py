"""Time and peak memory of the commands on inputs far larger than their memory.

    python benchmarks/scale.py [--slices 1024] [--frames 3000]

Each job also runs on a tenth of its input. The default needs 15 GB in the temporary folder.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from commands import FFMPEG, TENSORZIP, seconds_and_megabytes, seconds_of
from fields import field
from measuring import header, row, timed

import tensorzip

SIDE = 1024


def write_volume(folder, slices):
    """Write a periodic field, repeated at varying strength."""
    path, cube = folder / f"volume_{SIDE}x{SIDE}x{slices}_float32.raw", field((128, 256, 256))
    with open(path, "wb") as file:
        for index in range(slices):
            np.tile(cube[index % 128] * np.float32(1 + 0.2 * np.sin(index / 40)), (4, 4)).tofile(
                file
            )
    return path


def write_clip(folder, frames):
    path = folder / f"clip{frames}.mp4"
    pattern = "-f", "lavfi", "-i", "testsrc2=size=1920x1080", "-frames:v", str(frames)
    seconds_of(*FFMPEG, *pattern, "-preset", "ultrafast", "-pix_fmt", "yuv420p", path)
    return path


def jobs(source, ranks, output):
    stored, model = source.with_suffix(".tzp"), source.with_suffix(".model.tzp")
    encode = ("encode", "--psnr", "60") if source.suffix == ".raw" else ("encode",)
    return {
        " ".join(encode): (*encode, source, "-o", stored, "-qf"),
        "decode": ("decode", stored, "-o", output, "-qf"),
        "verify": ("verify", stored, "-q"),
        "stats": ("stats", stored, source),
        f"encode --ranks {ranks}": ("encode", source, "--ranks", ranks, "-o", model, "-qf"),
        "decode that": ("decode", model, "-o", output, "-qf"),
    }


def run_jobs(title, sources, ranks, output):
    small, large = (jobs(source, ranks, output) for source in sources)
    for name in large:
        tenth, _ = seconds_and_megabytes(TENSORZIP, *small[name])
        seconds, megabytes = seconds_and_megabytes(TENSORZIP, *large[name])
        output.unlink(missing_ok=True)
        row(title, name, f"{seconds:.1f}", f"{seconds / tenth:.1f}×", f"{megabytes:.0f}")


def partial_decodes(stored):
    array = tensorzip.open(stored)
    whole, _ = timed(lambda: tensorzip.decompress(stored).shape, 1)
    corners = np.random.default_rng(0).integers(
        0, np.maximum(np.subtract(array.shape, 64), 1), (30, 3)
    )
    regions = [timed(lambda at=at: array[tuple(map(slice, at, at + 64))], 1)[0] for at in corners]
    preview, _ = timed(lambda: tensorzip.decompress(stored, downsample=4), 1)
    print(f"\nFull decode to memory: {whole:.1f} s")
    print(
        f"A 64³ region: {np.mean(regions) / whole:.2%} of that on average, "
        f"{max(regions) / whole:.2%} at most"
    )
    print(f"Downsampled by 4: {whole / preview:.1f}× as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--slices", type=int, default=1024, help="of 1024² float32; 0 for none")
    parser.add_argument("--frames", type=int, default=3000, help="of 1080p; 0 for none")
    options = parser.parse_args()
    header("Input", "Job", "Seconds", "Against a tenth", "Peak MB")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.frames:
            clips = [write_clip(folder, options.frames // share) for share in (10, 1)]
            run_jobs(f"{options.frames} frames", clips, "40,40,15", folder / "out.mkv")
        if options.slices:
            volumes = [write_volume(folder, options.slices // share) for share in (10, 1)]
            run_jobs(f"{SIDE}²×{options.slices}", volumes, "64", folder / "out.raw")
            partial_decodes(volumes[1].with_suffix(".tzp"))


if __name__ == "__main__":
    main()
