# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""A tile's core as levels, diagonal by diagonal. No row needs another of its own diagonal.

A row's expected sizes come from two rows of the diagonal before, so they are one vector sum. Its
quiet last lanes cost one value, which says how many of them are sent after all.
"""

import cython
from cython import cast, p_uint, pointer, uint
from cython.cimports.libc.math import copysign
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.tensorzip.codec.kernels.ans import (
    DEPTH,
    EXTENSION,
    LAST_LEVEL,
    LEVEL_TABLES,
    LOUDNESS,
    STATE_BITS,
    Place,
    read_values,
)
from cython.cimports.tensorzip.codec.kernels.diagonals import (
    DIAGONAL_ROWS,
    LOUDEST,
    MEAN_CAP,
    MEAN_SHIFT,
    QUIET,
    Scan,
    ScanRow,
    Values,
)
from cython.cimports.tensorzip.codec.kernels.fibres import FloatBits
from cython.cimports.tensorzip.codec.kernels.lanes import LANES, OUTER, Corner, Tile, Vector

# In steps. The dead zone is widest where nothing is expected, since a level costs most there.
WIDEST_ZONE = cython.declare(cython.const[cython.float], 1.05)
NARROWEST_ZONE = cython.declare(cython.const[cython.float], 0.6)
ZONE_SLOPE = cython.declare(cython.const[cython.float], 1.7 / 128)
LEAST_KEPT = cython.declare(cython.const[cython.float], 1.1)
ROUNDING = cython.declare(cython.const[cython.float], 0.46)


def prepare_scan(scan: pointer[Scan], tile: pointer[Tile]) -> cython.void:
    scan.width = tile.width
    for lane in range(LANES):
        scan.before[lane] = 0 < lane < tile.width
        scan.after[lane] = 4 * (lane + 1 < tile.width)
        scan.own[lane] = 8 * (lane < tile.width) - scan.before[lane] - scan.after[lane]
    if memcmp(scan.sides, tile.sides, cython.sizeof(tile.sides)):
        memcpy(scan.sides, tile.sides, cython.sizeof(tile.sides))
        _order_rows(scan)


@cython.cfunc
@cython.nogil
def _order_rows(scan: pointer[Scan]) -> cython.void:
    sides = cast(cython.p_int, scan.sides)
    steps = cython.declare(cython.int[OUTER])
    steps[0], steps[1], steps[2] = sides[1] * sides[2] * LANES, sides[2] * LANES, LANES
    scan.diagonals = sides[0] + sides[1] + sides[2] - 2
    count: cython.int = 0
    for diagonal in range(scan.diagonals):
        scan.starts[diagonal] = count
        for i in range(min(sides[0], diagonal + 1)):
            for j in range(max(diagonal - i - sides[2] + 1, 0), min(sides[1], diagonal - i + 1)):
                row = cython.address(scan.rows[count])
                row.index[0], row.index[1], row.index[2] = i, j, diagonal - i - j
                row.offset = i * steps[0] + j * steps[1] + row.index[2] * steps[2]
                # The parents lie along the two axes with the highest indices, where rows are alike.
                lowest: cython.int = 0 if i <= min(j, row.index[2]) else 1 + (j > row.index[2])
                first: cython.int = lowest == 0
                second: cython.int = 1 if lowest == 2 else 2
                row.parents[0] = row.offset - steps[first if row.index[first] else second]
                row.parents[1] = row.offset - steps[second if row.index[second] else first]
                count += 1
    scan.starts[scan.diagonals] = count
    scan.rows[0].parents[0] = scan.rows[0].parents[1] = -LANES


@cython.cfunc
@cython.inline
@cython.nogil
def _class_of(depth: cython.int) -> cython.int:
    return (
        (depth > 0)
        + (depth > 1)
        + (depth > 3)
        + (depth > 6)
        + (depth > 11)
        + (depth > 18)
        + (depth > 27)
    )


@cython.cfunc
@cython.inline
@cython.nogil
def _start_tile(
    scan: pointer[Scan], depth: cython.int, loudness: uint, levels: pointer[cython.floating]
) -> Corner:
    scan.depth = depth
    rows = scan.starts[scan.diagonals] if depth else 1
    memset(levels, 0, rows * LANES * cython.sizeof(levels[0]))
    for lane in range(LANES if depth else 0):
        first: uint = (cast(uint, 1 << MEAN_SHIFT) << loudness) // ((lane + 1) * (lane + 1))
        scan.means[lane - LANES] = min(first, cast(uint, MEAN_CAP << MEAN_SHIFT))
    corner = cython.declare(Corner)
    corner.width = corner.ranks[0] = corner.ranks[1] = corner.ranks[2] = 1
    return corner


@cython.cfunc
@cython.inline
@cython.nogil
def _expect(
    scan: pointer[Scan], row: pointer[ScanRow], expected: p_uint, selectors: p_uint
) -> cython.int:
    """Fill in a row's expected sizes and its selectors, and return that of its extension.

    It follows the row's highest table if all lanes are quiet, or else the last lane that is not.
    """
    first, second = scan.means + row.parents[0], scan.means + row.parents[1]
    size = cython.declare(FloatBits)
    beyond: cython.int = QUIET + LANES - scan.width
    highest: cython.int = 0
    lane: cython.int
    for lane in range(LANES):
        mean: cython.int = (
            scan.before[lane] * (first[lane - 1] + second[lane - 1])
            + scan.own[lane] * (first[lane] + second[lane])
            + scan.after[lane] * (first[lane + 1] + second[lane + 1])
        ) >> 4
        # The number is exact as a float, whose exponent and first digit count half octaves.
        size.value = mean + 1
        table: cython.int = (size.bits >> 22) - 2 * 127
        shift: cython.int = max(table - (LEVEL_TABLES - 4), 0) >> 1
        shared: cython.int = min(table, LEVEL_TABLES - 2 + (table & 1))
        expected[lane], selectors[lane] = mean, shared << STATE_BITS | shift
        highest = max(highest, table if table < QUIET else beyond + lane)
    return (EXTENSION + highest) << STATE_BITS


@cython.cfunc
@cython.inline
@cython.nogil
def _live_lanes(scan: pointer[Scan], extension: cython.int) -> cython.int:
    return max((extension >> STATE_BITS) - (EXTENSION + QUIET + LANES - 1) + scan.width, 0)


@cython.cfunc
@cython.inline
@cython.nogil
def _keep(
    scan: pointer[Scan],
    row: pointer[ScanRow],
    expected: p_uint,
    values: p_uint,
    levels: pointer[cython.floating],
) -> cython.void:
    """Store a row's levels and its means. The values 0, 1, 2, 3, … stand for 0, 1, −1, 2, …."""
    signed: pointer[cython.floating] = levels + row.offset
    means = scan.means + row.offset
    for lane in range(LANES):
        size: cython.int = (values[lane] + 1) >> 1
        signed[lane] = size if values[lane] & 1 else -size
        capped: uint = min(size, cast(cython.int, MEAN_CAP))
        means[lane] = (expected[lane] + (7 << MEAN_SHIFT) * capped) >> 3


@cython.cfunc
@cython.inline
@cython.nogil
def _widen(corner: pointer[Corner], row: pointer[ScanRow], length: cython.int) -> cython.void:
    corner.width = max(corner.width, length)
    for axis in range(OUTER):
        corner.ranks[axis] = max(corner.ranks[axis], (row.index[axis] + 1) & -(length > 0))


@cython.cfunc
@cython.inline
@cython.nogil
def _copy_row(source: p_uint, target: p_uint) -> cython.void:
    memcpy(target, source, LANES * cython.sizeof(uint))


@cython.cfunc
@cython.inline
@cython.nogil
def _depth(
    scan: pointer[Scan], core: pointer[cython.floating], least: cython.floating
) -> cython.int:
    """Return how many diagonals hold all the coefficients above `least`, or 1 if none is."""
    room = cython.declare(Vector)
    largest: pointer[cython.floating] = cast(cython.typeof(core), cython.address(room))
    for diagonal in range(scan.diagonals - 1, 0, -1):
        for lane in range(LANES):
            largest[lane] = 0
        for position in range(scan.starts[diagonal], scan.starts[diagonal + 1]):
            row = core + scan.rows[position].offset
            for lane in range(LANES):
                largest[lane] = max(largest[lane], abs(row[lane]))
        found: cython.int = 0
        for lane in range(LANES):
            found |= largest[lane] > least
        if found:
            return diagonal + 1
    return 1


@cython.cfunc
@cython.inline
@cython.nogil
def _append(out: pointer[Values], table: uint, value: uint) -> cython.void:
    out.selectors[out.count], out.values[out.count] = table << STATE_BITS, value
    out.count += 1


def quantise_core(
    scan: pointer[Scan],
    core: pointer[cython.floating],
    scale: cython.double,
    first: cython.double,
    out: pointer[Values],
    levels: pointer[cython.floating],
) -> Corner:
    """Append `scale` × `core`, with `first` as its first value, to `out`. Write its levels."""
    room = cython.declare(Vector)
    first_row: pointer[cython.floating] = cast(cython.typeof(core), cython.address(room))
    expected = cython.declare(uint[LANES])
    selectors = cython.declare(uint[LANES])
    own = cython.declare(uint[LANES])
    lasts = cython.declare(cython.int[DIAGONAL_ROWS])
    memcpy(first_row, core, LANES * cython.sizeof(core[0]))
    # Quiet tiles would all inherit the error of a mean that fell into the dead zone.
    first_row[0] = (copysign(LEAST_KEPT, first) if 0.5 < abs(first) < LEAST_KEPT else first) / scale
    total: cython.double = 0
    largest: cython.double = 0
    lane: cython.int
    for lane in range(LANES):
        total += abs(first_row[lane]) * scale
        largest = max(largest, abs(first_row[lane]) * scale)
    least: cython.floating = WIDEST_ZONE / scale
    depth: cython.int = _depth(scan, core, least)
    depth -= depth == 1 and largest < WIDEST_ZONE
    loudness: cython.int = 0
    while loudness < LOUDEST and total > 2.2 * (1 << loudness):
        loudness += 1
    _append(out, DEPTH + _class_of(scan.depth), depth)
    if depth:
        _append(out, LOUDNESS + _class_of(depth), loudness)
    corner = _start_tile(scan, depth, loudness, levels)
    factor: cython.floating = scale
    all_selectors, all_values = out.selectors, out.values
    count: cython.int = out.count
    for diagonal in range(depth):
        rows = cython.address(scan.rows[scan.starts[diagonal]])
        size = scan.starts[diagonal + 1] - scan.starts[diagonal]
        # Rows are quantised first and packed after, so that none waits for the one before.
        for n in range(size):
            source: pointer[cython.floating] = core + rows[n].offset if diagonal else first_row
            all_selectors[count + n] = _expect(scan, rows + n, expected, selectors)
            last: cython.int = 0
            for lane in range(LANES):
                product: cython.floating = abs(source[lane]) * factor
                mean: cython.float = cast(cython.int, expected[lane])
                zone: cython.float = max(WIDEST_ZONE - ZONE_SLOPE * mean, NARROWEST_ZONE)
                kept: cython.int = -(product > zone)
                own[lane] = (2 * cast(cython.int, product + ROUNDING) - (source[lane] > 0)) & kept
                end: cython.int = (lane + 1) & kept
                last = max(last, end)
            _keep(scan, rows + n, expected, own, levels)
            for lane in range(LANES):
                scan.selectors[n * LANES + lane], scan.values[n * LANES + lane] = (
                    selectors[lane],
                    own[lane],
                )
            lasts[n] = last
        extensions, count = count, count + size
        for n in range(size):
            live = _live_lanes(scan, all_selectors[extensions + n])
            length: cython.int = max(live, lasts[n])
            all_values[extensions + n] = length - live
            _copy_row(scan.selectors + n * LANES, all_selectors + count)
            _copy_row(scan.values + n * LANES, all_values + count)
            count += length
            all_selectors[count - (length > live)] = LAST_LEVEL << STATE_BITS
            _widen(cython.address(corner), rows + n, length)
    out.count = count
    return corner


@cython.cfunc
@cython.inline
@cython.nogil
def _read_one(place: pointer[Place], table: uint, most: uint) -> cython.int:
    value: uint = 0
    table <<= STATE_BITS
    read_values(place, cython.address(table), cython.address(value), 1)
    place.damaged |= value > most
    return 0 if place.damaged else value


def read_core(
    scan: pointer[Scan],
    place: pointer[Place],
    spare: pointer[Values],
    levels: pointer[cython.floating],
) -> Corner:
    """`spare` has room for a diagonal and one more row."""
    depth = _read_one(place, DEPTH + _class_of(scan.depth), scan.diagonals)
    loudness = _read_one(place, LOUDNESS + _class_of(depth), LOUDEST) if depth else 0
    corner = _start_tile(scan, depth, loudness, levels)
    expected = cython.declare(uint[LANES])
    selectors = cython.declare(uint[LANES])
    own = cython.declare(uint[LANES])
    lane: cython.int
    extensions = cython.declare(uint[DIAGONAL_ROWS])
    lengths = cython.declare(uint[DIAGONAL_ROWS])
    all_selectors, all_values = spare.selectors, spare.values
    excess: cython.int = 0
    for diagonal in range(depth):
        rows = cython.address(scan.rows[scan.starts[diagonal]])
        size = scan.starts[diagonal + 1] - scan.starts[diagonal]
        for n in range(size):
            extensions[n] = _expect(scan, rows + n, expected, selectors)
            for lane in range(LANES):
                scan.values[n * LANES + lane], scan.selectors[n * LANES + lane] = (
                    expected[lane],
                    selectors[lane],
                )
        read_values(place, extensions, lengths, size)
        count: cython.int = 0
        for n in range(size):
            live, extension = _live_lanes(scan, extensions[n]), lengths[n]
            room: uint = scan.width - live
            excess |= extension > room
            lengths[n] = live + min(extension, room)
            _copy_row(scan.selectors + n * LANES, all_selectors + count)
            count += lengths[n]
            all_selectors[count - (min(extension, room) > 0)] = LAST_LEVEL << STATE_BITS
        read_values(place, all_selectors, all_values, count)
        count = 0
        for n in range(size):
            length: cython.int = lengths[n]
            sent = all_values + count
            for lane in range(LANES):
                own[lane] = sent[lane] & -cast(uint, lane < length)
                expected[lane] = scan.values[n * LANES + lane]
            _keep(scan, rows + n, expected, own, levels)
            _widen(cython.address(corner), rows + n, length)
            count += length
    place.damaged |= excess
    return corner
