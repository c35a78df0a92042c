# cython: legacy_implicit_noexcept=True
"""A signal handler that counts its calls, and those that find the thread holding the GIL.

A handler in Python would always hold it, so `recording.py` compiles this one.
"""

import cython
from cython.cimports.cpython.pystate import PyGILState_Check
from cython.cimports.libc.string import memset
from cython.cimports.posix.signal import SA_RESTART, sigaction, sigaction_t

_all = cython.declare(cython.long, 0)
_held = cython.declare(cython.long, 0)


@cython.cfunc
def _tick(number: cython.int) -> cython.void:
    global _all, _held
    _all += 1
    _held += PyGILState_Check()


def handle(number: cython.int):
    action = cython.declare(sigaction_t)
    memset(cython.address(action), 0, cython.sizeof(action))
    cython.cast(cython.pp_void, cython.address(action.sa_handler))[0] = cython.cast(
        cython.p_void, _tick
    )
    action.sa_flags = SA_RESTART
    sigaction(number, cython.address(action), cython.NULL)


def counts():
    return _all, _held
