"""Debezium's side of a case."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from benchmarks.arena import Arena, Database
from benchmarks.compare_debezium.imported import stage
from benchmarks.compare_debezium.imported.case import Case, split
from benchmarks.compare_debezium.imported.published import Published, Record, read_records
from benchmarks.waiting import Failure, wait_for

_STREAMING = """SELECT 1 FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
                WHERE slot_name = %s AND state IN ('catchup', 'streaming')"""


class Connector:
    """Many run on one worker. With `apart`, one last router puts each one's topics under a prefix of its own."""

    def __init__(self, arena: Arena, case: Case, database: Database, *, apart: bool = True) -> None:
        self._arena, self._database = arena, database
        self.name = arena.new_prefix()
        self.settings = settings = case.local(case.current, database.dsn, arena.registry) | {
            "plugin.name": "pgoutput",
            "slot.name": self.name,
            "custom.metric.tags": f"case={self.name}",
            "message.prefix.exclude.list": "walbridge.*",
            "errors.max.retries": "0",
            "exactly.once.support": "required",
        }
        for part in filter(case.is_avro, ("key", "value")):
            settings |= arena.worker.converter(part, "avro")
        if apart:
            settings |= {
                "transforms": ",".join([*split(settings.get("transforms", "")), "apart"]),
                "transforms.apart.type": "org.apache.kafka.connect.transforms.RegexRouter",
                "transforms.apart.regex": "(.*)",
                "transforms.apart.replacement": f"{self.name}.$1",
            }

    def start(self) -> None:
        self._arena.worker.put(self.name, self.settings)

    def await_streaming(self) -> None:
        def streams() -> object:
            self._arena.worker.check(self.name)
            return self._database.sql(_STREAMING, self.name)

        wait_for(streams, "Debezium to stream", 0.5)

    def await_position(self, lsn: int) -> None:
        """Offsets are committed with the records, so all up to `lsn` are then in Kafka."""
        needs_commit = self.settings.get("provide.transaction.metadata") == "true"

        def is_past() -> bool:
            self._arena.worker.check(self.name)
            offset = self._arena.worker.offset(self.name)
            return offset.get("lsn", 0) >= lsn and (not needs_commit or offset.get("lsn_commit", 0) > lsn)

        wait_for(is_past, "Debezium to catch up", 0.5)

    def finish(self) -> list[Record]:
        self._arena.worker.remove(self.name)
        return read_records(self._arena, self._arena.topics(self.name), f"{self.name}.")


def publish(arena: Arena, cases: Sequence[Case]) -> Iterator[tuple[Case, Published | Failure]]:
    """The cases run side by side, because a connector spends most of its start waiting."""
    with ExitStack() as resources:
        running = []
        for case in cases:
            database = stage.prepare(arena, case, resources)
            connector = Connector(arena, case, database)
            resources.callback(arena.worker.remove, connector.name)
            try:
                connector.start()
                running.append((case, database, connector))
            except Failure as failure:
                yield case, failure
        for case, database, connector in running:
            try:
                connector.await_streaming()
                xids, position = stage.write(case, database)
                connector.await_position(position)
                yield case, Published(stage.inputs(arena, case), xids, connector.finish())
            except Failure as failure:
                yield case, failure
    arena.delete_topics()
