"""Pictures as Pillow reads and writes them: JPEG, rare kinds of BMP, and conversions."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import Source
from tensorzip.core.regions import Shape
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.geometry import region_grid
from tensorzip.formats.common.sinks import main_index
from tensorzip.formats.images import netpbm, png
from tensorzip.formats.images.shell import Picture

_NETPBM_SUFFIXES = (".pgm", ".ppm", ".pnm")
_EXIF_ORIENTATION = 274


def colour_of(shape: Shape) -> str:
    return {(): "", (2,): "YA", (3,): "RGB", (4,): "RGBA"}[shape[2:]]


def read(path: Path) -> tuple[Picture, dict[str, Any], list[str]]:
    """A picture, its metadata and notes. A JPEG gets the shell of the PNG that it will become."""
    from PIL import Image

    def load() -> np.ndarray:
        with Image.open(path, formats=kinds) as image:
            samples = np.asarray(image.convert(mode))
        return samples.view(np.uint8) != 0 if mode == "1" else samples  # Pillow's true is 255.

    kinds = ("JPEG", "BMP", "PPM")
    with Image.open(path, formats=kinds) as image:
        mode = _plain_mode(image) if image.mode in ("P", "CMYK") else image.mode
        notes = ["its palette or CMYK colours come back as grey or RGB"] * (mode != image.mode)
        notes += ["only the first picture of a multi-picture JPEG is kept"] * (
            image.format == "MPO"
        )
        dpi = [round(float(value), 4) for value in image.info.get("dpi", ()) if value > 0]
        pixel = Image.new(mode, (1, 1))
        shell = _png_shell(image, pixel, dpi) if image.format in ("JPEG", "MPO") else b""
        shape = (image.height, image.width, *np.asarray(pixel).shape[2:])
    picture = Picture(shape, np.asarray(pixel).dtype, load, shell)
    return picture, checks.without_defaults(dpi=not shell and dpi), notes


def _png_shell(image: Any, pixel: Any, dpi: list[float]) -> bytes:
    from PIL.PngImagePlugin import PngInfo

    texts, content = PngInfo(), io.BytesIO()
    if "comment" in image.info:
        texts.add_text("Comment", image.info["comment"])
    if "xmp" in image.info:
        texts.add_itxt("XML:com.adobe.xmp", image.info["xmp"])
    settings = checks.without_defaults(
        exif=image.info.get("exif"),
        icc_profile=image.mode == pixel.mode and image.info.get("icc_profile"),
        dpi=len(dpi) == 2 and dpi,
    )
    pixel.save(content, "PNG", pnginfo=texts, **settings)
    return png.shell_of(content.getvalue())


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
    return names.is_tiff(suffix) or dtype.char in kinds.get(suffix.lower(), ())


def fitted_metadata(source: Source) -> dict[str, Any]:
    """The metadata for `write`, corrected for a region."""
    index = main_index(source)
    variable, metadata = source.description.variables[index], dict(source.description.metadata)
    if "dpi" in metadata:
        metadata["dpi"] = (metadata["dpi"] / region_grid(variable)[1][:2]).tolist()
    if not {"resolution", "compression"} & metadata.keys() and "tags" not in source.attachments():
        return metadata
    from tensorzip.formats.tiff import tags, writer

    return writer.fitted_to_region(tags.stored(source, index), variable)


def write(path: Path, samples: np.ndarray, metadata: Mapping[str, Any]) -> None:
    suffix = path.suffix.lower()
    if names.is_tiff(suffix):
        from tensorzip.formats.tiff.writer import write_slice

        write_slice(path, samples, metadata)
    elif suffix in _NETPBM_SUFFIXES:
        netpbm.write_new(path, samples, int(metadata.get("maxval", 0)))
    elif samples.ndim == 3 and samples.itemsize == 2:
        codecs = extras.require("imagecodecs", "tiff", "16-bit colour PNG")
        path.write_bytes(codecs.png_encode(np.ascontiguousarray(samples)))
    else:
        _write_with_imageio(path, samples, metadata)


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
