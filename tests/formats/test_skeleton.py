"""Files put together from their skeleton and their samples."""

import gzip
import io
from dataclasses import replace

import numpy as np
import pytest

from tensorzip.core.dataset import ArraySource, Description, Variable
from tensorzip.errors import DamagedError
from tensorzip.formats.common import skeleton
from tensorzip.formats.common.skeleton import Placement

SAMPLES = np.arange(3 * 5 * 7, dtype=np.uint16).reshape(3, 5, 7)
PLAIN = Variable(SAMPLES.shape, SAMPLES.dtype)


def stored(content, variables, *planes):
    source = ArraySource(Description("test", tuple(variables)), *planes)
    source.attachments = lambda: {"skeleton": io.BytesIO(content)}
    return skeleton.load(source)


def kept(content, placements):
    stream = skeleton.keep(lambda: io.BytesIO(content), placements)["skeleton"]()
    stream.seek(0)
    return stream.read()


def restored(loaded, patch=None):
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb") as stream:
        loaded.restore(stream, patch)
    return gzip.decompress(packed.getvalue())


def test_records_of_two_variables_interleave(tmp_path):
    other = SAMPLES[:, 0].astype("f4")
    pairs = zip(SAMPLES.astype(">u2"), other, strict=True)
    content = b"head" + b"".join(a.tobytes() + b"--" + b.tobytes() for a, b in pairs) + b"tail"
    records = 100 * np.arange(3)
    bones = kept(content, [Placement(4 + records, 70, True), Placement(76 + records, 28)])
    assert bones.endswith(b"\nhead------tail")
    loaded = stored(bones, [PLAIN, Variable(other.shape, other.dtype)], (SAMPLES,), (other,))
    loaded.write(tmp_path / "file")
    assert restored(loaded) == (tmp_path / "file").read_bytes() == content
    assert loaded.hollow().read() == b"head" + (bytes(70) + b"--" + bytes(28)) * 3 + b"tail"
    assert loaded.fits
    assert not stored(bones, [PLAIN], (SAMPLES,)).fits


def test_subsampled_planes_follow_each_other():
    planes = (SAMPLES, SAMPLES[:, ::2, ::2] + 1, SAMPLES[:, ::2, ::2] + 2)
    content = b"".join(b"FRAME\n" + b"".join(p[n].tobytes() for p in planes) for n in range(3))
    bones = kept(content, [Placement(6 + 124 * np.arange(3), 118, planar=True)])
    variable = replace(PLAIN, colour="YUV", subsampling=(2, 2))
    assert restored(stored(bones, [variable], planes)) == content


def test_a_million_regular_runs_take_a_few_bytes():
    bones = kept(bytes(3_000_000), [Placement(3 * np.arange(1_000_000), 2)])
    assert bones.index(b"\n") < 40


def test_a_patch_gets_the_extremes_of_the_valid_samples():
    bones = kept(b"??" + SAMPLES.tobytes(), [Placement(2, SAMPLES.nbytes)])

    def patch(file, extremes):
        file.seek(0)
        file.write(bytes(extremes[0]))

    loaded = stored(bones, [replace(PLAIN, fill_values=(0,))], (SAMPLES,))
    assert restored(loaded, patch) == bytes([1, 104]) + SAMPLES.tobytes()


def test_runs_that_overlap_are_not_kept():
    assert skeleton.keep(io.BytesIO, [Placement([0, 5], 10)]) == {}


@pytest.mark.parametrize(
    "runs",
    [
        "0,105,1,-5,105,1",  # They overlap.
        "-1,210,1",
        "1000,210,1",  # The attachment does not hold the gap.
        "0,2000000000,1",
        "0,209,1",
        "0,1,1000000000000",
        f"0,{1 << 62},4,0,210,1",
    ],
)
def test_hostile_layouts_are_refused(runs):
    with pytest.raises(DamagedError, match="layout"):
        restored(stored(f"[[0,0,[],[{runs}]]]\nrest".encode(), [PLAIN], (SAMPLES,)))
