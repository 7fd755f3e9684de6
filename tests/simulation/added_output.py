"""Checks a second output that comes and goes while the bridge runs. It writes the same envelopes as the first."""

from collections import Counter
from typing import Any

from bridge.kafka.checkpoint import decode_table_state
from tests.simulation.consumer import Envelope, Replica, read_envelope
from tests.simulation.database import Database
from tests.simulation.kafka import CATALOG, DEAD_LETTERS, Record
from tests.simulation.scenario import ADDED, topic_of
from tests.simulation.violation import multiset, require


def is_added(record: Record) -> bool:
    return record.topic.startswith(f"{ADDED}.")


class AddedOutputChecker:
    def __init__(self, database: Database, schemas: list[str], seen: Counter[str]) -> None:
        self._database = database
        self._schemas = schemas
        self._seen = seen
        self._replicas: dict[str, Replica] = {}
        # The captured tables that the output takes, by the catalog topic.
        self._tables: set[str] = set()

    def check_commit(
        self, records: list[Record], main: list[Envelope], manifest: dict[str, Any], last: dict[str, Any]
    ) -> None:
        self._check_names(manifest)
        self._check_nothing_repeats(main, manifest, last)
        throughout = set(self._tables)
        for state in (decode_table_state(one.value) for one in records if one.topic == CATALOG):
            has_it = state.captured and any(output.name == ADDED for output in state.outputs)
            (self._tables.add if has_it else self._tables.discard)(state.table.name)
            throughout &= self._tables
        read = (
            read_envelope(self._schemas, one.topic, one.value)
            for one in records
            if is_added(one) and one.value
        )
        envelopes = sorted({one[:3]: one for one in read}.values(), key=lambda one: one[:3])
        for one in envelopes:
            self._replicas.setdefault(one.topic, Replica()).apply(one)
            self._seen["a row for the added output alone"] += one.op == "r" and not main
        for name, table in self._database.state_at(manifest["end_lsn"]).items():
            topic = f"{ADDED}.public.{name}"
            is_complete = not (
                topic in manifest["incomplete"] or table.unannounced or table.kind == "refused"
            )
            if name in throughout and is_complete and topic not in last["incomplete"]:
                got, wanted = _streamed(envelopes, topic), _streamed(main, topic_of(name))
                require(got == wanted, "outputs: their changes differ", got, wanted)
            if name in self._tables and is_complete:
                rows = self._replicas.get(topic, Replica()).rows
                got = multiset(rows, [one.number for one in table.attributes])
                wanted = multiset(table.rows.values(), table.columns)
                require(
                    got == wanted, f"outputs: {topic} has, and lacks", got - wanted, wanted - got, manifest
                )
                self._seen["a table of the added output is compared"] += 1

    def _check_names(self, manifest: dict[str, Any]) -> None:
        names = manifest["range_outputs"] or ["main"] * len(manifest["ranges"])
        for written, name in zip(manifest["ranges"], names, strict=True):
            wanted = ADDED if written["topic"].startswith(f"{ADDED}.") else "main"
            is_right = name == wanted or written["topic"] == DEAD_LETTERS
            require(is_right, "manifest: a range has the wrong output", written, name)

    def _check_nothing_repeats(
        self, main: list[Envelope], manifest: dict[str, Any], last: dict[str, Any]
    ) -> None:
        lacking = {*last["incomplete"], *(event["topic"] for event in manifest["tables"])}
        again = [one for one in main if (one.op == "r" or not one.lsn) and one.topic not in lacking]
        require(not again, "repeat: the first output got a snapshot that it had no need of", again)


def _streamed(envelopes: list[Envelope], topic: str) -> list[tuple]:
    return [
        (one.commit_lsn, one.op, one.before, one.after, one.unchanged)
        for one in envelopes
        if one.topic == topic and one.snapshot == "false" and one.lsn
    ]
