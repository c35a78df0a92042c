# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""The symbol distributions: built-in priors that adapt to what a stream has coded so far."""

import cython
import numpy as np
from cython import pointer
from cython.cimports.libc.math import log2f
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tensorzip.codec.kernels.tables import (
    LOOKUP_SHIFT,
    PRECISION,
    SYMBOLS,
    TABLES,
    Table,
)

PRIORS_SHAPE = (TABLES, SYMBOLS)
FIRST_PERIOD = cython.declare(cython.int, 4)
LAST_PERIOD = cython.declare(cython.int, 1024)
MEMORY = cython.declare(cython.uint, 1 << 21)


def refresh(table: pointer[Table]) -> cython.void:
    """Derive the frequencies from the counts. Every symbol keeps a frequency of at least 1."""
    total: cython.ulonglong = 0
    for symbol in range(SYMBOLS):
        total += table.counts[symbol]
    shared: cython.ulonglong = (1 << PRECISION) - SYMBOLS
    scale: cython.ulonglong = (shared << 32) // total
    below: cython.ulonglong = 0
    filled: cython.int = 0
    for symbol in range(SYMBOLS):
        below += table.counts[symbol]
        end: cython.int = ((((below * scale) >> 31) + 1) >> 1) + symbol + 1
        table.starts[symbol + 1] = end
        reach = (end + (1 << LOOKUP_SHIFT) - 1) >> LOOKUP_SHIFT
        if reach > filled:
            memset(table.lookup + filled, symbol, reach - filled)
            filled = reach
        if total > MEMORY:
            table.counts[symbol] -= table.counts[symbol] >> 1
    table.countdown = table.period
    table.period = min(table.period + (table.period >> 1), LAST_PERIOD)


def price(table: pointer[Table]) -> cython.void:
    """Work out what each symbol costs as a level, with its sign, in 256ths of a bit."""
    for symbol in range(SYMBOLS):
        frequency: cython.int = table.starts[symbol + 1] - table.starts[symbol]
        table.bits[symbol] = cython.cast(
            cython.int, 256 * (PRECISION + (symbol > 0) - log2f(frequency))
        )


@cython.cclass
class Priors:
    """Every coded stream of one format version starts from these tables."""

    def __init__(self, counts: np.ndarray) -> None:
        """`counts` has a row for each table and a column for each symbol."""
        self.counts = np.ascontiguousarray(counts.reshape(PRIORS_SHAPE), np.uintc)
        rows: cython.uint[:, ::1] = self.counts
        for index in range(TABLES):
            table = cython.address(self.tables[index])
            memcpy(table.counts, cython.address(rows[index, 0]), cython.sizeof(table.counts))
            table.period = FIRST_PERIOD
            refresh(table)
            price(table)
