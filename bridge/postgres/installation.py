"""The plugin and the schema walbridge: what a database has, and the SQL that installs the rest."""

from bridge.config import Config
from bridge.errors import ConfigError, SetupError
from bridge.postgres import queries
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import explained
from bridge.postgres.plugins import PGLOGICAL, PGOUTPUT, PLUGINS, Plugin
from bridge.tables.schema import quote

_FORMAT_VERSION = 1
_GRANTED_FUNCTIONS = ("format_version", "send", "announce", "configure", "register", "unregister")


def choose_plugin(connection: Connection, config: Config) -> Plugin:
    if config.postgres.plugin == "pglogical" and config.postgres.publication:
        raise ConfigError("postgres.publication is for pgoutput.", 'Remove it, or set plugin = "pgoutput".')
    if config.postgres.plugin != "auto":
        return PLUGINS[config.postgres.plugin]
    with explained():
        installed = one_value(connection, "SELECT true FROM pg_extension WHERE extname = 'pglogical'")
    return PGLOGICAL if installed and not config.postgres.publication else PGOUTPUT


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
    parts = [f"CREATE EXTENSION IF NOT EXISTS {plugin.extension};"] if plugin.extension else []
    parts.append(queries.install(connection.info.server_version))
    if role:
        functions = ", ".join(f"walbridge.{name}" for name in _GRANTED_FUNCTIONS)
        parts.append(f"GRANT USAGE ON SCHEMA walbridge TO {quote(role)};")
        parts.append(f"GRANT EXECUTE ON FUNCTION {functions} TO {quote(role)};")
        parts += plugin.grants_sql(role)
    return "\n\n".join(parts)


def check_format(connection: Connection) -> None:
    with explained():
        version = one_value(connection, "SELECT walbridge.format_version()")
    if version > _FORMAT_VERSION:
        raise SetupError(
            f"The schema walbridge has format {version}, which a later release installed.",
            "Upgrade walbridge.",
        )
