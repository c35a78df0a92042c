"""Pointwise bounds beside SZ3 and SPERR, and lossless integers beside JPEG XL and xz, all run now.

    python benchmarks/bounds.py FOLDER

Arrays named vid_* are left out.
"""

import lzma
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import geometric_mean

import imagecodecs
import numpy as np
from measuring import arrays_in, folder_parser, header, is_volume, row, timed, value_range
from peers import Peer

import tensorzip

SHARES = (1e-2, 1e-3)


def bounded(name, array, share):
    """Return how many times smaller we are than the better peer, and faster than SPERR."""
    bound = share * value_range(array)
    seconds, data = timed(partial(tensorzip.compress, array, max_error=bound), 2)
    assert np.abs(tensorzip.decompress(data) - array.astype(np.float64)).max() <= bound
    their_seconds, sperr = timed(partial(Peer("sperr", array, pointwise=True).encode, bound), 2)
    sz3 = Peer("sz3", array).encode(bound)
    gains = min(len(sperr), len(sz3)) / len(data), their_seconds / seconds
    row(name, share, len(data), len(sz3), len(sperr), *(f"{gain:.2f}×" for gain in gains))
    return gains


def jpeg_xl(array):
    """Each slice along the slowest axis is a picture, and two threads share them."""
    slices = array.T if array.flags.f_contiguous else array
    encode = partial(imagecodecs.jpegxl_encode, lossless=True, effort=7, numthreads=1)
    with ThreadPoolExecutor(2) as pool:
        return b"".join(pool.map(encode, slices.reshape(-1, *slices.shape[-2:])))


def xz(array):
    return lzma.compress(array.tobytes(), preset=6)


def lossless(name, array, peer):
    seconds, data = timed(partial(tensorzip.compress, array, lossless=True), 2)
    assert np.array_equal(tensorzip.decompress(data), array)
    their_seconds, theirs = timed(partial(peer, array), 1)
    gains = len(theirs) / len(data), their_seconds / seconds
    row(name, len(data), len(theirs), *(f"{gain:.2f}×" for gain in gains))
    return gains


def print_means(title, gains):
    smaller, faster = map(geometric_mean, zip(*gains, strict=True))
    print(f"\n{title}: {smaller:.2f}× smaller, {faster:.2f}× the speed (geometric means)\n")


def main():
    volumes = list(arrays_in(folder_parser(__doc__).parse_args(), is_volume))
    for share in SHARES:
        header("Array", "Bound / range", "Bytes", "SZ3", "SPERR", "Smaller", "Speed / SPERR")
        print_means(f"Bound {share}", [bounded(*volume, share) for volume in volumes])
    whole = [volume for volume in volumes if volume[1].dtype in (np.uint8, np.uint16)]
    for title, peer in (("JPEG XL, effort 7", jpeg_xl), ("xz -6", xz)) if whole else ():
        header("Array", "Bytes", title, "Smaller", "Speed")
        print_means(f"Lossless beside {title}", [lossless(*volume, peer) for volume in whole])


if __name__ == "__main__":
    main()
