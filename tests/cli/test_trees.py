"""A tree comes back whole, under the same names."""

import json
import os
import shutil
import subprocess
import wave
from pathlib import Path

import imageio_ffmpeg
import nibabel
import nrrd
import numpy as np
import pytest
import scipy.io
import zarr
from cli.files import volume, write_slices
from PIL import Image

from tensorzip.core.dataset import CONTENT, Description
from tensorzip.core.settings import Settings
from tensorzip.encoder.job import encode
from tensorzip.formats.common.sources import FileSource
from tensorzip.parallel.workers import Workers


def contents(root):
    """Each name under a folder, with a file's bytes or a link's text."""
    return {
        path.relative_to(root).as_posix(): (
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        )
        for path in Path(root).rglob("*")
    }


def put(name, content=b"text"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def round_trip(run, flags="--lossless"):
    """Return what the encode said, and the format of each archive."""
    said = run(f"encode study -r --output-dir packed --json {flags}")
    run("verify packed -r")
    run("decode packed -r --output-dir back")
    assert contents("back").keys() == contents("study").keys()
    reports = map(json.loads, said.stdout.splitlines())
    return said.stderr, {r["file"].removeprefix("packed/"): r["source_format"] for r in reports}


def ffmpeg(line):
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *line.split()], check=True)


@pytest.fixture(autouse=True)
def study(folder):
    os.mkdir("study")


@pytest.mark.parametrize("flags", ["--lossless", "", "--ratio 4"])
def test_everything_comes_back(run, flags):
    np.save("study/a.npy", volume())
    nibabel.save(nibabel.Nifti1Image(volume(), np.eye(4)), "study/a.nii")
    run("encode scan.npy -o study/a.tzp")
    for name in ("a.json", "a", "._a.npy", ".git/x.npy", "sub/deep/-é \n.txt", "a.npy.tzp", "..a"):
        put(f"study/{name}")
    put("study/nothing.txt", b"")
    os.makedirs("study/empty/inner")
    links = {"latest.npy": "a.npy", "up": "..", "gone": "/no/such", "out.npy": "../scan.npy"}
    for name, text in links.items():
        os.symlink(text, f"study/{name}")
    said, kinds = round_trip(run, flags)
    assert {name for name in kinds if kinds[name] != "opaque"} == {"a.npy.tzp", "a.nii.tzp"}
    assert said.count("outside the tree") == 3
    changed = {name for name, _ in contents("back").items() ^ contents("study").items()}
    assert changed == (set() if flags == "--lossless" else {"a.npy", "a.nii"})
    again = run(f"encode study -r --output-dir packed --skip-existing {flags}")
    assert again.stderr.count("skipped") == len(kinds)


def test_what_holds_nothing_to_compress_is_carried(run):
    put("study/image.dcm", bytes(128) + b"DICM")
    put("study/old.hdf", b"\x0e\x03\x13\x01" + bytes(100))
    put("study/old.h5", b"\x0e\x03\x13\x01" + bytes(100))
    put("study/unknown.raw", bytes(1000))
    put("study/foreman_352x288.yuv", bytes(1000))
    put("study/code.ts", b"let x: number = 1;\n")
    scipy.io.savemat("study/old.mat", {"a": volume()})
    np.save("study/complex.npy", volume() * 1j)
    np.save("study/words.npy", np.array(["a", "b"]))
    np.savez("study/empty.npz")
    os.mkdir("study/photos")
    for number, frame in enumerate(volume(dtype="u1")[:3]):
        Image.fromarray(frame).save(f"study/photos/{number}.jpg")
    with wave.open("sound.wav", "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    ffmpeg("-i sound.wav study/sound.mp4")
    round_trip(run, "")
    assert contents("back") == contents("study")


@pytest.mark.parametrize("name", ["a.npy", "a.nii.gz", "a.tif", "a.h5", "a.mp4", "a.nrrd"])
def test_a_file_that_is_cut_short_is_still_an_error(run, name):
    np.save("scan.npy", volume(dtype="u1"))
    run("encode scan.npy --lossless")
    run(f"decode scan.tzp -o study/{name}")
    os.truncate(f"study/{name}", os.path.getsize(f"study/{name}") // 2)
    put("study/notes.txt")
    run("encode study -r --output-dir packed", 1)
    assert os.listdir("packed") == ["notes.txt.tzp"]


@pytest.mark.parametrize("where", ["study/slices", "study/run.1.npy", "study"])
@pytest.mark.parametrize("extras", [(), ("log.txt", ".hidden", "sub/old.tzp", "slices", "study")])
def test_slices_come_back_with_what_lies_beside_them(run, where, extras):
    os.rmdir("study")
    write_slices(where, volume(dtype="u1"))
    for name in extras:
        put(f"{where}/{name}")
    kinds = round_trip(run)[1]
    assert sorted(kinds.values()) == ["images"] + ["opaque"] * len(extras)
    assert np.array_equal(Image.open(f"back{where[5:]}/s11.png"), volume(dtype="u1")[11])


def test_pictures_that_make_no_stack_come_back(run):
    write_slices("study/linked", volume(dtype="u1")[:3])
    os.symlink("s0.png", "study/linked/s3.png")
    write_slices("study/sizes", [volume(dtype="u1")[0, :side] for side in (8, 8, 9, 8)])
    round_trip(run)
    assert os.readlink("back/linked/s3.png") == "s0.png"
    assert Image.open("back/sizes/s2.png").height == 9


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("where", ["study", "study/plate.zarr"])
def test_a_zarr_group_is_the_same_store(run, version, where):
    group = zarr.open_group(where, zarr_format=version, attributes={"multiscales": [1]})
    group.create_group("labels", attributes={"labels": []})
    group.create_array("0", data=volume(), chunks=(6, 10, 28))
    group.create_array("wide", shape=(1, 266), dtype="c8", chunks=(1, 1))[0, 264] = 1j
    for name in ("notes.txt", "2024/01", "c/0/notes.txt"):
        put(f"{where}/0/{name}")
    assert list(round_trip(run)[1].values()) == ["zarr-group"]
    back = zarr.open_group(f"back{where[5:]}", mode="r")
    assert (back.attrs["multiscales"], back["labels"].attrs["labels"]) == ([1], [])
    assert np.array_equal(back["0"][:], volume())


def test_detached_headers_keep_their_data_files(run):
    os.mkdir("study/data")
    for name in ("plain", "renamed", "deep", "shared"):
        nrrd.write(f"study/{name}.nhdr", volume(), {"encoding": "raw"})
    for name, data in (("renamed", "other.img"), ("deep", "data/deep.raw")):
        header = Path(f"study/{name}.nhdr")
        header.write_text(header.read_text().replace(f"{name}.raw", data))
        os.rename(f"study/{name}.raw", f"study/{data}")
    shutil.copy("study/shared.nhdr", "study/second.nhdr")
    kinds = round_trip(run)[1]
    assert kinds["plain.nhdr.tzp"] == "nrrd"
    assert "plain.raw.tzp" not in kinds
    for header in Path("back").glob("*.nhdr"):
        assert np.array_equal(nrrd.read(str(header))[0], volume())


def test_a_lossy_video_is_carried_under_lossless_and_a_new_name_gets_a_note(run):
    ffmpeg("-f lavfi -i testsrc=s=32x32:d=0.4 study/a.mp4 study/a.wmv -c:v ffv1 study/a.mkv")
    said, kinds = round_trip(run)
    assert "a.mp4: note: carried as it is" in said
    assert kinds == {"a.mkv.tzp": "video", "a.mp4.tzp": "opaque", "a.wmv.tzp": "opaque"}
    assert "comes back as a.wmv.mkv" in run("encode study -r --output-dir lossy").stderr
    assert ".wmv cannot hold" in run("decode lossy -r --output-dir seen").stderr
    assert sorted(os.listdir("seen")) == ["a.mkv", "a.mp4", "a.wmv.mkv"]


@pytest.mark.parametrize("flags", ["", "--output-dir study", "--output-dir study/sub/packed"])
def test_our_own_outputs_are_not_encoded_again(run, flags):
    write_slices("study/sub/slices", volume(dtype="u1"))
    zarr.create_array("study/a.zarr", data=volume())
    for name in ("sub/slices/log.txt", "a.zarr/notes.txt", "a.txt", ".tensorzip-left/a.tzp"):
        put(f"study/{name}")
    run(f"encode study -r {flags}")
    before = contents("study")
    assert sum(name.endswith(".tzp") for name in before) == 6
    run(f"encode study -r --force {flags}")
    assert run(f"encode study -r --skip-existing {flags}").stderr.count("skipped") == 5
    assert contents("study") == before


def test_a_decode_in_place_restores_names_and_spares_originals(run):
    for name in ("kept", "deleted"):
        np.save(f"study/{name}.npy", volume())
    before = contents("study")
    run("encode study -r")
    os.remove("study/deleted.npy")
    run("decode study -r --force")
    assert {"deleted.npy", "kept.decoded.npy"} < contents("study").keys()
    assert contents("study")["kept.npy"] == before["kept.npy"]


def test_archives_named_by_their_stems_get_their_suffixes(run):
    nibabel.save(nibabel.Nifti1Image(volume(), np.eye(4)), "a.b.nii.gz")
    write_slices("slices", volume(dtype="u1"))
    run("encode scan.npy a.b.nii.gz slices --output-dir packed")
    run("decode packed -r --output-dir back")
    assert sorted(os.listdir("back")) == ["a.b.nii.gz", "scan.npy", "slices"]


def forge(path, name, content, **metadata):
    description = Description("opaque", (), metadata, name, len(content))
    with open(path, "wb") as file:
        encode(FileSource(description, [], {CONTENT: content}), file, Settings(), Workers(1))


def test_no_stored_name_or_link_leads_out_of_the_output(run):
    os.makedirs("packed/sub")
    os.mkdir("outside")
    for stem in ("a", "..", "."):
        forge(f"packed/{stem}.tzp", "../outside/a" if stem == "a" else stem, b"text", loose=True)
    forge("packed/sub.tzp", "sub", b"../outside", link=True)
    forge("packed/sub/b.tzp", "b", b"text")
    run("decode packed -r --output-dir back --force", 1)
    assert Path("back/sub/b").is_file()
    assert not os.path.islink("back/sub")
    os.mkdir("linked")
    os.symlink("../outside", "linked/sub")
    assert "not written through" in run("decode packed -r --output-dir linked -f", 1).stderr
    os.remove("linked/sub")
    os.symlink("../outside/a", "linked/a")
    run("decode packed -r --output-dir linked --force", 1)
    assert Path("linked/a").read_text() == "text"
    assert os.listdir("outside") == []


def test_a_decode_says_one_byte_and_a_link(run):
    put("study/one.txt", b"x")
    os.symlink("one.txt", "study/latest")
    run("encode study -r --output-dir packed")
    said = run("decode packed -r --output-dir back").stderr
    assert "back/one.txt, 1 byte\n" in said and "back/latest, a link\n" in said
