"""Checks that another tool's publication gives the bridge the same topics as it gave that tool."""

from bridge.errors import SetupError
from bridge.postgres.connection import Connection
from bridge.postgres.errors import explained
from bridge.tables.schema import TableName, quote
from bridge.tables.selection import Selection

# The view lists each relation under whose name changes are sent.
_PUBLISHED_PARTITIONS = """
    SELECT rn.nspname, root.relname, t.schemaname, t.tablename, p.pubviaroot
    FROM pg_publication p
    JOIN pg_publication_tables t USING (pubname)
    JOIN pg_namespace n ON n.nspname = t.schemaname
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename AND c.relispartition
    JOIN pg_class root ON root.oid = pg_partition_root(c.oid)
    JOIN pg_namespace rn ON rn.oid = root.relnamespace
    WHERE p.pubname = %s ORDER BY 1, 2, 3, 4
"""


def check_partitions_keep_topics(connection: Connection, publication: str, selection: Selection) -> None:
    """A connector names a topic after the relation that a change is sent as. The bridge names it after the root."""
    with explained("reading the publication"):
        rows = connection.execute(_PUBLISHED_PARTITIONS, [publication]).fetchall()
    for root_schema, root_name, schema, name, via_root in rows:
        root = TableName(root_schema, root_name)
        if selection.wants(root):
            change = f"ADD TABLE {root.sql}" if via_root else "SET (publish_via_partition_root = true)"
            raise SetupError(
                f"The publication {quote(publication)} sends the partition {TableName(schema, name)} under its own "
                f"name, so its changes would move from their present topic to that of {root}.",
                f"Move the connector and its consumers there first, with ALTER PUBLICATION {quote(publication)} "
                f"{change}; or list {root} in postgres.exclude_tables.",
            )
