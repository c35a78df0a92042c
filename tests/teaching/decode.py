"""Section 11: a whole file."""

import numpy as np

from teaching import container
from teaching.bricks import read_brick, to_samples
from teaching.container import ATTACHMENT, BRICK, HEADER, MODEL, TRAILER, box_shape, grid, plane_box
from teaching.models import read_model


def decode(data):
    """The header, with `attachments` added, and `planes` for each of its variables."""
    payloads, order = container.read_records(data)
    file = container.read_header(payloads[HEADER, 0][0])
    assert container.read_trailer(payloads[TRAILER, 0][0], file.variables, data[4]) == order[1:-1]
    file.attachments = dict(
        container.read_attachment(chunks)
        for (kind, _), chunks in payloads.items()
        if kind == ATTACHMENT
    )
    for owner, variable in enumerate(file.variables):
        variable.planes = decode_variable(variable, payloads[MODEL, owner], payloads[BRICK, owner])
    return file


def decode_variable(variable, models, bricks):
    shape, plane_steps = variable.shape, variable.plane_steps
    whole = [slice(0, length) for length in shape]
    modelled = [np.zeros(box_shape(plane_box(whole, steps))) for steps in plane_steps]
    planes = [np.zeros(each.shape, variable.dtype) for each in modelled]

    model_boxes = grid(shape, variable.model_shape, shape) if variable.model_shape else []
    for model_box, payload in zip(model_boxes, models, strict=True):
        model = read_model(payload, variable, box_shape(model_box))
        assert model.has_bricks == bool(bricks)
        for index, steps in enumerate(plane_steps):
            values, box = model.planes[index], plane_box(model_box, steps)
            modelled[index][box] = values
            planes[index][box] = to_samples(values, *model.extrema[index], variable)
    if model_boxes and not bricks:
        return planes

    for brick, payload in zip(
        grid(shape, variable.brick, variable.model_shape or shape), bricks, strict=True
    ):
        boxes = [plane_box(brick, steps) for steps in plane_steps]
        values = [each[box] for each, box in zip(modelled, boxes, strict=True)]
        decoded = read_brick(payload, variable, list(map(box_shape, boxes)), values)
        for plane, box, samples in zip(planes, boxes, decoded, strict=True):
            plane[box] = samples
    return planes
