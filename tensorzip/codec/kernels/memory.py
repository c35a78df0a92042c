# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Addresses and copies, for which Python's own ways would hold the GIL far longer."""

from typing import Any

import cython
from cython.cimports.cpython.buffer import (
    PyBUF_C_CONTIGUOUS,
    PyBUF_STRIDES,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cython.cimports.cpython.bytes import PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cython.cimports.cpython.memoryview import PyMemoryView_GET_BUFFER
from cython.cimports.libc.string import memcpy

LONG_COPY = cython.declare(cython.const[cython.int], 1 << 15)


def start_of(array: Any) -> cython.p_void:
    """Where an array's first sample lies."""
    return _start(array, PyBUF_STRIDES)


def start_of_packed(array: Any) -> cython.p_void:
    """The same for an array that must be in C order. A typed memoryview takes far longer."""
    return _start(array, PyBUF_C_CONTIGUOUS)


def _start(array: Any, layout: cython.int) -> cython.p_void:
    view = cython.declare(cython.Py_buffer)
    PyObject_GetBuffer(array, cython.address(view), layout)
    start = view.buf
    PyBuffer_Release(cython.address(view))
    return start


def joined(*parts: Any) -> bytes:
    """Like `b"".join(parts)`, for bytes and contiguous arrays."""
    views = [memoryview(each).cast("B") for each in parts]
    result = PyBytes_FromStringAndSize(cython.NULL, sum(map(len, views)))
    at: cython.p_char = PyBytes_AS_STRING(result)
    for view in views:
        part = PyMemoryView_GET_BUFFER(view)
        if part.len < LONG_COPY:
            memcpy(at, part.buf, part.len)
        else:
            with cython.nogil:
                memcpy(at, part.buf, part.len)
        at += part.len
    return result
