# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Memory that is used again, for the kernels and, as its allocator, for NumPy.

A fresh page costs more than most passes over its samples, and NumPy holds the GIL while the system
takes pages back.
"""

from typing import Any

import cython
from cython import cast, p_char, p_void, pointer, size_t
from cython.cimports.cpython.pycapsule import PyCapsule_GetPointer, PyCapsule_New
from cython.cimports.cpython.pythread import (
    NOWAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy, memmove, memset, strcpy
from cython.cimports.tensorzip.codec.kernels.pool import (
    CACHE_LINE,
    MOST_WAITING,
    Allocator,
    Block,
    Handler,
    SetHandler,
)
from numpy._core._multiarray_umath import _ARRAY_API

# The C library reuses smaller blocks by itself, and larger ones are too much to keep.
SMALLEST = cython.declare(cython.const[size_t], 1 << 16)
LARGEST = cython.declare(cython.const[size_t], 1 << 25)
KEPT_BYTES, KEPT_BYTES_A_THREAD = 96 << 20, 16 << 20
# NumPy's binary interface fixes the places of PyDataMem_SetHandler and PyDataMem_DefaultHandler.
SET_HANDLER = cython.declare(cython.const[cython.int], 304)
DEFAULT_HANDLER = cython.declare(cython.const[cython.int], 306)

_numpy = cython.declare(cython.pp_void)
_numpy = cast(cython.pp_void, PyCapsule_GetPointer(_ARRAY_API, cython.NULL))
# It asks the system for huge pages. Only its small blocks need the GIL.
_large = cython.declare(Allocator)
_large = cast(
    pointer[Handler],
    PyCapsule_GetPointer(
        cast(object, cast(cython.pp_void, _numpy[DEFAULT_HANDLER])[0]), b"mem_handler"
    ),
).allocator

# Nobody waits for the lock: a forked child may inherit it from a thread that it does not have.
_lock = cython.declare(PyThread_type_lock, PyThread_allocate_lock())
_waiting = cython.declare(p_void[MOST_WAITING])  # The one that has waited longest comes first.
_count = cython.declare(cython.int, 0)
_waiting_bytes = cython.declare(size_t, 0)
_most_bytes = cython.declare(size_t, KEPT_BYTES)


@cython.cfunc
@cython.inline
@cython.nogil
def _block(data: p_void) -> pointer[Block]:
    return cast(pointer[Block], data) - 1


@cython.cfunc
@cython.nogil
def _fresh(capacity: size_t, is_zeroed: cython.bint) -> p_void:
    size: size_t = capacity + CACHE_LINE + cython.sizeof(Block)
    start: p_void = cython.NULL
    if capacity < SMALLEST:
        start = malloc(size)
    elif is_zeroed:
        start = _large.calloc(_large.context, size, 1)
    elif size > capacity:
        start = _large.malloc(_large.context, size)
    if start == cython.NULL:
        return cython.NULL
    data = cast(p_void, (cast(size_t, start) + size - capacity) // CACHE_LINE * CACHE_LINE)
    _block(data)[0] = Block(start, capacity)
    return data


@cython.cfunc
@cython.nogil
def _release(data: p_void) -> cython.void:
    if _block(data).capacity < SMALLEST:
        free(_block(data).start)
        return
    with cython.nogil:
        _large.free(_large.context, _block(data).start, _block(data).capacity)


@cython.cfunc
@cython.nogil
def _leave_queue(place: cython.int) -> p_void:
    global _count, _waiting_bytes
    data = _waiting[place]
    _count -= 1
    _waiting_bytes -= _block(data).capacity
    memmove(_waiting + place, _waiting + place + 1, (_count - place) * cython.sizeof(p_void))
    return data


def take(size: size_t) -> p_void:
    """Return bytes that start on a cache line, so that no vector lies across two, or NULL."""
    if not SMALLEST <= size <= LARGEST:
        return _fresh(size, False)
    # An octave has four capacities, so that a block has at most a quarter to spare.
    grain: size_t = SMALLEST // 8
    while 8 * grain < size:
        grain *= 2
    capacity: size_t = (size + grain - 1) // grain * grain
    data: p_void = cython.NULL
    if PyThread_acquire_lock(_lock, NOWAIT_LOCK):
        for place in range(_count - 1, -1, -1):
            if _block(_waiting[place]).capacity == capacity:
                data = _leave_queue(place)
                break
        PyThread_release_lock(_lock)
    return data if data != cython.NULL else _fresh(capacity, False)


def give_back(data: p_void) -> cython.void:
    global _count, _waiting_bytes
    if data == cython.NULL:
        return
    is_kept: cython.bint = SMALLEST <= _block(data).capacity <= LARGEST
    if not is_kept or not PyThread_acquire_lock(_lock, NOWAIT_LOCK):
        _release(data)
        return
    _waiting[_count], _count = data, _count + 1
    _waiting_bytes += _block(data).capacity
    surplus = cython.declare(p_void[MOST_WAITING])
    count: cython.int = 0
    while _count == MOST_WAITING or _waiting_bytes > _most_bytes:
        surplus[count], count = _leave_queue(0), count + 1
    PyThread_release_lock(_lock)
    for place in range(count):
        _release(surplus[place])


def grown(data: p_void, used: size_t, size: size_t) -> p_void:
    """Like `realloc`, but only the first `used` bytes are kept."""
    larger = take(size)
    if larger != cython.NULL and data != cython.NULL:
        memcpy(larger, data, used)
        give_back(data)
    return larger


@cython.cfunc
@cython.nogil
def _malloc(context: p_void, size: size_t) -> p_void:
    return take(size)


@cython.cfunc
@cython.nogil
def _calloc(context: p_void, count: size_t, itemsize: size_t) -> p_void:
    size: size_t = count * itemsize
    if size > LARGEST:
        return _fresh(size, True)
    data = take(size)
    if data != cython.NULL and size < SMALLEST:
        memset(data, 0, size)
    elif data != cython.NULL:
        with cython.nogil:
            memset(data, 0, size)
    return data


@cython.cfunc
@cython.nogil
def _realloc(context: p_void, data: p_void, size: size_t) -> p_void:
    return grown(data, min(_block(data).capacity, size) if data != cython.NULL else 0, size)


@cython.cfunc
@cython.nogil
def _free(context: p_void, data: p_void, size: size_t) -> cython.void:
    give_back(data)


_handler = cython.declare(Handler)
strcpy(cast(p_char, _handler.name), b"tensorzip")
_handler.version, _handler.allocator = 1, Allocator(cython.NULL, _malloc, _calloc, _realloc, _free)
_POOL = PyCapsule_New(cython.address(_handler), b"mem_handler", cython.NULL)


def use_for_arrays(handler: Any = _POOL) -> Any:
    """Have NumPy take this thread's new arrays from the pool. Return the handler that undoes it."""
    return cast(SetHandler, _numpy[SET_HANDLER])(handler)


def keep_for(threads: int) -> None:
    global _most_bytes
    _most_bytes = max(_most_bytes, KEPT_BYTES_A_THREAD * threads)


def kept_bytes() -> int:
    return _most_bytes


def waiting_bytes() -> int:
    return _waiting_bytes
