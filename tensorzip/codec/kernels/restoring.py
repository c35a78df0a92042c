# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""The terms of the restoration filter. Each pair of opposite neighbours gives three.

A term sums the two neighbours' differences from the sample. The first limits each difference to
±limit, the second to four times that, and the third not at all. That tells ripples from edges.
"""

import cython
import numpy as np


@cython.cfunc
@cython.inline
@cython.nogil
def _limited(first: cython.float, second: cython.float, limit: cython.float) -> cython.float:
    return min(max(first, -limit), limit) + min(max(second, -limit), limit)


def terms_at(
    padded: cython.float[::1],
    places: cython.Py_ssize_t[::1],
    distances: cython.Py_ssize_t[::1],
    limit: cython.float,
) -> np.ndarray:
    """A row of terms for each flat place. A pair's neighbours lie its distance to either side."""
    terms: cython.float[:, ::1] = np.empty((places.shape[0], 3 * distances.shape[0]), np.float32)
    with cython.nogil:
        for row in range(places.shape[0]):
            at = places[row]
            for pair in range(distances.shape[0]):
                first: cython.float = padded[at - distances[pair]] - padded[at]
                second: cython.float = padded[at + distances[pair]] - padded[at]
                terms[row, 3 * pair] = _limited(first, second, limit)
                terms[row, 3 * pair + 1] = _limited(first, second, 4 * limit)
                terms[row, 3 * pair + 2] = first + second
    return np.asarray(terms)


def add_terms(
    padded: cython.float[::1],
    starts: cython.Py_ssize_t[::1],
    distances: cython.Py_ssize_t[::1],
    limit: cython.float,
    weights: cython.float[::1],
    rows: cython.float[:, ::1],
) -> None:
    """Add the weighted terms to `rows`, each of which starts at a flat place in `padded`."""
    wider: cython.float = 4 * limit
    with cython.nogil:
        for row in range(rows.shape[0]):
            own, out = cython.address(padded[starts[row]]), cython.address(rows[row, 0])
            for pair in range(distances.shape[0]):
                before, after = own - distances[pair], own + distances[pair]
                a, b, c = weights[3 * pair], weights[3 * pair + 1], weights[3 * pair + 2]
                for i in range(rows.shape[1]):
                    first: cython.float = before[i] - own[i]
                    second: cython.float = after[i] - own[i]
                    out[i] += (
                        a * _limited(first, second, limit)
                        + b * _limited(first, second, wider)
                        + c * (first + second)
                    )
