import hashlib

import numpy as np
import pytest
from golden.files import INVALID, OVERTAKEN, VALID, results, tensorzip_results
from teaching.decode import decode
from teaching.grid_stream import GRID_PRIORS
from teaching.stream import LIFTED_PRIORS, PRIORS

import tensorzip


def teaching_results(data):
    file = decode(data)
    planes = [variable.planes for variable in file.variables]
    return results(file, planes, file.attachments)


def assert_close(found, expected, drift):
    if expected.dtype.kind != "f":
        # Only a value that is nearly halfway rounds the other way, perhaps over two fill values.
        assert np.abs(found.astype(float) - expected).max() <= 3
        assert np.mean(found != expected) < 0.005
        return
    is_data = np.abs(expected.astype(float)) < 1e30
    assert found[~is_data].tobytes() == expected[~is_data].tobytes()
    found, expected = found[is_data], expected[is_data]
    largest = np.abs(expected).max()
    allowed = drift * float(largest) + float(np.spacing(largest))
    assert np.abs(found.astype(float) - expected).max() <= allowed


@pytest.mark.parametrize("decoder", [tensorzip_results, teaching_results])
@pytest.mark.parametrize("path", VALID, ids=lambda path: path.stem)
def test_a_valid_file_decodes_as_it_always_has(path, decoder):
    with np.load(path.with_suffix(".npz")) as archive:
        expected = dict(archive)
    found, drift = decoder(path.read_bytes()), float(expected.pop("drift"))
    assert found.keys() == expected.keys()
    assert str(found.pop("description")) == str(expected.pop("description"))
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        if drift and name.startswith("plane"):
            assert_close(found[name], array, drift)
        else:
            assert found[name].tobytes() == array.tobytes(), name


@pytest.mark.parametrize("path", VALID, ids=lambda path: path.stem)
def test_a_valid_file_verifies(path):
    assert tensorzip.verify(path, threads=1) == []


@pytest.mark.parametrize("path", INVALID, ids=lambda path: path.stem)
def test_an_invalid_file_raises_its_error(path):
    error = getattr(tensorzip, path.suffixes[0][1:])
    with pytest.raises(error):
        tensorzip.decompress(path, threads=1)
    try:
        assert tensorzip.verify(path, threads=1)
    except tensorzip.TensorzipError as raised:
        assert isinstance(raised, error)


def test_version_1_bytes_that_claim_version_2_are_damaged():
    with pytest.raises(tensorzip.DamagedError):
        tensorzip.decompress(OVERTAKEN)


def test_no_golden_file_has_gone():
    assert len(VALID) >= 99 and len(INVALID) >= 55


def test_the_priors_are_those_of_version_1():
    """The golden files do not reach every table."""
    digest = hashlib.sha256(np.array(PRIORS, "<u4").tobytes()).hexdigest()
    assert digest == "24bcec8d9d27e11ac10e9dc0dc5ad62a98b44ccdf49c4cdbb7063e4b01cb35b5"


def test_the_lifted_priors_are_those_of_version_2():
    digest = hashlib.sha256(np.array(LIFTED_PRIORS, "<u4").tobytes()).hexdigest()
    assert digest == "1eeaa2ad7538a3ccc84c48a41e979106727207f810edaf3da34d02b91db141e6"


def test_the_grid_priors_are_those_of_version_2():
    digest = hashlib.sha256(np.array(GRID_PRIORS, "<u4").tobytes()).hexdigest()
    assert digest == "67e80be41857fe07eee29be972d3f0b987ea89a12acaf6b823fefa89471c0368"
