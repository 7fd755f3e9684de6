"""A table of the model database: its definition and rows, and how the catalog and the wire show them."""

import struct
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from bridge.events import Datum, Relation, RelationColumn
from bridge.tables.describe import Json, Types, schema_from
from bridge.tables.schema import PgType, TableSchema

Values: TypeAlias = dict[str, Any]
# A primary key; the same under REPLICA IDENTITY FULL; FULL with no key; and, with no identity at all,
# listed in `postgres.insert_only` or not.
Kind: TypeAlias = Literal["keyed", "keyed full", "keyless", "insert only", "refused"]

INT, TEXT = 23, 25
# A value that makes any record larger than the topics take.
MAX_RECORD_BYTES = 3000
HUGE = "big " + "x" * MAX_RECORD_BYTES
_TYPE_NAMES = {INT: "int4", TEXT: "text"}
_TYPE_ROWS = [
    {"oid": oid, "schema": "pg_catalog", "name": name, "kind": "base", "delimiter": ","}
    | dict.fromkeys(("inner", "extension", "labels", "fields"))
    for oid, name in _TYPE_NAMES.items()
]


class Attribute(NamedTuple):
    name: str
    number: int
    type: int
    # The transaction that last wrote its definition.
    xmin: int
    default: int | None = None
    has_missing_value: bool = False


@dataclass(frozen=True)
class Table:
    """Never changed in place, so that every past state stays at hand."""

    id: int
    name: str
    kind: Kind
    attributes: tuple[Attribute, ...]
    filenode: int
    # By `id`, or by a hidden number where there is no key.
    rows: dict[int, Values] = field(default_factory=dict)
    # Of columns. A dropped column's is not used again.
    last_number: int = 4
    # Changed with no event trigger to say so, and the bridge has not looked since.
    unannounced: bool = False

    @property
    def has_key(self) -> bool:
        return self.kind in ("keyed", "keyed full")

    @property
    def sends_whole_rows(self) -> bool:
        return self.kind in ("keyed full", "keyless")

    @property
    def columns(self) -> list[str]:
        return [attribute.name for attribute in self.attributes]

    @property
    def schema(self) -> TableSchema:
        return schema_from(self.describe())

    def with_row(self, old_place: int | None, new_place: int | None, row: Values | None) -> "Table":
        rows = {place: kept for place, kept in self.rows.items() if place != old_place}
        if new_place is not None and row is not None:
            rows[new_place] = row
        return replace(self, rows=rows)

    def describe(self, *, empty: bool = False) -> Json:
        """What `describe.sql` returns."""
        names = {"id": self.id, "schema": "public", "name": self.name}
        columns = [
            {
                "name": one.name,
                "number": one.number,
                "type": one.type,
                "typmod": -1,
                "type_name": _TYPE_NAMES[one.type],
                "not_null": self.has_key and one.name == "id",
                "default": None if one.default is None else str(one.default),
                "has_missing_value": one.has_missing_value,
                "stamp": [one.xmin, one.default or 0],
            }
            for one in self.attributes
        ]
        partition = names | {
            "published": {"insert only": "inserts", "refused": "nothing"}.get(self.kind, "all"),
            "identity": "f" if self.sends_whole_rows else "d",
            "identity_columns": ["id"] if self.kind == "keyed" else None,
            "filenode": self.filenode,
            "empty": empty,
        }
        return names | {
            "partitioned": False,
            "key": ["id"] if self.has_key else None,
            "via_root": False,
            "row_filter": None,
            "types": _TYPE_ROWS,
            "columns": columns,
            "partitions": [partition],
        }

    def relation(self) -> Relation:
        columns = tuple(
            RelationColumn(one.name, self.sends_whole_rows or (self.has_key and one.name == "id"), one.type)
            for one in self.attributes
        )
        return Relation(self.id, "public", self.name, columns, "f" if self.sends_whole_rows else "d")


State: TypeAlias = dict[str, Table]


def pg_type(oid: int) -> PgType:
    return Types(_TYPE_ROWS).resolve(oid, -1)


def is_toasted(value: object) -> bool:
    return isinstance(value, str) and value.startswith("big")


def has_huge(row: Values | None) -> bool:
    return any(str(value).startswith(HUGE) for value in (row or {}).values())


def datum(value: int | str | None, *, binary: bool) -> Datum | None:
    if value is None:
        return None
    as_int = binary and isinstance(value, int)
    return Datum(binary, struct.pack(">i", value) if as_int else str(value).encode())
