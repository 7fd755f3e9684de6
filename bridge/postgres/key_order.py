"""Compares a table's key with a cursor, in the order that `ORDER BY` gives, whatever the key's types."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from psycopg import sql

from bridge.postgres.connection import Connection, one_value
from bridge.tables.schema import PgType, TableSchema, quote

Comparison: TypeAlias = Literal["<", "<=", "=", ">"]

# B-tree's strategy numbers.
_COMPARISONS: dict[int, Comparison] = {1: "<", 2: "<=", 3: "=", 5: ">"}


def key_order(connection: Connection, schema: TableSchema) -> str:
    """Differs once the same keys may sort differently. `ALTER ... COLLATE` does that, and rewrites nothing."""
    query = """SELECT string_agg(concat_ws('.', atttypid, attcollation, CASE WHEN attcollation <> 0
                                           THEN pg_collation_actual_version(attcollation) END), ' ' ORDER BY place)
               FROM unnest(%s::int2[]) WITH ORDINALITY key(attnum, place) JOIN pg_attribute USING (attnum)
               WHERE attrelid = %s"""
    numbers = [schema.column(name).number for name in schema.key]
    return one_value(connection, query, [numbers, schema.id]) or ""


def names_an_object(kind: PgType) -> bool:
    """`regclass` and its kin sort by oid, but print a name that may be ambiguous or out of reach."""
    return kind.schema == "pg_catalog" and kind.name.startswith("reg")


class KeyComparer:
    def __init__(self, connection: Connection, schema: TableSchema) -> None:
        self._connection = connection
        self._names = [quote(name) for name in schema.key]
        self._operators = [self._own_operators(schema.column(name).type) for name in schema.key]

    def condition(self, comparison: Comparison, key: Sequence[str]) -> str:
        # CASE gives the literal its column's type and strips the column's domains, with no type named. Otherwise a
        # composite's literal cannot be read, and a domain over an enum finds no operator. The planner folds it away.
        columns = [f"CASE WHEN true THEN {name} ELSE NULL END" for name in self._names]
        values = [
            f"CASE WHEN true THEN {sql.Literal(part).as_string(self._connection)} ELSE {name} END"
            for name, part in zip(self._names, key, strict=True)
        ]
        if not any(self._operators):
            return f"({', '.join(columns)}) {comparison} ({', '.join(values)})"
        # A key such as citext has operators of its own. Their schema stays off the search path, where others
        # could put functions, so the comparison of rows is spelt out.
        signs: tuple[Comparison, ...] = ("=", ">" if comparison == ">" else "<", comparison)
        condition = ""
        for column, own, value in reversed(list(zip(columns, self._operators, values, strict=True))):
            same, beyond, last = (f"{column} {own.get(sign, sign)} {value}" for sign in signs)
            tie = f"{same} AND {condition}"
            condition = f"({last if not condition else tie if comparison == '=' else f'{beyond} OR {tie}'})"
        return condition

    def _own_operators(self, kind: PgType) -> dict[Comparison, str]:
        if kind.schema == "pg_catalog":
            return {}
        rows = self._connection.execute(
            """SELECT amopstrategy, nspname, oprname FROM pg_opclass
               JOIN pg_am ON pg_am.oid = opcmethod
               JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype) = (opcfamily, opcintype, opcintype)
               JOIN pg_operator ON pg_operator.oid = amopopr
               JOIN pg_namespace ON pg_namespace.oid = oprnamespace
               WHERE opcintype = %s AND opcdefault AND amname = 'btree' AND amopstrategy = ANY (%s)""",
            [kind.oid, list(_COMPARISONS)],
        )
        return {_COMPARISONS[number]: f"OPERATOR({quote(home)}.{name})" for number, home, name in rows}
