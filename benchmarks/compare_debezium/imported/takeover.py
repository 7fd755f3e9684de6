"""Debezium begins a case, and its import finishes it on the same slot and topics."""

from benchmarks.arena import Arena
from benchmarks.compare_debezium.imported import ours, stage
from benchmarks.compare_debezium.imported.case import Case
from benchmarks.compare_debezium.imported.published import Published
from benchmarks.compare_debezium.imported.theirs import Connector
from bridge.runtime import admin
from bridge.runtime.prepare import Handover

# The inserts. So the bridge updates and deletes rows whose keys Debezium placed.
_BY_DEBEZIUM = 2


def publish(arena: Arena, case: Case) -> Published:
    worker = arena.worker
    with ours.alone(arena, case) as (database, topics):
        connector = Connector(arena, case, database, apart=False)
        try:
            connector.start()
            connector.await_streaming()
            first, last_write = stage.write(case, database, slice(_BY_DEBEZIUM))
            connector.await_position(last_write)
            worker.halt(connector.name)
            position = int(database.sql("SELECT pg_current_wal_flush_lsn() - '0/0'")[0][0])
        finally:
            worker.remove(connector.name)
        # These find neither tool running.
        rest, _ = stage.write(case, database, slice(_BY_DEBEZIUM, None))
        config = ours.imported(
            arena, case.local(case.settings, database.dsn, arena.registry) | {"plugin.name": "pgoutput"}
        )
        admin.initialize(config, Handover(connector.name, position))
        database.drop_slots(connector.name)
        ours.catch_up(config)
        return Published(stage.inputs(arena, case), first + rest, topics.records())
