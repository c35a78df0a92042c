import numpy as np
import pytest
from click.testing import CliRunner

import tensorzip
from tensorzip.analysis.compare import compare
from tensorzip.cli import main
from tensorzip.container.reader import Container
from tensorzip.core.dataset import UNKNOWN_LENGTH, Description, Slab, Source, Variable
from tensorzip.core.regions import whole
from tensorzip.decoder.archive import Archive
from tensorzip.parallel.workers import Workers

DATA = np.random.default_rng(0).normal(size=(7, 8, 9))


class Stream(Source):
    """Frames that come in one slab, and whose number is not known in advance."""

    def __init__(self, frames):
        self.description = Description("npy", (Variable((UNKNOWN_LENGTH, 8, 9), DATA.dtype),))
        self.frames = frames

    def slabs(self, index):
        yield Slab(whole(self.frames.shape), (self.frames,))


@pytest.mark.parametrize("length", [5, 7])
def test_a_stream_of_another_length_is_refused(length):
    container = Container(tensorzip.compress(DATA[:6], psnr=30))
    assert compare(container, Stream(DATA[:6]), Workers(1)).report.as_dict()["psnr"] >= 30
    with pytest.raises(tensorzip.InputError, match="another number of frames"):
        compare(container, Stream(DATA[:length]), Workers(1))


@pytest.mark.parametrize("order", [1, -1])
def test_other_holes_are_refused(order):
    encoded, original = (DATA, np.where(DATA > 2, np.nan, DATA))[::order]
    container = Container(tensorzip.compress(encoded, psnr=30))
    with pytest.raises(tensorzip.InputError, match="other missing values"):
        compare(container, Stream(original), Workers(1), by_frame=True)


def test_one_decode_serves_the_report_and_the_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", DATA)
    (tmp_path / "a.tzp").write_bytes(tensorzip.compress(DATA, psnr=30))
    decodes, slabs = [], Archive.slabs
    monkeypatch.setattr(Archive, "slabs", lambda self, i: decodes.append(i) or slabs(self, i))
    result = CliRunner().invoke(main, ["stats", "a.tzp", "a.npy", "--plot", "a.png"])
    assert "measured now" in result.stdout and (tmp_path / "a.png").exists()
    assert decodes == [0]
