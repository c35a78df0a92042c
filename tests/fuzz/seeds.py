"""Archives to mutate: those of the first release, and fresh ones of every kind of source."""

import math
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import h5py
import mrcfile
import netCDF4
import nibabel
import nrrd
import numpy as np
import tifffile
import zarr
from container.parts import Parts
from encoder.cases import source_of
from encoder.clips import LONGEST_VECTOR, codings, lifted_at_random, moving_clip
from formats import dicom_files
from golden.files import FOLDER, VALID
from golden.grid_cases import with_grid
from golden.valid_cases import encoded, from_file, waves, write_sources
from PIL import Image

from tensorzip import formats
from tensorzip.codec.brick.grid import _layout
from tensorzip.codec.brick.restoration import LARGEST_WEIGHT_CODE, TERMS, Restoration
from tensorzip.codec.kernels.grid_coding import transform_grid, write_grid
from tensorzip.codec.streams import load_fixed_tables
from tensorzip.core.versions import CURRENT
from tensorzip.formats import opaque


@cache
def golden_seeds():
    return [Parts.of(path.read_bytes()) for path in VALID]


@cache
def motion_seeds():
    return [each for each in golden_seeds() if each.header.partitions[0].may_move]


@cache
def grid_seeds():
    return [each for each, path in zip(golden_seeds(), VALID, strict=True) if "grid" in path.stem]


def with_wild_grid(rng):
    """A valid file of any shape, whose levels may be far denser and larger than a picture's."""
    sides, shape = [1, 1, 2, 3, 15, 16, 16, 17, 33, 300], (0,)
    while not 0 < math.prod(shape) < 200_000:
        shape = tuple(rng.choices(sides, k=rng.randrange(1, 7)))
    arranged, dtype = _layout(shape).shape, rng.choice(["f4", "f8"])
    random = np.random.default_rng(rng.getrandbits(32))
    samples = random.uniform(-1, 1, arranged) * (random.random(arranged) < rng.choice([0.001, 1]))
    cores = transform_grid(samples.astype(dtype))
    step = 2.0 ** -rng.choice([0, 1, 4, 12, 24])
    stream, _ = write_grid(load_fixed_tables(CURRENT.grid_tables), arranged, cores, step)
    return with_grid(stream, shape, dtype)


def with_wild_motion(rng):
    """A valid file. A mutant's streams fail their check before its vectors are ever followed."""
    shape = [rng.choice([1, 2, 3, 5, 8, 9, 17, 64, 65, 71, 140]) for _ in range(2)]
    shape = rng.choice([2, 3, 4, 7, 19 if min(shape) < 9 else 5]), *shape
    subsampling = rng.choice([1, 2, 4]), rng.choice([1, 2, 4])
    clip = moving_clip(shape, rng.choice(["", "YUV", "YUV"]), subsampling)
    reach = rng.choice([3, 40, 4 * max(shape), LONGEST_VECTOR])
    with lifted_at_random(rng.randrange(1, 7), reach, rng.getrandbits(32)):
        data = encoded(source_of(clip), effort="fast")
    return with_wild_filters(rng, data) if rng.random() < 0.4 else Parts.of(data)


def with_wild_filters(rng, data):
    """A mutant of another shape fails long before its filter, so valid files bring the shapes."""
    parts, coding = Parts.of(data), codings(data)[-1]
    if not coding.header:
        return parts
    reach = rng.choice([20, LARGEST_WEIGHT_CODE])
    filters = [
        Restoration(rng.randint(-64, 64), tuple(rng.randint(-reach, reach) for _ in range(TERMS)))
        for _ in coding.header.centres
    ]
    brick, header = parts.body[-1][2], replace(coding.header, restorations=filters)
    return parts.with_payload(brick[:1] + header.pack() + brick[coding.layout_at :])


@cache
def format_seeds():
    """Archives whose metadata and attachments a format's writer uses."""
    older = sorted((FOLDER.parent / "formats" / "version1").glob("*.tzp"))
    archives = [path.read_bytes() for path in older]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_sources(folder)
        write_pictures(folder)
        write_volumes(folder)
        write_scans(folder)
        archives += [from_file(path) for path in sorted(folder.iterdir()) if _is_input(path)]
        with opaque.carried(folder / "scan.raw", "a seed") as source:
            archives.append(encoded(source))
        with formats.open_source(folder / "stack.tif") as source:
            archives.append(encoded(source, lossless=True))
        archives += dicom_archives(folder / "dicom")
    golden = [each for each in golden_seeds() if each.header.description.format != "array"]
    return golden + list(map(Parts.of, archives))


def dicom_archives(folder):
    """After a loss the writer parses the headers, and without one it only copies them."""
    values = dicom_files.scan((3, 12, 16))
    dicom_files.write_series(folder / "a", values | 1 << 14, BitsStored=12, PixelPaddingValue=0)
    dicom_files.save(dicom_files.enhanced(values, [2, 0, 1], [1, 2, 3]), folder / "enhanced")
    reference = dicom_files.item(ReferencedSOPInstanceUID="1.2.3.1.99")
    dicom_files.save(dicom_files.instance(7, ReferencedImageSequence=[reference]), folder / "other")
    archives = []
    for path, target in ((folder, {}), (folder, {"psnr": 30}), (folder / "enhanced", {"psnr": 30})):
        with formats.open_source(path) as source:
            archives.append(encoded(source, **target))
    return archives


def _is_input(path):
    return path.suffix not in (".img", ".mat")


def write_scans(folder):
    values = waves((6, 12, 16), "f4")
    with mrcfile.new(folder / "tilts.st", values) as file:
        file.set_extended_header(np.full(6, 4, "<i4"))
        file.header.exttyp, file.header.ispg, file.voxel_size = b"FEI1", 0, 2
    with mrcfile.new(folder / "volumes.mrc", values.reshape(2, 3, 12, 16)) as file:
        file.voxel_size = 2
    nibabel.save(nibabel.MGHImage(values.reshape(6, 12, 4, 4), np.eye(4)), folder / "brain.mgz")
    nibabel.Spm2AnalyzeImage(values, np.eye(4)).to_filename(folder / "spm.hdr")
    nibabel.Nifti1Pair(values, np.eye(4)).to_filename(folder / "pair.hdr")


def write_pictures(folder):
    values = waves((3, 20, 24), "u1", 100)
    colours = np.moveaxis(values, 0, -1)
    for suffix in ("png", "bmp", "ppm"):
        Image.fromarray(colours).save(folder / f"picture.{suffix}")
    grey = {"photometric": "minisblack"}
    tifffile.imwrite(folder / "packed.tif", values, compression="zlib", predictor=True, **grey)
    tifffile.imwrite(folder / "tiled.ome.tif", values, tile=(16, 16), byteorder=">", **grey)
    tifffile.imwrite(folder / "planar.tif", values, photometric="rgb", planarconfig="separate")
    (folder / "mixed" / "inner").mkdir(parents=True)
    (folder / "mixed" / "inner" / "log.txt").write_text("text")
    for number, plane in enumerate(values):
        tifffile.imwrite(folder / "mixed" / f"{number}.tif", plane[number // 2 :])
    frames = b"".join(b"FRAME\n" + plane.tobytes() for plane in values)
    (folder / "clip.y4m").write_bytes(b"YUV4MPEG2 W24 H20 F25:1 Ip A1:1 Cmono XA=1\n" + frames)


def write_volumes(folder):
    values = waves((6, 12, 16), "f4")
    nibabel.save(nibabel.Nifti2Image(values, np.eye(4)), folder / "second.nii.gz")
    fields = {"space": "RAS", "space directions": np.eye(3), "encoding": "ascii", "note": "x"}
    nrrd.write(str(folder / "text.nrrd"), values, fields)
    np.savez_compressed(folder / "packed.npz", first=values, second=values[0, 0])
    zarr.create_array(
        folder / "old.zarr", data=waves((6, 24, 32)), chunks=(4, 24, 16), zarr_format=2
    )
    zarr.create_array(folder / "shards.zarr", data=values, chunks=(3, 6, 8), shards=(6, 12, 8))
    group = zarr.open_group(folder / "group.zarr", zarr_format=2)
    group.create_array("field", data=values, attributes={"_ARRAY_DIMENSIONS": list("tyx")})
    group.create_array("t", data=np.arange(6), attributes={"_ARRAY_DIMENSIONS": ["t"]})
    zarr.consolidate_metadata(folder / "group.zarr")
    with netCDF4.Dataset(folder / "classic.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name, length in zip("tyx", (None, 12, 16), strict=True):
            file.createDimension(name, length)
        file.createVariable("t", "f8", ("t",))[:] = np.arange(6)
        file.createVariable("field", "f4", tuple("tyx"))[:] = values
        file["field"].actual_range = [values.min(), values.max()]
    with h5py.File(folder / "rich.h5", "w", userblock_size=512) as file:
        field = file.create_dataset(
            "field", data=values, chunks=(2, 6, 8), maxshape=(None, 12, 16), compression="gzip"
        )
        file.create_dataset("table", data=np.zeros(3, "i2,S4,(2,)f4"), chunks=2, maxshape=None)
        file.create_dataset("names", data=["a", "bc"], chunks=1, maxshape=(None,))
        file["x"], file["hard"], file["kind"] = np.arange(16.0), field, np.dtype("i4")
        file["x"].make_scale("x")
        field.dims[2].attach_scale(file["x"])
        file.attrs.update(whole=field.ref, part=field.regionref[1:3], empty=h5py.Empty("f4"))
