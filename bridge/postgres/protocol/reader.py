"""The one cursor that every decoder reads through, so that short input is always a ProtocolError."""

from typing import TypeAlias

from bridge.errors import ProtocolError

Buffer: TypeAlias = bytes | bytearray | memoryview

# From 1970-01-01 to 2000-01-01, where PostgreSQL's clock starts.
POSTGRES_EPOCH_US = 946_684_800_000_000
_INT64_MAX = 2**63 - 1


class Reader:
    """Reads big-endian fields. `encoding` is the Python codec of the names in the message."""

    def __init__(self, data: Buffer, encoding: str = "utf-8") -> None:
        self._data = bytes(data)
        self._position = 0
        self._encoding = encoding

    @property
    def remaining(self) -> int:
        return len(self._data) - self._position

    def take(self, size: int) -> bytes:
        if size < 0:
            raise ProtocolError(f"A message from PostgreSQL has the negative length {size}.")
        start = self._position
        taken = self._data[start : start + size]
        if len(taken) < size:
            raise ProtocolError("A message from PostgreSQL ends in the middle of a field.")
        self._position = start + size
        return taken

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def signed(self, size: int) -> int:
        return int.from_bytes(self.take(size), signed=True)

    def letter(self) -> str:
        return self.take(1).decode("latin-1")

    def next_is(self, letter: str) -> bool:
        return self._data.startswith(letter.encode(), self._position)

    def expect(self, letter: str, what: str) -> None:
        found = self.letter()
        if found != letter:
            raise ProtocolError(f"PostgreSQL sent {found!r} where {what} ({letter!r}) belongs.")

    def flags(self, known: int = 0) -> int:
        flags = self.unsigned(1)
        if flags & ~known:
            raise ProtocolError(f"A message from PostgreSQL has reserved flags set: {flags:#04x}.")
        return flags

    def lsn(self) -> int:
        """A position. Records hold it in an Avro long, which no real WAL outgrows."""
        lsn = self.unsigned(8)
        if lsn > _INT64_MAX:
            raise ProtocolError(f"PostgreSQL sent the impossible WAL position {lsn:#x}.")
        return lsn

    def time(self) -> int:
        """Microseconds since 1970. Records also hold it as nanoseconds in a long."""
        time = self.signed(8) + POSTGRES_EPOCH_US
        if abs(time) > _INT64_MAX // 1000:
            raise ProtocolError("PostgreSQL sent an impossible commit time.")
        return time

    def name(self) -> str:
        """Text that runs up to the next NUL."""
        end = self._data.find(0, self._position)
        if end < 0:
            raise ProtocolError("A name in a message from PostgreSQL has no closing NUL.")
        return self.sized_name(end + 1 - self._position)

    def sized_name(self, size: int) -> str:
        """Text of `size` bytes, its closing NUL included."""
        raw = self.take(size)
        if not raw or raw.find(0) != size - 1:
            raise ProtocolError("A name in a message from PostgreSQL does not end at its NUL.")
        try:
            return raw[:-1].decode(self._encoding)
        except UnicodeDecodeError:
            raise ProtocolError(
                f"The name {raw[:-1]!r} is not valid in the database's encoding, {self._encoding}.",
                "Rename it. Changes already written under this name need `walbridge rebuild`.",
            ) from None

    def finish(self) -> None:
        if self.remaining:
            raise ProtocolError(f"A message from PostgreSQL has {self.remaining} bytes after its last field.")
