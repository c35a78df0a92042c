import shutil

import numpy as np
import pytest

from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Grid, grid_boxes, whole
from tensorzip.decoder.cell_strips import strip_shape, strips
from tensorzip.decoder.outputs import Output
from tensorzip.errors import OutputError
from tensorzip.parallel.shared_folder import Proof, asking
from tensorzip.parallel.shared_outputs import run_writing
from tensorzip.storage.file_array import FileArray
from tensorzip.storage.shared_file import SharedFile

VALUES = np.arange(1, 1 + 6 * 50 * 900, dtype=">u4").reshape(6, 50, 900)


def new_file(folder):
    folder.mkdir()
    (folder / "a.raw").write_bytes(b"head")
    file = SharedFile(FileArray(folder / "a.raw", VALUES.shape, VALUES.dtype, 4))
    file.begin()
    return file


def write_all(_, writer):
    writer[whole(VALUES.shape)] = VALUES


@pytest.mark.parametrize("cell", [(2, 20, 900), (6, 50, 300), (1, 50, 900)])
def test_no_page_of_a_file_has_two_writers(tmp_path, cell):
    file = new_file(tmp_path / "out")
    rests = [file.write_apart(box, VALUES[box]) for box in grid_boxes(VALUES.shape, cell)]
    content, expected = file.array.path.read_bytes(), b"head" + VALUES.tobytes()
    clients = {0} | {start // file.page for rest in rests for start, _ in rest}
    for page, start in enumerate(range(0, len(expected), file.page)):
        found, wanted = content[start : start + file.page], expected[start : start + file.page]
        assert not any(found.removeprefix(b"head")) if page in clients else found == wanted
    for rest in rests:
        file.finish(rest)
    assert file.array.path.read_bytes() == expected


def test_a_worker_without_the_folder_sends_its_samples(tmp_path):
    file = new_file(tmp_path / "out")
    with asking(file.folder) as proof:
        _, delivery = run_writing(write_all, file, Proof(tmp_path / proof.question.name), None)
        assert not file.array[whole(VALUES.shape)].any()
        delivery.finish(file, proof)
    np.testing.assert_array_equal(file.array[whole(VALUES.shape)], VALUES)
    assert [path.name for path in file.folder.iterdir()] == ["a.raw"]


def test_a_copy_of_the_folder_is_no_proof(tmp_path):
    file = new_file(tmp_path / "out")
    with asking(file.folder) as proof:
        copied = Proof(shutil.copytree(file.folder, tmp_path / "copy") / proof.question.name)
        assert copied.answer() and not proof.accepts(copied.answer())
        assert proof.accepts(proof.answer())
        with pytest.raises(OutputError, match="a folder of its own"):
            run_writing(write_all, file, copied, None)[1].finish(file, proof)
    assert proof.answer() is None


@pytest.mark.parametrize("cell", [(64, 64, 64), (4, 256, 256), (1000, 10, 10), (7, 33, 2000)])
def test_strips_are_whole_cells_and_decode_each_brick_a_few_times(cell):
    shape = (1000, 900, 1100)
    variable, bricks = Variable(shape, np.dtype("f4")), Grid(shape, (32, 228, 140))
    output = Output.of(variable, tuple(map(range, shape)), bricks)
    found = list(strips(output, strip_shape(output, cell)))
    assert all(s.start % n == 0 for box, _ in found for s, n in zip(box, cell, strict=True))
    assert sum(len(pieces) for _, pieces in found) < 8 * bricks.count
    assert strip_shape(output, shape) is None
