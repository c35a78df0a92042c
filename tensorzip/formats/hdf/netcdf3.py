"""The length that a netCDF-3 header calls for. The library reads zeros past a file's end."""

import math
from typing import BinaryIO

_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def required_bytes(file: BinaryIO) -> int:
    """Where the last sample ends, or 0 for a file of another kind."""
    magic = file.read(4)
    if magic not in (b"CDF\x01", b"CDF\x02", b"CDF\x05"):
        return 0
    count_bytes, offset_bytes = {1: (4, 4), 2: (4, 8), 5: (8, 8)}[magic[3]]

    def number(size: int = count_bytes) -> int:
        field = file.read(size)
        if len(field) < size:
            raise EOFError("the header ends early")
        return int.from_bytes(field, "big")

    def skip_values(itemsize: int = 1) -> None:
        file.seek(_padded(number() * itemsize), 1)

    def entries() -> range:
        number(4)  # The tag that says what is listed.
        return range(number())

    def skip_attributes() -> None:
        for _ in entries():
            skip_values()
            skip_values(_TYPE_BYTES[number(4)])

    records, lengths = number(), []
    for _ in entries():
        skip_values()
        lengths.append(number())
    skip_attributes()
    ends, in_records = [0], []
    for _ in entries():
        skip_values()
        shape = [lengths[number()] for _ in range(number())]
        skip_attributes()
        size = _TYPE_BYTES[number(4)] * math.prod(filter(None, shape))
        number()  # The size again, which overflows for large variables.
        end = number(offset_bytes) + size
        if 0 in shape:
            in_records.append((end, size))
        else:
            ends.append(end)
    sizes = [size for _, size in in_records]
    record_bytes = sizes[0] if len(sizes) == 1 else sum(map(_padded, sizes))
    is_streamed = records == 256**count_bytes - 1
    if records and not is_streamed:
        ends += [end + (records - 1) * record_bytes for end, _ in in_records]
    return max(ends)


def _padded(size: int) -> int:
    return -(-size // 4) * 4
