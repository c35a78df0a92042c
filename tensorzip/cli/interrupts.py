"""Ctrl-C, SIGTERM and a hang-up end the command promptly, and leave no unfinished output."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tensorzip.jobs import unfinished

GRACE_SECONDS = 3
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]

_received: list[int] = []


@contextmanager
def handled() -> Iterator[None]:
    """A signal unwinds the stack, so that files are removed and ffmpeg is stopped."""
    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, _stop)
        for number in _SIGNALS
        if is_main and signal.getsignal(number) != signal.SIG_IGN  # As under nohup.
    }
    try:
        yield
    finally:
        if not _received:  # Otherwise a second Ctrl-C would interrupt Python's own exit.
            for number, handler in previous.items():
                signal.signal(number, handler)


def keep_stopping() -> None:
    """Call on catching an error: one raised while unwinding must not hide the signal."""
    if _received:
        raise SystemExit(128 + _received[0])


def _stop(number: int, _frame: object) -> None:
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # A second Ctrl-C must not cut the cleaning short.
    # Unwinding waits for threads, and one may be stuck on a pipe that has stalled.
    timer = threading.Timer(GRACE_SECONDS, _give_up, [128 + number])
    timer.daemon = True
    timer.start()
    _received.append(number)
    keep_stopping()


def _give_up(status: int) -> None:
    unfinished.remove()
    os._exit(status)
