"""How each valid golden file was made. A case gives its bytes and the drift that it allows.

The `picture_rgb` files are from the first release's command, and have no case here.
"""

import io
import subprocess
from dataclasses import replace
from functools import partial
from unittest import mock

import h5py
import imageio_ffmpeg
import netCDF4
import nibabel
import nrrd
import numpy as np
import tifffile
import zarr
from container.parts import Parts
from PIL import Image

from tensorzip import formats
from tensorzip.codec.brick import flat as flat_method
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters
from tensorzip.codec.effort import EFFORTS
from tensorzip.container import attachments, records
from tensorzip.container.header import DTYPES, Partition
from tensorzip.core import binary
from tensorzip.core.dataset import ArraySource, Description, Variable
from tensorzip.core.settings import Settings
from tensorzip.encoder import job as encode
from tensorzip.formats.common.options import ReadOptions
from tensorzip.parallel.workers import Workers

EXACT, SINGLE, DOUBLE = 0.0, 2.0**-18, 2.0**-44


def waves(shape, dtype="f4", scale=100.0, noise=0.01, seed=0):
    """Values from about 0 to `scale`, with structure that learned factors catch."""
    random, places = np.random.default_rng(seed), np.indices(shape, sparse=True)
    values = sum(np.sin(x * random.uniform(0.2, 0.7) + random.uniform(0, 6)) for x in places)
    product = np.ones(shape)
    for x in places:
        product = product * random.uniform(0.3, 1, x.shape)
    values = (values / len(shape) + 1) * 0.3 + 0.3 * product + noise * random.random(shape)
    return (values * scale).astype(dtype)


def blocks(shape, values):
    random = np.random.default_rng(1)
    labels = np.zeros(shape, int)
    for label in [*range(1, len(values))] * 2:
        starts = random.integers(0, shape)
        labels[tuple(map(slice, starts, starts + np.array(shape) // 2 + 1))] = label
    return np.asarray(values)[labels]


def with_holes(values, *holes):
    values = values.copy()
    for index, hole in enumerate(holes):
        values[..., 2 * index : 2 * index + 2, 3:8] = hole
    return values


def encoded(source, brick=None, **options):
    stream, choose = io.BytesIO(), encode.choose_partition

    def cuts(variable, tile=(), **others):
        return Partition(brick, tile) if brick else choose(variable, tile, **others)

    with mock.patch.object(encode, "choose_partition", cuts):
        encode.encode(source, stream, Settings.of(**options), Workers(1))
    return stream.getvalue()


def array(values, **options):
    variable = Variable(values.shape, values.dtype)
    return encoded(ArraySource(Description("array", (variable,)), (values,)), **options)


def video(colour, shape=(6, 13, 18), subsampling=(1, 1), bits=8, **options):
    dtype, axes = np.dtype("u1" if bits == 8 else "u2"), ("frames", "height", "width")
    variable = Variable(
        shape, dtype, axes, "", True, False, colour, subsampling, bits, True, "U" in colour
    )
    planes = tuple(
        waves(each, dtype, 2**bits, seed=seed) for seed, each in enumerate(variable.plane_shapes)
    )
    description = Description("video", (variable,), {"rate": "30000/1001", "range": "tv"})
    return encoded(ArraySource(description, planes), **options)


def stream(frames):
    """Layers of four frames, as from a pipe."""
    parts = Parts.of(video("YUV", (frames, 6, 12), (2, 2), brick=(4, 6, 6), psnr=30))
    length = [(records.LENGTH, 0, binary.varint(frames))] if frames % 4 else []
    body = (*parts.body[:-2], *length, *parts.body[-2:])
    return replace(parts, body=body).with_variable(shape=(0, 6, 12)).pack()


def flat(bound):
    values = with_holes(waves((4, 6, 9)), np.nan)
    parameters = CodingParameters(
        Variable(values.shape, values.dtype), EFFORTS["default"], bound=bound
    )
    return (
        Parts.of(array(values))
        .with_payload(flat_method.write(BrickSamples((values,), parameters)).data)
        .pack()
    )


def every_type():
    arrays = [
        waves((5, 9), "i1", 100) > 50 if each.kind == "b" else (waves((5, 9)) - 40).astype("i1")
        for each in DTYPES
    ]
    arrays = [
        np.abs(values).astype(each) if each.kind == "u" else values.astype(each)
        for values, each in zip(arrays, DTYPES, strict=True)
    ]
    variables = tuple(Variable(a.shape, a.dtype, name=a.dtype.name, exact=True) for a in arrays)
    return encoded(ArraySource(Description("array", variables), *zip(arrays)))


def with_extras():
    """Attachments in several chunks, a record that may be skipped, and a longer header."""
    with mock.patch.object(attachments, "CHUNK_BYTES", 64):
        notes = attachments.chunks_of("notes", io.BytesIO(bytes(100) + bytes(range(60))))
        added = [(records.ATTACHMENT, 0, chunk) for chunk in notes]
    parts = Parts.of(array(waves((4, 6, 8), "u1"), brick=(2, 6, 4), lossless=True))
    parts = parts.with_records(*added, (records.OPTIONAL + 6, 3, b"of a later release"))
    return parts.pack(lambda header: header + b"more", lambda trailer: trailer + b"more")


def array_cases():
    volume, small, random = waves((10, 14, 18)), waves((6, 9, 11)), np.random.default_rng(2)
    holed, palette = with_holes(small, np.nan, np.inf, -9999), np.sort(random.random(20))
    patchy = waves((16, 40, 44), "u1", 250) * (np.indices((16, 40, 44))[2] > 25)
    spiky = np.round(waves((4, 60, 70), "f4", 3)) + 50 * (random.random((4, 60, 70)) < 0.002)
    blobs = np.zeros((40, 70, 60), "u1")
    for seed, (z, y, x) in enumerate([(0, 0, 0), (25, 8, 40), (9, 50, 21), (30, 55, 3)]):
        blobs[z : z + 9, y : y + 13, x : x + 11] = waves((9, 13, 11), "u1", 250, seed=seed)
    exact = {
        "plain": random.integers(0, 256, (3, 4, 5), "u1"),
        "constant": np.full((5, 6, 7), -0.0, "f4"),
        "mask": blocks((6, 20, 24), [False, True]),
        "labels": blocks((6, 20, 24), np.array([0, -7, 300, 12, 5], "i2")),
        # Enough symbols for a table to reach its longest period, and to halve its counts.
        "speckled_mask": random.random((10, 50, 64)) < 0.01,
        "predicted": waves((5, 1, 12, 14), "i2", 3000) - 1500,
        "predicted_row": waves((1, 300), "u2", 600),
        "low_bytes_float32": waves((4, 9, 11), "f4", noise=0) - 40,
        "low_bytes_int64": waves((4, 9, 11), "i8", 2.0**50),
        "palette": (palette - 0.5)[waves((6, 14, 16), "i8", 20)],
    }
    for name, values in exact.items():
        yield f"exact_{name}", EXACT, partial(array, values, lossless=True)
    tiles = {
        "trellis": (SINGLE, volume, {"psnr": 50}),
        "rounded": (SINGLE, volume, {"psnr": 45, "effort": "fast"}),
        "split": (SINGLE, patchy, {"psnr": 38, "effort": "max"}),
        "deep": (SINGLE, blobs, {"psnr": 52, "effort": "max", "brick": blobs.shape}),
        "bricks": (SINGLE, volume.astype("i2"), {"psnr": 35, "brick": (8, 8, 17)}),
        "2_axes": (SINGLE, waves((20, 256), "u1", 250), {"psnr": 40, "effort": "max"}),
        "4_axes": (SINGLE, waves((5, 6, 7, 8), "u2", 4000), {"psnr": 50}),
        "5_axes": (SINGLE, waves((3, 4, 1, 6, 7), "f8"), {"psnr": 45}),
        "float16": (SINGLE, small.astype("f2"), {"psnr": 40}),
        "double": (DOUBLE, waves((6, 9, 11), "f8"), {"psnr": 130}),
        "wide": (DOUBLE, waves((6, 9, 11), "f8", noise=0), {"psnr": 200}),
        "holes": (SINGLE, holed, {"psnr": 40, "fill_value": -9999}),
        "sentinel": (SINGLE, with_holes(volume, -1e34), {"psnr": 40}),
        "inner_fill": (SINGLE, volume.astype("i2"), {"psnr": 30, "fill_value": (50, 51)}),
        "corrections": (SINGLE, spiky.astype("u1"), {"psnr": 30, "max_error": 4}),
        "corrected_holes": (SINGLE, holed, {"max_error": 0.5, "fill_value": -9999}),
    }
    for name, (drift, values, options) in tiles.items():
        yield f"tiles_{name}", drift, partial(array, values, **options)
    models = {
        **{
            f"{model}_{quantiser}": (small, {"model": model, "quantizer": quantiser, "ranks": 3})
            for model in ("tucker", "cp")
            for quantiser in ("auto", "fixed", "log")
        },
        "tucker_blocks": (volume, {"ranks": (4, 6, 5), "blocks": 2}),
        "cp_blocks": (small, {"ranks": 4, "blocks": 2, "model": "cp"}),
        "matrix": (waves((12, 300), "i2", 900), {"ranks": 3}),
        "tiles": (volume, {"ranks": 2, "tile": (6, 14, 10), "brick": (4, 8, 10)}),
        "holes": (holed, {"ranks": 3, "fill_value": -9999}),
        "corrections": (small, {"ranks": 2, "max_error": 1, "tile": 6, "brick": (4, 6, 6)}),
    }
    for name, (values, options) in models.items():
        yield f"model_{name}", SINGLE, partial(array, values, **options)
    yield "model_double", DOUBLE, partial(array, small.astype("f8") + 1e6, ranks=3)
    yield "flat", SINGLE, partial(flat, None)
    yield "flat_corrections", SINGLE, partial(flat, 4.0)
    yield "every_type", EXACT, every_type
    yield "extras", EXACT, with_extras
    yield "stream", SINGLE, partial(stream, 10)
    yield "stream_whole_layers", SINGLE, partial(stream, 8)
    colours = {
        "yuv420": ("YUV", {"subsampling": (2, 2), "psnr": 38, "brick": (6, 8, 10)}),
        "yuva411": ("YUVA", {"subsampling": (1, 4), "bits": 10, "max_error": 8}),
        "grey_alpha": ("YA", {"psnr": 35}),
        "rgb": ("RGB", {"psnr": 38}),
        "rgba": ("RGBA", {"max_error": 4}),
        "yuv420_tucker": ("YUV", {"subsampling": (2, 2), "ranks": 4, "tile": (10, 0, 0)}),
        "rgb_cp": ("RGB", {"ranks": 5, "model": "cp"}),
    }
    for name, (colour, options) in colours.items():
        yield f"colour_{name}", SINGLE, partial(video, colour, **options)
    yield "colour_exact", EXACT, partial(video, "YUV", (2, 7, 9), (2, 2), lossless=True)


def write_sources(folder):
    """A small file of each real format."""
    values = waves((4, 8, 10), "i2", 2000)
    np.save(folder / "fortran.npy", np.asfortranarray(values.astype(">f4")))
    np.savez(folder / "arrays.npz", field=values.astype("f4"), mask=values > 900, note="text")
    (folder / "scan.raw").write_bytes(b"HEAD" + values.tobytes())
    image = nibabel.Nifti1Image(values.T, np.diag([0.5, 0.5, 2, 1]))
    image.header.set_slope_inter(0.25, -100)
    nibabel.save(image, folder / "scan.nii")
    nrrd.write(str(folder / "scan.nrrd"), values.T, {"spacings": [1, 1, 2.5]})
    tifffile.imwrite(folder / "stack.tif", values.astype("u2"), imagej=True, resolution=(4, 4))
    (folder / "slices").mkdir()
    for name, plane in zip(("a", "b2", "b10", "c"), values // 8, strict=True):
        Image.fromarray(plane.astype("u1")).save(folder / "slices" / f"{name}.png")
    with h5py.File(folder / "run.h5", "w") as file:
        file.create_dataset("group/field", data=values / 7, chunks=(2, 4, 5)).attrs["unit"] = "K"
        file["times"], file["link"] = np.arange(4), h5py.SoftLink("/times")
    with netCDF4.Dataset(folder / "ocean.nc", "w") as file:
        for name, length in zip(("time", "lat", "lon"), values.shape, strict=True):
            file.createDimension(name, length)
            file.createVariable(name, "f4", (name,))[:] = np.arange(length)
        field = file.createVariable("sst", "i2", ("time", "lat", "lon"), fill_value=-999)
        field[:] = with_holes(values, -999)
        field.scale_factor, field.add_offset = 0.01, 273.15
    zarr.create_array(folder / "store.zarr", data=values, chunks=(2, 8, 10), attributes={"a": 1})
    inputs = "-f lavfi -i testsrc=s=16x12:r=10:d=0.6 -f lavfi -i sine=r=8000:d=0.03"
    options = "-vf setpts=N*N+N -fps_mode passthrough -c:v ffv1 -pix_fmt yuv420p -c:a pcm_u8"
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *f"{inputs} {options}".split()]
    subprocess.run([*command, folder / "clip.mkv"], check=True)


def from_file(path):
    raw = ReadOptions(dims=(10, 8, 4), dtype="int16", offset=4)
    with formats.open_source(path, raw if path.suffix == ".raw" else ReadOptions()) as source:
        return encoded(source, psnr=35)


def version_2_cases():
    random = np.random.default_rng(3)
    noise = random.normal(0, 1, (3, 20, 24))
    channels = (waves(noise.shape) + noise * np.array([0.01, 1, 0])[:, None, None]).astype("f4")
    channels[0, 4, 5], channels[:, :3, :9] = 1e5, 0
    dipping = waves((8, 6, 9, 10)) + random.normal(0, 1, (8, 6, 9, 10)) * np.multiply.outer(
        np.geomspace(0.1, 9, 8), np.geomspace(0.3, 3, 6)
    ).reshape(8, 6, 1, 1)
    signed = with_holes(np.sinh(waves((6, 9, 11), scale=12) - 6), np.nan, 0)
    yield "v2_noise_channels", SINGLE, partial(array, channels)
    yield "v2_noise_dips", SINGLE, partial(array, dipping.astype("f4"), noise=1)
    yield "v2_noise_whole", SINGLE, partial(array, random.poisson(900, (9, 14, 15)).astype("u2"))
    for name, shape in {"1_axis": (700,), "7_axes": (3, 2, 4, 1, 2, 6, 7)}.items():
        bumpy = waves(shape, "f4") + 30 * (np.random.default_rng(0).random(shape) < 0.01)
        yield f"v2_{name}", SINGLE, partial(array, bumpy.astype("f4"), psnr=40, max_error=2)
    yield "v2_viewing", SINGLE, partial(video, "YUV", subsampling=(2, 2))
    yield "v2_relative", 16 * SINGLE, partial(array, signed, max_rel_error=0.02)
    yield (
        "v2_relative_double",
        16 * DOUBLE,
        partial(array, waves((6, 9, 11), "f8"), max_rel_error=1e-6),
    )


def cases(folder):
    """`folder` is for the sources."""
    yield from array_cases()
    yield from version_2_cases()
    write_sources(folder)
    for path in sorted(folder.iterdir()):
        yield f"format_{path.suffix[1:] or path.name}", SINGLE, partial(from_file, path)
