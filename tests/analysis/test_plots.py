import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tensorzip
from tensorzip.analysis import frame_errors, pairing
from tensorzip.analysis.compare import compare
from tensorzip.analysis.plots import plot_report
from tensorzip.api import array_source
from tensorzip.container.reader import Container
from tensorzip.core.dataset import ArraySource, Description, Slab, Variable, read_box, slab_boxes
from tensorzip.core.settings import Settings
from tensorzip.encoder.job import encode
from tensorzip.formats import open_source
from tensorzip.parallel.workers import Workers

SAMPLES = Path(__file__).parents[2] / "samples"


class ThinSlabs(ArraySource):
    def slabs(self, index):
        variable = self.description.variables[index]
        for box in slab_boxes(variable, 900):
            yield Slab(box, read_box(variable, self.readers(index), box))


def with_event(shape, where):
    """Smooth and noisy but for one frame, which low ranks cannot follow."""
    data = sum(np.sin(index / 5) for index in np.indices(shape, sparse=True)).astype("f4")
    random = np.random.default_rng(0)
    data += random.normal(0, 0.5, shape)
    blobs = random.normal(0, 3, np.array(data[where].shape) // 4)
    data[where] += np.kron(blobs, np.ones((4,) * blobs.ndim))
    return data


def encoded(source, **options):
    stream = io.BytesIO()
    encode(source, stream, Settings.of(**options), Workers(1))
    return Container(stream.getvalue())


def plot(container, original, path):
    return plot_report(compare(container, original, Workers(), by_frame=True), path)


@pytest.mark.parametrize(
    ("shape", "where", "name"),
    [
        ((50, 40), 17, "row 17"),
        ((12, 20, 24), 7, "slice 7"),
        ((3, 4, 20, 24), (2, 1), "slice 9 (axis0 2, axis1 1)"),
        ((2, 3, 2, 20, 24), (1, 0, 1), "slice 7 (axis0 1, axis1 0, axis2 1)"),
    ],
)
@pytest.mark.parametrize("piece_samples", [15, 100, 2500])
def test_errors_of_each_frame(shape, where, name, piece_samples, monkeypatch):
    monkeypatch.setattr(pairing, "PIECE_SAMPLES", piece_samples)
    monkeypatch.setattr(frame_errors, "PICTURE_SIDE", 20)
    data = with_event(shape, where)
    data[..., 3], data[..., 5] = np.nan, -9999
    container = encoded(array_source(data), ranks=1, fill_value=-9999)
    original = ThinSlabs(array_source(data).description, (data,))
    report, (errors,), _ = compare(container, original, Workers(1), by_frame=True)

    decoded = tensorzip.decompress(container.origin)
    squares = np.where(data == -9999, np.nan, decoded - data) ** 2
    means = np.nanmean(squares, axis=(-2, -1) if data.ndim > 2 else -1).reshape(-1)
    values = report.as_dict()
    np.testing.assert_allclose(errors.ratios.ravel(), np.sqrt(means) / values["noise"], rtol=0.35)
    assert errors.overall_ratio == pytest.approx(np.sqrt(np.nanmean(squares)) / errors.peak, 1e-4)
    assert values["psnr"] == pytest.approx(tensorzip.stats(container.origin)["psnr"])
    assert errors.histogram.sum() == np.isfinite(squares).sum()
    assert errors.slicing.name(errors.worst) == name
    shown = np.s_[::3, ::2] if data.ndim == 2 else (*np.atleast_1d(where), ..., slice(0, None, 2))
    for picture, array in zip(errors.pictures, (data, decoded), strict=True):
        np.testing.assert_array_equal(picture[0][0], array[shown])


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((5, 2, 40, 48), 1),
        ((5, 40, 48, 2), 3),
        ((40, 48, 2), 2),
        ((40, 2, 48), 1),
        ((2, 40, 48), 0),
    ],
)
@pytest.mark.parametrize("piece_samples", [70, 1 << 18])
def test_a_dim_channel_is_the_worst_on_any_axis(shape, axis, piece_samples, monkeypatch, tmp_path):
    monkeypatch.setattr(pairing, "PIECE_SAMPLES", piece_samples)
    means = np.moveaxis(np.ones(np.delete(shape, axis))[..., None] * (60000, 20), -1, axis)
    data = np.random.default_rng(0).poisson(means).astype("u2", order="C")
    container = encoded(array_source(data), rmse=40)
    comparison = compare(container, array_source(data), Workers(1), by_frame=True)
    (errors,) = comparison.worst
    assert errors.worst[axis] == 1 and errors.ratios[errors.worst] > 0.8
    first = errors.worst[:1] * (len(shape) - 3)
    arrays = data, tensorzip.decompress(container.origin)
    for picture, array in zip(errors.pictures, arrays, strict=True):
        np.testing.assert_array_equal(picture[0][0], array.take(1, axis)[first])
    if piece_samples > 70 and axis == 3:
        assert plot_report(comparison, tmp_path / "a.svg").endswith(" times its noise")


def test_a_dim_plane_is_shown_alone():
    planes = np.random.default_rng(0).poisson([30000, 30000, 20], (3, 40, 48, 3)).astype("u2")
    variable = Variable((3, 40, 48), np.dtype("u2"), colour="RGB")
    source = ArraySource(Description("array", (variable,)), tuple(np.moveaxis(planes, -1, 0)))
    (errors,) = compare(encoded(source, rmse=40), source, Workers(1), by_frame=True).worst
    assert errors.slicing.name(errors.worst).endswith("(plane B)")
    assert len(errors.pictures[0]) == 1 and errors.pictures[0][0].max() < 60


def test_a_slice_without_noise_is_judged_by_its_deviation():
    data = np.zeros((4, 32, 32), "u1")
    data[:, 8:24, 8:24] = 200
    data[2] = np.eye(32) * 9
    source = array_source(data)
    container = encoded(source, ranks=1)
    (errors,) = compare(container, source, Workers(1), by_frame=True).worst
    lost = tensorzip.decompress(container.origin)[2] - data[2].astype(float)
    assert errors.worst[0] == 2 and errors.worst_scale == "its standard deviation"
    assert errors.ratios[errors.worst] == pytest.approx(np.sqrt(np.mean(lost**2)) / data[2].std())


def test_the_worst_variable_is_named_and_names_are_not_mathtext(tmp_path):
    names = ["a", r"$\nonsense{$ 風", "c", "d"]
    arrays = [with_event((6, 20, 24), 4) for _ in names]
    arrays[1][2] += np.kron(np.random.default_rng(1).normal(0, 20, (5, 6)), np.ones((4, 4)))
    arrays[2][1] = np.nan
    variable = Variable((6, 20, 24), np.dtype("f4"))
    variables = tuple(replace(variable, name=name) for name in names)
    source = ArraySource(Description("npz", variables, name="$^$.npz"), *zip(arrays))
    text = plot(encoded(source, ranks=1), source, tmp_path / "a.svg")
    assert text.startswith(f"the worst is slice 2 of {names[1]}, with an error of ")
    picture = (tmp_path / "a.svg").read_text()
    assert text in picture and "The 3 worst of 4 variables" in picture


def test_video_is_drawn_in_colour(tmp_path):
    with open_source(SAMPLES / "bunny.mp4") as source:
        container = encoded(source, psnr=30, effort="fast")
    with open_source(SAMPLES / "bunny.mp4") as source:
        text = plot(container, source, tmp_path / "a.png")
    worst, overall = re.fullmatch(r"the worst is frame \d+, at (.*) dB .* (.*) dB.*", text).groups()
    assert float(worst) < 30 <= float(overall) < 30.2
    red, green, blue, _ = np.moveaxis(np.asarray(Image.open(tmp_path / "a.png"), int), -1, 0)
    assert np.mean((green > blue + 30) & (green >= red)) > 0.03


@pytest.mark.parametrize(
    "data",
    [with_event((30, 8), 1), np.full((2, 1, 9), np.nan), np.eye(9, dtype=bool)[None]],
)
def test_a_file_without_error(data, tmp_path):
    source = array_source(data)
    text = plot(encoded(source, lossless=True), source, tmp_path / "a.png")
    assert re.fullmatch("no (row|column|slice) has any error", text)
    assert Image.open(tmp_path / "a.png").width > 1000


def test_refusals(tmp_path):
    source = array_source(with_event((6, 8, 8), 1))
    container = encoded(source, psnr=40)
    with pytest.raises(tensorzip.ArgumentError, match="must end in"):
        plot(container, source, tmp_path / "a.txt")
    with pytest.raises(tensorzip.InputError, match="the file that was encoded"):
        plot(container, array_source(np.ones((3, 3))), tmp_path / "a.png")
    assert not list(tmp_path.iterdir())
