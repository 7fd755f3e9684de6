"""Builds schemas from the JSON that `postgres/sql/describe.sql` returns."""

from dataclasses import replace
from typing import Any, TypeAlias

from bridge.tables.schema import Bound, Column, Partition, PgType, TableSchema

Json: TypeAlias = dict[str, Any]


def schema_from(table: Json) -> TableSchema:
    types = Types(table["types"])
    return TableSchema(
        id=table["id"],
        namespace=table["schema"],
        name=table["name"],
        columns=tuple(_column(column, types) for column in table["columns"] or ()),
        key=tuple(table["key"] or ()),
        partitioned=table["partitioned"],
        partitions=tuple(map(partition_from, table["partitions"] or ())),
        row_filter=table["row_filter"],
        via_root=table["via_root"],
    )


def partition_from(part: Json) -> Partition:
    resolved: Json = {
        "identity_columns": tuple(part["identity_columns"] or ()),
        "memberships": tuple(part.get("memberships") or ()),
        "bounds": tuple(Bound(level["column"], level["bound"]) for level in part.get("bounds") or ()),
    }
    return Partition(**part | resolved)


def _column(column: Json, types: "Types") -> Column:
    resolved: Json = {
        "type": types.resolve(column["type"], column["typmod"]),
        "stamp": tuple(column["stamp"]),
    }
    return Column(**column | resolved)


class Types:
    """The rows of pg_type that some columns use, directly or not."""

    def __init__(self, rows: list[Json] | None) -> None:
        self._rows = {row["oid"]: row for row in rows or ()}

    def resolve(self, oid: int, typmod: int) -> PgType:
        row = self._rows.get(oid)
        if row is None:
            # Dropped since the change was written. Its text is all that can be carried.
            return PgType(oid, "", f"dropped type {oid}")
        if row["kind"] == "domain":
            base = self.resolve(row["inner"], row["typmod"] if typmod == -1 else typmod)
            return replace(base, declared_oid=oid)
        is_array = row["kind"] == "array"
        return PgType(
            oid=oid,
            schema=row["schema"],
            name=row["name"],
            kind=row["kind"],
            typmod=-1 if is_array else typmod,
            extension=row["extension"],
            element=self.resolve(row["inner"], typmod if is_array else -1) if row["inner"] else None,
            delimiter=row["delimiter"],
            labels=tuple(row["labels"] or ()),
            fields=tuple(
                (name, self.resolve(kind, modifier)) for name, kind, modifier in row["fields"] or ()
            ),
        )
