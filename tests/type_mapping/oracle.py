"""PostgreSQL as the judge: tables of sample values, and a way back from Avro values to SQL input."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from random import Random
from typing import Any

import psycopg

from bridge.tables.schema import PgType
from tests.type_mapping.samples import Sample, quoted

PINNED = (
    "SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = 3;"
    "SET bytea_output = hex; SET lc_monetary = 'C'; SET search_path = pg_catalog"
)
# More would not fit in one page of PostgreSQL's.
_SAMPLES_IN_A_TABLE = 36
_UNIX_JULIAN_DAY = 2_440_588


@dataclass(frozen=True)
class SampleColumn:
    table: str
    name: str
    sample: Sample
    # It holds arrays of the sample's values.
    is_array: bool = False

    @property
    def type(self) -> str:
        return self.sample.type + "[]" * self.is_array


def connect(dsn: str, encoding: str = "UTF8") -> psycopg.Connection:
    connection = psycopg.connect(dsn, autocommit=True, client_encoding=encoding)
    connection.execute(PINNED)
    return connection


def create_tables(connection: psycopg.Connection, samples: Sequence[Sample], rows: int) -> list[SampleColumn]:
    """Row n holds each sample's nth value, and row 0 only NULL. Types read as text have their own table."""
    binary = [sample for sample in samples if sample.has_binary]
    groups = {
        f"binary_{at // _SAMPLES_IN_A_TABLE}": binary[at : at + _SAMPLES_IN_A_TABLE]
        for at in range(0, len(binary), _SAMPLES_IN_A_TABLE)
    }
    if textual := [sample for sample in samples if not sample.has_binary]:
        groups["textual"] = textual
    columns: list[SampleColumn] = []
    for table, group in groups.items():
        scalars = [SampleColumn(table, f"c{at}", sample) for at, sample in enumerate(group)]
        arrays = [SampleColumn(table, f"{c.name}s", c.sample, True) for c in scalars if "[]" not in c.type]
        definitions = ", ".join(f"{column.name} {column.type}" for column in scalars + arrays)
        connection.execute(f"CREATE TABLE public.{table} (id int PRIMARY KEY, {definitions})")
        inputs = [list(_inputs(sample, rows)) for sample in group]
        names = ", ".join(column.name for column in scalars)
        with connection.cursor().copy(f"COPY public.{table} (id, {names}) FROM STDIN") as copy:
            for row in zip(range(rows), *inputs, strict=True):
                copy.write_row(row)
        assignments = ", ".join(_array_assignment(column) for column in arrays)
        connection.execute(f"UPDATE public.{table} SET {assignments} WHERE id > 0")
        columns += scalars + arrays
    return columns


def raw_values(connection: psycopg.Connection, column: SampleColumn, *, binary: bool) -> list[bytes | None]:
    query = f"SELECT {column.name} FROM public.{column.table} ORDER BY id"
    result = connection.pgconn.exec_params(query.encode(), [], result_format=int(binary))
    assert not result.error_message, result.error_message
    return [result.get_value(row, 0) for row in range(result.ntuples)]


def printed(connection: psycopg.Connection, sql_type: str, inputs: Sequence[str | None]) -> list[str | None]:
    """What PostgreSQL prints once it has read each input as `sql_type`."""
    query = f"SELECT input::{sql_type} FROM unnest(%s::text[]) WITH ORDINALITY AS t(input, n) ORDER BY n"
    result = connection.execute(query, [list(inputs)]).pgresult
    values = (result.get_value(row, 0) for row in range(result.ntuples))
    return [None if value is None else value.decode() for value in values]


def describe(connection: psycopg.Connection, column: SampleColumn) -> PgType:
    query = "SELECT atttypid, atttypmod FROM pg_attribute WHERE attrelid = %s::regclass AND attname = %s"
    return _describe(
        connection, *connection.execute(query, [f"public.{column.table}", column.name]).fetchone()
    )


def as_input(value: Any, schema: Any, pg_type: PgType) -> str | None:
    """SQL input for a value that a stock Avro reader gave. It uses nothing of the bridge's conversions."""
    if value is None:
        return None
    if isinstance(schema, list):
        schema = next(branch for branch in schema if branch != "null")
    properties = schema if isinstance(schema, dict) else {"connect.name": schema}
    if pg_type.kind == "array" and isinstance(value, list):
        items = (as_input(item, schema["items"], pg_type.element) for item in value)
        listed = pg_type.element.delimiter.join("NULL" if item is None else quoted(item) for item in items)
        return f"{{{listed}}}"
    match properties.get("connect.name", "").rpartition(".")[2], value:
        case "Date", _:
            return f"J{value + _UNIX_JULIAN_DAY}"
        case "Time" | "MicroTime" as name, _:
            return _clock(value * (1000 if name == "Time" else 1))
        case "Timestamp" | "MicroTimestamp" as name, _:
            days, micros = divmod(value * (1000 if name == "Timestamp" else 1), 86_400_000_000)
            return f"J{days + _UNIX_JULIAN_DAY} {_clock(micros)}"
        case "ZonedTimestamp", _ if found := re.fullmatch(r"([+-]?\d+)(-.*Z)", value):
            year = int(found[1])
            return f"{year:04}{found[2]}" if year > 0 else f"{1 - year:04}{found[2]} BC"
        case "MicroDuration", _:
            return f"{value} microseconds"
        case "Bits", _:
            number = int.from_bytes(value, "little")
            return (f"{number:b}" if number else "").zfill(pg_type.typmod if pg_type.name == "bit" else 0)
        case "Decimal", bytes():
            return f"{int.from_bytes(value, 'big', signed=True)}e{-schema['scale']}"
        case _, {"scale": scale, "value": digits} if pg_type.name == "numeric":
            return f"{Decimal(int.from_bytes(digits, 'big', signed=True)):f}e-{scale}"
        case _, _ if pg_type.name == "hstore":
            pairs = (json.loads(value) if isinstance(value, str) else value).items()
            return ",".join(
                f"{quoted(key)}=>{'NULL' if item is None else quoted(item)}" for key, item in pairs
            )
        case _, {"x": x, "y": y}:
            return f"({x},{y})"
        case _, {"wkb": wkb}:
            return wkb.hex()
        case _, {"dimensions": dimensions, "vector": entries}:
            return (
                "{" + ",".join(f"{entry['key']}:{entry['value']}" for entry in entries) + f"}}/{dimensions}"
            )
        case _, {"months": months, "days": days, "microseconds": micros}:
            return f"{months} months {days} days {micros} microseconds"
        case _, bool():
            return str(int(value))
        case _, bytes():
            return value.hex() if pg_type.extension else "\\x" + value.hex()
        case _, Decimal():
            return f"{value:f}"
        case _, date() | time() | datetime():
            return value.isoformat()
    return str(value)


def _clock(micros: int) -> str:
    seconds, fraction = divmod(micros, 1_000_000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"


def _inputs(sample: Sample, rows: int) -> Iterator[str | None]:
    rng = Random(sample.type)
    fixed = (None, *sample.values, *sample.overflowing)
    assert len(fixed) <= rows
    yield from fixed
    for _ in range(rows - len(fixed)):
        yield sample.random(rng) if sample.random else rng.choice(sample.values)


def _array_assignment(column: SampleColumn) -> str:
    # Through text, because ARRAY[] takes int2vector and oidvector for arrays themselves.
    value = f"format('%s', {column.name[:-1]})"
    quoted_value = f"""'"' || replace(replace({value}, '\\', '\\\\'), '"', '\\"') || '"'"""
    delimiter = f"(SELECT typdelim::text FROM pg_type WHERE oid = '{column.sample.type}'::regtype)"
    parts = (
        f"{quoted_value}, CASE WHEN id % 3 = 0 THEN 'NULL' END, CASE WHEN id % 2 = 0 THEN {quoted_value} END"
    )
    return f"{column.name} = ('{{' || concat_ws({delimiter}, {parts}) || '}}')::{column.type}"


def _describe(connection: psycopg.Connection, oid: int, typmod: int, declared: int = 0) -> PgType:
    schema, name, kind, base, base_typmod, delimiter, element, extension, labels, fields = connection.execute(
        """
        SELECT typnamespace::regnamespace::text, typname, typtype, typbasetype, typtypmod, typdelim,
               coalesce((SELECT e.oid FROM pg_type e WHERE e.typarray = t.oid),
                        (SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid),
                        (SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid)),
               (SELECT extname FROM pg_depend JOIN pg_extension x ON x.oid = refobjid
                WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e'),
               array(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
               array(SELECT json_build_array(attname, atttypid::int8, atttypmod) FROM pg_attribute
                     WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
        FROM pg_type t WHERE oid = %s
        """,
        [oid],
    ).fetchone()
    if kind == "d":
        return _describe(connection, base, base_typmod, declared or oid)
    kinds = {
        "e": "enum",
        "r": "range",
        "m": "multirange",
        "c": "composite",
        "b": "array" if element else "base",
    }
    return PgType(
        oid,
        schema,
        name,
        kinds[kind],
        -1 if element else typmod,
        extension,
        _describe(connection, element, typmod) if element else None,
        delimiter,
        tuple(labels),
        tuple((field, _describe(connection, *rest)) for field, *rest in fields),
        declared,
    )
