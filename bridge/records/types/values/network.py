"""Network addresses."""

import re
import struct

from bridge.records.types.values.reader import Reader

_ZERO_WORDS = re.compile(r"(?:^|:)0(?::0)+(?::|$)")


def print_inet(reader: Reader) -> str:
    """An `inet` or a `cidr`, which says in its own bytes that it is one."""
    family, prefix, is_cidr, size = reader.unpack("4B")
    if (family, size) not in ((2, 4), (3, 16)):
        raise ValueError("an unknown address family")
    address = reader.take(size)
    text = _ipv4(address) if size == 4 else _ipv6(address)
    return f"{text}/{prefix}" if is_cidr or prefix != 8 * size else text


def print_macaddr(reader: Reader) -> str:
    return reader.take(6).hex(":")


def print_macaddr8(reader: Reader) -> str:
    return reader.take(8).hex(":")


def _ipv4(address: bytes) -> str:
    return ".".join(map(str, address))


def _ipv6(address: bytes) -> str:
    """Python's `ipaddress` differs from PostgreSQL, and between releases, on embedded IPv4 addresses."""
    words = struct.unpack(">8H", address)
    if not any(words[:5]) and (words[5] == 0xFFFF or (words[5] == 0 and words[6])):
        return f"::{'ffff:' if words[5] else ''}{_ipv4(address[12:])}"
    text = ":".join(f"{word:x}" for word in words)
    longest = max(_ZERO_WORDS.finditer(text), key=lambda run: run[0].count("0"), default=None)
    return f"{text[: longest.start()]}::{text[longest.end() :]}" if longest else text
