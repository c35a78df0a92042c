"""Writes a whole TIFF file from its skeleton, and corrects what would no longer be true in it."""

import html
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from tensorzip.core.dataset import Source
from tensorzip.formats.common import checks
from tensorzip.formats.common.sinks import attachment_bytes
from tensorzip.formats.common.skeleton import Skeleton
from tensorzip.formats.tiff import pages, tags
from tensorzip.formats.tiff.layout import PACKED
from tensorzip.formats.tiff.packing import Packer

_DESCRIPTION = 270
_LOWER_BOUNDS, _UPPER_BOUNDS = (280, 340), (281, 341)
_OWN_UUID = re.compile(rb"""<(?:\w+:)?OME\s[^>]*?\bUUID\s*=\s*["']([^"']*)""")
_REFERENCE = re.compile(
    rb"""(<(?:\w+:)?UUID\s[^>]{0,999}?\bFileName\s*=\s*)("[^"<]*"|'[^'<]*')([^>]*>)([^<]*)"""
)


def restore(source: Source, skeleton: Skeleton, path: Path) -> list[str]:
    notes = []
    if packed := attachment_bytes(source, PACKED):
        notes += _write_packed(source, skeleton, path, json.loads(packed))
    else:
        skeleton.write(path)
    with tifffile.TiffFile(path, mode="r+", **tags.ALONE) as file:
        if file.is_ome:
            tag = file.pages.first.tags[_DESCRIPTION]
            old = tags.tag_bytes(file, tag)
            new, more = under_new_name(old, source.description.name, path.name)
            notes += more
            if new != old:
                tag.overwrite(new)
        if source.altered and _bounds(file.pages.first):
            for index in range(len(file.pages)):
                _widen_bounds(file.pages.get(index, aspage=True), file.pages.first)
    return notes


def _write_packed(source: Source, skeleton: Skeleton, path: Path, packed: list[Any]) -> list[str]:
    variables = source.description.variables
    lists = [each and np.cumsum(each).tolist() for each in packed]
    listed = [offset for each in lists for offset in each or ()]
    room = sum(v.nbytes for v in variables) * pages.SPARE_FACTOR + len(listed) * pages.SPARE_BYTES
    is_sound = len(set(listed)) == len(listed) and len(lists) == len(variables)
    checks.check_stored(is_sound and skeleton.size <= skeleton.held + room, "list of pages")
    with open(path, "w+b") as stream:
        skeleton.write_gaps(stream)
        for index in (index for index, each in enumerate(lists) if not each):
            skeleton.write_samples(stream, index)
    with tifffile.TiffFile(path, mode="r+", **tags.ALONE) as file:
        packer = Packer(file)
        for index, directories in enumerate(lists):
            if directories:
                packer.fill(source, index, directories)
    return list(dict.fromkeys(packer.notes))


def under_new_name(text: bytes, old: str, new: str) -> tuple[bytes, list[str]]:
    """A description, and notes. Where OME-XML names its own file, readers open the original."""
    if new == old:
        return text, []
    own = _OWN_UUID.search(text)
    named = {match[2] for match in _REFERENCE.finditer(text)}
    others = set()

    def renamed(match: re.Match[bytes]) -> bytes:
        name = html.unescape(match[2][1:-1].decode(errors="replace"))
        has_own_uuid = own is not None and match[4].strip() == own[1]
        # A source that came on a pipe has no name.
        if not (has_own_uuid or name.lower() == old.lower() or (not old and len(named) == 1)):
            others.add(name)
            return match[0]
        quoted = f'"{html.escape(new)}"'.encode("ascii", "xmlcharrefreplace")
        return match[1] + quoted + match[3] + match[4]

    text = _REFERENCE.sub(renamed, text)
    note = f"it is one part of an OME-TIFF set, whose other parts know it as {old}"
    return text, [note] if others and old else []


def _bounds(page: Any) -> list[Any]:
    return [page.tags[code] for code in (*_LOWER_BOUNDS, *_UPPER_BOUNDS) if code in page.tags]


def _widen_bounds(page: Any, first: Any) -> None:
    """The tags for the least and the greatest sample must still cover the samples."""
    if page.shaped != first.shaped or pages.obstacle(page) or not pages.is_exact(page):
        return
    samples = page.asarray() if page.nbytes <= page.parent.filehandle.size << 10 else np.empty(0)
    valid = samples[np.isfinite(samples) & ~np.isin(samples, pages.no_data(page))]
    for tag in _bounds(page) if valid.size else ():
        old, kind = np.ravel(tag.value), tifffile.TIFF.DATA_FORMATS[tag.dtype]
        if kind[0] != "1" or old.dtype.kind not in "iuf":
            continue
        is_lower = tag.code in _LOWER_BOUNDS
        new = np.minimum(old, valid.min()) if is_lower else np.maximum(old, valid.max())
        if (new != old).any() and (kind[1] in "fd" or (new.astype("<" + kind[1]) == new).all()):
            tag.overwrite(new.astype(old.dtype).tolist())
