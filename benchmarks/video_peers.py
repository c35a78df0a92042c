"""Video codecs, run through ffmpeg on an 8-bit array as they were for video_peer_sizes.csv."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from commands import FFMPEG, children_time, seconds_of
from measuring import psnr

RECORDED = Path(__file__).with_name("video_peer_sizes.csv")
NAMES = {"x264": "x264", "x265": "x265", "av1": "AV1", "vvc": "VVC"}
NEAR_DB, TRIES = 0.5, 4


class Codec(NamedTuple):
    options: str
    """They end with the flag that sets the quality."""
    suffix: str
    first_setting: int
    largest_setting: int
    db_per_setting: float
    bits: int = 8
    has_chroma: bool = True


LIVE = {
    "x264 medium": Codec(
        "-c:v libx264 -preset medium -tune psnr -crf", ".264", 22, 51, 0.65, has_chroma=False
    ),
    "SVT-AV1 preset 6": Codec(
        "-c:v libsvtav1 -preset 6 -svtav1-params tune=1 -crf", ".ivf", 35, 63, 0.25
    ),
    "VVenC fast": Codec(
        "-c:v libvvenc -preset fast -qpa 0 -period 10 -qp", ".266", 27, 63, 0.55, bits=10
    ),
}


def seconds_near(codec, array, target):
    """Give the processor time and the PSNR of the encode that came nearest to the PSNR `target`."""
    # SVT-AV1 prints a banner whatever ffmpeg's log level is.
    os.environ.setdefault("SVT_LOG", "1")
    setting, tried = codec.first_setting, {}
    while setting not in tried and len(tried) < TRIES:
        tried[setting] = _encode(codec, array, setting)
        miss = min(tried[setting][1] - target, 30)
        if abs(miss) < NEAR_DB:
            break
        setting = min(max(setting + round(miss / codec.db_per_setting), 1), codec.largest_setting)
    return min(tried.values(), key=lambda each: abs(each[1] - target))


def _encode(codec, array, setting):
    frames, height, width = array.shape
    luma = np.pad(array, ((0, 0), (0, height % 2), (0, width % 2)), "edge")
    chroma = np.full((frames, luma[0].size // 2 * codec.has_chroma), 128, np.uint8)
    dtype, gain = ("u1" if codec.bits == 8 else "<u2"), 2 ** (codec.bits - 8)
    pixels = ("yuv420p" if codec.has_chroma else "gray") + f"{codec.bits}le" * (codec.bits > 8)
    with tempfile.TemporaryDirectory() as folder:
        raw, coded = Path(folder, "frames.raw"), Path(folder, "coded" + codec.suffix)
        (np.hstack([luma.reshape(frames, -1), chroma]).astype(dtype) * gain).tofile(raw)
        size = f"{luma.shape[2]}x{luma.shape[1]}"
        source = "-f", "rawvideo", "-pix_fmt", pixels, "-s", size, "-i", raw
        encode = *FFMPEG, *source, *codec.options.split(), str(setting), coded
        seconds = seconds_of(*encode, clock=children_time)
        to_luma = "-vf", "extractplanes=y", "-fps_mode", "passthrough", "-f", "rawvideo", "-"
        decoded = subprocess.check_output([*FFMPEG, "-i", coded, *to_luma])
    decoded = np.frombuffer(decoded, dtype).reshape(luma.shape)[:, :height, :width]
    return seconds, psnr(array, np.minimum((decoded + gain // 2) // gain, 255))
