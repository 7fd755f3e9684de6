"""The rights that the bridge needs on other roles' tables, and the SQL that grants them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import explained
from bridge.postgres.providers import RDS, Provider
from bridge.tables.schema import TableName, quote
from bridge.tables.selection import Selection


class Role(NamedTuple):
    name: str
    superuser: bool


class Creator(NamedTuple):
    """A role that is likely to make the next table that the bridge captures in a schema."""

    role: Role
    schema: str


def may_replicate(connection: Connection, provider: Provider) -> bool:
    query = """SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
                              OR %s AND rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))"""
    with explained():
        return bool(one_value(connection, query, [provider is RDS]))


def creators(connection: Connection, selection: Selection) -> list[Creator]:
    """The owners of the selected tables; in a selected schema with no tables yet, the schema's owner."""
    query = """
        SELECT nspname, relname, rolname, rolsuper FROM pg_namespace n
        LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind IN ('r', 'p') AND NOT c.relispartition
        JOIN pg_roles r ON r.oid = coalesce(c.relowner, nullif(n.nspowner, 'pg_database_owner'::regrole),
                                            (SELECT datdba FROM pg_database WHERE datname = current_database()))"""
    with explained():
        rows = connection.execute(query).fetchall()
    return sorted(
        {
            Creator(Role(role, superuser), schema)
            for schema, table, role, superuser in rows
            if (selection.wants(TableName(schema, table)) if table else selection.may_want_in(schema))
        }
    )


def read_grants(role: str, tables: Sequence[TableName], schemas: Collection[str] = ()) -> list[str]:
    """One statement for the schemas and one for the tables, however many there are."""
    statements = []
    if all_schemas := sorted({table.schema for table in tables} | set(schemas)):
        statements.append(f"GRANT USAGE ON SCHEMA {', '.join(map(quote, all_schemas))} TO {quote(role)};")
    if tables:
        statements.append(f"GRANT SELECT ON {', '.join(table.sql for table in tables)} TO {quote(role)};")
    return statements


def default_grants(role: str, makers: Collection[Creator], selection: Selection) -> list[str]:
    """Default privileges go by the role that creates a table, not by the one that runs these statements."""
    others = [maker for maker in makers if maker.role.name != role]
    if not selection.spans_schemas:
        return [
            f"ALTER DEFAULT PRIVILEGES FOR ROLE {quote(maker.role.name)} IN SCHEMA {quote(maker.schema)} "
            f"GRANT SELECT ON TABLES TO {quote(role)};"
            for maker in others
        ]
    return [
        f"ALTER DEFAULT PRIVILEGES FOR ROLE {quote(name)} GRANT {right} TO {quote(role)};"
        for name in sorted({maker.role.name for maker in others})
        for right in ("USAGE ON SCHEMAS", "SELECT ON TABLES")
    ]


def membership_grants(connection: Connection, member: str, owner: str) -> list[str]:
    """Gives `member` the rights of `owner`, which keeps its own. Changing a table's owner would take them away."""
    with explained():
        inherits = one_value(connection, "SELECT rolinherit FROM pg_roles WHERE rolname = %s", [member])
    grant = f"GRANT {quote(owner)} TO {quote(member)}"
    if connection.info.server_version >= 160000:
        return [f"{grant} WITH INHERIT TRUE;"]
    return [f"ALTER ROLE {quote(member)} INHERIT;"] * (not inherits) + [f"{grant};"]
