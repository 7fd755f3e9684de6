"""Checks of what the role may do with the selected tables."""

from collections.abc import Iterator, Sequence

from bridge.postgres import privileges, providers
from bridge.postgres.capture import Capture
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.installation import may_use_trigger
from bridge.runtime.doctor.findings import Finding
from bridge.tables.schema import TableSchema, quote


def examine(capture: Capture, schemas: Sequence[TableSchema]) -> Iterator[Finding]:
    yield from _reading(capture, schemas)
    if capture.catalog.plugin.uses_pg_publication and not capture.config.postgres.publication:
        unpublished = [schema for schema in schemas if capture.selection.refusal(schema)]
        yield from _publishing(capture.catalog.connection, unpublished)


def _reading(capture: Capture, schemas: Sequence[TableSchema]) -> Iterator[Finding]:
    connection, selection = capture.catalog.connection, capture.selection
    role, unreadable = connection.info.user, []
    query = """SELECT has_schema_privilege(relnamespace, 'USAGE')
                      AND true = ALL (SELECT has_column_privilege(oid, n, 'SELECT') FROM unnest(%s::int2[]) n),
                      row_security_active(oid)
               FROM pg_class WHERE oid = %s"""
    for schema in schemas:
        numbers = [column.number for column in selection.published_columns(schema)]
        for readable, filtered in connection.execute(query, [numbers, schema.id]).fetchall():
            if not readable:
                unreadable.append(schema.table)
            if filtered:
                remedy = f"Let snapshots see every row: ALTER ROLE {quote(role)} BYPASSRLS;"
                yield Finding("failed", "Row-level security hides rows of", remedy, (str(schema.table),))
    if unreadable:
        creators = [
            creator
            for creator in privileges.creators(connection, selection)
            if any(table.schema == creator.schema for table in unreadable)
        ]
        yield Finding(
            "failed",
            "Snapshots may not read",
            "Have their owner run this, which also covers later tables.",
            tuple(map(str, unreadable)),
            (
                *privileges.read_grants(role, unreadable),
                *privileges.default_grants(role, creators, selection),
            ),
        )


def _publishing(connection: Connection, schemas: Sequence[TableSchema]) -> Iterator[Finding]:
    """Only its owner may add a table to a publication. The trigger does so as the role that installed it."""
    publisher = connection.info.user
    if may_use_trigger(connection):
        publisher = one_value(
            connection, "SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = 'walbridge'"
        )
    query = """SELECT DISTINCT rolname, rolsuper FROM pg_class c JOIN pg_roles r ON r.oid = relowner
               WHERE c.oid = ANY (%s::oid[]) AND NOT pg_has_role(%s, relowner, 'USAGE') ORDER BY 1"""
    admin = providers.detect(connection).admin
    for schema in schemas:
        relations, table = [schema.id, *(part.id for part in schema.partitions)], (str(schema.table),)
        for owner, is_superuser in connection.execute(query, [relations, publisher]).fetchall():
            if is_superuser:
                # Joining that role would make a superuser of ours.
                yield Finding(
                    "failed",
                    f"The role {publisher} may not publish tables that a superuser owns",
                    "Have a superuser run what `walbridge init --print-sql` prints, or set postgres.publication.",
                    table,
                )
            else:
                yield Finding(
                    "failed",
                    f"The role {publisher} may not publish other roles' tables",
                    f"Have {admin} let it join their owner's role, or set postgres.publication.",
                    table,
                    tuple(privileges.membership_grants(connection, publisher, owner)),
                )
