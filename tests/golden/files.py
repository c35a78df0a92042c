"""The golden files, and what they must decode to.

`valid/NAME.npz` holds the result of `valid/NAME.tzp`: each plane as `plane.VARIABLE.PLANE`, each
attachment as `attachment.NAME`, the `description` as JSON, and the `drift` that docs/format.md
allows, which is 0 where samples are exact. `invalid/NAME.ERROR.tzp` names its error class.
"""

import json
from pathlib import Path

import numpy as np

from tensorzip.container.reader import Container
from tensorzip.decoder.archive import Archive
from tensorzip.parallel.workers import Workers

FOLDER = Path(__file__).parent
VALID = sorted((FOLDER / "valid").glob("*.tzp"))
# This one claims to be of version 2, which was newer than the release that it was made for.
OVERTAKEN = FOLDER / "invalid" / "version.NewerVersionError.tzp"
INVALID = sorted(set((FOLDER / "invalid").glob("*.tzp")) - {OVERTAKEN})
FIELDS = "name shape axes colour bits fill_values scale offset fastest_first transposed exact"


def golden(name):
    return (FOLDER / "valid" / f"{name}.tzp").read_bytes()


def results(description, planes, attachments):
    """What a decoder found, in the form of the .npz files."""
    found = {name: getattr(description, name) for name in ("format", "name", "size", "metadata")}
    found["variables"] = [
        {name: getattr(variable, name) for name in FIELDS.split()}
        for variable in description.variables
    ]
    return {
        "description": np.array(json.dumps(found)),
        **{f"plane.{v}.{p}": a for v, each in enumerate(planes) for p, a in enumerate(each)},
        **{f"attachment.{name}": np.frombuffer(a, np.uint8) for name, a in attachments.items()},
    }


def tensorzip_results(data):
    with Archive(Container(data), Workers(1)) as archive:
        planes = list(map(archive.read, range(len(archive.decoders))))
        attachments = {name: stream.read() for name, stream in archive.attachments().items()}
        return results(archive.description, planes, attachments)


def gathered(source):
    """The planes of a source's first variable, from its slabs."""
    variable = source.description.variables[0]
    planes = [np.zeros(shape, variable.dtype) for shape in variable.plane_shapes]
    for box, parts in source.slabs(0):
        for plane, where, part in zip(planes, variable.plane_boxes(box), parts, strict=True):
            plane[where] = part
    return planes
