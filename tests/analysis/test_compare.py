import io
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

import tensorzip
from tensorzip.analysis.compare import compare
from tensorzip.cli import main
from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.core.dataset import UNKNOWN_LENGTH, Description, Slab, Source, Variable
from tensorzip.core.regions import whole
from tensorzip.core.settings import Settings
from tensorzip.decoder.archive import Archive
from tensorzip.encoder.job import encode
from tensorzip.parallel.workers import Workers

DATA = np.random.default_rng(0).normal(size=(7, 8, 9))


class Stream(Source):
    """Frames that come in one slab, and whose number is not known in advance."""

    def __init__(self, frames, **more):
        variable = Variable((UNKNOWN_LENGTH, *frames.shape[1:]), frames.dtype, **more)
        self.description, self.frames, self.reads = Description("npy", (variable,)), frames, 0

    def slabs(self, index):
        self.reads += 1
        yield Slab(whole(self.frames.shape), (self.frames,))


@pytest.mark.parametrize("length", [100, 256, 300])
def test_a_measured_video_is_read_once_and_agrees_with_its_encoder(length):
    means = np.geomspace(20, 9000, length + 1)[:, None, None]
    frames = np.random.default_rng(0).poisson(means, (length + 1, 16, 20)).astype("u2")
    video, stream = partial(Stream, bits=16, video=True), io.BytesIO()
    encode(video(frames[:-1]), stream, Settings(), Workers(1))
    container, original = Container(stream.getvalue()), video(frames[:-1])
    fresh = compare(container, original, Workers(1), by_frame=True).report.as_dict()
    stored = Report.of(container).as_dict()
    assert original.reads == 1 and stored["rmse"] > 0
    for field in "rmse", "max_error", "bias", "noise", "error_over_noise":
        assert fresh[field] == pytest.approx(stored[field], rel=1e-4)
    for other in frames, frames[:-2], frames[: length // 2]:
        with pytest.raises(tensorzip.InputError, match="another number of frames"):
            compare(container, video(other), Workers(1))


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
