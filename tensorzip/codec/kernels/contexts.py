# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Arrays of levels, row by row. A level's expected scale comes from its coded neighbours.

Along each outer axis every fibre keeps a running mean of its magnitudes. The sum of those, and of
the row's own running mean, picks the table.
"""

import cython
from cython import cast, p_int, pointer
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.contexts import Scan
from cython.cimports.tensorzip.codec.kernels.entropy import (
    CONTEXT_CAP,
    CONTEXT_SHIFT,
    DEAD_SCALE,
    Reader,
    Writer,
)
from cython.cimports.tensorzip.codec.kernels.linear import Tile, packed, volume
from cython.cimports.tensorzip.codec.kernels.tables import GROUP, TRELLIS

# How much each running mean counts: the row's own, the last outer axis's, and any other's.
OWN_ROW = cython.declare(cython.const[cython.int], 8)
LAST_ROW = cython.declare(cython.const[cython.int], 7)
FAR_ROW = cython.declare(cython.const[cython.int], 2)


def scan_ints(samples: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """The spare room that a scan needs."""
    return 4 * samples + 16


def coding_order(box: pointer[Tile]) -> Tile:
    """The box without its axes of length 1 and with the longest axis last, for long rows."""
    order: Tile = box[0]
    order.axes = 0
    for axis in range(box.axes):
        side = box.shape[axis]
        if side == 1 and (order.axes or axis < box.axes - 1):
            continue
        at = order.axes
        while at and order.shape[at - 1] > side:
            order.shape[at], order.strides[at] = order.shape[at - 1], order.strides[at - 1]
            at -= 1
        order.shape[at], order.strides[at] = side, box.strides[axis]
        order.axes += 1
    return order


def start_scan(
    scan: pointer[Scan], tile: pointer[Tile], family: cython.int, spare: p_int
) -> cython.void:
    scan.tile, scan.family = packed(tile), family
    length = tile.shape[tile.axes - 1]
    scan.rows = volume(tile) // length
    scan.row.length, scan.row.expected, scan.sizes = length, spare, spare + length
    scan.row.trellis, scan.row.state, scan.row.activity = family == TRELLIS, 0, 256
    spare += 2 * length
    for axis in range(tile.axes - 1):
        scan.index[axis], scan.means[axis] = 0, spare
        spare += scan.tile.strides[axis] + 2


@cython.cfunc
@cython.inline
@cython.nogil
def _fibre_means(scan: pointer[Scan], axis: cython.int) -> p_int:
    means = scan.means[axis]
    for later in range(axis + 1, scan.tile.axes - 1):
        means += scan.index[later] * scan.tile.strides[later]
    return means


def begin_row(scan: pointer[Scan], levels: p_int) -> cython.void:
    row = cython.address(scan.row)
    length, expected, last = row.length, row.expected, scan.tile.axes - 2
    known: cython.int = 0
    total: cython.int = OWN_ROW
    for axis in range(last + 1):
        if scan.index[axis]:
            known += 1
            total += LAST_ROW if axis == last else FAR_ROW
    # Weights are in 64ths and sum to one for the trellis's half steps, two for whole levels.
    gain: cython.int = (4096 if row.trellis else 8192) // total
    memset(expected, 0, 4 * length)
    for axis in range(last + 1):
        if scan.index[axis] == 0:
            continue
        means = _fibre_means(scan, axis)
        weight: cython.int = (LAST_ROW if axis == last else FAR_ROW) * gain >> 6
        if axis == last:
            # Only the last row can tell what lies ahead.
            means[length] = means[length + 1] = means[length - 1]
            for k in range(length):
                expected[k] += ((2 * means[k] + means[k + 1] + means[k + 2]) >> 2) * weight >> 6
        else:
            for k in range(length):
                expected[k] += means[k] * weight >> 6
    row.levels, row.recent_weight = levels, OWN_ROW * gain >> 5
    # A core's first coefficient grows with its ranks.
    row.recent = (
        expected[0] >> 2 if known else 64 * min(min(length, 64) * min(length, 64) + scan.rows, 4096)
    )
    row.group = scan.family + (GROUP if known <= last else 0)
    live = length
    while live and expected[live - 1] <= DEAD_SCALE:
        live -= 1
    row.live = live


def end_row(scan: pointer[Scan]) -> cython.void:
    length, levels, sizes = scan.row.length, scan.row.levels, scan.sizes
    for k in range(length):
        sizes[k] = min(abs(levels[k]), cast(cython.int, CONTEXT_CAP)) << CONTEXT_SHIFT
    for axis in range(scan.tile.axes - 1):
        means = _fibre_means(scan, axis)
        if scan.index[axis] == 0:
            for k in range(length):
                means[k] = 5 * sizes[k] >> 3
        elif scan.index[axis] == 1:
            for k in range(length):
                means[k] = (means[k] + 3 * sizes[k]) >> 2
        elif axis == scan.tile.axes - 2:
            for k in range(length):
                means[k] = (3 * means[k] + 5 * sizes[k]) >> 3
        else:
            for k in range(length):
                means[k] = (means[k] + sizes[k]) >> 1
    for axis in range(scan.tile.axes - 2, -1, -1):
        scan.index[axis] += 1
        if scan.index[axis] < scan.tile.shape[axis]:
            break
        scan.index[axis] = 0


def write_levels(
    writer: Writer, levels: p_int, tile: pointer[Tile], family: cython.int, spare: p_int
) -> cython.void:
    scan = cython.declare(Scan)
    start_scan(cython.address(scan), tile, family, spare)
    for row in range(scan.rows):
        begin_row(cython.address(scan), levels + row * scan.row.length)
        writer.row(cython.address(scan.row))
        end_row(cython.address(scan))


def read_levels(
    reader: Reader, levels: p_int, tile: pointer[Tile], family: cython.int, spare: p_int
) -> cython.void:
    scan = cython.declare(Scan)
    start_scan(cython.address(scan), tile, family, spare)
    memset(levels, 0, volume(tile) * cython.sizeof(cython.int))
    for row in range(scan.rows):
        begin_row(cython.address(scan), levels + row * scan.row.length)
        reader.row(cython.address(scan.row))
        end_row(cython.address(scan))
