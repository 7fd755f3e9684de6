"""Finds edits to the bridge's own publications or sets that hold changes back and that no report shows."""

from bridge.errors import SetupError
from bridge.pipeline.recovery import gap
from bridge.postgres.errors import explained
from bridge.postgres.protocol.control_messages import NOTES_TABLE
from bridge.postgres.system_catalog import SystemCatalog


def check_not_narrowed(catalog: SystemCatalog) -> None:
    """Once the remedy is applied, the audit sees that a membership changed, and its table is read again."""
    with explained("reading the publications"):
        if not catalog.plugin.uses_pg_publication:
            _check_sets(catalog)
            _check_members(catalog)
        elif catalog.connection.config.postgres.publication is None:
            _check_inserts_publication(catalog)


def _check_inserts_publication(catalog: SystemCatalog) -> None:
    query = """SELECT quote_ident(pubname) FROM pg_publication
               WHERE pubname = %s AND NOT (pubinsert AND pubtruncate)"""
    for (name,) in catalog.connection.execute(query, [catalog.publications[1]]):
        raise SetupError(
            f"The publication {name} was altered to leave out inserts or truncates.",
            f"Run ALTER PUBLICATION {name} SET (publish = 'insert, truncate');",
        )


def _check_sets(catalog: SystemCatalog) -> None:
    rows = catalog.connection.execute(
        """SELECT wanted.name, set_id IS NULL, replicate_insert AND replicate_truncate,
                  replicate_update AND replicate_delete
           FROM unnest(%s::name[]) WITH ORDINALITY wanted(name, place)
           LEFT JOIN pglogical.replication_set ON set_name = wanted.name ORDER BY place""",
        [catalog.publications],
    ).fetchall()
    for place, (name, is_gone, sends_inserts, sends_updates) in enumerate(rows):
        if is_gone:
            raise gap(f"The replication set {name} is gone")
        inserts_only = place == 1
        if not sends_inserts or not (sends_updates or inserts_only):
            updates = str(not inserts_only).lower()
            raise SetupError(
                f"The replication set {name} was altered to leave out some kinds of change.",
                f"Run SELECT pglogical.alter_replication_set('{name}', true, {updates}, {updates}, true);",
            )


def _check_members(catalog: SystemCatalog) -> None:
    connection = catalog.connection
    members = """FROM pglogical.replication_set JOIN pglogical.replication_set_table USING (set_id)
                 WHERE set_name = ANY (%s::name[])"""
    filtered = connection.execute(
        f"""SELECT set_name, set_reloid::text, quote_literal(set_reloid::text) {members}
            AND num_nonnulls(set_att_list, set_row_filter) > 0""",
        [catalog.publications],
    )
    for name, table, literal in filtered:
        raise SetupError(
            f"{table} has a row filter or a column list in the replication set {name}.",
            f"Run SELECT pglogical.replication_set_remove_table('{name}', {literal}); "
            "The bridge then adds the whole table.",
        )
    query = f"SELECT {members} AND set_reloid = to_regclass(%s)"
    if connection.execute(query, [catalog.publications, NOTES_TABLE.sql]).fetchone() is None:
        raise SetupError(
            f"{NOTES_TABLE}, which carries the bridge's control messages, is in none of its replication sets.",
            f"Run SELECT pglogical.replication_set_add_table('{catalog.publications[1]}', '{NOTES_TABLE}');",
        )
