"""Names and values as Spark SQL, in forms that no session setting reads differently."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql.types import DataType, StructType, _parse_datatype_string


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def text(value: str) -> str:
    return f"CAST(X'{value.encode().hex()}' AS STRING)"


def cast(expression: str, kind: DataType) -> str:
    return f"CAST({expression} AS {kind.simpleString()})"


def struct_of(columns: str) -> StructType:
    """What `StructType.fromDDL` does from Spark 4.0 on. It needs a running session."""
    parsed: Any = _parse_datatype_string(columns)
    return StructType(parsed.fields)


def case(subject: str, branches: dict[int, str]) -> str:
    """Null where no branch matches. Without branches it is an untyped null."""
    whens = " ".join(f"WHEN {value} THEN {result}" for value, result in branches.items())
    return f"CASE {subject} {whens} END" if branches else "NULL"


def any_of(conditions: Sequence[str]) -> str:
    """Their OR in parentheses, as a balanced tree: a chain of hundreds would overflow Spark's stack."""
    if len(conditions) <= 1:
        return f"({conditions[0] if conditions else 'false'})"
    half = len(conditions) // 2
    return f"({any_of(conditions[:half])} OR {any_of(conditions[half:])})"


def exact_json(value: str) -> str:
    """By default, JSON has times in the session's zone and drops their microseconds."""
    time = "yyyy-MM-dd HH:mm:ss.SSSSSS"
    formats = f"'timestampFormat', '{time}x', 'timestampNTZFormat', '{time}'"
    return f"to_json({value}, map('timeZone', 'UTC', {formats}))"
