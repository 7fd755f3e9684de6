"""Holds every Kafka commit, and all feedback, against the model database."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Any

from bridge.kafka import formats
from tests.simulation.added_output import AddedOutputChecker, is_added
from tests.simulation.consumer import Envelope, Replica, read_avro, read_envelope
from tests.simulation.database import Action, Database
from tests.simulation.kafka import CATALOG, COMMITS, DEAD_LETTERS, Record, Registry
from tests.simulation.scenario import NAME, Scenario, topic_of
from tests.simulation.tables import Values, has_huge
from tests.simulation.violation import multiset, require

_MESSAGES = formats.message_topic(NAME)
_NOT_YET = 1 << 64


@dataclass
class _Progress:
    """Of one snapshot: the keys that it has published, and those that rows moved to without a TOASTed value."""

    read: set[int] = field(default_factory=set)
    moved: set[int] = field(default_factory=set)


class Checker:
    def __init__(
        self, database: Database, registry: Registry, scenario: Scenario, seen: Counter[str]
    ) -> None:
        # Until the bridge has noticed, and started afresh.
        self.slot_lost = False
        self._database = database
        self._schemas = registry.texts
        self._scenario = scenario
        self._seen = seen
        self._last: dict[str, Any] = {"sequence": 0, "phase": "preparing", "end_lsn": 0, "incomplete": []}
        self._tables = {topic_of(name): name for name in scenario.tables}
        self._replicas = {topic: Replica() for topic in self._tables}
        self._positions: dict[str, tuple[int, int]] = {}
        self._partitions: dict[tuple[str, bytes], int] = {}
        self._progress = {topic: _Progress() for topic in self._tables}
        # A table's changes are left to its first snapshot, and are due from that snapshot's position on.
        self._due_from: dict[str, int] = {}
        self._aside: set[str] = set()
        self._added_output = AddedOutputChecker(database, registry.texts, seen)

    def first_snapshots_began(self) -> bool:
        return self._last["phase"] == "streaming" and _NOT_YET not in self._due_from.values()

    def waits_for_readmission(self) -> bool:
        return bool(self._aside)

    def check_feedback(self, lsn: int) -> None:
        require(lsn <= self._last["end_lsn"], "feedback: beyond the committed checkpoint", lsn, self._last)

    def check_caught_up(self, lsn: int) -> None:
        last = self._last
        require(last["end_lsn"] >= lsn and not last["incomplete"], "liveness: caught up too soon", lsn, last)
        require(not self.slot_lost, "gap: a lost slot went unnoticed")

    def check_commit(self, records: list[Record]) -> None:
        data = [record for record in records if record.topic not in (COMMITS, CATALOG)]
        manifest = self._check_manifest(records, data)
        last, self._last = self._last, manifest
        if manifest["phase"] != "streaming":
            self.slot_lost, self._aside = False, set()
            return
        end, data = manifest["end_lsn"], [record for record in data if not is_added(record)]
        envelopes = self._check_positions([record for record in data if record.topic != DEAD_LETTERS])
        letters = [read_avro(self._schemas, record.value) for record in data if record.topic == DEAD_LETTERS]
        if last["phase"] == "streaming":
            require(end >= last["end_lsn"], "manifest: end_lsn fell", last, manifest)
            self._check_changes(envelopes, letters, manifest, last["end_lsn"])
        else:
            tables = self._database.state_at(end).values()
            self._due_from = {topic_of(table.name): _NOT_YET for table in tables if table.kind != "refused"}
            self._seen["a table with earlier rows is refused at a rebuild"] += any(
                table.kind == "refused" and self._replicas[topic_of(table.name)].rows for table in tables
            )
        if self._scenario.output_period:
            self._added_output.check_commit(records, envelopes, manifest, last)
        self._replay(envelopes, manifest["tables"])
        self._check_state(manifest)

    def _check_manifest(self, records: list[Record], data: list[Record]) -> dict[str, Any]:
        manifests = [read_avro(self._schemas, one.value) for one in records if one.topic == COMMITS]
        require(len(manifests) == 1, "manifest: a Kafka transaction must hold exactly one", manifests)
        manifest = manifests[0]
        require(manifest["sequence"] == self._last["sequence"] + 1, "manifest: out of sequence", manifest)
        offsets: dict[tuple[str, int], list[int]] = {}
        for record in data:
            offsets.setdefault((record.topic, record.partition), []).append(record.offset)
        written = sorted((*place, found[0], found[-1] + 1, len(found)) for place, found in offsets.items())
        listed = sorted(tuple(one.values()) for one in manifest["ranges"])
        require(listed == written, "manifest: its ranges are not the records", listed, written)
        return manifest

    def _check_positions(self, data: list[Record]) -> list[Envelope]:
        """Returns the changes in their order, with each truncate once."""
        envelopes = []
        latest: dict[tuple[str, int], Envelope] = {}
        for record in data:
            place = record.topic, record.partition
            if record.key is not None:
                usual = self._partitions.setdefault((record.topic, record.key), record.partition)
                require(record.partition == usual, "position: a key changed its partition", record)
            previous = latest.get(place)
            if record.value is None:
                require(previous and previous.op == "d", "position: a tombstone follows no delete", record)
                continue
            one = latest[place] = read_envelope(self._schemas, record.topic, record.value)
            floor = previous.position if previous else self._positions.get(record.topic, (0, 0))
            require(one.position > floor, "position: it does not rise", floor, one)
            envelopes.append(one)
        envelopes.sort(key=lambda one: one[:3])
        unique = []
        for _, same in groupby(envelopes, key=lambda one: one[:3]):
            one, *copies = same
            wanted = self._scenario.partitions - 1 if one.op == "t" else 0
            require(
                copies == [one] * wanted, "position: shared, or a truncate misses a partition", one, copies
            )
            self._positions[one.topic] = one.position
            unique.append(one)
        return unique

    def _check_changes(
        self, envelopes: list[Envelope], letters: list[dict], manifest: dict[str, Any], start: int
    ) -> None:
        """The streamed records are those of the transactions between two checkpoints: all, once, in order."""
        began = [(one.topic, one.commit_lsn) for one in envelopes if one.snapshot == "true"]
        began += [(e["topic"], e["commit_lsn"]) for e in manifest["tables"] if e["change"] == "snapshot_done"]
        # The only row that a snapshot has read so far may have been too large.
        began += [(topic_of(one["table"]), one["commit_lsn"]) for one in letters if one["op"] == "r"]
        for topic, lsn in began:
            if topic in self._due_from:
                self._due_from[topic] = min(self._due_from[topic], lsn)
        excused = self._follow_isolation(envelopes, manifest)
        # The truncate that starts a snapshot has no place in the WAL.
        streamed = [
            (one.commit_lsn, one.xid, one.topic, one.op, one.before, one.after, one.unchanged)
            for one in envelopes
            if one.snapshot == "false" and one.lsn and one.topic not in excused
        ]
        due = [one for one in self._expected(start, manifest["end_lsn"]) if one[2] not in excused]
        dead = [(one["commit_lsn"], topic_of(one["table"])) for one in letters if one["op"] != "r"]
        too_large = [(one[0], one[2]) for one in due if one[3] == "dead"]
        require(
            dead == too_large,
            "changes: the dead letters are not the rows that were too large",
            dead,
            too_large,
        )
        self._seen["a dead letter for a change"] += len(dead)
        self._seen["a dead letter for a snapshot's row"] += len(letters) - len(dead)
        for got, wanted in zip_longest(streamed, [one for one in due if one[3] != "dead"]):
            require(got == wanted, "changes: published and committed differ", got, wanted)
        late = [one for one in envelopes if one.commit_lsn >= manifest["end_lsn"]]
        require(not late, "changes: beyond the checkpoint", late)

    def _follow_isolation(self, envelopes: list[Envelope], manifest: dict[str, Any]) -> set[str]:
        """Returns the topics whose tables were set aside at some point of this Kafka transaction."""
        excused, throughout = set(self._aside), set(self._aside)
        for event in manifest["tables"]:
            topic = topic_of(event["table"])
            if event["change"] == "set_aside":
                self._aside.add(topic)
                excused.add(topic)
                self._due_from.pop(topic, None)
            elif topic in self._aside:
                self._seen["a table is read again after it was set aside"] += event["change"] == "added"
                self._aside.remove(topic)
                throughout.discard(topic)
        stray = [one for one in envelopes if one.topic in throughout]
        require(not stray, "changes: of a table that is set aside", stray)
        return excused

    def _expected(self, start: int, end: int) -> Iterator[tuple]:
        database, nothing = self._database, frozenset()
        for entry in database.wal[database.index_at(start) : database.index_at(end)]:
            if entry.transaction is None:
                self._seen["a message outside a transaction"] += 1
                yield entry.end - 1, None, _MESSAGES, "m", None, _message(entry.content), nothing
                continue
            head = entry.start, entry.transaction.xid
            for action in entry.transaction.actions:
                if action.kind == "message":
                    yield *head, _MESSAGES, "m", None, _message(action.content), nothing
                for table in action.tables:
                    topic = topic_of(table.name)
                    if action.kind == "replace" or table.kind == "refused":
                        self._due_from.pop(topic, None)
                    elif entry.start < self._due_from.get(topic, 0):
                        self._seen["a change is left to the first snapshot"] += 1
                    elif action.kind == "truncate":
                        self._seen["a truncate"] += 1
                        yield *head, topic, "t", None, None, nothing
                    elif action.kind == "write":
                        records = list(_records_of(action))
                        if any(has_huge(before) or has_huge(after) for _, before, after, _ in records):
                            records = [("dead",)]
                        yield from ((*head, topic, *record) for record in records)

    def _replay(self, envelopes: list[Envelope], events: list[dict[str, Any]]) -> None:
        # An event follows the change that has its position.
        restarts = [
            ((event["commit_lsn"], event["total_order"], 1), event["topic"], None)
            for event in events
            if event["change"] in ("added", "incomplete")
        ]
        changes = [((*one.position, 0), one.topic, one) for one in envelopes if one.topic != _MESSAGES]
        for _, topic, one in sorted(restarts + changes, key=lambda step: step[0]):
            if one is None:
                self._progress[topic] = _Progress()
                continue
            if one.op == "r":
                self._check_snapshot_row(one)
            elif one.op == "c" and one.unchanged:
                self._progress[topic].moved.add(one.after["id"])
            self._replicas[topic].apply(one)

    def _check_snapshot_row(self, one: Envelope) -> None:
        table = self._database.state_at(one.commit_lsn)[self._tables[one.topic]]
        self._seen[
            f"{'a watermark' if one.snapshot == 'incremental' else 'an exported'} row, {table.kind}"
        ] += 1
        if not table.unannounced:
            require(one.after in table.rows.values(), "stale: no such row at that position", one, table.rows)
        if one.has_key and table.name != "flat":
            progress, key = self._progress[one.topic], one.after["id"]
            if key in progress.read and key not in progress.moved:
                # The last chunk counts as done only when the rows that moved have been read too.
                later = [other for other in progress.read - progress.moved if other > key]
                in_last_chunk = progress.moved and len(later) < self._scenario.chunk_rows
                require(in_last_chunk, "resume: a finished chunk was read again", one, progress)
            progress.read.add(key)

    def _check_state(self, manifest: dict[str, Any]) -> None:
        for name, table in self._database.state_at(manifest["end_lsn"]).items():
            topic = topic_of(name)
            # A table that was refused from the start has no topic to list.
            if topic in self._aside and topic not in self._positions:
                continue
            if topic not in manifest["incomplete"] and not table.unannounced and table.kind != "refused":
                got = multiset(self._replicas[topic].rows, [one.number for one in table.attributes])
                wanted = multiset(table.rows.values(), table.columns)
                require(got == wanted, f"state: {topic} has, and lacks", got - wanted, wanted - got, manifest)
                self._seen["a complete table is compared"] += 1


def _records_of(write: Action) -> Iterator[tuple[str, Values | None, Values | None, frozenset[str]]]:
    table, old, new, nothing = write.tables[0], write.old, write.new, frozenset()
    if old is None:
        yield "c", None, new, nothing
        return
    before = old if table.sends_whole_rows else dict.fromkeys(old) | {"id": old["id"]}
    if new is None:
        yield "d", before, None, nothing
        return
    unchanged = nothing if table.sends_whole_rows else write.untouched
    after = new | dict.fromkeys(unchanged)
    if table.has_key and old["id"] != new["id"]:
        yield "d", before, None, nothing
        yield "c", before if unchanged else None, after, unchanged
    else:
        yield "u", before if table.sends_whole_rows else None, after, unchanged


def _message(content: str) -> Values:
    return {"prefix": "app", "content": content.encode()}
