"""pgvector's types."""

from bridge.records.types.values.numbers import float4_text
from bridge.records.types.values.reader import Reader


def split_vector(text: str) -> list[str]:
    if text[0] + text[-1] != "[]":
        raise ValueError("not a vector")
    return text[1:-1].split(",")


def split_sparsevec(text: str) -> tuple[int, list[tuple[int, str]]]:
    """The number of dimensions, and each element that is not zero with its index from 1."""
    listed, dimensions = text.removeprefix("{").split("}/")
    pairs = (entry.split(":") for entry in listed.split(",") if entry)
    return int(dimensions), [(int(index), value) for index, value in pairs]


def read_vector(reader: Reader) -> list[float]:
    return list(reader.unpack(f"{reader.unpack('HH')[0]}f"))


def read_halfvec(reader: Reader) -> list[float]:
    return list(reader.unpack(f"{reader.unpack('HH')[0]}e"))


def print_vector(reader: Reader) -> str:
    return f"[{','.join(map(float4_text, read_vector(reader)))}]"


def print_halfvec(reader: Reader) -> str:
    return f"[{','.join(map(float4_text, read_halfvec(reader)))}]"


def print_sparsevec(reader: Reader) -> str:
    dimensions, count, _ = reader.unpack("III")
    pairs = zip(reader.unpack(f"{count}i"), reader.unpack(f"{count}f"), strict=True)
    return "{" + ",".join(f"{index + 1}:{float4_text(value)}" for index, value in pairs) + f"}}/{dimensions}"
