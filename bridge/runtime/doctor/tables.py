"""Checks of the selected tables: keys, identities, columns and privileges."""

from collections.abc import Iterator

from bridge.postgres.capture import Capture
from bridge.postgres.installation import is_superuser, may_use_trigger
from bridge.runtime.doctor.findings import Finding, guarded
from bridge.runtime.preview import Preview
from bridge.tables.schema import TableSchema, quote


def examine(capture: Capture) -> Iterator[Finding]:
    preview = Preview(capture)
    for key, pattern in preview.unmatched():
        yield Finding("warning", f"The pattern {pattern} in {key} matches nothing.", "Correct or remove it.")
    connection = capture.catalog.connection
    must_own = not (
        capture.config.postgres.publication or may_use_trigger(connection) or is_superuser(connection)
    )
    fit = 0
    for schema in preview.schemas:
        findings = list(guarded(_table(preview, capture, schema, must_own)))
        fit += not findings
        yield from findings
    yield Finding("ok", f"{fit} of {len(preview.schemas)} selected tables can be captured.")


def _table(preview: Preview, capture: Capture, schema: TableSchema, must_own: bool) -> Iterator[Finding]:
    connection, table = capture.catalog.connection, schema.table
    role = quote(connection.info.user)
    if refusal := preview.refusal(schema):
        yield Finding(
            "failed", refusal, "Run that SQL, or list it in postgres.exclude_tables or postgres.insert_only."
        )
    numbers = [column.number for column in preview.layout(schema).columns]
    usable, readable, filtered, owned = connection.execute(
        """SELECT has_schema_privilege(relnamespace, 'USAGE'),
                  true = ALL (SELECT has_column_privilege(oid, number, 'SELECT') FROM unnest(%s::int2[]) number),
                  row_security_active(oid), pg_has_role(relowner, 'USAGE')
           FROM pg_class WHERE oid = %s""",
        [numbers, schema.id],
    ).fetchall()[0]
    if not (usable and readable):
        grants = (
            f"GRANT USAGE ON SCHEMA {quote(table.schema)} TO {role}; GRANT SELECT ON {table.sql} TO {role};"
        )
        yield Finding("failed", f"Snapshots may not read {table}.", f"Run {grants}")
    if filtered:
        yield Finding(
            "failed", f"Row-level security hides rows of {table}.", f"Run ALTER ROLE {role} BYPASSRLS;"
        )
    if must_own and not owned:
        yield Finding(
            "failed",
            f"Only its owner may add {table} to a publication.",
            f"Run ALTER TABLE {table.sql} OWNER TO {role}; or set postgres.publication.",
        )
