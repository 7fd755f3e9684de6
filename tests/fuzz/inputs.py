"""A fuzzer's input: four bytes that choose a decoder and its settings, then the bytes to decode."""

from enum import IntEnum
from typing import NamedTuple

from bridge.events import PluginName
from bridge.records.types.codec import Profile
from bridge.records.types.encodings import python_encoding

# Between the frames of a stream.
SEPARATOR = b"\xfe|\xfe"


class Form(IntEnum):
    VALUE = 0
    FRAMES = 1
    COPY = 2


class Input(NamedTuple):
    form: Form
    payload: bytes
    # Which column type, modulo their number.
    index: int = 0
    binary: bool = False
    plugin: PluginName = "pgoutput"
    profile: Profile = "native"
    encoding: str = "utf-8"
    # Which output the transcoders write, from 0 to 15.
    style: int = 0

    @classmethod
    def parse(cls, data: bytes) -> "Input":
        form, flags, high, low = data[:4].ljust(4, b"\0")
        return cls(
            Form(form % len(Form)),
            data[4:],
            high << 8 | low,
            bool(flags & 1),
            "pglogical" if flags & 2 else "pgoutput",
            "debezium" if flags & 4 else "native",
            python_encoding("EUC_JP") if flags & 8 else "utf-8",
            flags >> 4,
        )

    def to_bytes(self) -> bytes:
        flags = [
            self.binary,
            self.plugin == "pglogical",
            self.profile == "debezium",
            self.encoding != "utf-8",
        ]
        head = bytes([self.form, self.style << 4 | sum(flag << bit for bit, flag in enumerate(flags))])
        return head + self.index.to_bytes(2) + self.payload
