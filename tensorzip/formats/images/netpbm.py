"""PGM and PPM, binary or as text. Pillow would rescale their samples to a full range."""

import math
import re
from pathlib import Path

import numpy as np

from tensorzip.core.regions import Shape
from tensorzip.formats.common import checks
from tensorzip.formats.images.shell import Picture

MAGIC = (b"P2", b"P3", b"P5", b"P6")
_COMMENT = rb"#[^\r\n]*[\r\n]"
_HEADER = re.compile(
    rb"P([2356])" + (rb"(?:\s|%b)++(\d+)" % _COMMENT) * 3 + rb"(?:\s|%b)" % _COMMENT
)
# Leading zeros stay in the shell.
_NUMBER = re.compile(rb"(?:0|[1-9]\d*)(?!\d)")
_IN_TEXT = re.compile(_COMMENT + b"|(" + _NUMBER.pattern + b")")
_MARK = b"\0"
_USUAL_HEADER_BYTES = 4096


def read(path: Path) -> Picture:
    with open(path, "rb") as file:
        head = file.read(_USUAL_HEADER_BYTES)
        if _is_text(head) or not _HEADER.match(head):
            head += file.read()
        shape, dtype, _, start = _parse(head)
        if _is_text(head):
            shell = head[:start] + _from_text(head[start:], shape, dtype)[1]
        else:
            checks.check_length(path, start, shape, dtype)
            file.seek(start + math.prod(shape) * dtype.itemsize)
            shell = head[:start] + file.read()
    is_text = _is_text(head)

    def load() -> np.ndarray:
        if is_text:
            return _from_text(path.read_bytes()[start:], shape, dtype)[0]
        return np.fromfile(path, dtype, math.prod(shape), offset=start).reshape(shape)

    return Picture(shape, dtype, load, shell)


def _is_text(content: bytes) -> bool:
    return content.startswith((b"P2", b"P3"))


def _parse(content: bytes) -> tuple[Shape, np.dtype, int, int]:
    """The shape, the type and the greatest allowed value of the samples, and where they start."""
    header = _HEADER.match(content)
    if header is None or not 0 < int(header[4]) < 1 << 16:
        raise ValueError("bad header")
    kind, width, height, maxval = map(int, header.groups())
    shape = (height, width, 3) if kind in (3, 6) else (height, width)
    return shape, np.dtype("u1" if maxval < 256 else ">u2"), maxval, header.end()


def _from_text(text: bytes, shape: Shape, dtype: np.dtype) -> tuple[np.ndarray, bytes]:
    """The samples, and the text with a mark in the place of each."""
    count, numbers = math.prod(shape), list[int]()

    def marked(match: re.Match[bytes]) -> bytes:
        if match[1] is None or len(numbers) == count:
            return match[0]
        numbers.append(int(match[1]))
        return _MARK

    rest = _IN_TEXT.sub(marked, text)
    if len(numbers) < count or rest.count(_MARK) != count or max(numbers) > np.iinfo(dtype).max:
        raise ValueError("bad or missing samples")
    return np.array(numbers, dtype).reshape(shape), rest


def write(path: Path, samples: np.ndarray, shell: bytes, altered: bool) -> None:
    shape, dtype, maxval, start = _parse(shell)
    checks.check_stored(
        (shape[2:], checks.native(dtype)) == (samples.shape[2:], samples.dtype), "header"
    )
    if altered:
        samples = np.minimum(samples, maxval)
    if shape != samples.shape:
        write_new(path, samples, maxval)
        return
    with open(path, "wb") as file:
        file.write(shell[:start])
        if not _is_text(shell):
            file.writelines([np.ascontiguousarray(samples, dtype).data, shell[start:]])
            return
        *gaps, tail = shell[start:].split(_MARK)
        file.writelines(gap + b"%d" % n for gap, n in zip(gaps, samples.flat, strict=True))
        file.write(tail)


def write_new(path: Path, samples: np.ndarray, maxval: int) -> None:
    top = np.iinfo(samples.dtype).max
    if not (top // 256 < maxval <= top and samples.max() <= maxval):
        maxval = top
    kind, (height, width) = "P6" if samples.ndim == 3 else "P5", samples.shape[:2]
    with open(path, "wb") as file:
        file.write(f"{kind}\n{width} {height}\n{maxval}\n".encode())
        file.write(np.ascontiguousarray(samples, samples.dtype.newbyteorder(">")).data)
