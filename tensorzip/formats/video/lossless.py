"""Whether a video stream was coded without loss. One that does not show it counts as lossy."""

import re
from pathlib import Path

from tensorzip.formats.video.probe import MediaStream

_CODECS = {
    "012v", "8bps", "aasc", "apng", "avrp", "avui", "bitpacked", "bmp", "cllc", "cscd", "dpx",
    "dxtory", "ffv1", "ffvhuff", "fits", "flashsv", "fraps", "gif", "huffyuv", "hymt", "lagarith",
    "ljpeg", "magicyuv", "msrle", "mszh", "pam", "pbm", "pgm", "png", "ppm", "qoi", "qtrle", "r10k",
    "r210", "rawvideo", "sgi", "sheervideo", "targa", "tiff", "tscc", "utvideo", "v210", "v308",
    "v408", "v410", "vble", "y41p", "yuv4", "zerocodec", "zlib", "zmbv",
}  # fmt: skip
# x264 and x265 write their settings into the stream, ahead of the first frame.
_SETTINGS = {
    "h264": re.compile(rb"x264 - core [ -~]{0,2000} qp=0\b"),
    "hevc": re.compile(rb"x265 \(build [ -~]{0,4000} lossless\b"),
}
_SEARCHED_BYTES = 8 << 20


def is_lossless(stream: MediaStream, path: Path) -> bool:
    # ffmpeg names lossless JPEG's profile, and marks some other streams.
    if stream.codec in _CODECS or re.search(r"\(Lossless\)|, lossless", stream.text.split("\n")[0]):
        return True
    if stream.codec not in _SETTINGS:
        return False
    with open(path, "rb") as file:
        return bool(_SETTINGS[stream.codec].search(file.read(_SEARCHED_BYTES)))
