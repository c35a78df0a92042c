"""The codec for numcodecs and Zarr version 2, which they find through an entry point."""

from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_bytes, ndarray_copy

from tensorzip.errors import ArgumentError
from tensorzip.integrations.zarr_chunk import NAME, chunk_settings, decode_chunk, encode_chunk


class Tensorzip(Codec):
    """A compressor. It takes `max_error`, `rmse` or both, and `effort` and `fill_value`."""

    codec_id = NAME

    def __init__(self, **options: Any) -> None:
        self._settings = chunk_settings(options)

    def encode(self, buf: Any) -> bytes:
        if not isinstance(buf, np.ndarray):
            raise ArgumentError("the codec needs an array, not bytes; put no filter before it")
        return encode_chunk(buf, self._settings)

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(decode_chunk(ensure_bytes(buf)), out)

    def get_config(self) -> dict[str, Any]:
        return {"id": NAME, **self._settings.changed()}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._settings.changed().items())
        return f"Tensorzip({options})"
