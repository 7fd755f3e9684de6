"""Someone who narrows the bridge's own publications or replication sets for a while, and puts them back."""

import contextlib

import psycopg

# Each query gives pairs of statements: what to do, and what undoes it.
_PGOUTPUT = {
    "remove": """
        SELECT format('ALTER PUBLICATION %%I DROP TABLE ONLY %%s', pubname, prrelid::regclass),
               format('ALTER PUBLICATION %%I ADD TABLE ONLY %%s', pubname, prrelid::regclass)
        FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
        WHERE pubname LIKE 'walbridge%%' AND prrelid = to_regclass(%(table)s)""",
    "narrow": """
        SELECT format('ALTER PUBLICATION %%I SET (publish = insert)', pubname),
               format('ALTER PUBLICATION %%I SET (publish = ''insert, update, delete, truncate'')', pubname)
        FROM pg_publication WHERE pubname LIKE 'walbridge%%' AND pubdelete""",
}
_PGLOGICAL = {
    # Adding a table by hand also makes pglogical refuse a plain DROP TABLE, which would not be the bridge's doing.
    "remove": """
        SELECT format('SELECT pglogical.replication_set_remove_table(%%L, %%L)', set_name, set_reloid),
               format('SELECT pglogical.replication_set_add_table(%%L, %%L); '
                      'DELETE FROM pglogical.depend WHERE refobjid = %%s', set_name, set_reloid, set_reloid::oid)
        FROM pglogical.replication_set JOIN pglogical.replication_set_table USING (set_id)
        WHERE set_name LIKE 'walbridge%%' AND set_reloid = to_regclass(%(table)s)""",
    "narrow": """
        SELECT format('SELECT pglogical.alter_replication_set(%%L, replicate_delete := false)', set_name),
               format('SELECT pglogical.alter_replication_set(%%L, replicate_delete := true)', set_name)
        FROM pglogical.replication_set WHERE set_name LIKE 'walbridge%%' AND replicate_delete""",
}


class Admin:
    def __init__(self, connection, mode):
        self._connection = connection
        self._queries = _PGLOGICAL if mode == "pglogical" else _PGOUTPUT
        self._undoing = []

    def do(self, action):
        if action == "restore":
            while self._undoing:
                self._try(self._undoing.pop())
            return
        verb, _, table = action.partition(" ")
        for change, undoing in self._connection.execute(self._queries[verb], {"table": table}).fetchall():
            self._try(change)
            self._undoing.append(undoing)

    def _try(self, statement):
        # A running bridge may have got there first, and a shrunk schedule may have left a lock in the way.
        with contextlib.suppress(psycopg.DatabaseError), self._connection.transaction():
            self._connection.execute(f"SET LOCAL lock_timeout = '2s'; {statement}")
