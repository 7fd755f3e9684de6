"""Two outputs beside the main one, JSON flat rows and an outbox, and the checks of what they wrote."""

import hashlib
import json
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise

from tests.campaign.checker import Finding, check, placed
from tests.support.consumer import Record, TopicReader

# `accounts` and `events` stay with the main output alone, which has a quicker path and smaller repairs.
_FLAT_TABLES = ("documents", "added_")
_KINDS = ("kind0", "kind1")
SETTINGS = {
    "outputs": [
        {
            "name": "flat",
            "tables": [f"public.{start}*" for start in _FLAT_TABLES],
            "topic": "{name}.flat.{table}",
            "encoding": "json",
            "shape": "flat",
            "flat": {"deletes": "rewrite", "add_fields": ["op", "txId", "commit_lsn", "total_order"]},
        },
        {
            "name": "outbox",
            "tables": ["public.outbox"],
            "topic": "{name}.outbox.{value}",
            "encoding": "json",
            "shape": "outbox",
            "outbox": {"payload_column": "body"},
        },
    ]
}


@dataclass
class Written:
    # By table and by kind of event, then by partition and offset.
    flat: dict[str, list[Record]]
    events: dict[str, list[Record]]
    name: str


class _JsonReader(TopicReader):
    def __init__(self, kafka, registry):
        super().__init__(kafka, registry)
        self._decode = lambda data, _: data and json.loads(data)


def gather(evidence, kafka, registry, name):
    tables = [table for table in evidence.rows if table.startswith(_FLAT_TABLES)]
    with closing(_JsonReader(kafka, registry)) as reader:
        flat = {table: reader.records(f"{name}.flat.{table}") for table in tables}
        return Written(flat, {kind: reader.records(f"{name}.outbox.{kind}") for kind in _KINDS}, name)


def check_flat(evidence, written):
    """The added fields are enough to make envelopes of the rows, so they get the main output's checks."""
    flat = replace(
        evidence,
        noted=[noted for noted in evidence.noted if noted.table_name in written.flat],
        rows={table: evidence.rows[table] for table in written.flat},
        records={table: list(map(_as_envelope, records)) for table, records in written.flat.items()},
        topics={table: f"{written.name}.flat.{table}" for table in written.flat},
    )
    return [Finding(kind, f"in the flat output, {detail}") for kind, detail in check(flat)]


def _as_envelope(record):
    row, operation = record.value, record.value["__op"]
    envelope = {
        "op": operation,
        "before": row if operation == "d" else None,
        "after": None if operation == "d" else row,
        "unchanged": json.loads(record.headers.get("__walbridge.unchanged", "[]")),
        "source": {"txId": row["__txId"], "commit_lsn": row["__commit_lsn"]},
        "transaction": {"total_order": row["__total_order"]},
    }
    return replace(record, value=envelope)


def check_outbox(evidence, written):
    """Each inserted row is one event. Its order and Kafka transaction are those of the main output's record."""
    findings = []
    topics = {kind: f"{written.name}.outbox.{kind}" for kind in written.events}
    records = {
        kind: [replace(record, value=_as_event(kind, record)) for record in records]
        for kind, records in written.events.items()
    }
    seen = list(placed(replace(evidence, records=records, topics=topics), findings))
    wanted = Counter(
        (noted.id, f"kind{noted.id % 2}", f"key{noted.id % 5}", noted.digest)
        for noted in evidence.noted
        if noted.table_name == "outbox" and noted.op in "rc"
    )
    got = Counter(one.envelope for one in seen)
    findings += [Finding("lost", f"the event {event}") for event in wanted - got]
    findings += [
        Finding("repeated" if event in wanted else "invented", f"the event {event}") for event in got - wanted
    ]
    inserts = {one.change[3]: one for one in placed(evidence, []) if one.change[1:3] == ("outbox", "c")}
    streamed = [(one, inserts[one.envelope[0]]) for one in seen if one.envelope[0] in inserts]
    for event, insert in streamed:
        if event.batch != insert.batch:
            findings.append(Finding("partial", f"the event {event.envelope} is apart from its transaction"))
    for (earlier, first), (later, second) in pairwise(streamed):
        if earlier[:2] == later[:2] and second.position < first.position:
            findings.append(Finding("reordered", f"the event {later.envelope} follows {earlier.envelope}"))
    return findings


def _as_event(kind, record):
    return int(record.headers["id"]), kind, record.key, hashlib.md5(record.value.encode()).hexdigest()
