"""The tables as they stand, read while no transaction is open. Values are PostgreSQL's text."""

from dataclasses import dataclass

_KEY = """(SELECT array_agg(attname ORDER BY attname) FROM pg_index JOIN pg_attribute ON attrelid = indrelid
           WHERE indrelid = {0}.oid AND attnum = ANY (indkey) AND indimmediate AND indisvalid
             AND CASE {0}.relreplident WHEN 'i' THEN indisreplident WHEN 'd' THEN indisprimary END)"""
# The trigger lends FULL for a while to a table that has lost its key, which makes it no fitter.
_IS_LENT = (
    "to_regproc(concat_ws('_', 'walbridge.lent', to_regnamespace('walbridge')::oid, leaf.oid)) IS NOT NULL"
)
_TABLES = f"""
    SELECT c.relname, c.relkind = 'p',
           (SELECT json_object_agg(attname, attnum ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
           (SELECT bool_and(leaf.relpersistence = 'p' AND coalesce(
                       {_KEY.format("leaf")} = {_KEY.format("c")}
                       OR (%s AND leaf.relreplident = 'f' AND NOT ({_IS_LENT})), false))
            FROM pg_class leaf
            WHERE leaf.relkind = 'r' AND leaf.oid IN (SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)))
    FROM pg_class c
    WHERE c.oid >= 16384 AND c.relnamespace = 'public'::regnamespace
      AND c.relkind IN ('r', 'p') AND NOT c.relispartition
    ORDER BY 1
"""


@dataclass
class Contents:
    # Each column's number, by name.
    columns: dict
    rows: list
    # Whether docs/reference/postgres.md promises to capture it.
    fit: bool


def read_tables(connection, *, takes_full_identity):
    tables = {}
    for name, partitioned, columns, fit in connection.execute(_TABLES, [takes_full_identity]).fetchall():
        result = connection.execute(
            f"TABLE {'' if partitioned else 'ONLY'} public.{name}", prepare=False
        ).pgresult
        cells = (
            [result.get_value(row, column) for column in range(result.nfields)]
            for row in range(result.ntuples)
        )
        rows = [tuple(cell if cell is None else cell.decode() for cell in row) for row in cells]
        tables[name] = Contents(columns or {}, sorted(rows, key=repr), bool(fit))
    return tables
