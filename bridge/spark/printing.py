"""A query's rows as a table, CSV or JSON. Spark turns each value into text, since Python cannot hold them all."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType, BooleanType, DataType, NumericType, TimestampType
from rich.cells import cell_len

from bridge.errors import ConfigError

# A table is held in memory, to measure its columns.
MOST_TABLE_ROWS = 10_000

_Texts: TypeAlias = Sequence[str | None]

_TIME = "yyyy-MM-dd HH:mm:ss.SSSSSS"
_JSON_OPTIONS = (
    f"map('timeZone', 'UTC', 'timestampFormat', '{_TIME}x', 'timestampNTZFormat', '{_TIME}', "
    "'ignoreNullFields', 'false')"
)
_NOT_JSON_NUMBERS = ("NaN", "Infinity", "-Infinity")


def as_table(rows: DataFrame) -> Iterator[str]:
    held = list(_texts(rows.limit(MOST_TABLE_ROWS + 1)))
    if len(held) > MOST_TABLE_ROWS:
        raise ConfigError(
            f"The answer has more than {MOST_TABLE_ROWS:,} rows.", "Add a LIMIT, or use --format csv or json."
        )
    header, *body = ([_visible(text) for text in row] for row in [rows.columns, *held])
    widths = [max(map(cell_len, column)) for column in zip(header, *body, strict=True)]
    numeric = [isinstance(field.dataType, NumericType) for field in rows.schema]

    def line(cells: list[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        padded = (gap + x if right else x + gap for x, gap, right in zip(cells, gaps, numeric, strict=True))
        return " | ".join(padded).rstrip(" ")

    yield line(header)
    yield "-+-".join("-" * width for width in widths)
    yield from map(line, body)
    yield f"({len(body):,} row{'s' * (len(body) != 1)})"


def as_csv(rows: DataFrame) -> Iterator[str]:
    """As PostgreSQL's COPY writes it: NULL is nothing, and an empty text is `""`."""

    def cell(text: str | None) -> str:
        if text is None:
            return ""
        return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]|\A(\\\.)?\Z', text) else text

    for row in itertools.chain([rows.columns], _texts(rows)):
        yield ",".join(map(cell, row))


def as_json(rows: DataFrame) -> Iterator[str]:
    """One object on each line. A number has all its digits."""
    if repeated := [name for name in rows.columns if rows.columns.count(name) > 1]:
        raise ConfigError(f"The answer has two columns named {repeated[0]}.", "Rename one with AS.")
    names = [json.dumps(name, ensure_ascii=False) for name in rows.columns]
    kinds = [field.dataType for field in rows.schema]
    for row in _texts(rows):
        pairs = (f"{name}: {_json(text, kind)}" for name, text, kind in zip(names, row, kinds, strict=True))
        yield "{" + ", ".join(pairs) + "}"


FORMATS: dict[str, Callable[[DataFrame], Iterator[str]]] = {"table": as_table, "csv": as_csv, "json": as_json}


def _texts(rows: DataFrame) -> Iterable[_Texts]:
    """The session's time zone must be UTC. The driver holds one partition at a time."""
    numbered = rows.toDF(*(f"c{at}" for at in range(len(rows.columns))))
    return numbered.selectExpr(*(_as_text(x.name, x.dataType) for x in numbered.schema)).toLocalIterator()


def _as_text(column: str, kind: DataType) -> str:
    if _is_nested(kind):
        return f"to_json({column}, {_JSON_OPTIONS})"
    if isinstance(kind, BinaryType):
        return f"chr(92) || 'x' || lower(hex({column}))"
    return f"CAST({column} AS STRING)" + " || '+00'" * isinstance(kind, TimestampType)


def _is_nested(kind: DataType) -> bool:
    return kind.typeName() in ("array", "map", "struct")


def _json(text: str | None, kind: DataType) -> str:
    is_bare = _is_nested(kind) or (
        isinstance(kind, NumericType | BooleanType) and text not in _NOT_JSON_NUMBERS
    )
    return text if is_bare and text is not None else json.dumps(text, ensure_ascii=False)


def _visible(text: str | None) -> str:
    """Control characters would break the lines, or drive the terminal."""
    return (
        "NULL" if text is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
    )
