"""Holds what a `read_committed` consumer saw against what PostgreSQL committed."""

import hashlib
from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

# `invented` is a change that PostgreSQL never committed. `diverged` is a table that does not add up.
KINDS = ("lost", "repeated", "reordered", "partial", "invented", "diverged")


class Finding(NamedTuple):
    kind: str
    detail: str


class _Seen(NamedTuple):
    """A record other than a tombstone. `batch` is the index of the manifest that lists it."""

    table: str
    partition: int
    batch: int | None
    envelope: dict

    @property
    def xid(self):
        return self.envelope["source"]["txId"]

    @property
    def position(self):
        return self.envelope["source"]["commit_lsn"], self.envelope["transaction"]["total_order"]

    @property
    def change(self):
        """Comparable with the first five fields of a noted change."""
        after, before = self.envelope["after"] or {}, self.envelope["before"] or {}
        return (
            self.xid,
            self.table,
            self.envelope["op"],
            after.get("id", before.get("id")),
            after.get("stamp"),
        )


def check(evidence):
    findings = []
    seen = list(placed(evidence, findings))
    committed = defaultdict(list)
    for noted in evidence.noted:
        if noted.op != "r":
            committed[noted.xid].append(noted)
    # A truncate is on every partition. Snapshots have rows and truncates of their own.
    once = [one for one in seen if one.envelope["op"] != "t" or one.partition == 0]
    streamed = [
        one
        for one in once
        if one.envelope["op"] in "cud" or (one.envelope["op"] == "t" and one.xid in committed)
    ]
    findings += _check_manifests(evidence.manifests)
    findings += _check_transactions(committed, streamed, evidence.manifests)
    findings += _check_order(evidence.noted, seen, streamed)
    findings += _check_tables(evidence, committed, once)
    return findings


def placed(evidence, findings):
    """Finds each record's Kafka transaction. A commit marker takes an offset, so a whole one has no holes."""
    ranges = defaultdict(list)
    for batch, manifest in enumerate(evidence.manifests):
        for one in manifest["ranges"]:
            ranges[one["topic"], one["partition"]].append((one["start"], one["end"], one["records"], batch))
    counts = Counter()
    for table, records in evidence.records.items():
        for record in records:
            place = record.topic, record.partition
            index = bisect_right(ranges[place], record.offset, key=lambda one: one[0]) - 1
            batch = (
                ranges[place][index][3] if index >= 0 and record.offset < ranges[place][index][1] else None
            )
            counts[place, batch] += 1
            if batch is None:
                findings.append(Finding("partial", f"no manifest lists offset {record.offset} of {place}"))
            if record.value:
                yield _Seen(table, record.partition, batch, record.value)
    for place, listed in ranges.items():
        if place[0] not in evidence.topics.values():
            continue
        for start, end, records, batch in listed:
            if not records == end - start == counts[place, batch]:
                detail = (
                    f"offsets {start} to {end} of {place} hold {counts[place, batch]} of {records} records"
                )
                findings.append(Finding("partial", detail))


def _check_manifests(manifests):
    for earlier, later in pairwise(manifests):
        step = later["sequence"] - earlier["sequence"]
        if step != 1:
            yield Finding(
                "lost" if step > 1 else "repeated", f"commit {later['sequence']} is {step} after the last"
            )
        if later["end_lsn"] < earlier["end_lsn"]:
            yield Finding("reordered", f"the position falls at commit {later['sequence']}")


def _check_transactions(committed, streamed, manifests):
    arrived = defaultdict(list)
    for one in streamed:
        arrived[one.xid].append(one)
    for xid in sorted(committed.keys() | arrived.keys()):
        ordered = sorted(arrived[xid], key=lambda one: one.position)
        wanted, got = [noted[:5] for noted in committed.get(xid, ())], [one.change for one in ordered]
        missing, surplus = Counter(wanted) - Counter(got), Counter(got) - Counter(wanted)
        batches = {one.batch for one in ordered}
        if missing:
            yield Finding("partial" if got else "lost", f"transaction {xid} lacks {list(missing)[:3]}")
        for change in surplus:
            yield Finding("repeated" if change in wanted else "invented", f"the change {change}")
        if missing or surplus or None in batches:
            continue
        if got != wanted:
            yield Finding("reordered", f"the changes inside transaction {xid}")
        if len(batches) > 1:
            yield Finding("partial", f"transaction {xid} is split over {len(batches)} Kafka transactions")
        elif (
            not manifests[min(batches) - 1]["end_lsn"]
            <= ordered[0].position[0]
            < manifests[min(batches)]["end_lsn"]
        ):
            yield Finding(
                "reordered", f"transaction {xid} lies outside the positions that its manifest covers"
            )


def _check_order(noted, seen, streamed):
    for earlier, later in pairwise(seen):
        if earlier[:2] == later[:2] and later.position < earlier.position:
            yield Finding("reordered", f"{later.change} follows {earlier.change} in its partition")
    # This check does not rely on the positions that the bridge wrote.
    rank = {change[:5]: index for index, change in enumerate(noted) if change.stamp}
    latest = {}
    for one in streamed:
        if (index := rank.get(one.change)) is not None:
            key = one.table, one.change[3]
            partition, before = latest.get(key, (one.partition, -1))
            if index < before or partition != one.partition:
                yield Finding("reordered", f"{one.change} does not follow the earlier changes of its key")
            latest[key] = one.partition, index


def _check_tables(evidence, committed, seen):
    """Replays the topics. A table that a manifest calls complete must be as PostgreSQL had it at that point."""
    truth = {table: {} for table in evidence.rows}
    replicas = {table: _Replica(keyed=table != "events") for table in evidence.rows}
    batches, waiting, snapshotted = defaultdict(list), dict(committed), set()
    for one in seen:
        batches[one.batch].append(one)
    _advance(truth, [noted for noted in evidence.noted if noted.op == "r"])
    for batch, manifest in enumerate(evidence.manifests):
        for one in sorted(batches[batch], key=lambda one: one.position):
            _advance(truth, waiting.pop(one.xid, ()))
            if not replicas[one.table].apply(one.envelope):
                yield Finding("repeated", f"the row {one.change} of a table with no key")
            if one.envelope["op"] in "rt":
                snapshotted.add(one.table)
        for table in [table for table in snapshotted if evidence.topics[table] not in manifest["incomplete"]]:
            snapshotted.remove(table)
            if keys := _differing(replicas[table].versions(), truth[table]):
                yield Finding("diverged", f"{table} at commit {manifest['sequence']}, in the keys {keys}")
    for table, rows in evidence.rows.items():
        columns = list(rows[0]) if rows else []
        replica = {key: [row.get(name) for name in columns] for key, row in replicas[table].rows.items()}
        if keys := _differing(replica, {row["id"]: list(row.values()) for row in rows}):
            yield Finding("diverged", f"{table} at the end, in the keys {keys}")


def _advance(truth, changes):
    for noted in changes:
        rows = truth[noted.table_name]
        if noted.op == "t":
            rows.clear()
        elif noted.op == "d":
            rows.pop(noted.id, None)
        else:
            rows[noted.id] = noted.stamp, noted.digest


def _differing(one, other):
    return sorted(key for key in one.keys() | other.keys() if one.get(key) != other.get(key))[:5]


class _Replica:
    def __init__(self, *, keyed):
        self.rows = {}
        self._keyed = keyed
        self._deleted = {}

    def apply(self, envelope):
        """False for a row that a consumer without a key would now hold twice."""
        op, after = envelope["op"], envelope["after"]
        if op == "t":
            self.rows.clear()
        elif op == "d":
            self._deleted = self.rows.pop(envelope["before"]["id"], {})
        elif self._keyed or after["id"] not in self.rows:
            # A row that changed its key takes its TOASTed values from the delete just before.
            earlier = self._deleted if op == "c" else self.rows.get(after["id"], {})
            self.rows[after["id"]] = after | {name: earlier.get(name) for name in envelope["unchanged"]}
        else:
            return False
        return True

    def versions(self):
        return {
            key: (row["stamp"], row["body"] and hashlib.md5(row["body"].encode()).hexdigest())
            for key, row in self.rows.items()
        }
