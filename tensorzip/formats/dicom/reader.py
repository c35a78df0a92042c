"""Reads a DICOM file, or a folder or glob of them.

The names of files often hold a patient's, so notes and errors count files and do not list them.
"""

import os
import re
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorzip.core.dataset import Description, find_variable
from tensorzip.errors import ArgumentError, InputError, UnsupportedError
from tensorzip.errors import listing as listed
from tensorzip.formats import opaque
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import FileSource
from tensorzip.formats.dicom import library, listing
from tensorzip.formats.dicom.image import Image, describe
from tensorzip.formats.dicom.library import Carried
from tensorzip.formats.dicom.members import Packer
from tensorzip.formats.dicom.stacks import Stack, stacks_of
from tensorzip.formats.dicom.variables import Stacked, stacked

_NUMBERED = re.compile(r"(i|im|img|image|slice|ct|mr)[-_]?0*\d{1,4}(\.dcm)?", re.IGNORECASE)
_IDENTIFYING = ("PatientName", "PatientID", "OtherPatientNames", "OtherPatientIDs")
_FOREIGN_BYTES = 64 << 20
"""A folder with more than this, and more than its DICOM files, is a tree of other things."""


class _Survey:
    """What the headers of an input's files say."""

    def __init__(self, entries: list[Path], is_alone: bool) -> None:
        self.images: dict[Path, Image] = {}
        self.reasons = Counter[str]()
        """Why files are carried, and how many for each reason."""
        self.carried_images = Counter[str]()
        """How many each series has, by its UID."""
        self._identities: set[str] = set()
        self._has_patient = self._has_bad_header = False
        sizes = Counter[bool]()
        for path in filter(Path.is_file, entries):
            is_dicom = is_alone or listing.is_member(path)
            sizes[is_dicom] += path.stat().st_size
            try:
                if not is_dicom:
                    raise Carried("no DICOM header")
                self.images[path] = self._image(path)
            except Carried as reason:
                self.reasons[str(reason)] += 1
            except library.CutShort:
                raise InputError(checks.CUT_SHORT if is_alone else _cut_short(path)) from None
            except library.BadHeader:
                self.reasons["a header that cannot be read"] += 1
                self._has_bad_header = True
        if sizes[False] > max(_FOREIGN_BYTES, sizes[True]):
            raise InputError(f"the folder holds much besides DICOM; {listing.TREE_HINT}")

    def may_identify(self, name: str) -> bool:
        is_unsure = self._has_bad_header or not self._has_patient
        return is_unsure or any(word in name.casefold() for word in self._identities)

    def _image(self, path: Path) -> Image:
        with open(path, "rb") as file, library.discreet():
            header = library.read_header(file)
            library.check_whole(file, header)
            self._has_patient |= "PatientName" in header.dataset
            for keyword in _IDENTIFYING:
                with suppress(Exception):
                    text = str(header.dataset.get(keyword) or "").casefold()
                    self._identities.update(re.findall(r"[^\W_]{2,}", text))
            try:
                return describe(header)
            except Carried:
                if "Rows" in header.dataset:
                    self.carried_images[str(header.dataset.get("SeriesInstanceUID"))] += 1
                raise


def _cut_short(path: Path) -> str:
    if _NUMBERED.fullmatch(path.name):
        return f"{path.name}: {checks.CUT_SHORT}"
    size = path.stat().st_size
    return f"one of its files is cut short; find it with find -size {size}c, and copy it again"


def read(path: Path, options: ReadOptions) -> FileSource:
    is_alone, is_part = path.is_file(), options.slices_only and path.is_dir()
    entries = listing.own_files(path) if is_part else listing.entries(path)
    survey = _Survey(entries, is_alone)
    metadata = checks.without_defaults(private_name=survey.may_identify(_name(path)))
    if not survey.images and is_alone:
        source = opaque.carried(path, f"it has {next(iter(survey.reasons))}")
        source.description = replace(source.description, metadata=metadata)
        return source
    if not survey.images and is_part:
        raise UnsupportedError("no file in its folder has uncompressed pixel data")
    notes = [
        f"kept exactly: {count} file{'s' * (count > 1)} with {reason}"
        for reason, count in survey.reasons.items()
    ]
    if path.is_dir() and not is_part and (count := len(names.archives(path))):
        notes.append(f"left out, as compressed already: {count} .tzp")
    stacks = _picked(stacks_of(survey.images), options, notes)
    parts = list(map(stacked, stacks))
    metadata |= _metadata(parts, notes)
    lacking = {s.name: count for s in stacks if (count := survey.carried_images[s.first.series])}
    metadata |= checks.without_defaults(
        file=is_alone, whole=path.is_dir() and not is_part, carried_images=lacking
    )
    root = path if path.is_dir() else Path(os.path.commonpath([each.parent for each in entries]))
    with ExitStack() as cleanup:
        packer = Packer(cleanup)
        for stack in stacks:
            _add_images(packer, stack, root)
        for entry in (each for each in entries if each not in survey.images):
            packer.add_other(entry.relative_to(root).as_posix(), entry)
        packer.finish()
        source = FileSource(
            Description("dicom", tuple(v for part in parts for v in part.variables), metadata),
            [samples for part in parts for samples in part.samples],
            packer.kept,
            notes,
            cleanup.pop_all(),
        )
    units = {stack.first.units for stack in stacks if not stack.first.is_exact}
    source.is_one_quantity = len(units) == 1 and all(units)
    source.lossless_by_default = True
    return source


def _name(path: Path) -> str:
    return path.name if path.is_file() else names.folder_name(path)


def _picked(stacks: list[Stack], options: ReadOptions, notes: list[str]) -> list[Stack]:
    if not options.variables or len(stacks) < 2:
        return stacks
    try:
        wanted = {find_variable([s.name for s in stacks], name) for name in options.variables}
    except ArgumentError as error:
        # Other inputs of a batch may hold it, so only this one fails.
        raise InputError(str(error)) from error
    kept = {s.name: s for i, s in enumerate(stacks) if i in wanted or s.first.is_exact}
    if left := [stack.name for stack in stacks if stack.name not in kept]:
        notes.append(f"left out because of --variable: {listed(left)}")
    return list(kept.values())


def _metadata(parts: list[Stacked], notes: list[str]) -> dict[str, Any]:
    def having(condition: Any) -> list[str]:
        return [part.variables[0].name for part in parts if condition(part)]

    if differing := having(lambda part: part.rescales_differ):
        where = f" of {listed(differing)}" if differing[0] else ""
        notes.append(f"the slices{where} differ in slope; any error is stated for the steepest")
    return checks.without_defaults(
        layouts={part.variables[0].name: list(part.layout) for part in parts},
        spare_bits=having(lambda part: len(part.variables) > 1),
        rescales_differ=differing,
    )


def _add_images(packer: Packer, stack: Stack, root: Path) -> None:
    places: dict[Path, dict[int, int]] = defaultdict(dict)
    for place, (path, number) in enumerate(stack.frames):
        places[path][number] = place
    for path, own in places.items():
        image, name = stack.images[path], path.relative_to(root).as_posix()
        hole = range(image.start, image.start + image.layout.filled_bytes(len(own)))
        packer.add_image(name, path, hole, stack.name, [own[n] for n in range(len(own))])
