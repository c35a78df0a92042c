import ast
import io
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
import zarr
from formats import dicom_files
from fuzz.target import case, grid_case, motion_case, outcome
from golden.valid_cases import encoded, waves

from tensorzip import DamagedError, formats
from tensorzip.codec.brick import grid, restoration
from tensorzip.container.reader import Container
from tensorzip.decoder.archive import Archive
from tensorzip.parallel.workers import Workers


@pytest.mark.parametrize("first", range(0, 900, 300))
def test_hostile_files_raise_nothing_but_tensorzip_errors(first, tmp_path):
    outcomes = Counter(outcome(*case(number), tmp_path) for number in range(first, first + 300))
    # Mutants that all fell at the first check would prove nothing.
    assert outcomes["accepted"] > 30 and outcomes["DamagedError"] > 30


def test_hostile_motion_raises_nothing_but_tensorzip_errors(tmp_path):
    with mock.patch.object(restoration, "add_terms", wraps=restoration.add_terms) as kernel:
        outcomes = Counter(outcome(*motion_case(number), tmp_path) for number in range(150))
    assert outcomes["accepted"] > 30 and outcomes["DamagedError"] > 30
    assert kernel.call_count > 10


def test_hostile_grids_raise_nothing_but_tensorzip_errors(tmp_path):
    with mock.patch.object(grid, "read_grid", wraps=grid.read_grid) as kernel:
        outcomes = Counter(outcome(*grid_case(number), tmp_path) for number in range(200))
    assert outcomes["accepted"] > 30 and outcomes["DamagedError"] > 30
    assert kernel.call_count > 100


def test_hostile_metadata_keeps_every_writer_within_the_caps(tmp_path):
    """In a process of its own, since the caps are a process's and a library may crash."""
    command = [sys.executable, "-m", "fuzz.campaign", tmp_path, "--writers", "--count", "400"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    outcomes = ast.literal_eval(result.stdout[result.stdout.rindex("{") :])
    assert outcomes["accepted"] > 50 and outcomes["DamagedError"] > 50


def edited(path, name, edit):
    """The archive of a file, after `edit` has changed the JSON of one attachment."""
    with formats.open_source(path) as source:
        content = json.loads(source.kept[name])
        edit(content)
        source.kept[name] = json.dumps(content).encode()
        return Archive(Container(encoded(source, lossless=True)), Workers(1))


@pytest.mark.parametrize("chunks", [[1, 1, 1], [1, 30_000, 30_000], [1, 2000, 2000]])
@pytest.mark.parametrize("layout", ["format 2", "format 3", "inside shards"])
def test_stored_zarr_chunks_cannot_multiply_the_cost(tmp_path, layout, chunks):
    def edit(documents):
        name, text = next(iter(documents.items()))
        main = json.loads(text)
        if layout == "format 2":
            main["chunks"] = chunks
        elif layout == "format 3" or chunks != [1, 1, 1]:
            main["chunk_grid"]["configuration"]["chunk_shape"] = chunks
        else:
            main["codecs"][0]["configuration"]["chunk_shape"] = chunks
        documents[name] = json.dumps(main)

    values = waves((30, 30, 30))
    more = {"format 2": {"zarr_format": 2}, "inside shards": {"shards": values.shape}}
    zarr.create_array(tmp_path / "a", data=values, chunks=(15, 30, 30), **more.get(layout, {}))
    notes = formats.restore(edited(tmp_path / "a", "documents", edit), tmp_path / "b")
    back = zarr.open_array(tmp_path / "b")
    assert back.nchunks < 10 and np.prod(back.chunks) <= values.size and "chunks" in notes[0]
    np.testing.assert_array_equal(back[...], values)


def hdf5_file(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("field", data=waves((20, 60, 60)), maxshape=(None,) * 3)
        file["kept"] = np.zeros(1000, "S100")
    return folder / "a.h5"


def test_stored_hdf5_chunks_cannot_multiply_the_output(tmp_path):
    def edit(tree):
        tree["arrays"][0]["chunks"] = [1, 4000, 4000]

    formats.restore(edited(hdf5_file(tmp_path), "structure", edit), tmp_path / "b.h5")
    assert (tmp_path / "b.h5").stat().st_size < 1 << 20


def test_stored_hdf5_blocks_cannot_share_their_bytes(tmp_path):
    def edit(tree):
        tree["arrays"][1]["blocks"] *= 20_000
        tree["arrays"][1]["shape"][0] *= 20_000

    with pytest.raises(DamagedError):
        formats.restore(edited(hdf5_file(tmp_path), "structure", edit), tmp_path / "b.h5")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (0, "../out"),
        (0, "/out"),
        (0, "IM0"),
        (1, 1 << 40),
        (2, -1),
        (3, "x"),
        (4, [0] * 9),
        (4, []),
    ],
)
def test_stored_dicom_files_stay_inside_their_folder_and_their_size(tmp_path, field, value):
    dicom_files.write_series(tmp_path / "a", dicom_files.scan())
    with formats.open_source(tmp_path / "a") as source:
        lines = list(map(json.loads, source.attachments()["files"]))
        lines[1][field] = value
        source.kept["files"] = io.BytesIO("\n".join(map(json.dumps, lines)).encode())
        archive = Archive(Container(encoded(source)), Workers(1))
    with pytest.raises(DamagedError):
        formats.restore(archive, tmp_path / "b")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
