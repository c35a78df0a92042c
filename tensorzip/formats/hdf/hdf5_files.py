"""Opening an HDF5 file, and finding the other files and the filters that its datasets need."""

import glob
import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from tensorzip.core import extras
from tensorzip.core.regions import Shape
from tensorzip.errors import InputError, TensorzipError, UnsupportedError
from tensorzip.formats.common import checks, outside
from tensorzip.formats.common.options import ReadOptions

h5py = extras.require("h5py", "hdf5", "HDF5")

CACHE_BYTES = 1 << 20
"""The library reads just the wanted part of an uncompressed chunk that is larger than its cache."""
_BUILT_IN = {*range(h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SCALEOFFSET + 1), h5py.h5z.FILTER_LZF}
_VIRTUAL = "HDF5_VDS_PREFIX"
_ONLY_A_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"


@cache
def _load_plugins() -> bool:
    """hdf5plugin's filters replace netCDF4's, which belong to another copy of the library."""
    try:
        import_module("hdf5plugin").register()
    except ImportError:
        return False
    return True


def open_file(path: str | Path, with_plugins: bool = False) -> Any:
    if with_plugins:
        _load_plugins()
    try:
        return h5py.File(path, "r", rdcc_nbytes=CACHE_BYTES)
    except OSError as error:
        if isinstance(error, BlockingIOError):
            raise InputError(
                f"another program has {Path(path).name} open for writing; encode it afterwards"
            ) from error
        if "already open for write" in str(error):
            raise InputError(
                f"{Path(path).name} is being written, or its writer crashed; "
                "encode it afterwards, or run h5clear -s on it"
            ) from error
        raise


def open_dataset(file: Any, name: str) -> Any:
    """A dataset to read samples from, with any external storage sought beside its file."""
    dataset = file[name]
    if not (dataset.external or dataset.is_virtual):
        return dataset
    # The library would look in the working directory. Every handle on a dataset must agree on the
    # place, throughout the process, unless it comes through another driver.
    access = dataset.id.get_access_plist()
    access.set_efile_prefix(b"${ORIGIN}")
    apart = h5py.File(dataset.file.filename, "r", driver="stdio")
    return h5py.Dataset(h5py.h5d.open(apart.id, dataset.name.encode(), access), readonly=True)


@dataclass
class Needs:
    """What it takes to read all of a file."""

    files: list[Path]
    """The file itself comes first."""
    notes: list[str] = field(default_factory=list)
    filters: dict[int, str] = field(default_factory=dict)
    """For the number of each filter, its name and a dataset that uses it."""
    datasets: int = 0
    """How many datasets there are, other than netCDF's bare dimensions."""
    links_out: bool = False
    source_chunks: dict[tuple[str, str], Shape] = field(default_factory=dict)
    """For the file and name of a virtual dataset, the largest compressed chunks behind it."""

    def compressed_chunks(self, dataset: Any) -> Shape | None:
        """A virtual dataset is taken to have the chunks of its sources, along its last axes."""
        if dataset.id.get_create_plist().get_nfilters():
            return dataset.chunks
        if not (self.source_chunks and dataset.is_virtual):
            return None
        key = os.path.realpath(dataset.file.filename), dataset.name.lstrip("/")
        chunks = self.source_chunks.get(key)
        return chunks and ((1,) * dataset.ndim + chunks)[-dataset.ndim :]

    def check_filters(self) -> bool:
        """Refuse a filter that is not to be had, and tell whether hdf5plugin is needed."""
        if all(code in _BUILT_IN for code in self.filters):
            return False
        has_plugins = _load_plugins()
        for code, user in self.filters.items():
            if not h5py.h5z.filter_avail(code):
                fix = "point HDF5_PLUGIN_PATH at it" if has_plugins else "pip install hdf5plugin"
                raise UnsupportedError(f"{user}; {fix}, or repack the file with gzip")
        return has_plugins


def needs_of(path: Path, options: ReadOptions) -> Needs:
    """Refuses a file whose parts are absent, or lie outside its folder without leave."""
    needs = Needs([path])

    def admit(part: Path) -> None:
        needs.notes.append(outside.check_inside(part, path.parent, options))

    _Search(needs, admit).scan(path.absolute())
    return needs


def paths(path: Path) -> list[Path]:
    """The file and those that it points to. What is wrong with them is for the reader to say."""
    needs = Needs([path])
    with suppress(TensorzipError), checks.reading("the HDF5 file"):
        _Search(needs, lambda part: None).scan(path.absolute())
    return needs.files


def linked_file(holder: Path, name: str, prefixes: str = "HDF5_EXT_PREFIX") -> Path | None:
    """The file that `name` in the file `holder` stands for, sought in the library's order."""
    return next(filter(Path.is_file, _candidates(holder, name, prefixes)), None)


def _candidates(holder: Path, name: str, prefixes: str) -> Iterator[Path]:
    if os.path.isabs(name):
        yield Path(name)
        name = os.path.basename(name)
    given = os.environ.get(prefixes, "").replace("${ORIGIN}", str(holder.parent))
    folders = [Path(each) for each in given.split(os.pathsep) if each]
    for folder in (*folders, holder.parent, Path(), holder.resolve().parent):
        yield Path(folder, name).absolute()


class _Search:
    """`admit` sees each further file before that is opened."""

    def __init__(self, needs: Needs, admit: Callable[[Path], None]) -> None:
        self._needs, self._admit = needs, admit
        self._listed, self._scanned = {needs.files[0].resolve()}, set[Path]()

    def _add(self, part: Path) -> None:
        if part.resolve() not in self._listed:
            self._admit(part)
            self._listed.add(part.resolve())
            self._needs.files.append(part)

    def scan(self, path: Path) -> None:
        self._add(path)
        if path.resolve() in self._scanned:
            return
        self._scanned.add(path.resolve())
        with open_file(path) as file:
            links: list[tuple[bytes, int]] = []
            file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
            for name, kind in links:
                if kind == h5py.h5l.TYPE_EXTERNAL:
                    self._needs.links_out = True
                    if target := linked_file(path, os.fsdecode(file.id.links.get_val(name)[0])):
                        self.scan(target)
                elif kind == h5py.h5l.TYPE_HARD:
                    # h5py's own objects take several times as long to make.
                    item = h5py.h5o.open(file.id, name)
                    if isinstance(item, h5py.h5d.DatasetID):
                        self._dataset(path, name.decode(errors="replace"), item)

    def _dataset(self, path: Path, name: str, identifier: Any) -> None:
        plist = identifier.get_create_plist()
        for code, _, _, label in map(plist.get_filter, range(plist.get_nfilters())):
            label = label.decode(errors="replace").partition(";")[0] or code
            self._needs.filters.setdefault(code, f"{name} needs the HDF5 filter {label}")
        label = h5py.h5ds.get_scale_name(identifier) if h5py.h5ds.is_scale(identifier) else None
        self._needs.datasets += not (label or b"").startswith(_ONLY_A_DIMENSION)
        if plist.get_external_count():
            self._external_storage(path, name, h5py.Dataset(identifier))
        elif plist.get_layout() == h5py.h5d.VIRTUAL:
            self._needs.links_out = True
            count = plist.get_virtual_count()
            names = (
                (plist.get_virtual_filename(i), plist.get_virtual_dsetname(i)) for i in range(count)
            )
            for file, source in dict.fromkeys(names):
                self._virtual_source(path, name, file, source)

    def _external_storage(self, path: Path, name: str, dataset: Any) -> None:
        """The library reads zeros past the end of such a file."""
        self._needs.links_out = True
        left = dataset.size * dataset.id.get_type().get_size()
        for file, offset, size in dataset.external:
            part, used = path.parent / file, min(size, left)
            if used and not part.is_file():
                raise _absent(name, file)
            if used:
                self._add(part)
                if part.stat().st_size < offset + used:
                    raise InputError(f"{file}, which holds {name}, is cut short; copy it again")
            left -= used

    def _virtual_source(self, path: Path, name: str, file: str, source: str) -> None:
        """The library reads fill values in place of a source that is absent."""
        parts = [path if file == "." else linked_file(path, file.replace("%%", "%"), _VIRTUAL)]
        if "%b" in file:  # It stands for the number of each block.
            pattern = glob.escape(file).replace("%b", "[0-9]*").replace("%%", "%")
            folders = (glob.escape(str(each.parent)) for each in _candidates(path, file, _VIRTUAL))
            found = (glob.glob(os.path.join(each, os.path.basename(pattern))) for each in folders)
            parts = [Path(each) for group in found for each in sorted(group)] or [None]
        for part in parts:
            if part is None:
                raise _absent(name, file)
            self.scan(part)
            with open_file(part) as held:
                found = held.get(source.replace("%b", "0").replace("%%", "%"))
                if not isinstance(found, h5py.Dataset):
                    raise _absent(name, f"{source} in {part.name}")
                if chunks := self._needs.compressed_chunks(found):
                    known = self._needs.source_chunks.get(key := (str(path.resolve()), name), ())
                    self._needs.source_chunks[key] = max(known, chunks, key=math.prod)


def _absent(dataset: str, source: str) -> InputError:
    return InputError(f"{dataset} takes its samples from {source!r}, which is absent; put it back")
