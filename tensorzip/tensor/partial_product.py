"""The mode products of one sweep of HOOI, with the work that they share done once."""

from tensorzip.core.regions import Shape
from tensorzip.tensor.arrays import Array
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.products import Matrices


class PartialProduct:
    """A tensor times the transposes of the factors that a sweep has updated so far.

    Those factors stay the same until the sweep ends, so only its first mode reads the whole tensor.
    """

    def __init__(self, tensor: Operand, ranks: Shape, order: list[int]) -> None:
        self._product = tensor
        # A square factor only rotates its mode, which changes no other mode's singular vectors.
        self._pending = [mode for mode in order if ranks[mode] < tensor.shape[mode]]

    def times_other_transposes(self, factors: Matrices, mode: int) -> Operand:
        """Return the tensor times the transposes of all factors but `mode`'s, in memory."""
        others = {other: factors[other] for other in self._pending if other != mode}
        result = self._product.wrap(self._product.dense_times_transposes(others))
        if not others:
            # This is the partial product itself, which now need not be read in slabs again.
            self._product = result
        return result

    def absorb(self, factor: Array, mode: int) -> None:
        """Multiply by the transpose of `mode`'s new factor, for the rest of the sweep."""
        self._product = self._product.times_transposes({mode: factor})
        self._pending = [other for other in self._pending if other != mode]

    def core(self) -> Array:
        """Return the core, which is what is left once every factor is absorbed."""
        return self._product.to_array()
