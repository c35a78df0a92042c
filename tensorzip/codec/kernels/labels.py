# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Masks and label volumes: each sample is named by the neighbour that it equals."""

import cython
import numpy as np
from cython import p_int
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.tensorzip.codec.kernels.entropy import Reader, Writer
from cython.cimports.tensorzip.codec.kernels.labels import Rows
from cython.cimports.tensorzip.codec.kernels.tables import LABEL, LABEL_ROW, LABEL_VALUE

# A row repeats the one behind it (in the slice before) or the one above it, or is spelled out.
AS_BEHIND = cython.declare(cython.const[cython.int], 0)
AS_ABOVE = cython.declare(cython.const[cython.int], 1)
SPELLED = cython.declare(cython.const[cython.int], 2)
# The symbol for a sample that equals none of its candidates.
OTHER = cython.declare(cython.const[cython.int], 6)


@cython.cfunc
@cython.inline
@cython.nogil
def _rows(labels: cython.int[:, :, ::1], z: cython.int, y: cython.int, zeros: p_int) -> Rows:
    here: p_int = cython.address(labels[z, y, 0])
    width: cython.int = labels.shape[2]
    above: p_int = here - width if y else zeros
    if z == 0:
        return Rows(here, above, above, above, above)
    behind: p_int = cython.address(labels[z - 1, y, 0])
    below: p_int = behind + width if y + 1 < labels.shape[1] else behind
    behind_above: p_int = behind - width if y else behind
    return Rows(here, above, behind, behind_above, below)


@cython.cfunc
@cython.inline
@cython.nogil
def _context(rows: Rows, x: cython.int, width: cython.int, candidates: p_int) -> cython.int:
    """Fill in the candidates, and return the table for the pattern of equal neighbours."""
    before, after = max(x - 1, 0), min(x + 1, width - 1)
    above, behind = rows.above[x], rows.behind[x]
    left = rows.here[x - 1] if x else above
    candidates[0], candidates[1], candidates[2] = left, above, behind
    candidates[3], candidates[4] = rows.above[after], rows.behind[after]
    candidates[5] = rows.behind_below[x]
    pattern: cython.int = left == above
    pattern = 2 * pattern + (left == rows.above[before])
    pattern = 2 * pattern + (above == candidates[3])
    pattern = 2 * pattern + (behind == left)
    pattern = 2 * pattern + (behind == above)
    pattern = 2 * pattern + (behind == rows.behind[before])
    pattern = 2 * pattern + (behind == rows.behind_above[x])
    pattern = 2 * pattern + (behind == candidates[4])
    return LABEL + 2 * pattern + (behind == candidates[5])


def write_labels(writer: Writer, labels: cython.int[:, :, ::1]) -> None:
    width = labels.shape[2]
    zeros: cython.int[::1] = np.zeros(width, np.intc)
    candidates = cython.declare(cython.int[6])
    kind: cython.int = AS_BEHIND
    with cython.nogil:
        for z in range(labels.shape[0]):
            for y in range(labels.shape[1]):
                rows, last = _rows(labels, z, y, cython.address(zeros[0])), kind
                if memcmp(rows.here, rows.behind, 4 * width) == 0:
                    kind = AS_BEHIND
                else:
                    kind = SPELLED if memcmp(rows.here, rows.above, 4 * width) else AS_ABOVE
                writer.symbol(LABEL_ROW + last, kind)
                for x in range(width if kind == SPELLED else 0):
                    table = _context(rows, x, width, candidates)
                    symbol: cython.int = 0
                    while symbol < OTHER and candidates[symbol] != rows.here[x]:
                        symbol += 1
                    writer.symbol(table, symbol)
                    if symbol == OTHER:
                        writer.number(LABEL_VALUE, rows.here[x])


def read_labels(reader: Reader, labels: cython.int[:, :, ::1], top: cython.int) -> None:
    """Fill `labels` with values from 0 to `top`."""
    width = labels.shape[2]
    zeros: cython.int[::1] = np.zeros(width, np.intc)
    candidates = cython.declare(cython.int[6])
    kind: cython.int = AS_BEHIND
    with cython.nogil:
        for z in range(labels.shape[0]):
            for y in range(labels.shape[1]):
                rows = _rows(labels, z, y, cython.address(zeros[0]))
                kind = reader.symbol(LABEL_ROW + kind, SPELLED)
                if kind != SPELLED:
                    memcpy(rows.here, rows.above if kind == AS_ABOVE else rows.behind, 4 * width)
                    continue
                for x in range(width):
                    symbol = reader.symbol(_context(rows, x, width, candidates), OTHER)
                    other: cython.bint = symbol == OTHER
                    rows.here[x] = reader.number(LABEL_VALUE, top) if other else candidates[symbol]
