"""Formats that are not read get a command that converts them."""

import shlex
import zipfile
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("name", "content", "kind", "result"),
    [
        ("gfs.f000", b"GRIB\0\0\0\2", "GRIB", "gfs.f000.nc"),
        ("it's $a.GRB", b"text", "GRIB", "it's $a.nc"),
        ("sky.fit", b"SIMPLE  =    T", "FITS", "sky.fit.npy"),
        ("sky.fits.gz", b"\x1f\x8b", "FITS", "sky.npy"),
        ("flow.dat", b"# vtk DataFile Version 3.0", "VTK", "flow.dat.npz"),
        ("flow.vti", b'<?xml version="1.0"?>\n<VTKFile', "VTK", "flow.npz"),
        ("-head.mhd", b"ObjectType = Image\n", "MetaImage", "-head.nrrd"),
        ("ct.dcm.gz", b"\x1f\x8b", "DICOM in gzip", "ct.dcm"),
    ],
)
def test_the_message_ends_in_a_command_and_a_tree_carries_the_file(
    run, name, content, kind, result
):
    path = Path("tree", name).absolute()
    path.parent.mkdir()
    path.write_bytes(content)
    message = run(["encode", str(path)], 1).stderr
    assert f"{kind} is not read" in message
    command = shlex.split(message.partition(" is not read; ")[2].partition(": ")[2])
    assert command[0] in ("cdo", "python")
    assert command[-2:] == [str(path), str(path.with_name(result))]
    run("encode tree -r --output-dir packed")
    run("decode packed -r --output-dir back")
    assert Path("back", name).read_bytes() == content


def test_a_zip_of_other_files_is_carried_with_the_advice_to_unpack_it(run):
    with zipfile.ZipFile("study.zip", "w") as archive:
        archive.writestr("ct/IM1", bytes(128) + b"DICM")
    assert "unpack it" in run("encode study.zip").stderr
    run("decode study.tzp")
    assert Path("study.decoded.zip").read_bytes() == Path("study.zip").read_bytes()
