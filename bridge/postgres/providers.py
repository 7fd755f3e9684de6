"""Managed PostgreSQL services: which one this is, and how it does what elsewhere takes a superuser."""

from dataclasses import dataclass
from typing import Any

import psycopg

from bridge.postgres.errors import explained
from bridge.tables.schema import quote

_SUPABASE_REPLICATION_ROLES = 170000


@dataclass(frozen=True)
class Provider:
    name: str
    # Who runs what takes a superuser elsewhere, as it reads in a sentence.
    admin: str
    # A role that only this service has.
    marker_role: str = ""
    # Its members may create event triggers.
    admin_role: str = ""
    # How a server setting is changed, where that cannot be done in SQL.
    change: str = ""
    enable_logical: str = ""

    @property
    def managed(self) -> bool:
        return self is not SELF_MANAGED

    def setting_remedy(self, name: str, value: str, *, restart: bool) -> str:
        """`value` is written as in SQL."""
        if self.managed:
            change = self.change.format(name=name, value=value.strip("'"))
            return f"{change}{' That takes a restart.' if restart else ''}"
        if restart:
            return f"Run ALTER SYSTEM SET {name} = {value}; and restart the server."
        return f"Run ALTER SYSTEM SET {name} = {value}; and then SELECT pg_reload_conf();"

    def wal_level_remedy(self) -> str:
        return self.enable_logical or self.setting_remedy("wal_level", "logical", restart=True)

    def replication_sql(self, role: str, version: int) -> str | None:
        """None where the service lets nobody grant that right."""
        if self is NEON or (self is SUPABASE and version < _SUPABASE_REPLICATION_ROLES):
            return None
        if self is RDS:
            return f"GRANT rds_replication TO {quote(role)};"
        return f"ALTER ROLE {quote(role)} REPLICATION;"

    def replication_remedy(self, role: str, version: int) -> str:
        if statement := self.replication_sql(role, version):
            return f"Have {self.admin} run {statement}"
        return f"On {self.name} this role cannot be given the right to replicate. Connect as {self.admin}."


SELF_MANAGED = Provider("PostgreSQL", admin="a superuser")
RDS = Provider(
    "Amazon RDS or Aurora",
    admin="the master user",
    marker_role="rds_superuser",
    admin_role="rds_superuser",
    change="Set {name} to {value} in the parameter group (on Aurora, the cluster's).",
    enable_logical="Set rds.logical_replication to 1 in the parameter group (on Aurora, the cluster's), and reboot.",
)
CLOUD_SQL = Provider(
    "Cloud SQL",
    admin="a member of cloudsqlsuperuser",
    marker_role="cloudsqlsuperuser",
    admin_role="cloudsqlsuperuser",
    change="Set the instance's flag {name} to {value}.",
    enable_logical="Set the instance's flag cloudsql.logical_decoding to on. That takes a restart.",
)
AZURE = Provider(
    "Azure Database for PostgreSQL",
    admin="the server's admin user",
    marker_role="azure_pg_admin",
    admin_role="azure_pg_admin",
    change="Set the server parameter {name} to {value}.",
)
SUPABASE = Provider(
    "Supabase",
    admin="the user postgres",
    marker_role="supabase_admin",
    admin_role="postgres",
    change="Set {name} to {value} with the Supabase CLI's postgres-config, or ask Supabase's support.",
)
NEON = Provider(
    "Neon",
    admin="a role made in Neon's console, CLI or API",
    marker_role="neon_superuser",
    admin_role="neon_superuser",
    change="Ask Neon's support to set {name} to {value}.",
    enable_logical="Enable Logical Replication in the project's settings. That restarts it, and cannot be undone.",
)
MANAGED = (RDS, CLOUD_SQL, AZURE, SUPABASE, NEON)


def detect(connection: psycopg.Connection[Any]) -> Provider:
    """No service hands out a superuser, so one is on a server of its own, whatever roles were copied there."""
    if _is_superuser(connection):
        return SELF_MANAGED
    query = (
        "SELECT rolname FROM pg_roles WHERE rolname = ANY (%s) ORDER BY pg_has_role(oid, 'MEMBER') DESC, oid"
    )
    by_marker = {provider.marker_role: provider for provider in MANAGED}
    with explained():
        # A migration may have brought another service's roles along. Those are younger than the service's own.
        found = connection.execute(query, [list(by_marker)]).fetchone()
    return by_marker[found[0]] if found else SELF_MANAGED


def may_create_event_triggers(connection: psycopg.Connection[Any]) -> bool:
    """By what the service documents. PostgreSQL has no privilege for it that could be asked about."""
    if _is_superuser(connection):
        return True
    query = "SELECT FROM pg_roles WHERE rolname = %s AND pg_has_role(oid, 'USAGE')"
    with explained():
        return connection.execute(query, [detect(connection).admin_role]).rowcount > 0


def _is_superuser(connection: psycopg.Connection[Any]) -> bool:
    return connection.info.parameter_status("is_superuser") == "on"
