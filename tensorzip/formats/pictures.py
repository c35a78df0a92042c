"""One still image, as an array of height × width with any colours on a last axis."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorzip.core import extras
from tensorzip.errors import InputError
from tensorzip.formats.common import checks, names

COLOUR_OF_CHANNELS = {2: "YA", 3: "RGB", 4: "RGBA"}
_NETPBM_SUFFIXES = (".pgm", ".ppm", ".pnm")
_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_NETPBM_HEADER = re.compile(rb"P([2356])" + (_GAP + rb"(\d+)") * 3 + rb"\s")
_PNG_MAGIC = b"\x89PNG"
_PNG_DEPTH_AND_TYPE = slice(24, 26)
_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")
_EXIF_ORIENTATION = 274


class Picture(NamedTuple):
    samples: np.ndarray
    metadata: dict[str, Any]
    notes: tuple[str, ...] = ()


def read_picture(path: Path) -> Picture:
    with checks.reading(f"the slice {path.name}"):
        if is_tiff(path.name):
            from tensorzip.formats.tiff.reader import read_slice

            return Picture(*read_slice(path))
        with open(path, "rb") as file:
            head = file.read(_PNG_DEPTH_AND_TYPE.stop)
        # Pillow rescales Netpbm samples to a full range, and cuts 16-bit colour to 8 bits.
        if head[:2] in (b"P2", b"P3", b"P5", b"P6"):
            return _read_netpbm(path.read_bytes())
        if head.startswith(_PNG_MAGIC) and head[_PNG_DEPTH_AND_TYPE] in _DEEP_COLOUR:
            return Picture(_imagecodecs().png_decode(path.read_bytes()), {})
        return _read_with_pillow(path)


def is_tiff(name: str) -> bool:
    return name.lower().endswith(names.TIFF_SUFFIXES)


def _imagecodecs() -> Any:
    return extras.require("imagecodecs", "tiff", "16-bit colour PNG")


def _read_netpbm(content: bytes) -> Picture:
    header = _NETPBM_HEADER.match(content)
    if header is None:
        raise ValueError("bad header")
    kind, width, height, maxval = map(int, header.groups())
    shape = (height, width, 3) if kind in (3, 6) else (height, width)
    dtype = np.dtype("u1" if maxval < 256 else ">u2")
    if kind in (2, 3):
        samples = np.array(content[header.end() :].split()).astype(dtype)
    else:
        samples = np.frombuffer(content, dtype, int(np.prod(shape)), header.end())
    return Picture(samples.reshape(shape), {} if maxval in (255, 65535) else {"maxval": maxval})


def _read_with_pillow(path: Path) -> Picture:
    """Pillow is called directly, since imageio hides a palette and turns a grey one into RGB."""
    from PIL import Image

    with Image.open(path, formats=("PNG", "JPEG", "BMP", "PPM")) as image:
        if image.format == "PNG" and getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path.name} is animated; move it out of the folder")
        notes: tuple[str, ...] = ()
        if image.mode in ("P", "PA", "CMYK"):
            notes = ("palette and CMYK slices come back as plain grey or RGB",)
            samples = np.asarray(image.convert(_plain_mode(image)))
        else:
            samples = np.asarray(image)
        if image.mode == "1":
            samples = samples.view(np.uint8) != 0  # Pillow's true is the byte 255.
        orientation = image.getexif().get(_EXIF_ORIENTATION, 1) if "exif" in image.info else 1
        metadata = checks.without_defaults(
            dpi=[round(float(value), 4) for value in image.info.get("dpi", ()) if value > 0],
            orientation=orientation if orientation != 1 else None,
        )
        if "icc_profile" in image.info:
            notes += ("the slices' colour profile is not kept",)
        return Picture(samples, metadata, notes)


def _plain_mode(image: Any) -> str:
    if image.mode == "CMYK":
        return "RGB"
    palette = np.reshape(image.getpalette("RGB"), (-1, 3))
    grey = (palette == palette[:, :1]).all()
    return ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")


def holds(suffix: str, dtype: np.dtype, colour: str) -> bool:
    """Whether a file with this suffix holds such samples exactly."""
    kinds = {
        ".png": ("?", "B", "H") if not colour else ("B", "H"),
        ".pgm": ("B", "H") if not colour else (),
        ".ppm": ("B", "H") if colour == "RGB" else (),
        ".pnm": ("B", "H") if colour in ("", "RGB") else (),
        ".pbm": ("?",) if not colour else (),
        ".bmp": {"": ("?", "B"), "RGB": ("B",)}.get(colour, ()),
    }
    return is_tiff(suffix) or dtype.char in kinds.get(suffix.lower(), ())


def write_picture(path: Path, samples: np.ndarray, metadata: Mapping[str, Any]) -> None:
    suffix = path.suffix.lower()
    if is_tiff(suffix):
        from tensorzip.formats.tiff.writer import write_slice

        write_slice(path, samples, metadata)
    elif suffix in _NETPBM_SUFFIXES:
        _write_netpbm(path, samples, int(metadata.get("maxval", 0)))
    elif samples.ndim == 3 and samples.itemsize == 2:
        path.write_bytes(_imagecodecs().png_encode(np.ascontiguousarray(samples)))
    else:
        _write_with_imageio(path, samples, metadata)


def _write_netpbm(path: Path, samples: np.ndarray, maxval: int) -> None:
    top = np.iinfo(samples.dtype).max
    if not (top // 256 < maxval <= top and samples.max() <= maxval):
        maxval = top
    kind, (height, width) = "P6" if samples.ndim == 3 else "P5", samples.shape[:2]
    with open(path, "wb") as file:
        file.write(f"{kind}\n{width} {height}\n{maxval}\n".encode())
        file.write(np.ascontiguousarray(samples, samples.dtype.newbyteorder(">")).data)


def _write_with_imageio(path: Path, samples: np.ndarray, metadata: Mapping[str, Any]) -> None:
    import imageio.v3 as imageio
    from PIL import Image

    settings: dict[str, Any] = {}
    if len(metadata.get("dpi", ())) == 2:
        settings["dpi"] = tuple(map(float, metadata["dpi"]))
    if "orientation" in metadata:
        settings["exif"] = Image.Exif()
        settings["exif"][_EXIF_ORIENTATION] = int(metadata["orientation"])
    with open(path, "wb") as file:
        imageio.imwrite(file, samples, plugin="pillow", extension=path.suffix.lower(), **settings)
