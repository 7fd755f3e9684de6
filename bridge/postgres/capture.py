"""What makes the database feed the slot: the event trigger where the role may have one, and the publications."""

from contextlib import suppress

import psycopg
from psycopg import sql

from bridge.config import Config
from bridge.errors import ConfigError, GapError, SetupError
from bridge.postgres import providers, queries
from bridge.postgres.connection import one_value
from bridge.postgres.control import send_control_message
from bridge.postgres.errors import Locked, explained
from bridge.postgres.installation import (
    check_format,
    check_subscribers,
    install,
    is_superuser,
    may_use_trigger,
    triggers_enabled,
)
from bridge.postgres.protocol import control_messages
from bridge.postgres.system_catalog import SystemCatalog
from bridge.tables.describe import schema_from
from bridge.tables.partitions import has_children
from bridge.tables.schema import TableName, TableSchema, quote
from bridge.tables.selection import Selection

# Writers queue behind a lock that we wait for, so we never wait long; nor keep one if we freeze or are cut off.
_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '200ms'; SET LOCAL idle_in_transaction_session_timeout = '10s'"
# One round trip, which also keeps the locks short. Each query asks what `Capture._is_named` does.
_ANNOUNCE = f"""{_LOCK_TIMEOUT}; SET LOCAL walbridge.before_slot = {{before_slot}};
    SELECT walbridge.announce({{bridge}}, {{id}}::oid) WHERE to_regclass({{table}})::oid = {{id}}::oid;
    SELECT WHERE to_regclass({{table}})::oid = {{id}}::oid"""
_TRIGGERS = "walbridge_ddl, walbridge_drop, walbridge_rewrite, walbridge_restore"
# What comes of another session's DDL on the table, its schema or its publication. The next look tries again.
_OVERTAKEN = (
    psycopg.errors.DeadlockDetected,
    psycopg.errors.UndefinedTable,
    psycopg.errors.InvalidSchemaName,
    psycopg.errors.DuplicateObject,
)


class Capture:
    def __init__(self, catalog: SystemCatalog, config: Config, bridge_id: str) -> None:
        self.catalog = catalog
        self.selection = Selection(config, catalog.plugin)
        # Whether the event trigger serves this bridge. Without it, changes are found by looking.
        self.by_trigger = False
        self._connection = catalog.connection
        self.config = config
        self._bridge_id = bridge_id
        patterns = (self.selection.tables, self.selection.excluded_tables, self.selection.insert_only_tables)
        self._patterns = [group.as_json() for group in patterns]
        if config.postgres.include_children:
            self._patterns.append(self.selection.parents.as_json())

    @property
    def sends_generated_columns(self) -> bool:
        return self.catalog.plugin.sends_generated_columns(self._connection.info.server_version)

    def on(self, catalog: SystemCatalog) -> "Capture":
        """The same capture through another connection, for another thread."""
        twin = Capture(catalog, self.config, self._bridge_id)
        twin.by_trigger = self.by_trigger
        return twin

    def check_plugin(self) -> None:
        if self.catalog.plugin.sends_types:
            return
        check_subscribers(self._connection, self.catalog.plugin)
        if is_superuser(self._connection):
            self.catalog.plugin.check_server(self._setting)
        elif not (may_use_trigger(self._connection) or providers.may_create_event_triggers(self._connection)):
            raise SetupError(
                f"pglogical needs an event trigger, which the role {self._connection.info.user} may not create.",
                f"Run `walbridge init --print-sql`, and have {providers.detect(self._connection).admin} run what it "
                'prints. Or set postgres.plugin = "pgoutput".',
            )

    def install(self) -> None:
        """Installs the schema, or brings it up to date, if the role may."""
        self.check_plugin()
        install(self._connection, self.catalog.plugin)

    def register(self) -> None:
        """Makes the publications or replication sets, empty. They must be older than the slot."""
        connection, own = self._connection, self.config.postgres.publication is None
        if own and (taken := self._publications_of_others()):
            raise ConfigError(
                f"The publication {quote(taken[0])} belongs to another bridge, whose name is much like this one's.",
                "Set postgres.slot to another name.",
            )
        self.by_trigger = may_use_trigger(connection)
        with explained("making the publication"), connection.transaction():
            if self.by_trigger:
                connection.execute(
                    "SELECT walbridge.register(%s, %s, %s, %s::name[], %s, %s::text[]::jsonb[])",
                    [
                        self.config.name,
                        self._bridge_id,
                        self.catalog.plugin.name,
                        self.catalog.publications,
                        own,
                        self._patterns,
                    ],
                )
            elif own:
                for publication, inserts_only in zip(self.catalog.publications, (False, True), strict=True):
                    version = connection.info.server_version
                    options = queries.publication_options(version, inserts_only=inserts_only, via_root=True)
                    connection.execute(f"DROP PUBLICATION IF EXISTS {quote(publication)}")
                    connection.execute(f"CREATE PUBLICATION {quote(publication)} {options}")

    def resume(self) -> None:
        connection = self._connection
        if may_use_trigger(connection):
            check_format(connection)
            with explained():
                query = "SELECT walbridge.configure(%s, %s, %s::text[]::jsonb[])"
                self.by_trigger = one_value(
                    connection, query, [self.config.name, self._bridge_id, self._patterns]
                )
        if not self.catalog.plugin.sends_types and not self.by_trigger:
            raise GapError(
                "The schema walbridge is gone or no longer lists this bridge, so changes may be missing.",
                "Run `walbridge rebuild`.",
            )
        if self.config.postgres.include_children and not self.reports_bounds():
            raise SetupError(
                "postgres.include_children needs format 2 of the schema walbridge.",
                "Run `walbridge init` as a role that may create event triggers.",
            )
        self.check_installation()

    def reports_bounds(self) -> bool:
        """The trigger of format 1 does not. A migration may replace it at any time."""
        return not self.by_trigger or (
            may_use_trigger(self._connection) and check_format(self._connection) > 1
        )

    def check_installation(self) -> None:
        if not self.catalog.plugin.sends_types and not triggers_enabled(self._connection):
            raise SetupError(
                "The walbridge event triggers are dropped or disabled, so the types of rows are unknown.",
                f"Run `walbridge init` as {providers.detect(self._connection).admin}; "
                "then `walbridge rebuild` if a table was altered meanwhile.",
            )
        self.check_publications()

    def check_publications(self) -> None:
        for publication in self.catalog.publications if self.catalog.plugin.uses_pg_publication else ():
            with explained():
                exists = one_value(
                    self._connection, "SELECT true FROM pg_publication WHERE pubname = %s", [publication]
                )
            if not exists:
                raise SetupError(
                    f"The publication {quote(publication)} does not exist.",
                    "Check postgres.publication. If it was dropped, changes are missing: run `walbridge rebuild`.",
                )

    def remove(self) -> None:
        connection = self._connection
        with explained("removing what init installed"), connection.transaction():
            if may_use_trigger(connection):
                left = one_value(connection, "SELECT walbridge.unregister(%s)", [self.config.name])
                owns = "SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = 'walbridge'"
                if not left and one_value(connection, owns):
                    connection.execute(f"DROP EVENT TRIGGER IF EXISTS {_TRIGGERS}")
                    connection.execute("DROP SCHEMA walbridge CASCADE")
            others = self._publications_of_others()
            for publication in () if self.config.postgres.publication else self.catalog.publications:
                if publication not in others:
                    connection.execute(f"DROP PUBLICATION IF EXISTS {quote(publication)}")

    def _publications_of_others(self) -> list[str]:
        """The bridges x and x-inserts both want the name walbridge_x_inserts. Its owner has its pair."""
        if self.config.postgres.publication or not self.catalog.plugin.uses_pg_publication:
            return []
        first, second = self.catalog.publications
        pairs = {first.removesuffix("_inserts"): first, f"{second}_inserts": second}
        with explained():
            rows = self._connection.execute("SELECT pubname::text FROM pg_publication")
            return [pairs[name] for (name,) in rows if name in pairs and name != first]

    def send(self, message: control_messages.Outgoing) -> None:
        send_control_message(
            self._connection,
            self.catalog.plugin,
            control_messages.encode_control_message(self._bridge_id, message),
        )

    def enrolled_tables(self) -> set[int]:
        """The ids of the tables that have a relation in the publications which the trigger maintains."""
        if not self.by_trigger or self.config.postgres.publication:
            return set()
        query = f"""SELECT DISTINCT coalesce(pg_partition_root(id)::oid, id)::int8
                    FROM ({self.catalog.plugin.members_sql}) members(id)"""
        with explained("reading the publications"):
            return {root for (root,) in self._connection.execute(query, [self.catalog.publications])}

    def announce(self, table_id: int, table: TableName, *, before_slot: bool = False) -> bool:
        """Enrols a table as its schema allows, and sends that schema unless there is no slot yet to read it.

        False if the table is busy or gone.
        """
        announce = self._announce_by_trigger if self.by_trigger else self._announce_ourselves
        with suppress(Locked), explained(f"enrolling {table}"):
            try:
                with self._connection.transaction():
                    if not announce(table_id, table, before_slot):
                        raise psycopg.Rollback
                    return True
            except _OVERTAKEN:
                pass
            except psycopg.ProgrammingError:
                if self._is_named(table_id, table):
                    raise
        return False

    def _is_named(self, table_id: int, table: TableName) -> bool:
        """Locks are taken by name, so this is asked before they are, and again once they are held."""
        return bool(one_value(self._connection, "SELECT to_regclass(%s)::oid", [table.sql]) == table_id)

    def _announce_by_trigger(self, table_id: int, table: TableName, before_slot: bool) -> bool:
        statements = sql.SQL(_ANNOUNCE).format(
            bridge=self.config.name, id=table_id, table=table.sql, before_slot="on" if before_slot else "off"
        )
        *_, before, after = (result.rowcount for result in self._connection.execute(statements).results())
        return before == after == 1

    def _announce_ourselves(self, table_id: int, table: TableName, before_slot: bool) -> bool:
        connection = self._connection
        connection.execute(_LOCK_TIMEOUT)
        if not self._is_named(table_id, table):
            return False
        if one_value(connection, "SELECT has_table_privilege(%s::oid, 'SELECT')", [table_id]):
            # Keeps DDL out until the message is in the WAL, so that no newer schema can come before it.
            connection.execute(sql.SQL("LOCK TABLE {} IN ACCESS SHARE MODE").format(sql.Identifier(*table)))
        described = next(self.catalog.describe([table_id], measure=not before_slot), None)
        if described and self.config.postgres.publication is None:
            schema = schema_from(described)
            if self._enrol(schema) and not before_slot:
                # A child that is empty now may be written before its enrolment commits.
                described = next(self.catalog.describe([table_id], measure=not has_children(schema)), None)
        if described and not before_slot:
            send_control_message(
                connection,
                self.catalog.plugin,
                control_messages.encode_schema_report(self._bridge_id, described),
            )
        return described is not None and self._is_named(table_id, table)

    def _enrol(self, schema: TableSchema) -> bool:
        connection = self._connection
        target = None
        if self.selection.wants(schema.table) and not self.selection.obstacle(schema):
            target = self.catalog.publications[self.selection.is_insert_only(schema.table)]
        # A partitioned table's membership covers its partitions. A parent's does not cover its children.
        names = {one.id: (one.schema, one.name) for one in schema.partitions if has_children(schema)}
        names[schema.id] = schema.table
        query = """SELECT pubname, prrelid FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
                   WHERE prrelid = ANY (%s::oid[])"""
        members = set(connection.execute(query, [list(names)]))
        wrong = [
            (publication, name)
            for publication in self.catalog.publications
            for relation_id, name in names.items()
            if ((publication, relation_id) in members) != (publication == target)
        ]
        try:
            with connection.transaction():
                for publication, name in wrong:
                    self._lock_without_waiting(sql.Identifier(*name))
                    connection.execute(
                        sql.SQL("ALTER PUBLICATION {} {} TABLE ONLY {}").format(
                            sql.Identifier(publication),
                            sql.SQL("ADD" if publication == target else "DROP"),
                            sql.Identifier(*name),
                        )
                    )
        except psycopg.errors.InsufficientPrivilege:
            # Someone else's table. Its schema says that it is not published, and the refusal has the SQL.
            return False
        return bool(wrong)

    def _lock_without_waiting(self, table: sql.Identifier) -> None:
        """To wait here, holding a reader's lock, would make PostgreSQL fail the application's DDL as deadlocked."""
        statement = sql.SQL("LOCK TABLE ONLY {} IN SHARE UPDATE EXCLUSIVE MODE NOWAIT").format(table)
        # An owner may have revoked its own right to write, and can still publish the table.
        with suppress(psycopg.errors.InsufficientPrivilege), self._connection.transaction():
            self._connection.execute(statement)

    def _setting(self, name: str) -> str | None:
        with explained():
            value: str | None = one_value(self._connection, "SELECT current_setting(%s, true)", [name])
        return value
