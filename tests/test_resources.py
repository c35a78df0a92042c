"""What a job asks of the system: syncs, open files, walks of a folder and memory."""

import errno
import os
import sys
import tempfile
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import zarr

import tensorzip
from tensorzip import formats
from tensorzip.core.regions import Grid
from tensorzip.storage import files


@pytest.fixture
def macos(monkeypatch):
    calls = SimpleNamespace(F_FULLFSYNC=51, fcntl=Mock(), fsync=Mock())
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", calls)
    monkeypatch.setattr(os, "fsync", calls.fsync)
    return calls


def test_macos_flushes_the_drive(macos):
    files.sync(7)
    macos.fcntl.assert_called_once_with(7, 51)
    macos.fsync.assert_not_called()


def test_macos_settles_for_fsync_only_where_the_file_system_has_no_more(macos):
    macos.fcntl.side_effect = OSError(errno.ENOTSUP, ""), OSError(errno.EIO, "broken")
    files.sync(7)
    with pytest.raises(OSError, match="broken"):
        files.sync(8)
    macos.fsync.assert_called_once_with(7)


@pytest.mark.filterwarnings("ignore::tensorzip.TensorzipWarning")
def test_scratch_files_are_closed(tmp_path, monkeypatch):
    made, make = [], tempfile.SpooledTemporaryFile
    monkeypatch.setattr(
        tempfile, "SpooledTemporaryFile", lambda size: made.append(make(size)) or made[-1]
    )
    np.save(tmp_path / "a.npy", np.arange(60).reshape(3, 4, 5))
    scan = tensorzip.decode(tensorzip.encode(tmp_path / "a.npy"), tmp_path / "b.nrrd")
    tensorzip.decode(tensorzip.encode(scan), force=True)
    assert made and all(file.closed for file in made)


def test_a_store_is_listed_once_before_an_encode_and_once_after(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "a.zarr", data=np.arange(60).reshape(6, 10), chunks=(3, 5))
    monkeypatch.setattr(formats, "source_paths", Mock(wraps=formats.source_paths))
    tensorzip.encode(tmp_path / "a.zarr")
    assert formats.source_paths.call_count == 2


def test_edges_start_anew_in_each_outer_box():
    edges = Grid((11, 10, 0), (2, 2, 1), (5, 5, 1)).edges
    assert list(map(list, edges)) == [[0, 2, 4, 5, 7, 9, 10, 11], [0, 2, 4, 5, 7, 9, 10], [0]]


def test_a_grid_finds_a_cell_without_listing_them_all():
    grid = Grid((2**31 - 1,), (300,))
    assert list(grid.touching((slice(899, 901),))) == [2, 3]
    assert grid.box(grid.count - 1) == (slice(2147483400, 2**31 - 1),)
    assert sys.getsizeof(grid.edges[0]) < 1000
