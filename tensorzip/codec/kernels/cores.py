# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""A corner of a core as levels. Writing and reading both give it as coded: packed, in steps."""

import cython
from cython import cast, p_int, pointer
from cython.cimports.libc.math import rint
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.contexts import (
    coding_order,
    read_levels,
    write_levels,
)
from cython.cimports.tensorzip.codec.kernels.cores import CoreCoding
from cython.cimports.tensorzip.codec.kernels.entropy import Reader, Writer
from cython.cimports.tensorzip.codec.kernels.factors import coding_ints
from cython.cimports.tensorzip.codec.kernels.linear import View, copy_view, packed, volume
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch
from cython.cimports.tensorzip.codec.kernels.tables import SCALAR, TRELLIS, WIDE
from cython.cimports.tensorzip.codec.kernels.trellis import round_levels, trail_ints, trellis_levels

# A core with a coefficient above this many steps first sends levels of this size.
WIDE_STEP = cython.declare(cython.const[cython.float], 1 << 26)


def new_coding(
    scratch: Scratch, count: cython.Py_ssize_t, step: cython.double, passes: cython.int
) -> CoreCoding:
    """Make room for cores of up to `count` coefficients. Their factors may borrow `spare`."""
    levels = cast(p_int, scratch.take(count, 4))
    trail = cast(p_int, scratch.take(trail_ints(count), 4))
    spare = cast(p_int, scratch.take(coding_ints(count), 4))
    return CoreCoding(step, passes, levels, spare, trail)


@cython.cfunc
@cython.nogil
def _restore(
    coding: pointer[CoreCoding],
    corner: pointer[View],
    wide: cython.bint,
    coarse: pointer[cython.floating],
    out: pointer[cython.floating],
) -> cython.void:
    """Add the levels to the `coarse` part, if there is one, and undo the coding order."""
    unit: cython.floating = 0.5 if coding.passes else 1.0
    levels, count = coding.levels, volume(corner)
    if not wide:
        memset(coarse, 0, count * cython.sizeof(unit))
    for i in range(count):
        coarse[i] += levels[i] * unit
    own = packed(corner)
    order = coding_order(cython.address(own))
    coded = packed(cython.address(order))
    copy_view(coarse, cython.address(coded), out, cython.address(order))


def write_core(
    writer: Writer,
    coding: pointer[CoreCoding],
    core: pointer[cython.floating],
    corner: pointer[View],
    out: pointer[cython.floating],
    coarse: pointer[cython.floating],
) -> cython.void:
    order = coding_order(corner)
    coded = packed(cython.address(order))
    view, levels, count = cython.address(coded), coding.levels, volume(corner)
    copy_view(core, cython.address(order), out, view)
    scale: cython.floating = 1 / coding.step
    wide: cython.int = 0
    for i in range(count):
        out[i] *= scale
        wide |= abs(out[i]) > WIDE_STEP
    writer.symbol(WIDE, wide)
    if wide:
        for i in range(count):
            levels[i] = cast(cython.int, rint(out[i] / WIDE_STEP))
            coarse[i] = levels[i] * cast(cython.double, WIDE_STEP)
            out[i] -= coarse[i]
        write_levels(writer, levels, view, SCALAR, coding.spare)
    if coding.passes:
        trellis_levels(writer, out, view, coding.passes, levels, coding.trail, coding.spare)
    else:
        round_levels(out, count, levels)
    write_levels(writer, levels, view, TRELLIS if coding.passes else SCALAR, coding.spare)
    _restore(coding, corner, wide, coarse, out)


def read_core(
    reader: Reader,
    coding: pointer[CoreCoding],
    corner: pointer[View],
    out: pointer[cython.floating],
    coarse: pointer[cython.floating],
) -> cython.void:
    order = coding_order(corner)
    view, levels = cython.address(order), coding.levels
    wide = reader.symbol(WIDE, 1)
    if wide:
        read_levels(reader, levels, view, SCALAR, coding.spare)
        for i in range(volume(corner)):
            coarse[i] = levels[i] * cast(cython.double, WIDE_STEP)
    read_levels(reader, levels, view, TRELLIS if coding.passes else SCALAR, coding.spare)
    _restore(coding, corner, wide, coarse, out)
