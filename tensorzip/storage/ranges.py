"""Ranges of bytes from where each read has a price: a URL, or a file object of the caller's."""

import os
import re
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

from tensorzip.core import extras
from tensorzip.errors import ArgumentError, InputError, MissingLibraryError, TensorzipError
from tensorzip.storage.pinned_file import CHANGED

END_BYTES = 4 << 10
"""So much of each end of a file is kept. That mostly holds its header and its index."""
REQUEST_BYTES = 4 << 20
"""Neighbours are joined up to this size, which bounds memory and lets threads fetch at once."""

_URL = re.compile(r"([\w+.-]+::)*[A-Za-z][\w+.-]+://")
_NO_RANGES = "the server does not send ranges of bytes; download the file, and open the copy"
_CLOSED = "the file object is closed; keep it open while the .tzp is read"
_locks: weakref.WeakValueDictionary[int, threading.Lock] = weakref.WeakValueDictionary()
"""A file object has one position, however many readers share it."""
_locks_guard = threading.Lock()


def is_url(name: str) -> bool:
    return bool(_URL.match(name)) and not os.path.lexists(name)


def without_secrets(url: str) -> str:
    """A URL for messages, which end up in logs: without its password and its query."""
    return re.sub(r"(?<=://)[^/]*@|\?[^:]*(:(?!:)[^:]*)*", "", url)


def file_name(url: str) -> str:
    """The last part of a URL's path. In a chain, such as zip://a.tzp::s3://b, it is the first's."""
    from urllib.parse import unquote

    first = next(link for link in without_secrets(url).split("::") if "://" in link)
    return os.path.basename(unquote(first.partition("#")[0]))


class RangeReader:
    """Reads from any thread. Neighbouring ranges that were announced come in one request."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._expected: dict[int, _Request] = {}
        self._head = self._fetched(0, size if size <= 2 * END_BYTES else END_BYTES)
        self._tail = self._fetched(size - END_BYTES, size) if size > len(self._head) else b""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_expected": {}}

    def expect(self, extents: Iterable[tuple[int, int]]) -> None:
        """Announce the offset and the size of ranges that are about to be read, once each."""
        request = None
        for offset, size in sorted(extents):
            if not request or request.stop != offset or request.size + size > REQUEST_BYTES:
                request = _Request(offset)
            request.size += size
            self._expected[offset] = request

    def read(self, offset: int, size: int) -> bytes:
        """As in a file, a range that runs past the end is cut short."""
        stop = min(offset + size, self.size)
        # The bytes of a request are freed when the last of its ranges has been taken.
        request = self._expected.pop(offset, None)
        if request is None or stop > request.stop:
            return self._range(offset, stop)
        with request.lock:
            request.data = request.data or self._range(request.start, request.stop)
        return request.data[offset - request.start : stop - request.start]

    def check_unchanged(self) -> None:
        """This costs a request, so it is only asked once a record has failed its checksum."""
        if self._tail and self._fetch(self.size - len(self._tail), self.size) != self._tail:
            raise InputError(CHANGED)

    def _range(self, start: int, stop: int) -> bytes:
        tail = self.size - len(self._tail)
        first, last = max(start, len(self._head)), min(stop, tail)
        middle = self._fetched(first, last)
        ending = self._tail[max(start - tail, 0) : max(stop - tail, 0)]
        return self._head[start:stop] + middle + ending

    def _fetched(self, start: int, stop: int) -> bytes:
        if stop <= start:
            return b""
        data = self._fetch(start, stop)
        if len(data) != stop - start:
            raise InputError(
                f"{len(data):,} bytes came where {stop - start:,} were asked for; "
                "if the file has changed, open it again"
            )
        return data

    def _fetch(self, start: int, stop: int) -> bytes:
        raise NotImplementedError


class _Request:
    def __init__(self, start: int) -> None:
        self.start, self.size, self.data = start, 0, b""
        self.lock = threading.Lock()

    @property
    def stop(self) -> int:
        return self.start + self.size


class FileObject(RangeReader):
    """A file that can seek. It stays open, and at the position where the caller left it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, _lock_of(file)
        with self._position_kept():
            file.seek(0, os.SEEK_END)
            size = file.tell()
        super().__init__(size)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=_lock_of(state["_file"]))

    @contextmanager
    def _position_kept(self) -> Iterator[None]:
        if getattr(self._file, "closed", False):
            raise InputError(_CLOSED)
        with self._lock:
            position = self._file.tell()
            try:
                yield
            finally:
                self._file.seek(position)

    def _fetch(self, start: int, stop: int) -> bytes:
        with self._position_kept():
            # The cache of an fsspec file reads megabytes ahead, and its fetcher does not.
            if fetch := getattr(getattr(self._file, "cache", None), "fetcher", None):
                with _explained(str(getattr(self._file, "path", ""))):
                    return fetch(start, stop)
            self._file.seek(start)
            data = b""
            while len(data) < stop - start and (piece := self._file.read(stop - start - len(data))):
                data += piece
            return data


def of_file_object(file: Any) -> FileObject | bytes:
    """A file that cannot seek, such as a pipe, has to be read whole."""
    if getattr(file, "closed", False):
        raise InputError(_CLOSED)
    if not isinstance(file.read(0), bytes):
        raise ArgumentError('the file object gives text; open it with mode "rb"')
    can_seek = file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek")
    return FileObject(file) if can_seek else file.read()


def _lock_of(file: BinaryIO) -> threading.Lock:
    with _locks_guard:
        return _locks.setdefault(id(file), threading.Lock())


class RemoteFile(RangeReader):
    """Whatever fsspec reaches. It pickles, with its `options`."""

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        self._url, self._options = url, dict(options or {})
        self._connection: tuple[int, Any, str] | None = None
        self._file: Any = None
        with _explained(url):
            system, path = self._connect()
            # An open file finds out that a server has no ranges, where `cat_file` would take all.
            with system.open(path, "rb", cache_type="none") as self._file:
                super().__init__(self._file.seek(0, os.SEEK_END))
        self._file = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_connection": None}

    def _connect(self) -> tuple[Any, str]:
        """A connection does not survive a fork."""
        if self._connection is None or self._connection[0] != os.getpid():
            fsspec = extras.require("fsspec", "remote", "a URL")
            system, path = fsspec.core.url_to_fs(self._url, **self._options)
            self._connection = os.getpid(), system, path
        return self._connection[1:]

    def _fetch(self, start: int, stop: int) -> bytes:
        with _explained(self._url):
            if self._file is not None:
                self._file.seek(start)
                return self._file.read(stop - start)
            system, path = self._connect()
            return system.cat_file(path, start=start, end=stop)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    """Each file system raises its own library's errors."""
    try:
        yield
    except (TensorzipError, MemoryError):
        raise
    except ImportError as error:
        fix = '; run pip install ".[remote]" in the tensorzip folder' * url.startswith("http")
        raise MissingLibraryError(f"{error}{fix}") from error
    except Exception as error:
        raise InputError(_cause(error).replace(url, without_secrets(url))) from error


def _cause(error: BaseException) -> str:
    if isinstance(error, ValueError) and re.search("range requests|Cannot seek", str(error)):
        return _NO_RANGES
    # Over HTTP, fsspec reports every failure to find a file's size as a missing file.
    if isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    status = getattr(error, "status", None)
    if status == 404 or isinstance(error, FileNotFoundError):
        return "there is no such file; check the URL"
    if status == 416:  # The range lies past the file's end.
        return CHANGED
    if isinstance(status, int):
        fix = "check the credentials" if status in (401, 403) else "try again"
        return f"the server answered {status} {getattr(error, 'message', '')}; {fix}"
    text = " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, OSError) or type(error).__module__.startswith("aiohttp"):
        return f"the connection failed ({text}); check the URL and the network, and try again"
    return text
