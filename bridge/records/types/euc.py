"""Python codecs for the EUC encodings in which PostgreSQL reads some characters otherwise than Python."""

import codecs
import re
from collections.abc import Iterator
from functools import cache

PREFIX = "postgres_"

_CHARACTER = re.compile(rb"\x8f..|[\x80-\xff].|.", re.DOTALL)

# IBM's additions to Japanese, from 8F F3 F3 on.
_IBM = (
    "2170 2171 2172 2173 2174 2175 2176 2177 2178 2179 2160 2161 2162 2163 2164 2165 2166 2167 2168 2169 "
    "ff07 ff02 3231 2116 2121 70bb 4efc 50f4 51ec 5307 5324 fa0e 548a 5759 fa0f fa10 589e 5bec 5cf5 5d53 "
    "fa11 5fb7 6085 6120 654e 663b 6665 fa12 f929 6801 fa13 fa14 6a6b 6ae2 6df8 6df2 7028 fa15 fa16 7501 "
    "7682 769e fa17 7930 fa18 fa19 fa1a fa1b 7ae7 fa1c fa1d 7da0 7dd6 fa1e 8362 fa1f 85b0 fa20 fa21 8807 "
    "fa22 8b7f 8cf4 8d76 fa23 fa24 fa25 90de fa26 9115 fa27 fa28 9592 f9dc fa29 973b 974d 9751 fa2a fa2b "
    "fa2c 999e 9ad9 9b72 fa2d 9ed1"
)
# Bytes and code points, in hex.
_DIFFERENCES = {
    "euc_jp": "a1c1=ff5e a1c2=2225 a1dd=ff0d a1f1=ffe0 a1f2=ffe1 a2cc=ffe2 8fa2c3=ffe4",
    "euc_jis_2004": "a1b1=203e a1bd=2014 a1ef=a5 a2d6=ff5f a2d7=ff60",
    "euc_kr": "a2e8=327e a4d4=3164",
}


class _Characters(dict[bytes, str]):
    """Starts with the differences, and learns the other characters from Python's codec."""

    def __init__(self, base: str) -> None:
        pairs = (pair.split("=") for pair in _DIFFERENCES[base].split())
        super().__init__({bytes.fromhex(data): chr(int(point, 16)) for data, point in pairs})
        self._base = base
        if base == "euc_jp":
            self.update(_japanese_additions())

    def __missing__(self, data: bytes) -> str:
        self[data] = data.decode(self._base)
        return self[data]


def _japanese_additions() -> Iterator[tuple[bytes, str]]:
    # NEC's row 13 is also in Microsoft's code page, whose second byte skips 7F.
    for cell in range(94):
        character = bytes([0x87, 0x40 + cell + (cell >= 63)]).decode("cp932", "replace")
        if "\ufffd" not in character:
            yield bytes([0xAD, 0xA1 + cell]), character
    for at, point in enumerate(_IBM.split(), start=0xF3 - 0xA1):
        yield bytes([0x8F, 0xF3 + at // 94, 0xA1 + at % 94]), chr(int(point, 16))


@cache
def _find(name: str) -> codecs.CodecInfo | None:
    base = name.removeprefix(PREFIX)
    if base == name or base not in _DIFFERENCES:
        return None
    characters = _Characters(base)
    differing = {character: data for data, character in reversed(characters.items())}
    differing_pattern = re.compile(f"([{''.join(differing)}])")

    def decode(data: "bytes | memoryview", errors: str = "strict") -> tuple[str, int]:
        try:
            return "".join(map(characters.__getitem__, _CHARACTER.findall(data))), len(data)
        except UnicodeDecodeError:
            if errors == "strict":
                raise
            return bytes(data).decode(base, errors), len(data)

    def encode(text: str, errors: str = "strict") -> tuple[bytes, int]:
        parts = differing_pattern.split(text)
        return b"".join(differing.get(part) or part.encode(base, errors) for part in parts), len(text)

    return codecs.CodecInfo(encode, decode, name=name)  # type: ignore[arg-type]


codecs.register(_find)
