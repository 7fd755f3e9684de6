"""A checked cursor over one binary value."""

import struct
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")


class Reader:
    __slots__ = ("_at", "_data", "encoding")

    def __init__(self, data: bytes, encoding: str) -> None:
        self._data = data
        self._at = 0
        self.encoding = encoding

    def whole(self, read: "Callable[[Reader], T]") -> T:
        """Applies `read`, which must leave no byte unread."""
        value = read(self)
        if self._at != len(self._data):
            raise ValueError("bytes are left over")
        return value

    def take(self, size: int) -> bytes:
        end = self._at + size
        if size < 0 or end > len(self._data):
            raise ValueError("the value ends early")
        data, self._at = self._data[self._at : end], end
        return data

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._at)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        """Reads big-endian fields, named as for `struct`."""
        layout = ">" + layout
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def integer(self, size: int, *, signed: bool = True) -> int:
        return int.from_bytes(self.take(size), "big", signed=signed)

    def count(self) -> int:
        """The number of items that follow, each of a byte or more."""
        count = self.integer(4)
        if not 0 <= count <= len(self._data) - self._at:
            raise ValueError("a count is out of range")
        return count

    def terminated_text(self) -> str:
        end = self._data.index(0, self._at)
        return self.take(end + 1 - self._at)[:-1].decode(self.encoding)

    def nested(self, read: "Callable[[Reader], T]") -> T:
        """A value that follows its length."""
        return Reader(self.take(self.integer(4)), self.encoding).whole(read)

    def nullable(self, read: "Callable[[Reader], T]") -> T | None:
        size = self.integer(4)
        return None if size == -1 else Reader(self.take(size), self.encoding).whole(read)


Printer: TypeAlias = Callable[[Reader], str]
