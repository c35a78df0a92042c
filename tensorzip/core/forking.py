"""A fork waits for the imports that tensorzip has begun in other threads.

Modules are loaded on first use, by us and by NumPy. A child would get such a module half made, with
its lock held by a thread that the child does not have.
"""

import _imp
import logging  # noqa: F401  Its hook locks what imports need. Registered first, it runs after ours.
import os
import sys
import threading
import time
from types import FrameType

MOST_SECONDS = 30
"""An import might be waiting for the very thread that forks."""


def wait_for_imports_at_fork() -> None:
    if hasattr(os, "register_at_fork"):
        release = _imp.release_lock
        os.register_at_fork(before=_hold_imports, after_in_parent=release, after_in_child=release)


def _hold_imports() -> None:
    """Take the interpreter's import lock, without which no import starts, between two of ours."""
    deadline = time.monotonic() + MOST_SECONDS
    while True:
        _imp.acquire_lock()
        stacks = sys._current_frames()
        del stacks[threading.get_ident()]
        if not any(map(_imports_for_us, stacks.values())) or time.monotonic() > deadline:
            return
        _imp.release_lock()
        time.sleep(0.005)


def _imports_for_us(frame: FrameType | None) -> bool:
    importing = False
    while frame:
        if importing and str(frame.f_globals.get("__name__")).partition(".")[0] == "tensorzip":
            return True
        importing |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        frame = frame.f_back
    return False
