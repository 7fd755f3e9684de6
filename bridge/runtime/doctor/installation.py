"""Checks of what `init` has installed in the database."""

from collections.abc import Iterator

from bridge.postgres import providers
from bridge.postgres.capture import Capture
from bridge.postgres.installation import publications_of_all_tables, update_due
from bridge.runtime.doctor.findings import Finding
from bridge.tables.schema import quote

# An extension's functions, and a managed service's own, name their schemas.
_TRIGGERS_ON_THE_SESSIONS_PATH = """
    SELECT DISTINCT p.oid::regprocedure::text
    FROM pg_event_trigger JOIN pg_proc p ON p.oid = evtfoid JOIN pg_language l ON l.oid = prolang
    WHERE evtenabled IN ('O', 'A') AND evtevent IN ('ddl_command_start', 'ddl_command_end', 'sql_drop') AND lanispl
      AND coalesce(evttags && '{ALTER PUBLICATION,CREATE PUBLICATION,ALTER TABLE,CREATE FUNCTION}', true)
      AND NOT EXISTS (SELECT FROM unnest(proconfig) setting WHERE starts_with(setting, 'search_path='))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
      AND NOT (%s AND (SELECT rolsuper FROM pg_roles WHERE oid = proowner))
    ORDER BY 1"""


def examine(capture: Capture) -> Iterator[Finding]:
    connection, plugin = capture.catalog.connection, capture.catalog.plugin
    if why := update_due(connection):
        admin = providers.detect(connection).admin
        yield Finding(
            "warning",
            why,
            f"Once every bridge of this database runs this release, `walbridge init` as {admin} brings it up to date, "
            "with no snapshot. So does the SQL that `walbridge init --print-sql` prints.",
        )
    if plugin.extension and (found := publications_of_all_tables(connection)):
        yield Finding(
            "warning",
            f"Subscribers stop at the rows of {plugin.name}'s tables, which a publication of all tables carries",
            'Have it name its tables instead, or use postgres.plugin = "pgoutput".',
            subjects=tuple(map(quote, found)),
        )
    rows = connection.execute(_TRIGGERS_ON_THE_SESSIONS_PATH, [providers.detect(connection).managed])
    if functions := [name for (name,) in rows]:
        yield Finding(
            "warning",
            "The bridge's own DDL runs with no schema on the search_path, and fails if an event trigger needs one",
            "Unless the function names the schema of all that it uses, have its owner give it a path.",
            subjects=tuple(functions),
            steps=tuple(f"ALTER FUNCTION {name} SET search_path = <schemas>;" for name in functions),
        )
