"""A variable of a source, as the encoder sees it: in bricks, and with its noise."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from tensorzip.analysis.pairing import wrong_original
from tensorzip.container.header import Partition
from tensorzip.container.trailer import Summary
from tensorzip.core import limits
from tensorzip.core.dataset import (
    UNKNOWN_LENGTH,
    BoxReader,
    Slab,
    Source,
    Variable,
    read_box,
    slab_boxes,
)
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.partitioning import VIDEO_DEPTH, choose_partition
from tensorzip.encoder.targets import TargetEncoder
from tensorzip.errors import InputError
from tensorzip.parallel.workers import Workers
from tensorzip.storage.spool import Spool, in_layers


class Layer(NamedTuple):
    steps: slice
    """Its part of the first axis."""
    slabs: Iterable[Slab]


class Original:
    """The variable that an archive was encoded from. A source that reads in order is read once."""

    def __init__(
        self,
        source: Source,
        index: int,
        variable: Variable,
        stored: Summary,
        partition: Partition,
        workers: Workers,
    ) -> None:
        self._source, self._index, self._peak = source, index, stored.peak
        self.variable = replace(variable, fill_values=(*variable.fill_values, *stored.sentinels))
        # The noise is sampled brick by brick, so it agrees only in the encoder's own bricks.
        self._partition = choose_partition(variable) if partition.model else partition
        self._encoder = TargetEncoder(self.variable, Settings(), workers)
        self.ledger = self._encoder.ledger
        """It is ready for the errors of the layer that was given last."""
        self._has_noise = not (variable.exact or variable.for_viewing)
        is_stream = source.description.variables[index].shape[0] == UNKNOWN_LENGTH
        self._in_layers = self._has_noise and is_stream and variable.bits > 0
        self.depth = VIDEO_DEPTH if self._in_layers else variable.shape[0]

    def layers(self) -> Iterator[Layer]:
        """A long video comes in the layers that it was encoded in, and anything else whole."""
        variable, length = self.variable, self.variable.shape[0]
        if not self._has_noise:
            self.ledger.unit = self._peak or 1.0
            self.ledger.begin_layer(length)
            yield Layer(slice(0, length), self._source.slabs(self._index))
        elif not self._in_layers:
            with whole_bricks(self._source, self._index) as bricks:
                yield self._analysed(0, bricks.variable.shape[0], bricks.readers)
        else:
            start, endless = 0, variable.with_length(UNKNOWN_LENGTH)
            for spool in in_layers(self._source.slabs(self._index), endless, self.depth):
                with closing(spool):
                    yield self._analysed(start, spool.length, spool.readers())
                    start += spool.length
            if start != length:
                raise wrong_original("another number of frames")

    def _analysed(self, start: int, length: int, readers: tuple[BoxReader, ...]) -> Layer:
        if length != min(self.depth, self.variable.shape[0] - start):
            raise wrong_original("another number of frames")
        layer = self.variable.with_length(length)
        self._encoder.analyse(BrickSet.of(layer, readers, self._partition))
        if not (self.ledger.range or self._in_layers):
            # The unit is the range, and an error against a constant must not overflow.
            self.ledger.unit = self._peak or 1.0
        slabs = (Slab(box, read_box(layer, readers, box)) for box in slab_boxes(layer))
        return Layer(slice(start, start + length), slabs)


@contextmanager
def whole_bricks(source: Source, index: int) -> Iterator[BrickSet]:
    """All the bricks of a variable, which is spooled if the source reads only in order."""
    variable, readers = source.description.variables[index], source.readers(index)
    limits.check_variable(variable)
    if readers is not None:
        yield _bricks(variable, readers)
        return
    with closing(Spool.of(variable, source.slabs(index))) as spool:
        if not spool.length:
            raise InputError("it holds no frames")
        yield _bricks(variable.with_length(spool.length), spool.readers())


def _bricks(variable: Variable, readers: tuple[BoxReader, ...]) -> BrickSet:
    return BrickSet.of(variable, readers, choose_partition(variable))
