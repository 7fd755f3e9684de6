"""The database's other user: a role of its own that owns the tables and writes to them."""

from itertools import count

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.tables.schema import quote

_PASSWORD = "hunter2"


def new_role(bridge, name, attributes="", *, made_by=None):
    """Its name and DSN. Roles belong to the server, so each bears the bridge's name; and it needs quoting."""
    role = f"{bridge.name} {name}"
    with psycopg.connect(made_by or bridge.dsn, autocommit=True) as connection:
        login = "" if "NOLOGIN" in attributes else "LOGIN"
        connection.execute(f"CREATE ROLE {quote(role)} {login} PASSWORD '{_PASSWORD}' {attributes}")
    return role, make_conninfo(bridge.dsn, user=role, password=_PASSWORD)


def connect_as_new_role(bridge, attributes="REPLICATION", **options):
    """The bridge gets a role of its own, while `bridge.sql` stays the superuser's. Returns its quoted name."""
    role, dsn = new_role(bridge, "bridge", attributes, **options)
    bridge.configure(postgres={"dsn": dsn, "catalog_poll_seconds": 0.2})
    return quote(role)


class Application:
    def __init__(self, bridge, **options):
        self._bridge, self._ids = bridge, count(1000)
        self.role, self.dsn = new_role(bridge, "App's", **options)
        self.database = quote(conninfo_to_dict(bridge.dsn)["dbname"])
        bridge.sql(
            f"GRANT CONNECT, CREATE ON DATABASE {self.database} TO {quote(self.role)}",
            f"GRANT CREATE ON SCHEMA public TO {quote(self.role)}",
        )

    def sql(self, *statements):
        with psycopg.connect(self.dsn, autocommit=True, options="-c lock_timeout=20s") as connection:
            for statement in statements:
                connection.execute(statement.encode())

    def write(self, *tables):
        """To tables with a column `id`. It must still own them, and PostgreSQL must take every kind of change."""
        for table in tables:
            kept, moved, deleted = (next(self._ids) for _ in range(3))
            self.sql(
                f"INSERT INTO {table} (id) VALUES ({moved}), ({deleted})",
                f"UPDATE {table} SET id = {kept} WHERE id = {moved}; DELETE FROM {table} WHERE id = {deleted}",
                f"COMMENT ON TABLE {table} IS 'only its owner may'",
            )

    def assert_unharmed_and_captured(self, *tables):
        self.write(*tables)
        self._bridge.catch_up()
        for table in tables:
            schema, _, name = table.rpartition(".")
            key = (
                ("id",)
                if any(record.key for record in self._bridge.records(name, schema or "public"))
                else ()
            )
            self._bridge.assert_replica_equals_source(name, key, schema or "public")
