"""The plugin and the schema walbridge: what a database has, and the SQL that installs the rest."""

import hashlib
from collections.abc import Sequence

import psycopg

from bridge.config import Config
from bridge.errors import ConfigError, SetupError
from bridge.postgres import providers, queries
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import explained
from bridge.postgres.plugins import PGLOGICAL, PGOUTPUT, PLUGINS, Plugin
from bridge.tables.schema import quote

FORMAT_VERSION = 2
_GRANTED_FUNCTIONS = ("format_version", "send", "announce", "configure", "register", "unregister")


def choose_plugin(connection: Connection, config: Config) -> Plugin:
    if config.postgres.plugin == "pglogical" and config.postgres.publication:
        raise ConfigError("postgres.publication is for pgoutput.", 'Remove it, or set plugin = "pgoutput".')
    if config.postgres.plugin != "auto":
        return PLUGINS[config.postgres.plugin]
    with explained():
        installed = one_value(connection, "SELECT true FROM pg_extension WHERE extname = 'pglogical'")
    if not installed or config.postgres.publication:
        return PGOUTPUT
    return PGOUTPUT if publications_of_all_tables(connection) and not _has_notes(connection) else PGLOGICAL


def settle_publication(connection: Connection, config: Config) -> Config:
    """Leaves an optional publication out of the configuration if the bridge has its own, or is about to."""
    postgres = config.postgres
    if not (postgres.publication and postgres.publication_optional):
        return config
    exists = "EXISTS (SELECT FROM pg_publication WHERE pubname = %s)"
    # Once there is a slot the choice stands, so that a dropped publication is an error and no silent switch.
    query = (
        f"SELECT {exists} OR NOT ({exists} OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = %s))"
    )
    with explained():
        has_own = one_value(connection, query, [f"{config.slot}_inserts", postgres.publication, config.slot])
    if has_own:
        own = postgres.model_copy(update={"publication": None})
        connection.config = config = config.model_copy(update={"postgres": own})
    return config


def publications_of_all_tables(connection: Connection) -> list[str]:
    with explained():
        rows = connection.execute("SELECT pubname FROM pg_publication WHERE puballtables ORDER BY 1")
        return [name for (name,) in rows]


def check_subscribers(connection: Connection, plugin: Plugin) -> None:
    """Before the plugin's tables are made. Their rows would stop each subscriber that has no such table."""
    if plugin.extension and not _has_notes(connection) and (found := publications_of_all_tables(connection)):
        raise SetupError(
            f"The publication {quote(found[0])} is FOR ALL TABLES, so it would carry the rows that "
            f"{plugin.name} needs, and its subscribers would stop.",
            'Set postgres.plugin = "pgoutput", which needs no table.',
        )


def check_publication_is_ours(connection: Connection, names: Sequence[str]) -> None:
    """Setting up drops the publications of these names. Ours come as a pair, so one alone is someone else's."""
    query = "SELECT pubname::text FROM pg_publication WHERE pubname = ANY (%s::name[])"
    with explained():
        found = connection.execute(query, [list(names)]).fetchall()
    if len(found) == 1:
        raise ConfigError(
            f"The bridge names its publications after postgres.slot, and {quote(found[0][0])} exists already.",
            "Set postgres.slot to another name. To stream from that publication, name it in postgres.publication.",
        )


def is_superuser(connection: Connection) -> bool:
    return connection.info.parameter_status("is_superuser") == "on"


def may_use_trigger(connection: Connection) -> bool:
    """Whether the schema is installed, and open to this role."""
    query = """SELECT has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')
               FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
               WHERE n.nspname = 'walbridge' AND p.proname = 'configure'"""
    with explained():
        return bool(one_value(connection, query))


def triggers_enabled(connection: Connection) -> bool:
    query = """SELECT count(*) = 3 FROM pg_event_trigger
               WHERE evtname IN ('walbridge_ddl', 'walbridge_drop', 'walbridge_rewrite') AND evtenabled <> 'D'"""
    with explained():
        return bool(one_value(connection, query))


def installation_sql(connection: Connection, plugin: Plugin, role: str | None) -> str:
    """All that takes a superuser. `role` is granted what it needs to do the rest."""
    check_subscribers(connection, plugin)
    parts = [f"CREATE EXTENSION IF NOT EXISTS {plugin.extension};"] if plugin.extension else []
    version = connection.info.server_version
    parts.append(queries.install(version, for_pglogical=plugin.extension is not None))
    parts.append(f"COMMENT ON SCHEMA walbridge IS '{_edition(version)}';")
    if role:
        functions = ", ".join(f"walbridge.{name}" for name in _GRANTED_FUNCTIONS)
        parts.append(f"GRANT USAGE ON SCHEMA walbridge TO {quote(role)};")
        parts.append(f"GRANT EXECUTE ON FUNCTION {functions} TO {quote(role)};")
        parts += plugin.grants_sql(role)
    return "\n\n".join(parts)


def install(connection: Connection, plugin: Plugin) -> None:
    """Installs, migrates or refreshes the schema, as far as that is due and the role may."""
    if not providers.may_create_event_triggers(connection):
        return
    usable = may_use_trigger(connection)
    if usable:
        check_format(connection)
    with explained("installing the schema walbridge"):
        complete = (
            usable and triggers_enabled(connection) and (not plugin.extension or _has_notes(connection))
        )
        try:
            if not complete or update_due(connection) or _lacks_secret_or_extension(connection, plugin):
                with connection.transaction():
                    connection.execute("SELECT pg_advisory_xact_lock(hashtext('walbridge'), 0)")
                    connection.execute(installation_sql(connection, plugin, None).encode())
                connection.execute(queries.tidy().encode())
        except psycopg.errors.InsufficientPrivilege:
            # The service has not given its admin that right after all. pgoutput can do without the trigger.
            if is_superuser(connection) or not (plugin.sends_types or usable):
                raise


def update_due(connection: Connection) -> str | None:
    """Why `init` has work to do on an installed schema, if it has. Any role may ask."""
    query = """SELECT obj_description(n.oid, 'pg_namespace'),
                      EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'bridges')
               FROM pg_namespace n JOIN pg_proc p ON p.pronamespace = n.oid
               WHERE nspname = 'walbridge' AND proname = 'format_version'"""
    with explained():
        found = connection.execute(query).fetchone()
    if found is None:
        return None
    installed, has_old_table = found
    version = connection.info.server_version
    if installed is None and has_old_table:
        return (
            "The schema walbridge has format 1, whose trigger can hold up the application and breaks pg_dump."
        )
    if has_old_table:
        return "The schema walbridge still has a table of format 1, because an open transaction was using it."
    if f"PostgreSQL {version // 10000}," not in (installed or ""):
        return f"The schema walbridge was not made for PostgreSQL {version // 10000}."
    return "The schema walbridge was made by another release." if installed != _edition(version) else None


def _edition(version: int) -> str:
    digest = hashlib.sha256(queries.install(version, for_pglogical=True).encode()).hexdigest()[:12]
    return f"Installed by walbridge for PostgreSQL {version // 10000}, edition {digest}."


def _has_notes(connection: Connection) -> bool:
    query = """SELECT true FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
               WHERE nspname = 'walbridge' AND relname = 'notes'"""
    with explained():
        return bool(one_value(connection, query))


def _lacks_secret_or_extension(connection: Connection, plugin: Plugin) -> bool:
    """As after a restore."""
    query = """SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass('walbridge.vault') AND relispopulated)
                      OR to_regnamespace(coalesce(%s, 'walbridge')) IS NULL"""
    return bool(one_value(connection, query, [plugin.extension]))


def check_format(connection: Connection) -> int:
    with explained():
        version: int = one_value(connection, "SELECT walbridge.format_version()")
    if version > FORMAT_VERSION:
        raise SetupError(
            f"The schema walbridge has format {version}, which a later release installed.",
            "Upgrade walbridge.",
        )
    return version
