"""The script of `init --print-sql`: all that takes more rights than the bridge's own role has."""

from collections.abc import Collection
from contextlib import closing

from bridge.config import Config
from bridge.postgres import privileges, providers, queries
from bridge.postgres.connection import Connection, connect
from bridge.postgres.installation import choose_plugin, installation_sql, settle_publication, update_due
from bridge.postgres.plugins import PGOUTPUT
from bridge.postgres.system_catalog import SystemCatalog
from bridge.tables.schema import quote
from bridge.tables.selection import Selection


def sql_for_a_dba(config: Config) -> str:
    with closing(connect(config)) as connection:
        config = settle_publication(connection, config)
        plugin, role = choose_plugin(connection, config), connection.info.user
        provider, selection = providers.detect(connection), Selection(config, plugin)
        survey = SystemCatalog(connection, config, PGOUTPUT).survey()
        tables = [seen.table for seen in survey if selection.wants(seen.table)]
        # A service's admin cannot act for the service's own superuser.
        creators = [
            creator
            for creator in privileges.creators(connection, selection)
            if not (provider.managed and creator.role.superuser)
        ]
        return "\n".join(
            [
                f"-- For {provider.name}. Run this as {provider.admin}, in the bridge's database.",
                "-- `walbridge init` then makes the slot and the topics.",
                "BEGIN;",
                *(_join_owners({creator.role.name for creator in creators}) if provider.managed else ()),
                installation_sql(connection, plugin, role),
                *_allow_replication(connection, provider),
                "-- For snapshots, of the tables that there are and of later ones.",
                *privileges.read_grants(role, tables, [creator.schema for creator in creators]),
                *privileges.default_grants(role, creators, selection),
                "COMMIT;",
                *([queries.tidy()] if update_due(connection) else ()),
            ]
        )


def _join_owners(owners: Collection[str]) -> list[str]:
    statements = ["-- Publishing a table, and granting on it, take its owner's rights."]
    for owner in sorted(owners):
        # Who runs this is not known here. A role cannot be granted to itself.
        body = (
            f"BEGIN IF NOT pg_catalog.pg_has_role({_dollar_quoted(owner)}, 'USAGE') "
            f"THEN GRANT {quote(owner)} TO CURRENT_USER; END IF; END"
        )
        statements.append(f"DO {_dollar_quoted(body)};")
    return statements


def _allow_replication(connection: Connection, provider: providers.Provider) -> list[str]:
    # A service may refuse to alter its own admin, even to what it is already.
    if provider.managed and privileges.may_replicate(connection, provider):
        return []
    role, version = connection.info.user, connection.info.server_version
    return [provider.replication_sql(role, version) or f"-- {provider.replication_remedy(role, version)}"]


def _dollar_quoted(text: str) -> str:
    tag = "$q$"
    while tag in f"{text}$":
        tag = f"{tag[:-1]}q$"
    return f"{tag}{text}{tag}"
