"""One variable of a source that holds several."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import BinaryIO

from tensorzip.dataset import Slab, Source
from tensorzip.errors import ArgumentError
from tensorzip.formats.checks import listing


class Picked(Source):
    """As when encoding, the other data is left out, and its coordinates and masks stay."""

    def __init__(self, source: Source, name: str) -> None:
        variables = source.description.variables
        picked = next((each for each in variables if each.name == name.lstrip("/")), None)
        if picked is None:
            names = listing(each.name for each in variables if each.name)
            raise ArgumentError(f"--variable must name one of the file's arrays: {names or 'none'}")
        self._source = source
        self._indices = [
            index
            for index, each in enumerate(variables)
            if each is picked or (each.exact and not picked.exact)
        ]
        kept = tuple(variables[index] for index in self._indices)
        self.description = replace(source.description, variables=kept)

    def slabs(self, index: int) -> Iterator[Slab]:
        return self._source.slabs(self._indices[index])

    def attachments(self) -> Mapping[str, BinaryIO]:
        return self._source.attachments()
