# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Arrays of levels, row by row. A level's expected scale comes from its coded neighbours.

Along each outer axis every fibre keeps a running mean of its magnitudes. The sum of those, and of
the row's own running mean, picks the table.
"""

import cython
from cython import cast, p_int, p_uint, pointer, uint
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.contexts import Scan
from cython.cimports.tensorzip.codec.kernels.entropy import (
    CONTEXT_CAP,
    CONTEXT_SHIFT,
    DEAD_SCALE,
    Reader,
    Writer,
)
from cython.cimports.tensorzip.codec.kernels.lanes import LANES
from cython.cimports.tensorzip.codec.kernels.linear import MAX_AXES, View, packed, volume
from cython.cimports.tensorzip.codec.kernels.tables import GROUP, TRELLIS

# How much each running mean counts: the row's own, the last outer axis's, and any other's.
OWN_ROW = cython.declare(cython.const[cython.int], 8)
LAST_ROW = cython.declare(cython.const[cython.int], 7)
FAR_ROW = cython.declare(cython.const[cython.int], 2)


def scan_ints(levels: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Return how many spare integers a scan of this many levels needs."""
    return 4 * levels + (MAX_AXES + 2) * (LANES + 2)


def coding_order(view: pointer[View]) -> View:
    """Drop the axes of length 1 and sort the others by length, so that rows are long."""
    order: View = view[0]
    order.axes = 0
    for axis in range(view.axes):
        side = view.shape[axis]
        if side == 1 and (order.axes or axis < view.axes - 1):
            continue
        at = order.axes
        while at and order.shape[at - 1] > side:
            order.shape[at], order.strides[at] = order.shape[at - 1], order.strides[at - 1]
            at -= 1
        order.shape[at], order.strides[at] = side, view.strides[axis]
        order.axes += 1
    return order


def start_scan(
    scan: pointer[Scan], view: pointer[View], family: cython.int, spare: p_int
) -> cython.void:
    """Start at the first row, and carve `spare` into the scan's parts.

        | row.expected | spare_row | means[0]       | means[1]       | ...
          a row          a row       strides[0] + 2   strides[1] + 2

    `means` has a running mean for each fibre along each outer axis, and two more to look ahead.
    Each part has LANES more, since short rows are quickest as whole vectors.
    """
    scan.view, scan.family = packed(view), family
    length = view.shape[view.axes - 1]
    scan.rows = volume(view) // length
    scan.row.length, scan.row.expected, scan.spare_row = length, spare, spare + length + LANES
    scan.row.trellis, scan.row.state, scan.row.activity = family == TRELLIS, 0, 256
    spare += 2 * (length + LANES)
    for axis in range(view.axes - 1):
        scan.index[axis], scan.means[axis] = 0, spare
        spare += scan.view.strides[axis] + 2 + LANES


@cython.cfunc
@cython.inline
@cython.nogil
def _fibre_means(scan: pointer[Scan], axis: cython.int) -> p_int:
    means = scan.means[axis]
    for later in range(axis + 1, scan.view.axes - 1):
        means += scan.index[later] * scan.view.strides[later]
    return means


def begin_row(scan: pointer[Scan], levels: p_int) -> cython.void:
    row = cython.address(scan.row)
    length, expected, last = row.length, row.expected, scan.view.axes - 2
    known: cython.int = 0
    total: cython.int = OWN_ROW
    for axis in range(last + 1):
        if scan.index[axis]:
            known += 1
            total += LAST_ROW if axis == last else FAR_ROW
    # Weights are in 64ths and sum to one for the trellis's half steps, two for whole levels.
    gain: cython.int = (4096 if row.trellis else 8192) // total
    far = cython.declare(p_uint[MAX_AXES])
    fars: cython.int = 0
    for axis in range(last):
        far[fars] = cast(p_uint, _fibre_means(scan, axis))
        fars += scan.index[axis] != 0
    # Only the last row can tell what lies ahead.
    near = cast(p_uint, scan.means[last] if last >= 0 else expected)
    near[length] = near[length + 1] = near[length - 1]
    near_weight: uint = LAST_ROW * gain >> 6 if known > fars else 0
    far_weight: uint = FAR_ROW * gain >> 6
    sums = cython.declare(uint[LANES])
    live: cython.int = 0
    lane: cython.int
    for block in range((length + LANES - 1) // LANES):
        start: cython.int = block * LANES
        means = near + start
        for lane in range(LANES):
            sums[lane] = (
                (2 * means[lane] + means[lane + 1] + means[lane + 2]) >> 2
            ) * near_weight >> 6
        for each in range(fars):
            means = far[each] + start
            for lane in range(LANES):
                sums[lane] += means[lane] * far_weight >> 6
        for lane in range(LANES):
            expected[start + lane] = sums[lane]
            is_live: cython.int = (sums[lane] > DEAD_SCALE) & (start + lane < length)
            live = max(live, (start + lane + 1) & -is_live)
    row.levels, row.recent_weight = levels, OWN_ROW * gain >> 5
    # A core's first coefficient grows with its ranks.
    row.recent = (
        expected[0] >> 2 if known else 64 * min(min(length, 64) * min(length, 64) + scan.rows, 4096)
    )
    row.group = scan.family + (GROUP if known <= last else 0)
    row.live = live


def end_row(scan: pointer[Scan]) -> cython.void:
    length, levels, magnitudes = scan.row.length, scan.row.levels, scan.spare_row
    for k in range(length):
        magnitudes[k] = min(abs(levels[k]), cast(cython.int, CONTEXT_CAP)) << CONTEXT_SHIFT
    fresh = cython.declare(uint[LANES])
    lane: cython.int
    for axis in range(scan.view.axes - 1):
        # The weights are in eighths.
        index: cython.int = scan.index[axis]
        new: uint = 5 if index == 0 else 6 if index == 1 else 5 if axis == scan.view.axes - 2 else 4
        old: uint = 8 - new if index else 0
        for block in range((length + LANES - 1) // LANES):
            start: cython.int = block * LANES
            means = cast(p_uint, _fibre_means(scan, axis)) + start
            for lane in range(LANES):
                fresh[lane] = (old * means[lane] + new * cast(uint, magnitudes[start + lane])) >> 3
            for lane in range(LANES):
                beyond: uint = -cast(uint, start + lane >= length)
                means[lane] = means[lane] & beyond | fresh[lane] & ~beyond
    for axis in range(scan.view.axes - 2, -1, -1):
        scan.index[axis] += 1
        if scan.index[axis] < scan.view.shape[axis]:
            break
        scan.index[axis] = 0


def write_levels(
    writer: Writer, levels: p_int, view: pointer[View], family: cython.int, spare: p_int
) -> cython.void:
    scan = cython.declare(Scan)
    start_scan(cython.address(scan), view, family, spare)
    for row in range(scan.rows):
        begin_row(cython.address(scan), levels + row * scan.row.length)
        writer.row(cython.address(scan.row))
        end_row(cython.address(scan))


def read_levels(
    reader: Reader, levels: p_int, view: pointer[View], family: cython.int, spare: p_int
) -> cython.void:
    scan = cython.declare(Scan)
    start_scan(cython.address(scan), view, family, spare)
    memset(levels, 0, volume(view) * cython.sizeof(cython.int))
    for row in range(scan.rows):
        begin_row(cython.address(scan), levels + row * scan.row.length)
        reader.row(cython.address(scan.row))
        end_row(cython.address(scan))
