"""Small inputs for the command's tests."""

import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image

COMMAND = str(Path(sys.executable).with_name("tensorzip"))


def volume(shape=(12, 20, 28), dtype="float32", seed=0):
    """Smooth, with a little noise, from about 10 to 240."""
    waves = sum(np.sin(axis / (3 + n)) for n, axis in enumerate(np.indices(shape))) / len(shape)
    return (125 + 100 * waves + np.random.default_rng(seed).normal(0, 2, shape)).astype(dtype)


def write_slices(folder, array):
    os.makedirs(folder)
    for number, frame in enumerate(array):
        Image.fromarray(frame).save(f"{folder}/s{number}.png")


def read_slices(folder):
    count = len(os.listdir(folder))
    return np.stack([np.asarray(Image.open(f"{folder}/s{n}.png")) for n in range(count)])


def y4m(frames):
    header = f"YUV4MPEG2 W{frames.shape[2]} H{frames.shape[1]} F25:1 Ip A1:1 Cmono\n"
    return header.encode() + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)


def psnr(original, decoded, peak=None):
    original, decoded = np.asarray(original, float), np.asarray(decoded, float)
    peak = peak or np.nanmax(original) - np.nanmin(original)
    return 10 * np.log10(peak**2 / np.nanmean((original - decoded) ** 2))


def tree():
    """Every file and folder here, hidden ones too, with the bytes of the files."""
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def flip(path, at):
    data = bytearray(Path(path).read_bytes())
    data[int(at * len(data))] ^= 1
    Path(path).write_bytes(data)
