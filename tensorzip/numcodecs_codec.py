"""The codec for numcodecs and Zarr version 2, which they find through an entry point."""

from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_bytes, ndarray_copy

from tensorzip.errors import ArgumentError
from tensorzip.integrations.zarr_chunk import (
    LOSSLESS,
    NAME,
    chunk_settings,
    decode_chunk,
    encode_chunk,
)


class Tensorzip(Codec):
    """A compressor. It takes `max_error`, `rmse`, `max_rel_error`, `effort` and `fill_value`."""

    codec_id = NAME

    def __init__(self, **options: Any) -> None:
        self._settings = chunk_settings(options)

    def encode(self, buf: Any) -> bytes:
        if not isinstance(buf, np.ndarray):
            raise ArgumentError("the codec needs an array, not bytes; put no filter before it")
        if (
            buf.dtype.kind == "i"
            and isinstance(buf.base, np.ndarray)
            and buf.base.dtype.kind == "f"
        ):
            raise ArgumentError("these integers are the bits of floats; put no filter before it")
        # Filters such as Delta and Shuffle flatten a chunk, and would magnify any error in it.
        return encode_chunk(buf, LOSSLESS if buf.ndim == 1 else self._settings)

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(decode_chunk(ensure_bytes(buf), self._settings), out)

    def get_config(self) -> dict[str, Any]:
        return {"id": NAME, **self._settings.changed()}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._settings.changed().items())
        return f"Tensorzip({options})"
