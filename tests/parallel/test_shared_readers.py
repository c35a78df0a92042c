import numpy as np
import pytest

from tensorzip.core.dataset import Variable
from tensorzip.errors import TensorzipError
from tensorzip.parallel.shared_readers import SharedReaders
from tensorzip.storage.file_array import FileArray


def test_a_worker_with_other_samples_at_the_path_reads_none(tmp_path):
    variable, path = Variable((8, 9), np.dtype("u1")), tmp_path / "a.raw"
    path.write_bytes(bytes(72))
    shared = SharedReaders.of(variable, [FileArray(path, variable.shape, variable.dtype)])
    assert shared.is_seen()
    path.write_bytes(bytes(range(72)))
    with pytest.raises(TensorzipError, match="does not see the input"):
        shared.check_seen()
