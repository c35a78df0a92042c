"""The codec for Zarr version 3, which Zarr finds through an entry point."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec

from tensorzip.core.settings import Settings
from tensorzip.integrations.zarr_chunk import (
    NAME,
    check_dtype,
    chunk_settings,
    decode_chunk,
    encode_chunk,
)


@dataclass(frozen=True, init=False)
class TensorzipCodec(ArrayBytesCodec):
    """A `serializer`. It takes `max_error`, `rmse`, `max_rel_error`, `effort` and `fill_value`."""

    is_fixed_size = False
    settings: Settings

    def __init__(self, **options: Any) -> None:
        object.__setattr__(self, "settings", chunk_settings(options))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": NAME, "configuration": self.settings.changed()}

    def evolve_from_array_spec(self, array_spec: Any) -> Self:
        # Zarr calls `validate` too, but not on the codecs inside a shard.
        check_dtype(array_spec.dtype.to_native_dtype())
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError("the size of a chunk depends on its samples")

    async def _encode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        array = np.asanyarray(chunk_data.as_numpy_array(), chunk_spec.dtype.to_native_dtype())
        settings, fill = self.settings, float(chunk_spec.fill_value)
        # Zero is only Zarr's default, and seldom means that a sample is missing.
        if fill and np.isfinite(fill):
            settings = replace(settings, fill_value=(*settings.fill_value, fill))
        data = await asyncio.to_thread(encode_chunk, array, settings)
        return chunk_spec.prototype.buffer.from_bytes(data)

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        array = await asyncio.to_thread(decode_chunk, chunk_data.to_bytes(), self.settings)
        typed = np.asanyarray(array, chunk_spec.dtype.to_native_dtype())
        return chunk_spec.prototype.nd_buffer.from_numpy_array(typed.reshape(chunk_spec.shape))
