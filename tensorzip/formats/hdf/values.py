"""Attributes and small arrays as JSON, with the bytes of their numbers in one stream."""

import math
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

from tensorzip.formats.common import checks

_VLEN_TEXT = {"str": str, "bytes": bytes}
_MARKS = ("enum", "h5py_encoding", "h5py_opaque")


def pack_type(dtype: np.dtype) -> Any:
    """A dtype, with the marks by which h5py tells strings, enumerations and references."""
    if dtype.fields:
        fields = [[name, pack_type(field[0]), field[1]] for name, field in dtype.fields.items()]
        return {"fields": fields, "size": dtype.itemsize}
    if dtype.subdtype:
        return {"base": pack_type(dtype.base), "shape": dtype.shape}
    marks = dict(dtype.metadata or {})
    if "ref" in marks:
        return {"ref": marks["ref"].__name__ == "Reference" or "region"}
    if "vlen" in marks:
        inner = marks["vlen"]
        return {"text": inner.__name__} if isinstance(inner, type) else {"vlen": pack_type(inner)}
    marks = {key: marks[key] for key in _MARKS if key in marks}
    if marks.get("h5py_encoding") == "ascii":
        del marks["h5py_encoding"]
    return {"plain": dtype.str, **marks} if marks else dtype.str


def unpack_type(packed: Any, references: Mapping[Any, np.dtype]) -> np.dtype:
    if isinstance(packed, str):
        return np.dtype(packed)
    if "fields" in packed:
        names, types, offsets = zip(*packed["fields"], strict=True)
        formats = [unpack_type(each, references) for each in types]
        layout: Any = {"names": names, "formats": formats, "offsets": offsets}
        return np.dtype({**layout, "itemsize": packed["size"]})  # type: ignore[call-overload]
    if "base" in packed:
        return np.dtype((unpack_type(packed["base"], references), tuple(packed["shape"])))
    if "ref" in packed:
        return references[packed["ref"]]
    if "text" in packed:
        return np.dtype(object, metadata={"vlen": _VLEN_TEXT[packed["text"]]})
    if "vlen" in packed:
        return np.dtype(object, metadata={"vlen": unpack_type(packed["vlen"], references)})
    marks = {key: packed[key] for key in _MARKS if key in packed}
    return np.dtype(str(packed["plain"]), metadata=marks)


class Packer:
    """`target` packs an HDF5 reference."""

    def __init__(self, stream: BinaryIO, target: Callable[[Any], Any] | None = None) -> None:
        self.stream, self._target = stream, target

    def pack(self, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value
        if type(value) is bytes:
            return {"bytes": value.decode("latin-1")}
        if isinstance(value, list):
            return [self.pack(item) for item in value]
        if not isinstance(value, np.ndarray | np.generic | int | float):
            if self._target is None:
                raise TypeError(f"a {type(value).__name__} cannot be stored")
            return self._target(value)
        array = np.asarray(value)
        packed = {"type": pack_type(array.dtype), "shape": array.shape}
        if not array.dtype.hasobject:
            packed["at"] = self.stream.tell()
            self.stream.write(array.tobytes())
        elif array.dtype.names:
            packed["fields"] = [self.pack(array[name]) for name in array.dtype.names]
        else:
            packed["items"] = [self.pack(item) for item in array.flat]
        return packed


class Unpacker:
    """`refer` unpacks an HDF5 reference, and `references` has the dtype of each kind."""

    def __init__(
        self,
        stream: BinaryIO,
        references: Mapping[Any, np.dtype] | None = None,
        refer: Callable[[Any], Any] | None = None,
    ) -> None:
        self._stream, self._references, self._refer = stream, references or {}, refer
        self._length = self._unread = stream.seek(0, 2)

    def dtype(self, packed: Any) -> np.dtype:
        return unpack_type(packed, self._references)

    def unpack(self, packed: Any) -> Any:
        if packed is None or isinstance(packed, str):
            return packed
        if isinstance(packed, list):
            return [self.unpack(item) for item in packed]
        if "bytes" in packed:
            return packed["bytes"].encode("latin-1")
        if "ref" in packed and self._refer:
            return self._refer(packed)
        dtype, shape = self.dtype(packed["type"]), tuple(packed["shape"])
        count = math.prod(shape)
        if not dtype.hasobject:
            size = count * dtype.itemsize
            checks.check_stored(0 <= packed["at"] <= packed["at"] + size <= self._length, "array")
            # No bytes serve twice, or a small file could describe any amount of output.
            self._unread -= size
            checks.check_stored(self._unread >= 0, "array")
            self._stream.seek(packed["at"])
            return np.ndarray(shape, dtype, bytearray(self._stream.read(size)))
        if dtype.names:
            fields = [self.unpack(field) for field in packed["fields"]]
            held = sum(field.nbytes for field in fields)
            # Padding makes a record larger than its fields, but never by this much.
            checks.check_stored(count * dtype.itemsize <= 16 * held, "array")
            array = np.zeros(shape, dtype)
            for name, field in zip(dtype.names, fields, strict=True):
                array[name] = field
            return array
        checks.check_stored(len(packed["items"]) == count and dtype.kind == "O", "array")
        array = np.empty(count, dtype)
        for index, item in enumerate(packed["items"]):
            array[index] = self.unpack(item)
        return array.reshape(shape)
