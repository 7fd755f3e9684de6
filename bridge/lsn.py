"""WAL positions: plain integers inside, `16/B374D848` for people and PostgreSQL."""

import re

_TEXT_FORM = re.compile(r"([0-9A-Fa-f]{1,8})/([0-9A-Fa-f]{1,8})")


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def parse_lsn(text: str) -> int:
    match = _TEXT_FORM.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"{text!r} is not a WAL position such as 16/B374D848")
    return int(match[1], 16) << 32 | int(match[2], 16)
