"""Section 4: coded streams, with their adaptive tables, symbols and numbers."""

import bisect
import itertools
from pathlib import Path

from teaching.fields import Fields

PRIORS_FOLDER = Path(__file__).parents[2] / "tensorzip/codec/kernels"
PRIORS, LIFTED_PRIORS = (
    [list(map(int, line.split())) for line in (PRIORS_FOLDER / name).read_text().splitlines()]
    for name in ("priors.txt", "lifted_priors.txt")
)

# The first table of each use.
TRELLIS, SCALAR, FACTOR, RESIDUAL, CORRECTION = 0, 224, 336, 448, 560
SPLIT, PLACE, RANK, COLUMNS, WIDTH, PIVOT, FINENESS, WIDE = 672, 702, 705, 729, 737, 745, 749, 753
LABEL_ROW, LABEL_VALUE, LABEL = 754, 757, 758
MOTION_SPLIT, MOTION_CHOICE, MOTION_LOOKS, MOTION_VECTOR = 1270, 1282, 1306, 1311

EXTRA = [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 3, 3, 5, 6, 7, 8, 9, 10, 12, 15, 20, 30]
FIRST = [0, *itertools.accumulate(1 << bits for bits in EXTRA)]


class Table:
    def __init__(self, counts):
        self.counts, self.period = list(counts), 4
        self.refresh()

    def refresh(self):
        total = sum(self.counts)
        scale = (32744 << 32) // total
        self.starts = [0] + [
            ((below * scale + (1 << 31)) >> 32) + symbol + 1
            for symbol, below in enumerate(itertools.accumulate(self.counts))
        ]
        if total > 1 << 21:
            self.counts = [count - (count >> 1) for count in self.counts]
        self.countdown = self.period
        self.period = min(self.period + (self.period >> 1), 1024)

    def count(self, symbol):
        self.counts[symbol] += 256
        self.countdown -= 1
        if self.countdown == 0:
            self.refresh()


class Stream:
    def __init__(self, data, priors=PRIORS):
        fields = Fields(data)
        count = fields.varint()
        self.state, self.waiting = (int.from_bytes(fields.take(5), "little") for _ in range(2))
        self.words = Fields(fields.take(2 * count))
        raw = fields.rest()
        self.raw, self.raw_bits_left = int.from_bytes(raw, "little"), 8 * len(raw)
        self.priors, self.tables = priors, {}

    def bits(self, count):
        value = self.raw % (1 << count)
        self.raw >>= count
        self.raw_bits_left -= count
        return value

    def symbol(self, index):
        if index not in self.tables:
            self.tables[index] = Table(self.priors[index])
        table, slot = self.tables[index], self.state % 32768
        symbol = bisect.bisect_right(table.starts, slot) - 1
        start, end = table.starts[symbol : symbol + 2]
        state = (end - start) * (self.state >> 15) + slot - start
        if state < 1 << 24:
            state = state << 16 | int.from_bytes(self.words.take(2), "little")
        self.state, self.waiting = self.waiting, state
        table.count(symbol)
        return symbol

    def number(self, index):
        symbol = self.symbol(index)
        return FIRST[symbol] + self.bits(EXTRA[symbol])

    def finish(self):
        assert self.state == self.waiting == 1 << 24
        assert not self.words.rest() and 0 <= self.raw_bits_left < 8
