"""What the functions take, and what they refuse."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from encoder.cases import compress, field

import tensorzip
from tensorzip import ArgumentError, InputError, LimitError

pytestmark = pytest.mark.filterwarnings("error")

ARRAY = field((12, 20, 24)).astype(np.float32)


@pytest.fixture(scope="module")
def data():
    return compress(ARRAY, psnr=50)


def test_a_file_is_taken_as_bytes_or_by_its_path(data, tmp_path):
    path = tmp_path / "a.tzp"
    path.write_bytes(data)
    for given in (bytearray(data), memoryview(data), path, str(path)):
        np.testing.assert_array_equal(tensorzip.decompress(given), tensorzip.decompress(data))
        assert tensorzip.stats(given) == tensorzip.stats(data)
        assert tensorzip.verify(given) == []


def test_lists_and_mapped_arrays_are_arrays(tmp_path):
    np.save(tmp_path / "a.npy", ARRAY)
    assert compress(np.load(tmp_path / "a.npy", mmap_mode="r")) == compress(ARRAY)
    assert compress(ARRAY.tolist()) == compress(ARRAY.astype(float))


def test_an_open_file_can_be_compressed_again(data):
    assert compress(tensorzip.open(data)) == compress(tensorzip.decompress(data))


@pytest.mark.parametrize(
    "target", [{}, {"lossless": True}, {"max_error": 0.1}, {"ranks": 3}], ids=str
)
def test_the_input_is_only_read_and_the_output_is_ones_own(target):
    array = np.where(ARRAY > 0.8, np.nan, ARRAY)
    array.flags.writeable = False
    assert tensorzip.decompress(compress(array, **target)).flags.writeable


def test_calls_from_several_threads_give_the_same_bytes(data):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: tensorzip.compress(ARRAY, psnr=50), range(8))) == {data}


def test_stats_count_the_whole_file():
    data = compress(ARRAY, ranks=(3, 4, 5))
    stats, errors = tensorzip.stats(data), tensorzip.decompress(data) - ARRAY.astype(float)
    assert (stats["shape"], stats["dtype"], stats["ranks"]) == ([12, 20, 24], "float32", [3, 4, 5])
    assert (stats["bytes"], stats["ratio"]) == (len(data), ARRAY.nbytes / len(data))
    assert stats["bits_per_sample"] == 8 * len(data) / ARRAY.size
    assert stats["mse"] == pytest.approx(np.mean(errors**2))


def test_a_size_that_lossless_does_not_fill_gives_a_note():
    with pytest.warns(tensorzip.TensorzipWarning, match="lossless already"):
        data = tensorzip.compress(ARRAY, size="1MB")
    np.testing.assert_array_equal(tensorzip.decompress(data), ARRAY)


@pytest.mark.parametrize(
    ("array", "options", "error", "message"),
    [
        (np.zeros(9), {"ranks": 1}, InputError, "2 to 5 axes"),
        (np.zeros((1,) * 33), {}, LimitError, "axes: 33"),
        (np.zeros((3, 3), complex), {}, InputError, "complex128"),
        (np.array([["a"]]), {}, InputError, "cannot be stored"),
        (np.ma.masked_less(ARRAY, 0.5), {}, ArgumentError, "fill_value"),
        (ARRAY, {"ranks": (3, 3)}, ArgumentError, "--ranks has 2 numbers"),
        (ARRAY, {"ranks": 3, "tile": (8, 8)}, ArgumentError, "--tile needs"),
        (ARRAY, {"ranks": 3, "blocks": 4}, ArgumentError, "--blocks must be from 1 to 3"),
        (ARRAY, {"threads": 0}, ArgumentError, "--threads"),
    ],
)
def test_what_compress_refuses(array, options, error, message):
    with pytest.raises(error, match=message):
        tensorzip.compress(array, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": np.s_[:2, :2]}, "one range for each"),
        ({"region": np.s_[:2]}, "one range for each"),
        ({"region": np.s_[::2, :, :]}, "no steps"),
        ({"region": np.s_[12, :, :]}, "holds nothing of axis0"),
        ({"region": np.s_[1.5, :, :]}, "whole numbers or slices"),
        ({"frames": (2, 5)}, "whole numbers or slices"),
        ({"region": np.s_[:2, :, :], "frames": 1}, "give only one"),
        ({"downsample": 0}, "--downsample"),
        ({"downsample": (2, 2)}, "--downsample needs"),
        ({"ranks": 2}, "encoded with --ranks"),
        ({"blocks": 1}, "encoded with --ranks"),
        ({"variable": "x"}, "no variable is named x"),
    ],
)
def test_what_decompress_refuses(data, options, message):
    with pytest.raises(ArgumentError, match=message):
        tensorzip.decompress(data, **options)


def test_other_refusals(data):
    with pytest.raises(ArgumentError, match="encode it with ranks"):
        tensorzip.read_model(data)
    with pytest.raises(ArgumentError, match="not ndarray"):
        tensorzip.decompress(ARRAY)
    with pytest.raises(tensorzip.NotTzpError):
        tensorzip.decompress(b"no such file" * 9)


@pytest.mark.parametrize("options", [{"exact": "foo"}, {"max_error": {"x": 2, "": 1}}])
def test_a_name_is_refused_as_an_array_has_none(options):
    with pytest.raises(ArgumentError, match="matches nothing"):
        tensorzip.compress(ARRAY, **options)
