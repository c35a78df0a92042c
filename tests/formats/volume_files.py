"""Stand-ins for the codec, which takes a file apart and hands the same pieces back."""

import dataclasses
import io
import json
import pickle
from contextlib import suppress

import numpy as np

from tensorzip import formats
from tensorzip.core.dataset import Slab, Source, read_box, slab_boxes
from tensorzip.core.regions import whole
from tensorzip.formats.common.arrays import user_array
from tensorzip.formats.common.options import ReadOptions


def noise(shape, dtype="uint8", seed=0):
    values = np.random.default_rng(seed).uniform(0, 100, shape)
    return values > 50 if np.dtype(dtype).kind == "b" else values.astype(dtype)


class Decoded(Source):
    """What a .tzp gives back: metadata that went through JSON, and slabs of another size."""

    def __init__(self, path, **options):
        with formats.open_source(path, ReadOptions(**options)) as source:
            self.take(source)

    def take(self, source):
        metadata = json.loads(json.dumps(source.description.metadata, allow_nan=False))
        self.description = dataclasses.replace(source.description, metadata=metadata)
        self.planes = [gather(source, i) for i in range(len(self.description.variables))]
        self.kept = {name: stream.read() for name, stream in source.attachments().items()}
        self.notes = list(source.notes)

    @property
    def variable(self):
        return self.description.variables[0]

    def array(self, index=0):
        variable = self.description.variables[index]
        return user_array(variable, self.planes[index], whole(variable.shape))

    def slabs(self, index):
        variable = self.description.variables[index]
        for box in slab_boxes(variable, limit=700):
            yield Slab(box, read_box(variable, self.planes[index], box))

    def attachments(self):
        return {name: io.BytesIO(content) for name, content in self.kept.items()}

    def cut(self, *parts):
        """Crop and thin every variable with as many axes as there are slices."""
        variables = list(self.description.variables)
        for index, variable in enumerate(variables):
            if len(variable.shape) == len(parts):
                region = (range(n)[part] for part, n in zip(parts, variable.shape, strict=True))
                self.planes[index] = tuple(plane[parts] for plane in self.planes[index])
                variables[index] = variable.cropped(tuple(region))
        self.description = dataclasses.replace(self.description, variables=tuple(variables))
        return self

    def write(self, folder, suffix=None):
        suffix = formats.default_suffix(self.description) if suffix is None else suffix
        staging = folder / f"staging{len(list(folder.iterdir()))}"
        staging.mkdir()
        self.written_notes = formats.write_source(self, staging / f"out{suffix}")
        return staging / f"out{suffix}"


def gather(source, index):
    """A variable's planes from its slabs, checked against its readers after pickling."""
    variable = source.description.variables[index]
    planes = tuple(np.zeros(shape, variable.dtype) for shape in variable.plane_shapes)
    for box, parts in source.slabs(index):
        for plane, where, part in zip(planes, variable.plane_boxes(box), parts, strict=True):
            assert part.dtype == variable.dtype
            plane[where] = part
    if readers := source.readers(index):
        box = tuple(slice(n // 3, n - n // 4) for n in variable.shape)
        with suppress(pickle.PicklingError, TypeError):  # A spool stays in its process.
            readers = pickle.loads(pickle.dumps(readers))
        parts = read_box(variable, readers, box)
        for plane, part in zip(planes, parts, strict=True):
            np.testing.assert_array_equal(part, plane[box])
    return planes


def truncate(path, lost=20):
    path.write_bytes(path.read_bytes()[:-lost])
    return path
