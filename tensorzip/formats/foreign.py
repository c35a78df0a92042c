"""Formats that are not read, each with a command that converts it to one that is."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from tensorzip.errors import UnsupportedError
from tensorzip.formats.common import names


class _Foreign(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    """A pattern for the file's first bytes."""
    advice: str
    command: tuple[str, ...]
    """The names of the input and the output follow these words."""
    result: str
    """The output's suffix."""


def _python(code: str) -> tuple[str, ...]:
    return "python", "-c", code


_FORMATS = (
    _Foreign(
        "GRIB",
        (".grib", ".grib1", ".grib2", ".grb", ".grb1", ".grb2"),
        # A bulletin of the WMO has a few lines of its own before the message.
        rb"([\x01\r\n -~]{0,80}\n)?GRIB...[\x01\x02]",
        "convert it to netCDF with CDO",
        ("cdo", "-f", "nc4", "copy"),
        ".nc",
    ),
    _Foreign(
        "FITS",
        (".fits", ".fts", ".fits.gz", ".fit.gz", ".fits.fz"),
        rb"SIMPLE  =",
        "astropy takes out its first image, without the header",
        _python(
            "import sys, numpy, astropy.io.fits as f; "
            "numpy.save(sys.argv[2], f.getdata(sys.argv[1]))"
        ),
        ".npy",
    ),
    _Foreign(
        "VTK",
        (".vtk", ".vti", ".vtr", ".vts"),
        rb"# vtk DataFile|(<\?xml[^>]*>)?\s*<VTKFile",
        "PyVista takes out the arrays of a structured grid, without its geometry",
        _python(
            "import sys, numpy, pyvista; g = pyvista.read(sys.argv[1]); "
            "numpy.savez(sys.argv[2], **{k: v.reshape("
            "*(max(n - less, 1) for n in g.dimensions[::-1]), *v.shape[1:]) "
            "for less, arrays in enumerate((g.point_data, g.cell_data)) "
            "for k, v in arrays.items()})"
        ),
        ".npz",
    ),
    _Foreign(
        "MetaImage",
        (".mha", ".mhd"),
        rb"ObjectType *= *Image\s|NDims *= *\d",
        "convert it to NRRD with SimpleITK",
        _python("import sys, SimpleITK as s; s.WriteImage(s.ReadImage(sys.argv[1]), sys.argv[2])"),
        ".nrrd",
    ),
    _Foreign(
        "DICOM in gzip",
        (".dcm.gz", ".dicom.gz", ".ima.gz"),
        rb"(?!)",  # Only the name tells.
        "unpack it",
        _python(
            "import sys, gzip, shutil; "
            'shutil.copyfileobj(gzip.open(sys.argv[1]), open(sys.argv[2], "xb"))'
        ),
        ".dcm",
    ),
)
_HEAD_BYTES = 256


def refuse(path: Path, shown: Path | None = None) -> None:
    """Raise an error that ends in a command, if the file is of one of these formats.

    `shown` stands in that command for a file that will not last.
    """
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    for each in _FORMATS:
        suffix = names.matching_suffix(path.name, each.suffixes)
        if suffix or re.match(each.signature, head, re.DOTALL):
            given = shown or path
            stem = given.name[: -len(suffix)] if suffix else given.name
            words = *each.command, str(given), str(given.with_name(stem + each.result))
            raise UnsupportedError(f"{each.name} is not read; {each.advice}: {shlex.join(words)}")
