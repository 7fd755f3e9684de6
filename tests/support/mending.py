"""Small tables, ways to lose their changes, and a check that exactly those tables are read again."""


def create(bridge, *tables):
    bridge.sql(
        *(
            f"CREATE TABLE {one} (id int PRIMARY KEY, n int); INSERT INTO {one} VALUES (1, 1), (2, 2)"
            for one in tables
        )
    )


def change(table):
    """An update, a delete and an insert. A snapshot with no truncate record would not mend the delete."""
    return (
        f"UPDATE {table} SET n = n + 1; INSERT INTO {table} SELECT max(id) + 1, 0 FROM {table}; "
        f"DELETE FROM {table} WHERE id = (SELECT min(id) FROM {table})"
    )


def publication_of(bridge, table):
    """The publication or replication set that has the table."""
    if bridge.config.postgres.plugin == "pglogical":
        members = """(SELECT set_name, set_reloid
                      FROM pglogical.replication_set_table JOIN pglogical.replication_set USING (set_id))"""
    else:
        members = "(SELECT pubname, prrelid FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid)"
    ((name,),) = bridge.sql(f"SELECT name FROM {members} member(name, id) WHERE id = '{table}'::regclass")
    return name


def leave_and_return(bridge, table):
    """In one transaction, so that no look at the catalog can fall between."""
    name = publication_of(bridge, table)
    if bridge.config.postgres.plugin == "pglogical":
        leave, back = (
            f"SELECT pglogical.replication_set_{verb}_table('{name}', '{table}')"
            for verb in ("remove", "add")
        )
    else:
        leave, back = (f"ALTER PUBLICATION {name} {verb} TABLE {table}" for verb in ("DROP", "ADD"))
    bridge.sql(f"{leave}; {change(table)}; {back}")


def assert_mends(bridge, *tables, beside=()):
    """Catches up. These tables, and no other but those `beside`, are read again and then equal their topics."""
    rows = bridge.catch_up().rows
    read = {str(name).removeprefix("public.") for name, operation in rows if operation in "rt"}
    assert read - set(beside) == set(tables)
    for table in tables:
        schema, _, name = table.rpartition(".")
        bridge.assert_replica_equals_source(name, schema=schema or "public")
