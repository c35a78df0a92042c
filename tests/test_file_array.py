import numpy as np
import pytest

from tensorzip.core.regions import grid_boxes, whole
from tensorzip.errors import InputError
from tensorzip.storage import file_array
from tensorzip.storage.file_array import FileArray

VALUES = np.arange(5 * 6 * 7).reshape(5, 6, 7)


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">f4", "<f2"])
@pytest.mark.parametrize("window", [16, 100, 1 << 20])
@pytest.mark.parametrize("call", [0, 20, 1 << 20])
def test_reads_every_box(tmp_path, monkeypatch, dtype, window, call):
    monkeypatch.setattr(file_array, "CALL_BYTES", call)
    monkeypatch.setattr(file_array, "WINDOW_BYTES", window)
    (tmp_path / "a").write_bytes(b"abc" + VALUES.astype(dtype).tobytes())
    array = FileArray(tmp_path / "a", VALUES.shape, np.dtype(dtype), 3)
    for cell in [(5, 6, 7), (2, 6, 7), (3, 4, 5), (5, 1, 1)]:
        for box in grid_boxes(VALUES.shape, cell):
            assert array[box].dtype.isnative
            np.testing.assert_array_equal(array[box], VALUES[box])


@pytest.mark.parametrize("cell", [(5, 6, 7), (2, 6, 7), (2, 4, 7), (3, 4, 5)])
def test_writes_boxes_in_any_order(tmp_path, cell):
    (tmp_path / "a").touch()
    array = FileArray(tmp_path / "a", VALUES.shape, np.dtype(">i2"))
    for box in reversed(list(grid_boxes(VALUES.shape, cell))):
        array[box] = VALUES[box]
    np.testing.assert_array_equal(np.fromfile(tmp_path / "a", ">i2"), VALUES.ravel())


def test_a_file_that_shrank_is_an_error(tmp_path):
    (tmp_path / "a").write_bytes(bytes(100))
    with pytest.raises(InputError, match="cut short"):
        FileArray(tmp_path / "a", VALUES.shape, np.dtype("u1"))[whole(VALUES.shape)]
