"""The reader gives napari its layers. npe2 finds it as napari does, and needs no screen."""

import imageio.v3 as imageio
import nibabel
import npe2
import numpy as np
import pytest
import tifffile
import zarr
from click.testing import CliRunner
from formats.dicom_files import scan, write_series

import tensorzip
from tensorzip.cli import main
from tensorzip.formats.dicom import members
from tensorzip.formats.hdf.zarr_groups import files

NOISE = np.random.default_rng(0).integers(0, 250, (5, 2, 32, 40), np.uint8)


def layers_of(path, *options):
    result = CliRunner().invoke(main, ["encode", str(path), *options])
    assert result.exit_code == 0, result.output
    manager = npe2.PluginManager.instance()
    manager.discover()
    layers = npe2.read([str(path.with_suffix(".tzp"))], stack=False)
    assert not any(isinstance(data, np.ndarray) for data, _, _ in layers)
    return layers


def test_a_nifti_has_z_first_with_its_scale_and_its_real_values(tmp_path):
    image = nibabel.Nifti1Image(NOISE[:, 0].astype("i2"), np.diag([0.5, 2, 3, 1]))
    image.header.set_slope_inter(2, -100)
    nibabel.save(image, tmp_path / "scan.nii")
    ((data, options, kind),) = layers_of(tmp_path / "scan.nii", "--lossless")
    assert (kind, options["name"], options["scale"]) == ("image", "scan", [3, 2, 0.5])
    assert np.array_equal(data[7, ::2], nibabel.load(tmp_path / "scan.nii").get_fdata().T[7, ::2])


def test_each_channel_is_a_layer(tmp_path):
    metadata = {"axes": "ZCYX", "spacing": 3.0, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", NOISE, imagej=True, resolution=(4, 2), metadata=metadata)
    layers = layers_of(tmp_path / "a.tif", "--lossless")
    assert np.array_equal(np.stack([data for data, _, _ in layers], 1), NOISE)
    assert [options["scale"] for _, options, _ in layers] == [[3, 0.5, 0.25]] * 2
    assert len({options["colormap"] for _, options, _ in layers}) == 2


@pytest.mark.parametrize("name", ["a.tif", "a.npy"])
def test_colour_is_rgb(tmp_path, name):
    pictures = np.moveaxis(NOISE[:3], 0, -1).copy()
    if name == "a.npy":
        np.save(tmp_path / name, pictures)
    else:
        tifffile.imwrite(tmp_path / name, pictures, photometric="rgb")
    ((data, options, _),) = layers_of(tmp_path / name, "--lossless")
    assert options["rgb"] and len(options["scale"]) == 3
    assert np.array_equal(data[1, 3:9], pictures[1, 3:9])


def test_a_video_is_shown_as_its_decoded_pictures(tmp_path):
    frames = b"".join(b"FRAME\n" + frame.tobytes()[: 32 * 60] for frame in NOISE)
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W40 H32 F30:1 C420\n" + frames)
    ((data, options, _),) = layers_of(tmp_path / "a.y4m", "--lossless")
    command = ["decode", tmp_path / "a.tzp", "--frames", "3", "-o", tmp_path / "a.png"]
    assert CliRunner().invoke(main, list(map(str, command))).exit_code == 0
    assert options["rgb"] and data.shape == (5, 32, 40, 3)
    assert np.array_equal(data[3, 5:, 1::2], imageio.imread(tmp_path / "a.png")[5:, 1::2])


def test_labels_are_a_labels_layer(tmp_path):
    labels = np.kron(NOISE[:, 0, :4, :5] % 7 * 10, np.ones((8, 16, 16), "u2"))
    measured = np.random.default_rng(1).integers(0, 999, labels.shape, "u2")
    np.savez(tmp_path / "a.npz", cells=labels, stain=measured)
    layers = layers_of(tmp_path / "a.npz")
    assert [(each[1]["name"], each[2]) for each in layers] == [
        ("cells", "labels"),
        ("stain", "image"),
    ]
    assert np.array_equal(layers[0][0], labels)


def test_an_ome_zarr_pyramid_is_multiscale(tmp_path):
    image = np.tile(NOISE[0], (1, 8, 8))
    axes = [{"name": "c", "type": "channel"}, *({"name": n, "type": "space"} for n in "yx")]
    levels = [
        {"path": str(n), "coordinateTransformations": [{"type": "scale", "scale": [1, n, n]}]}
        for n in (2, 4)
    ]
    attributes = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": levels}]}
    stated = {"label": "GFP", "color": "00FF00", "window": {"start": 5, "end": 90}}
    attributes["omero"] = {"channels": [{"color": "none", "window": {}}, stated]}
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes=attributes)
    group["2"], group["4"] = image, image[:, ::2, ::2]
    (_, plain, _), (data, options, _) = layers_of(tmp_path / "a.zarr", "--lossless")
    assert (plain["name"], plain["colormap"]) == ("a channel 0", "magenta")
    assert (options["name"], options["colormap"]) == ("a GFP", "#00ff00")
    assert options["contrast_limits"] == [5, 90]
    assert options["multiscale"] and options["scale"] == [2, 2]
    assert np.array_equal(data[0], image[1]) and np.array_equal(data[1], image[1, ::2, ::2])


@pytest.mark.parametrize("kind", ["plate", "study"])
def test_the_list_of_files_is_read_once_for_all_images(tmp_path, monkeypatch, kind):
    path, axes = tmp_path / kind, [{"name": name} for name in "zyx"]
    for number in range(3):
        if kind == "study":
            write_series(path / str(number), scan(), series=number)
            continue
        pyramid = {"axes": axes, "datasets": [{"path": "0"}]}
        well = zarr.open_group(path).create_group(f"A{number}")
        well.attrs["multiscales"], well["0"] = [pyramid], scan()
    tensorzip.encode(path, lossless=True)
    module, name = (members, "_unpack") if kind == "study" else (files, "_entries")
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    npe2.PluginManager.instance().discover()
    assert len(npe2.read([f"{path}.tzp"], stack=False)) == 3 and len(calls) == 1


def test_a_file_without_an_image_says_so(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(9000.0))
    with pytest.raises(tensorzip.InputError, match="no image"):
        layers_of(tmp_path / "a.npy")
