"""One table of the source as a DataFrame, with the slots and types of its mirror."""

import re

from pyspark.sql import DataFrame, SparkSession

from bridge.errors import BridgeError
from bridge.snapshots.consistent import SnapshotTable
from bridge.spark.source.checks import OutOfStep
from bridge.spark.source.jdbc import Jdbc
from bridge.spark.source.values import HASHED, TextTransfer, text_transfer
from bridge.spark.versions import SchemaVersion
from bridge.tables.schema import Layout, quote

_FETCH_BYTES = 16 << 20
_MOST_ROWS_A_FETCH = 10_000
# A quoted name or string, or else a question mark.
_QUOTED_OR_MARK = re.compile(r"""("[^"]*"|'[^']*')|\?""")


def read_source(spark: SparkSession, jdbc: Jdbc, table: SnapshotTable, version: SchemaVersion) -> DataFrame:
    """`c<number>` for each column, and `_overflow`. Each of the table's ranges is a partition."""
    transfers = _transfers(table.layout, version)
    rows_a_fetch = min(max(_FETCH_BYTES // max(table.row_bytes, 1), 1), _MOST_ROWS_A_FETCH)
    # With a fetch size, Spark reads inside a transaction, which the preamble ties to the snapshot.
    options = {
        **jdbc.options,
        **(jdbc.hashing if table.layout.hashed else {}),
        "fetchsize": str(rows_a_fetch),
    }
    parts = [f"part = {number}" for number in range(len(table.ranges))]
    sent = spark.read.jdbc(jdbc.url, _query(table, transfers), predicates=parts, properties=options)
    texts = [f"{n}, {text}" for n, way in transfers.items() if (text := way.overflow(f"c{n}"))]
    overflow = f"map_filter(CAST(map({', '.join(texts)}) AS map<int, string>), (_, t) -> t IS NOT NULL)"
    values = [f"{way.value(f'c{number}')} AS c{number}" for number, way in transfers.items()]
    rows = sent.selectExpr(*values, f"{overflow} AS _texts")
    return rows.selectExpr("*", "IF(size(_texts) > 0, _texts, NULL) AS _overflow").drop("_texts")


def _transfers(layout: Layout, version: SchemaVersion) -> dict[int, TextTransfer]:
    """By column number. Raises unless `version` describes the very table and columns of `layout`."""
    schema = layout.schema
    here = {(column.number, column.name, column.type_name) for column in layout.columns}
    there = {(field.number, field.name, field.declared) for field in version.fields}
    remedy = "Let the bridge catch up, and give this command the bridge's own [columns] settings."
    if version.table_id != schema.id or {field.name for field in version.key} != set(schema.key):
        raise OutOfStep(f"The bridge has not yet seen that {schema.table} or its key was replaced.", remedy)
    if odd := sorted({quote(name) for _, name, _ in here ^ there}):
        raise OutOfStep(f"The source and the bridge disagree on the columns {', '.join(odd)}.", remedy)
    types = {field.number: field.type for field in version.fields}
    transfers = {}
    for column in layout.columns:
        way = HASHED if column.name in layout.hashed else text_transfer(column.type, types[column.number])
        if way is None:
            raise BridgeError(
                f"Spark cannot read the column {quote(column.name)} ({column.type_name}) "
                f"as the mirror's {types[column.number].simpleString()}.",
                "Give this command the bridge's own [columns] settings.",
            )
        transfers[column.number] = way
    return transfers


def _query(table: SnapshotTable, transfers: dict[int, TextTransfer]) -> str:
    """Spark adds `WHERE part = n`, and PostgreSQL then plans only that branch of the union."""
    columns = "".join(f", {quote(column.name)} AS c{column.number}" for column in table.layout.columns)
    branches = (
        f"SELECT {number} AS part{columns} FROM {table.relation} WHERE {condition}"
        for number, condition in enumerate(table.ranges)
    )
    texts = "".join(f", {way.sent(f'c{number}')} AS c{number}" for number, way in transfers.items())
    query = f"(SELECT part{texts} FROM ({' UNION ALL '.join(branches)}) parts) source"
    # To JDBC, the operator `?` in a row filter would be a parameter.
    return _QUOTED_OR_MARK.sub(lambda found: found[1] or "??", query)
