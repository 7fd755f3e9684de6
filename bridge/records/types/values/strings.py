"""Text, bytes, bits, and the identifiers that PostgreSQL prints in a form of their own."""

import binascii
import re
from uuid import UUID

from bridge.records.types.values.reader import Reader

_XML_DECLARATION = re.compile(r'<\?xml version="([^"]*)" encoding="[^"]*"( standalone="(?:yes|no)")?\?>')


def print_text(reader: Reader) -> str:
    return reader.rest().decode(reader.encoding)


def print_versioned_text(reader: Reader) -> str:
    if reader.integer(1) != 1:
        raise ValueError("the binary form has an unknown version")
    return print_text(reader)


def print_xml(reader: Reader) -> str:
    """Outside UTF-8, only the binary form declares its encoding."""
    text = print_text(reader)
    match = _XML_DECLARATION.match(text)
    if not match:
        return text
    body = text[match.end() :]
    if match[1] == "1.0" and not match[2]:
        return body.removeprefix("\n")
    return f'<?xml version="{match[1]}"{match[2] or ""}?>{body}'


def print_single_byte(reader: Reader) -> str:
    byte = reader.integer(1, signed=False)
    return f"\\{byte:03o}" if byte > 127 else chr(byte).strip("\0")


def parse_bytea(text: str) -> bytes:
    if not text.startswith("\\x"):
        raise ValueError("not in the hex format")
    return binascii.unhexlify(text[2:])


def print_bytea(reader: Reader) -> str:
    return "\\x" + reader.rest().hex()


def print_uuid(reader: Reader) -> str:
    return str(UUID(bytes=reader.take(16)))


def print_bits(reader: Reader) -> str:
    length = reader.integer(4, signed=False)
    data = reader.take((length + 7) // 8)
    return f"{int.from_bytes(data, 'big'):0{8 * len(data)}b}"[:length]


def print_tid(reader: Reader) -> str:
    return "({},{})".format(*reader.unpack("IH"))


def print_lsn(reader: Reader) -> str:
    return "{:X}/{:X}".format(*reader.unpack("II"))


def print_snapshot(reader: Reader) -> str:
    xmin, xmax, *running = reader.unpack(f"{reader.count() + 2}Q")
    return f"{xmin}:{xmax}:{','.join(map(str, running))}"
