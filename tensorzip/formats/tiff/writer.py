"""Writes TIFF files: whole ones as they were, and regions and conversions anew."""

import base64
import math
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from tensorzip.core import extras
from tensorzip.core.dataset import Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.formats.common import checks, skeleton
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.sinks import frames_of, main_index, write_samples
from tensorzip.formats.common.sources import colour_axis
from tensorzip.formats.tiff import tags as tiff_tags
from tensorzip.formats.tiff.packing import TooLargeError
from tensorzip.formats.tiff.pages import LOSSLESS
from tensorzip.formats.tiff.restore import restore, under_new_name

# Leaves room for each page's directory below the 4 GiB that plain TIFF can address.
_CLASSIC_BYTES, _DIRECTORY_BYTES = 4_000_000_000, 512
_COLOUR_MAP, _NO_DATA, _TEXT = 320, 42113, 2
_LETTERS = {name: letter for letter, name in tiff_tags.AXIS_NAMES.items()}
_LETTERS.update(time="T", c="C", channels="C")
_BARE_SHAPE = re.compile(rb'\{"shape": \[[\d, ]*\]\} *')
_OME_UNITS = {"um": "µm", "inch": "in"}


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    bones, variables = skeleton.load(source), source.description.variables
    if bones and bones.fits:
        with suppress(TooLargeError):
            return restore(source, bones, path)
    if len(variables) == 1:
        return _write_anew(source, 0, path, has_skeleton=bones is not None)
    if any(each.region for each in variables):
        index = main_index(source)
        note = f"only variable {variables[index].name} is written; --variable picks another"
        return [note, *_write_anew(source, index, path, has_skeleton=True)]
    path.unlink(missing_ok=True)
    notes = (_write_anew(source, index, path, True, True) for index in range(len(variables)))
    return list(dict.fromkeys(note for each in notes for note in each))


def _write_anew(
    source: Source, index: int, path: Path, has_skeleton: bool, append: bool = False
) -> list[str]:
    """Write one variable with the tags of its first page, or `append` it as a further series."""
    variable, notes = source.description.variables[index], list[str]()
    metadata = fitted_to_region(tiff_tags.stored(source, index), variable)
    samples_axis = {"contig": -1, "separate": -3}.get(metadata.get("samples", ""))
    if samples_axis and variable.shape[samples_axis] != variable.full_shape[samples_axis]:
        metadata.pop("photometric", None)  # Some of the samples are no longer RGB or CMYK.
    page_axes = 3 if samples_axis else 2
    shape = variable.shape + colour_axis(variable)
    frames = frames_of(source, page_axes, index)
    if metadata.get("planar"):
        shape = (*shape[:-3], shape[-1], *shape[-3:-1])
        frames = (np.moveaxis(frame, -1, 0) for frame in frames)
    settings = _settings(metadata, variable.dtype, variable.colour)
    if samples_axis and variable.shape[samples_axis] == 1:
        settings["planarconfig"] = None
    if variable.fill_values and source.description.format != "tiff":
        settings["extratags"].append((_NO_DATA, _TEXT, 0, repr(variable.fill_values[0]), True))
    text = metadata.get("description", b"")
    is_ome = path.name.lower().endswith((".ome.tif", ".ome.tiff")) or b"<OME" in text
    is_imagej = text.startswith(b"ImageJ=") or source.carried_geometry is not None
    # Version 1 stores a description only where it is true of the whole variable.
    if text and not variable.region and not has_skeleton:
        text, notes = under_new_name(text, source.description.name, path.name)
        settings.update(description=text, metadata=None, ome=False)
    else:
        if text and not _BARE_SHAPE.fullmatch(text):
            notes.append("of the file's description only axes and spacing are kept")
        place = source.carried_geometry or tiff_tags.geometry_of(metadata, variable)
        kinds = is_ome and not append, is_imagej and not append
        settings.update(_new_description(variable, metadata, place, *kinds))
    if append:
        settings.update(append=True, bigtiff=True)
    pages = math.prod(variable.shape[:-page_axes])
    if variable.nbytes + pages * _DIRECTORY_BYTES > _CLASSIC_BYTES:
        settings["truncate" if settings.get("imagej") else "bigtiff"] = True
    settings.update(shape=shape, dtype=variable.dtype)
    if "compression" in metadata or metadata.get("planar") or variable.dtype.kind == "b":
        tifffile.imwrite(path, frames, **settings)
        return notes
    # Plain samples lie in one run, which is quicker to fill by slabs than by pages.
    extent = tifffile.imwrite(path, returnoffset=True, **settings)
    assert extent is not None
    with open(path, "r+b") as file:
        file.seek(extent[0])
        write_samples(file, source, variable.dtype.newbyteorder(settings["byteorder"]), index)
    return notes


def write_slice(path: Path, samples: np.ndarray, metadata: Mapping[str, Any]) -> None:
    colour = ("YA", "RGB", "RGBA")[samples.shape[2] - 2] if samples.ndim == 3 else ""
    settings = _settings(metadata, samples.dtype, colour)
    tifffile.imwrite(path, samples, metadata=None, ome=False, **settings)


def _settings(metadata: Mapping[str, Any], dtype: np.dtype, colour: str) -> dict[str, Any]:
    layout = "separate" if metadata.get("planar") else "contig"
    settings: dict[str, Any] = {
        "byteorder": ">" if metadata.get("big_endian") else "<",
        "bigtiff": bool(metadata.get("bigtiff")),
        # Left to guess, tifffile takes any axis of 3 or 4 for colour.
        "photometric": metadata.get("photometric", "rgb" if "R" in colour else "minisblack"),
        "planarconfig": layout if colour else metadata.get("samples"),
        "extratags": [],
    }
    if settings["photometric"] == "YCBCR":
        settings["subsampling"] = (1, 1)
    if "A" in colour:
        settings["extrasamples"] = ["assocalpha" if metadata.get("premultiplied") else "unassalpha"]
    if "compression" in metadata:
        checks.check_stored(metadata["compression"] in LOSSLESS, "TIFF compression")
        predictor = bool(metadata.get("predictor")) and (dtype.kind == "f" or dtype.itemsize < 8)
        if metadata["compression"] in ("LZW", "ZSTD", "PACKBITS") or (
            predictor and dtype.kind == "f"
        ):
            extras.require("imagecodecs", "tiff", f"TIFF with {metadata['compression']}")
        settings.update(compression=metadata["compression"], predictor=predictor)
    if "resolution" in metadata:
        across, down, unit = metadata["resolution"]
        settings.update(resolution=(tuple(across), tuple(down)), resolutionunit=int(unit))
    for code, kind, text in metadata.get("tags", ()):
        value = base64.b64decode(text)
        if code == _COLOUR_MAP:
            settings.update(photometric="palette", colormap=_colour_map(value, dtype))
        elif code == tiff_tags.SOFTWARE:
            settings["software"] = value.rstrip(b"\0")
        else:
            checks.check_stored(code in tiff_tags.COPIED, "list of TIFF tags")
            count = len(value) // struct.calcsize(tifffile.TIFF.DATA_FORMATS[kind])
            settings["extratags"].append((code, kind, count, value, True))
    return settings


def _colour_map(value: bytes, dtype: np.dtype) -> np.ndarray:
    """Indices of fewer than 8 bits come back as bytes, which need a longer map."""
    colours = np.frombuffer(value, "<u2").reshape(3, -1)
    return np.pad(colours, ((0, 0), (0, 256 ** min(dtype.itemsize, 2) - colours.shape[1])))


def _new_description(
    variable: Variable,
    metadata: Mapping[str, Any],
    place: Geometry | None,
    is_ome: bool,
    is_imagej: bool,
) -> dict[str, Any]:
    """State axes and spacing as OME or ImageJ do where they can, and else as tifffile does."""
    if metadata.get("samples") or len(variable.shape) > len("TZCYX"):
        return {"ome": False}
    named = [_LETTERS.get(name.lower(), "") for name in variable.axes[:-2]]
    spare = [letter for letter in "ZTC" if letter not in named]
    named = named or [""] * (len(variable.shape) - 2)
    letters = "".join([n if n and n in "ZTC" else spare.pop(0) for n in named[::-1]][::-1])
    axes = letters + ("SYX" if metadata.get("planar") else "YXS" if variable.colour else "YX")
    settings: dict[str, Any] = {"ome": False}
    if place and "resolution" not in metadata:
        settings.update(resolution=[1 / size for size in place.spacing[:2]], resolutionunit="none")
    fields: dict[str, Any] = {"axes": axes}
    if is_ome and variable.dtype.char in "?bBhHiIfd":
        for axis, size in zip("XYZ", place.spacing if place else (), strict=False):
            fields[f"PhysicalSize{axis}"] = size
            if place and place.unit:
                fields[f"PhysicalSize{axis}Unit"] = _OME_UNITS.get(place.unit, place.unit)
        return {**settings, "ome": True, "metadata": fields}
    if not place and not is_imagej:
        return {**settings, "metadata": fields if all(named) else {}}
    if place and (is_imagej or "spacing" in metadata):
        fields.update(checks.without_defaults(spacing=place.spacing[2], unit=place.unit))
    fits_imagej = (
        variable.dtype.char in ("B" if variable.colour else "BHhf")
        and axes == "".join(letter for letter in "TZCYXS" if letter in axes)
        and variable.colour != "YA"
        and not metadata.get("bigtiff")
    )
    return {**settings, "imagej": is_imagej and fits_imagej, "metadata": fields}


def fitted_to_region(metadata: dict[str, Any], variable: Variable) -> dict[str, Any]:
    """Metadata whose resolution and GeoTIFF placement suit a crop or a downsampling."""
    if not variable.region:
        return metadata
    centre, step = tiff_tags.plane_grid(metadata, variable)
    if "resolution" in metadata:
        *ratios, unit = metadata["resolution"]
        scaled = [_ratio(ratio[0], ratio[1], int(n)) for ratio, n in zip(ratios, step, strict=True)]
        metadata["resolution"] = [*scaled, unit]
    corner = centre - (step - 1) / 2
    doubles = checks.with_byte_order(np.dtype("f8"), metadata.get("big_endian"))
    tags = []
    for code, kind, text in metadata.get("tags", ()):
        if code in (tiff_tags.PIXEL_SCALE, tiff_tags.TIEPOINTS, tiff_tags.TRANSFORMATION):
            values = np.frombuffer(base64.b64decode(text), doubles).copy()
            _move_placement(code, values, corner, step)
            text = base64.b64encode(values.tobytes()).decode()
        # ImageJ's labels and regions go slice by slice.
        if code not in (tiff_tags.IMAGEJ_COUNTS, tiff_tags.IMAGEJ_DATA):
            tags.append([code, kind, text])
    return {**metadata, "tags": tags}


def _ratio(pixels: int, length: int, step: int) -> list[int]:
    return [pixels, length * step] if length * step < 1 << 32 else [pixels // step, length]


def _move_placement(code: int, values: np.ndarray, corner: np.ndarray, step: np.ndarray) -> None:
    if code == tiff_tags.PIXEL_SCALE:
        values[:2] *= step
    elif code == tiff_tags.TIEPOINTS:
        points = values.reshape(-1, 6)
        points[:, :2] = (points[:, :2] - corner) / step
    else:
        matrix = values.reshape(4, 4)
        matrix[:, 3] += matrix[:, :2] @ corner
        matrix[:, :2] *= step
