"""The grid page, section 2: streams that are read backward, with tables that never adapt."""

from collections import deque
from functools import cache

from teaching.stream import PRIORS_FOLDER

GRID_PRIORS = [
    list(map(int, line.split()))
    for line in (PRIORS_FOLDER / "grid_priors.txt").read_text().splitlines()
]

# The first table of each use.
LEVEL, LAST_LEVEL, EXTENSION, DEPTH, LOUDNESS = 0, 20, 21, 45, 53


@cache
class FixedTable:
    def __init__(self, index):
        frequencies = GRID_PRIORS[index]
        in_order = [symbol for symbol, count in enumerate(frequencies) for _ in range(count)]
        self.escape = in_order[-1]
        self.symbols = [0] * 1024
        for dealt, symbol in enumerate(in_order):
            self.symbols[dealt * 643 % 1024] = symbol
        self.ranks, next_ranks = [], list(frequencies)
        for symbol in self.symbols:
            self.ranks.append(next_ranks[symbol])
            next_ranks[symbol] += 1


class GridStream:
    def __init__(self, data):
        assert data[-1]
        self.bits = int.from_bytes(data, "little")
        self.place = self.bits.bit_length() - 1
        self.states = deque(self.take(10) for _ in range(8))

    def take(self, count):
        self.place -= count
        return (self.bits >> self.place) % (1 << count)

    def value(self, index, shift=0):
        table, state = FixedTable(index), self.states.popleft()
        symbol, rank, low = table.symbols[state], table.ranks[state], self.take(shift)
        count = 11 - rank.bit_length()
        self.states.append((rank << count) + self.take(count) - 1024)
        if symbol == table.escape:
            symbol += self.excess()
        return ((symbol << shift) + low) % (1 << 32)

    def excess(self):
        length = self.take(5)
        return (1 << length) - 1 + self.take(length)

    def finish(self):
        assert self.place == 0 and not any(self.states)
