"""What makes it safe to delete the original: a steady source, a proof, and a careful output."""

import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from cli.files import tree, volume, write_slices

import tensorzip
from tensorzip.core import extras
from tensorzip.encoder import job
from tensorzip.errors import MissingLibraryError
from tensorzip.formats import npy
from tensorzip.formats.common import sinks
from tensorzip.formats.nifti import single as nifti

OLD = 1_000_000_000_123_456_789


def rewrite(name="scan.npy"):
    """Change one byte, and neither the size nor the modification time."""
    before = os.stat(name)
    with open(name, "r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(b"\x55")
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


def swap():
    np.save("other.npy", volume(seed=1))
    os.replace("other.npy", "scan.npy")


@pytest.fixture
def meanwhile(monkeypatch):
    """Call a function once the source is open, and before its samples are read."""

    def meanwhile(action):
        encode = job.encode
        monkeypatch.setattr(job, "encode", lambda *given: (action(), encode(*given))[1])

    return meanwhile


@pytest.mark.parametrize(
    "change", [rewrite, swap, lambda: os.truncate("scan.npy", 999), lambda: os.remove("scan.npy")]
)
@pytest.mark.parametrize("output", ["scan.tzp", "-"])
def test_a_source_that_changes_is_an_error(run, meanwhile, change, output):
    meanwhile(change)
    assert "changed while it was read" in run(f"encode scan.npy -o {output}", 1).stderr
    assert set(tree()) <= {"scan.npy"}


def test_a_write_through_a_map_is_seen(run, meanwhile):
    mapped = np.load("scan.npy", "r+")
    mapped[0, 0, 0] = 1  # The page is dirty now, so the next write leaves the times as they are.
    meanwhile(lambda: mapped.__setitem__((0, 0, 0), 2))
    assert "changed" in run("encode scan.npy", 1).stderr


def test_a_slice_that_arrives_is_a_change(run, meanwhile):
    write_slices("slices", volume(dtype="u1"))
    meanwhile(lambda: shutil.copy("slices/s0.png", "slices/s12.png"))
    assert "changed" in run("encode slices", 1).stderr


def test_a_change_in_any_piece_of_a_large_source_is_seen(run, monkeypatch):
    monkeypatch.setattr("tensorzip.jobs.snapshot._PIECE_BYTES", 1000)
    run("encode scan.npy --lossless --threads 3")
    first, line = Path("scan.npy").read_bytes(), "encode scan.npy --lossless --skip-existing"
    assert "skipped" in run(f"{line} --threads 1").stderr
    for at in (999, 1000, len(first) - 1):
        Path("scan.npy").write_bytes(first[:at] + bytes([first[at] ^ 1]) + first[at + 1 :])
        assert "source has changed" in run(line, 1).stderr


def test_a_stale_archive_is_never_skipped_and_a_fresh_copy_is(run):
    run("encode scan.npy")
    first = Path("scan.tzp").read_bytes()
    os.mkdir("copy")
    shutil.copyfile("scan.npy", "copy/scan.npy")
    assert "skipped" in run("encode copy/scan.npy -o scan.tzp --skip-existing").stderr
    run("encode copy/scan.npy")
    assert Path("copy/scan.tzp").read_bytes() == first
    rewrite()
    assert "source has changed" in run("encode scan.npy --skip-existing", 1).stderr
    assert "skipped" not in run("encode scan.npy --skip-existing --force").stderr


def test_slices_that_are_renamed_make_an_archive_stale(run):
    write_slices("slices", volume(dtype="u1"))
    run("encode slices")
    os.rename("slices/s11.png", "slices/s12.png")
    run("encode slices --skip-existing", 1)


def test_an_archive_that_its_writer_rejects_gets_no_name_and_fails_verify(run, monkeypatch):
    run("encode scan.npy -o earlier.tzp")
    monkeypatch.setattr(npy, "write", lambda source, *_: source.description.metadata["absent"])
    before = tree()
    assert "would not decode" in run("encode scan.npy", 1).stderr
    assert "would not decode" in run("encode scan.npy -o -", 1).stderr
    assert tree() == before
    assert "does not decode" in run("verify earlier.tzp", 1).stderr
    assert "does not decode" in tensorzip.verify("earlier.tzp")[0]
    os.mkdir("study")
    os.rename("scan.npy", "study/scan.npy")
    assert "carried" in run("encode study -r").stderr


def test_verify_says_when_it_lacks_the_writers_library(run, monkeypatch):
    zarr.create_array("a.zarr", data=volume())
    run("encode a.zarr")

    def require(*_):
        raise MissingLibraryError("Zarr needs an extra")

    monkeypatch.setattr(extras, "require", require)
    assert "could not be proved" in run("verify a.tzp", 1).stderr


def test_the_rehearsal_of_a_large_file_writes_little(run, monkeypatch):
    np.save("large.npy", np.zeros((24, 512, 512), "f4"))
    write, sizes = nifti.write, []

    def watched(source, path, options):
        try:
            return write(source, path, options)
        finally:
            sizes.append(os.path.getsize(path))

    run("encode large.npy --effort fast")
    run("decode large.tzp -o other.nii")
    monkeypatch.setattr(nifti, "write", watched)
    run("encode other.nii --effort fast")
    assert 0 < sizes[0] < 3 * sinks.WRITE_BYTES


def stamp(name):
    return stat.S_IMODE(os.stat(name).st_mode), os.stat(name).st_mtime_ns


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o750])
def test_mode_and_time_carry_over_both_ways(run, mode):
    os.chmod("scan.npy", mode)
    os.utime("scan.npy", ns=(OLD, OLD))
    run("encode scan.npy")
    run("decode scan.tzp")
    assert stamp("scan.tzp") == stamp("scan.decoded.npy") == (mode, OLD)


def test_what_is_private_stays_so_while_it_is_written(run, meanwhile):
    write_slices("study/slices", volume(dtype="u1"))
    os.makedirs("study/private")
    os.chmod("study/slices", 0o700)
    os.chmod("study/private", 0o700)
    os.utime("study/private", ns=(OLD, OLD))
    seen = []
    meanwhile(lambda: seen.extend(stamp(path)[0] for path in Path("packed").glob(".*")))
    run("encode study -r --output-dir packed")
    run("decode packed -r --output-dir back")
    assert seen == [0o700]
    assert stamp("packed/slices.tzp")[0] == stamp("back/slices/s0.png")[0] == 0o600
    assert stamp("back/slices")[0] == 0o700
    assert stamp("back/private") == (0o700, OLD)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("mine", ["2024/", "2024/01", "2024", "0.0.9", "c/0/0/7"])
def test_force_spares_what_only_looks_like_a_chunk(run, version, mine):
    zarr.create_array("a.zarr", data=volume(), chunks=(4, 20, 28), zarr_format=version)
    run("encode a.zarr")
    run("decode a.tzp -o out.zarr")
    run("decode a.tzp -o out.zarr --force --frames 0:4")
    os.makedirs(f"out.zarr/{os.path.dirname(mine)}", exist_ok=True)
    Path("out.zarr", mine).touch()
    before = tree()
    assert "would delete" in run("decode a.tzp -o out.zarr --force", 1).stderr
    assert tree() == before


def test_a_virtual_source_is_an_input_too(run):
    with h5py.File("part.h5", "w") as file:
        file["a"] = volume()
    layout = h5py.VirtualLayout(volume().shape, "f4")
    layout[:] = h5py.VirtualSource("part.h5", "a", volume().shape)
    with h5py.File("whole.h5", "w") as file:
        file.create_virtual_dataset("a", layout)
    assert "is an input" in run("encode whole.h5 -o part.h5 --force", 1).stderr
    run("encode whole.h5")
    rewrite("part.h5")
    assert "source has changed" in run("encode whole.h5 --skip-existing", 1).stderr


def test_force_replaces_a_data_file_only_with_its_own_header(run):
    run("encode scan.npy")
    run("decode scan.tzp -o out.nhdr")
    run("decode scan.tzp -o out.nhdr --force")
    os.rename("out.nhdr", "another.nhdr")
    before = tree()
    assert "no part of" in run("decode scan.tzp -o out.nhdr --force", 1).stderr
    assert tree() == before


@pytest.mark.parametrize("line", ["encode scan.npy -o out", "decode scan.tzp -o out.npy"])
def test_the_file_is_synced_before_the_rename_and_its_folder_after(run, monkeypatch, line):
    run("encode scan.npy")
    name, synced = line.split()[-1], []
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, os.path.exists(name)))
    )
    run(line)
    assert synced == [(os.stat(name).st_ino, False), (os.stat(".").st_ino, True)]
