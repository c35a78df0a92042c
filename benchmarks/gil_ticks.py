# cython: legacy_implicit_noexcept=True
"""A signal handler that adds up the thread's processor time, and the part under the GIL.

The time since the last signal goes to the state that this one finds. To count signals would be
wrong, since those that arrive during one long system call become one.
A handler in Python would always hold it, so `recording.py` compiles this one.
"""

import cython
from cython.cimports.cpython.pystate import PyGILState_Check
from cython.cimports.cpython.pythread import PyThread_get_thread_ident
from cython.cimports.libc.string import memset
from cython.cimports.posix.signal import SA_RESTART, sigaction, sigaction_t
from cython.cimports.posix.time import CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec

_thread = cython.declare(cython.long, PyThread_get_thread_ident())
_all = cython.declare(cython.double, 0)
_held = cython.declare(cython.double, 0)


@cython.cfunc
def _tick(number: cython.int) -> cython.void:
    global _all, _held
    if PyThread_get_thread_ident() != _thread:
        return
    now = cython.declare(timespec)
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, cython.address(now))
    seconds: cython.double = now.tv_sec + 1e-9 * now.tv_nsec
    _held += (seconds - _all) * PyGILState_Check()
    _all = seconds


def handle(number: cython.int):
    action = cython.declare(sigaction_t)
    memset(cython.address(action), 0, cython.sizeof(action))
    cython.cast(cython.pp_void, cython.address(action.sa_handler))[0] = cython.cast(
        cython.p_void, _tick
    )
    action.sa_flags = SA_RESTART
    sigaction(number, cython.address(action), cython.NULL)


def seconds():
    return _all, _held
