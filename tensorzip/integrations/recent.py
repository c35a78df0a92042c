"""What was last put aside, up to a number of bytes."""

from typing import Generic, TypeVar

T = TypeVar("T")

MOST_ENTRIES = 1024


class Recent(Generic[T]):
    """The newest entry stays however large it is. It has no lock, which a fork could inherit."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._entries: dict[bytes, tuple[T, int]] = {}

    def get(self, key: bytes) -> T | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def drop(self, key: bytes) -> None:
        self._entries.pop(key, None)

    def put(self, key: bytes, value: T, size: int) -> None:
        room = self._most_bytes - size
        for count, (older, entry) in enumerate(reversed(self._entries.copy().items()), 1):
            room -= entry[1]
            if room < 0 or count >= MOST_ENTRIES:
                self.drop(older)
        self._entries[key] = value, size
