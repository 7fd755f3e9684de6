"""Rows and tables that cannot go on, which the bridge must get past while the other faults strike."""

import contextlib

import psycopg

from bridge.postgres.protocol.control_messages import MendRequest
from bridge.runtime.snapshots import send_requests
from tests.campaign.checker import Finding
from tests.support.consumer import changes_in, replay

SCHEMA = """
    CREATE SCHEMA trouble;
    CREATE TABLE trouble.letters (id int PRIMARY KEY, body text);
    CREATE TABLE trouble.aside (id int PRIMARY KEY, body text);
"""
SETTINGS = {
    "errors": {"table": "isolate", "record": "dead_letter"},
    # With its key column under another name, the table cannot be published.
    "format": {"message_keys": {"trouble.aside": ["id"]}},
}
_BREAK = {
    "letters": "INSERT INTO trouble.letters VALUES ({n}, 'small'), (-{n}, repeat('x', 2000000))",
    "aside": "ALTER TABLE trouble.aside RENAME id TO other; INSERT INTO trouble.aside VALUES ({n}, 'skipped')",
}
_CURE = {
    "letters": "UPDATE trouble.letters SET body = 'cured' WHERE id = -{n}; DELETE FROM trouble.letters WHERE id = {n}",
    "aside": "ALTER TABLE trouble.aside RENAME other TO id; INSERT INTO trouble.aside VALUES (-{n}, 'cured')",
}


class Trouble:
    """Each `toggle` of a table breaks or cures it, so that faults come in between."""

    def __init__(self, bridge, checkpoint):
        self._bridge = bridge
        self._checkpoint = checkpoint
        self._count = 0
        self._broken = {}
        # By table, the stretches of WAL in which it was broken.
        self._stretches = {table: [] for table in _BREAK}

    def now_and_then(self, chance):
        for table in _BREAK:
            if not self._stretches[table] or chance.random() < 0.1:
                self.toggle(table)

    def toggle(self, table):
        if table in self._broken:
            number, start = self._broken.pop(table)
            self._stretches[table].append(range(start, self._bridge.wal_end()))
            self._sql(_CURE[table].format(n=number))
            send_requests(self._bridge.config, self._checkpoint, [MendRequest("trouble", table)])
        else:
            self._count += 1
            self._sql(_BREAK[table].format(n=self._count))
            self._broken[table] = self._count, self._bridge.wal_end()

    def cure(self):
        for table in list(self._broken):
            self.toggle(table)

    def check(self, manifests):
        for table, stretches in self._stretches.items():
            topic = f"{self._bridge.name}.trouble.{table}"
            for manifest in manifests:
                if topic not in manifest["incomplete"] and any(
                    manifest["end_lsn"] in one for one in stretches
                ):
                    yield Finding("lost", f"commit {manifest['sequence']} calls trouble.{table} complete")
            replica = replay(changes_in(self._bridge.reader.records(topic)), ("id",))
            if sorted(map(repr, replica)) != sorted(map(repr, self._bridge.source_rows(f"trouble.{table}"))):
                yield Finding("diverged", f"trouble.{table} at the end")

    def _sql(self, statement):
        while True:
            with contextlib.suppress(psycopg.errors.DeadlockDetected):
                return self._bridge.sql(statement)
