"""ffmpeg's pixel formats, and how each lays out the planes of a variable."""

import re
from dataclasses import dataclass

import numpy as np

from tensorzip.core.dataset import UNKNOWN_LENGTH, Variable

AXES = ("frames", "height", "width")
SUBSAMPLINGS = {
    "444": (1, 1), "422": (1, 2), "420": (2, 2), "440": (2, 1), "411": (1, 4), "410": (4, 4),
}  # fmt: skip

# The samples of one pixel, where "0" is padding.
_INTERLEAVED = {
    "rgb24": "RGB", "bgr24": "BGR", "rgba": "RGBA", "bgra": "BGRA", "argb": "ARGB",
    "abgr": "ABGR", "rgb0": "RGB0", "bgr0": "BGR0", "0rgb": "0RGB", "0bgr": "0BGR", "ya8": "YA",
}  # fmt: skip
_INTERLEAVED_16 = {
    "rgb48le": "RGB", "bgr48le": "BGR", "rgba64le": "RGBA", "bgra64le": "BGRA", "ya16le": "YA",
}  # fmt: skip
_PLANAR = re.compile(r"(gray|gbrp|gbrap|yuv[aj]?(4[124][0124])p)(?:(9|10|12|14|16)le)?")

# Formats that ffmpeg repacks without loss. The first pattern that matches holds.
_REPACKED = (
    (r"nv12|nv21", "yuv420p"),
    (r"nv16|yuyv422|uyvy422|yvyu422", "yuv422p"),
    (r"nv24|nv42|vuyx|vyu444", "yuv444p"),
    (r"uyyvyy411", "yuv411p"),
    (r"vuya|ayuv|uyva", "yuva444p"),
    (r"ayuv64.e", "yuva444p16le"),
    (r"nv20.e", "yuv422p10le"),
    (r"p0(1[026]).e", r"yuv420p\1le"),
    (r"[py]2(1[026]).e", r"yuv422p\1le"),
    (r"p4(1[026]).e", r"yuv444p\1le"),
    (r"(?:xv30|v30x).e", "yuv444p10le"),
    (r"xv36.e", "yuv444p12le"),
    (r"xv48.e", "yuv444p16le"),
    (r"x2(?:rgb|bgr)10.e", "gbrp10le"),
    (r"mono[wb]", "gray"),
    (r"pal8", "rgba"),
    (r"(?:rgb|bgr)(?:8|4|4_byte|[45]{3}.e|565.e)", "rgb24"),
    (r"(.*\d)msb.e", r"\1le"),
    (r"(.*)be", r"\1le"),
)


@dataclass(frozen=True)
class FrameLayout:
    """The bytes of one raw frame, with 16-bit samples in little-endian order."""

    name: str
    """ffmpeg's name for the pixel format."""
    order: str
    """The planes, or the samples of a pixel if `interleaved`, as they follow each other."""
    bits: int
    subsampling: tuple[int, int] = (1, 1)
    interleaved: bool = False

    @property
    def letters(self) -> str:
        """The planes in a variable's order."""
        return "".join(letter for letter in "YUVRGBA" if letter in self.order)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("u1" if self.bits == 8 else "<u2")

    def variable(self, height: int, width: int) -> Variable:
        return Variable(
            (UNKNOWN_LENGTH, height, width),
            self.dtype.newbyteorder("="),
            AXES,
            fastest_first=True,
            colour="" if self.letters == "Y" else self.letters,
            subsampling=self.subsampling,
            bits=self.bits,
            video=True,
            for_viewing="U" in self.letters,
        )


def named(name: str) -> FrameLayout | None:
    """The layout of a pixel format, or None if ffmpeg has to repack it first."""
    for bits, orders in ((8, _INTERLEAVED), (16, _INTERLEAVED_16)):
        if name in orders:
            return FrameLayout(name, orders[name], bits, interleaved=True)
    match = _PLANAR.fullmatch(name)
    if not match:
        return None
    family, chroma, depth = match.groups()
    if chroma:
        order = "YUVA" if family.startswith("yuva") else "YUV"
        return FrameLayout(name, order, int(depth or 8), SUBSAMPLINGS[chroma])
    return FrameLayout(name, {"gray": "Y", "gbrp": "GBR", "gbrap": "GBRA"}[family], int(depth or 8))


def exact_layout(name: str) -> FrameLayout | None:
    """A layout that holds the samples of a pixel format exactly, if there is one."""
    for pattern, target in _REPACKED:
        if match := re.fullmatch(pattern, name):
            return named(match.expand(target))
    return named(name)


def nearest_layout(name: str) -> FrameLayout:
    """The 16-bit layout for float, XYZ and Bayer formats, which have no exact one."""
    if name.startswith("gray"):
        return FrameLayout("gray16le", "Y", 16)
    if name.startswith(("rgba", "gbrap", "ya")):
        return FrameLayout("gbrap16le", "GBRA", 16)
    return FrameLayout("gbrp16le", "GBR", 16)


def layout_of(variable: Variable) -> FrameLayout | None:
    """The layout in which ffmpeg takes a variable's planes, if it has one."""
    bits = variable.bits or 8 * variable.dtype.itemsize
    depth = "" if bits == 8 else f"{bits}le"
    chroma = next((k for k, v in SUBSAMPLINGS.items() if v == variable.subsampling), "")
    names = {
        "": f"gray{depth}",
        "YA": f"ya{depth or 8}",
        "YUV": f"yuv{chroma}p{depth}",
        "YUVA": f"yuva{chroma}p{depth}",
        "RGB": f"gbrp{depth}",
        "RGBA": f"gbrap{depth}",
    }
    layout = named(names.get(variable.colour, ""))
    return layout if layout and layout.dtype.itemsize == variable.dtype.itemsize else None
