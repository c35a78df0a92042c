"""Rate control for many bricks, and the other work of an encode that the workers share."""

import numpy as np
import pytest
from encoder.cases import Case, compress, round_trip, small_bricks, source_of

import tensorzip
from tensorzip.codec.brick import flat
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters
from tensorzip.codec.effort import EFFORTS
from tensorzip.container import writer
from tensorzip.core.dataset import Variable
from tensorzip.core.settings import Settings
from tensorzip.encoder import feedback, holding, rate_control
from tensorzip.encoder.job import encode
from tensorzip.parallel.workers import Workers

pytestmark = pytest.mark.filterwarnings("error")

SMOOTH, NOISE = (Case((64, 48, 48), "f4", kind).build()[0] for kind in ("smooth", "noise"))
IN_WAVES = rate_control._in_waves
RISING = np.linspace(0, 1, 64, dtype="f4")[:, None, None]
ARRAYS = {
    "rougher": SMOOTH + NOISE * RISING**3,
    "smoother": SMOOTH + NOISE * RISING[::-1] ** 3,
    "blank end": SMOOTH * (RISING < 0.4),
    "blank start": Case((64, 48, 48), "i2").build()[0] * (RISING > 0.7),
}


@pytest.fixture(autouse=True)
def many_bricks(monkeypatch):
    """The arrays have 32 bricks, of which only the last are held back, in a file."""
    monkeypatch.setattr(rate_control, "MANY_BRICKS", 32)
    monkeypatch.delattr(rate_control, "_in_waves")
    monkeypatch.setattr(feedback, "LEAST_LAG", 4)
    monkeypatch.setattr(holding, "HELD_BYTES", 100)
    with small_bricks():
        yield


@pytest.mark.parametrize("name", ARRAYS)
def test_targets_are_met_where_the_content_changes(name):
    array = ARRAYS[name]
    assert 45 <= round_trip(array, psnr=45, effort="fast")[1].psnr <= 45.1
    assert 0.98 * 12_000 <= len(compress(array, size=12_000, effort="fast")) <= 12_000


@pytest.mark.parametrize("in_waves", [False, True])
def test_targets_are_met_where_the_last_bricks_turn_out_exact(monkeypatch, in_waves):
    if in_waves:
        monkeypatch.setattr(rate_control, "with_feedback", IN_WAVES)
    array = np.where(RISING < 0.5, SMOOTH + NOISE / 50, (np.median(NOISE) < NOISE) * SMOOTH.max())
    assert 45 <= round_trip(array, psnr=45, effort="fastest")[1].psnr <= 45.1
    assert 0.98 * 80_000 <= len(compress(array, size=80_000, effort="fastest")) <= 80_000


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_targets_are_never_passed_however_wrong_the_forecasts(monkeypatch, factor):
    true, array = rate_control.with_feedback, ARRAYS["rougher"]

    def misled(bricks, curves, *others):
        curves[len(curves) // 2 :] *= factor
        return true(bricks, curves, *others)

    monkeypatch.setattr(rate_control, "with_feedback", misled)
    assert round_trip(array, psnr=45, effort="fast")[1].psnr >= 45
    assert len(compress(array, size=12_000, effort="fast")) <= 12_000


@pytest.mark.parametrize("target", [{"psnr": 45}, {"ratio": 9}], ids=str)
def test_the_bytes_depend_on_neither_the_threads_nor_the_output(target, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "BATCH_BYTES", 3000)
    array, done = ARRAYS["smoother"], []
    source = source_of((Variable(array.shape, array.dtype), (array,)))
    settings = Settings.of(effort="fast", **target)
    with open(tmp_path / "a", "wb") as file, open(tmp_path / "b", "ab") as in_order:
        file.write(b"before")
        encode(source, file, settings, Workers(5), done.append)
        encode(source, in_order, settings, Workers(1))
    assert (tmp_path / "a").read_bytes() == b"before" + (tmp_path / "b").read_bytes()
    assert tensorzip.verify(tmp_path / "b") == []
    assert sum(done) == pytest.approx(array.size)


def test_no_task_starts_before_the_result_that_is_a_lag_back():
    results, behind = [], []

    def arguments():
        for number in range(20):
            behind.append(number - len(results))
            yield number

    for result in Workers(8).with_lag(3).map(abs, arguments()):
        results.append(result)
    assert max(behind) == 2


@pytest.mark.parametrize("shape", [(2, 2), (20, 21, 22)])
@pytest.mark.parametrize("holes", ["", "nan"])
@pytest.mark.parametrize("bound", [None, 0.1])
def test_the_first_pass_knows_the_size_of_a_flat_brick(shape, holes, bound):
    array = Case(shape, "f4", holes=holes).build()[0]
    parameters = CodingParameters(Variable(shape, array.dtype), EFFORTS["fast"], bound=bound)
    samples = BrickSamples((array,), parameters)
    assert flat.size(samples) == len(flat.write(samples).data)
