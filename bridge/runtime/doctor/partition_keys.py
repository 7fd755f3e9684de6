"""Finds partitioned tables whose key PostgreSQL keeps unique only within each partition."""

from collections.abc import Iterator

from bridge.postgres.capture import Capture
from bridge.runtime.doctor.findings import Finding
from bridge.runtime.preview import Preview


def examine(capture: Capture, preview: Preview) -> Iterator[Finding]:
    keyed = {schema.id: schema for schema in preview.schemas if schema.partitioned and schema.key}
    query = """SELECT id::int8 FROM unnest(%s::oid[]) id
               WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = id AND (indisprimary OR indisreplident))"""
    for (table_id,) in capture.catalog.connection.execute(query, [list(keyed)]):
        yield Finding(
            "warning",
            "Only the partitions have the key, so two of them could hold rows with the same one",
            "Consumers would take such rows for one. Make sure that the application never repeats a key.",
            (str(keyed[table_id].table),),
        )
