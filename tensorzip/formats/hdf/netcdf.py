"""netCDF, by its kind of file. Each library is imported only for the files that need it."""

from pathlib import Path

from tensorzip.core.dataset import Source
from tensorzip.formats.common import skeleton
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sources import FileSource, scratch_file
from tensorzip.formats.hdf import netcdf3, structure
from tensorzip.formats.hdf.netcdf3_header import MODELS


def _is_version_3(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in MODELS


def read(path: Path, options: ReadOptions) -> FileSource:
    if _is_version_3(path):
        return netcdf3.read(path, options)
    from tensorzip.formats.hdf import netcdf4_reader

    return netcdf4_reader.read(path, options)


def paths(path: Path) -> list[Path]:
    if _is_version_3(path):
        return [path]
    from tensorzip.formats.hdf import hdf5_files

    return hdf5_files.paths(path)


def write(source: Source, path: Path, options: WriteOptions, model: str = "") -> list[str]:
    """Write the stored data model, such as NETCDF3_CLASSIC, unless `model` names another."""
    kept = skeleton.load(source)
    if kept and kept.fits and not model:
        netcdf3.restore(source, kept, path)
        return []
    notes: list[str] = []
    with scratch_file() as values:
        if kept:
            tree = structure.fitted(netcdf3.stored_tree(source, kept, values), source)
        else:
            tree = structure.load(source, values, notes)
        if tree.get("model") == structure.BEYOND_NETCDF:
            from tensorzip.formats.hdf import hdf5_writer

            return hdf5_writer.write_tree(source, tree, values, path)
        from tensorzip.formats.hdf import netcdf_writer

        netcdf_writer.write_tree(source, tree, values, path, model or tree.get("model", "NETCDF4"))
    return notes
