"""Outputs to configure, and a consumer for any of their topics."""

import json
from contextlib import closing
from dataclasses import dataclass

from bridge.kafka.formats import decode_fixed
from tests.support.consumer import TopicReader, changes_in

ITEMS = "CREATE TABLE items (id int PRIMARY KEY, name text)"
OUTBOX = "CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, aggregateid text, payload text)"


@dataclass
class Record:
    partition: int
    offset: int
    key: object
    value: object
    headers: dict
    timestamp_ms: int


class AnyReader(TopicReader):
    """Tells Avro from JSON by the first byte."""

    def _record(self, message):
        key, value = (self._read(message, data) for data in (message.key(), message.value()))
        headers = {name: value and value.decode() for name, value in message.headers() or ()}
        return Record(message.partition(), message.offset(), key, value, headers, message.timestamp()[1])

    def _read(self, message, data):
        if data is None or data[0]:
            return data and json.loads(data)
        if message.topic().endswith(".commits") and len(data) > 60:
            return decode_fixed("commit", data)
        return data if data[1:5] == bytes(4) else self._decode(data, None)


def read(bridge, topic):
    """The committed records of `<name>.<topic>`."""
    with closing(AnyReader(bridge.kafka, bridge.registry)) as reader:
        return reader.records(f"{bridge.name}.{topic}", bridge.ends(f"{bridge.name}.{topic}"))


def output(name, **keys):
    """JSON envelopes on `<name>.<output>.<table>`, unless told otherwise."""
    return {"name": name, "topic": "{name}.{output}.{table}", "encoding": "json"} | keys


def outbox(**keys):
    return output("events", shape="outbox", topic="{name}.events.{value}", tables=["public.outbox"]) | keys


def emit(*ids, kind="order"):
    """As an application does it: the row is gone when its transaction commits."""
    rows = ", ".join(f"({one}, '{kind}', 'k{one % 2}', 'event {one}')" for one in ids)
    return f"INSERT INTO outbox VALUES {rows}; DELETE FROM outbox WHERE id IN ({', '.join(map(str, ids))})"


def event_ids(bridge, kind="order"):
    return sorted(int(record.headers["id"]) for record in read(bridge, f"events.{kind}"))


def operations(records):
    """Each envelope's operation and id, in the source's order."""
    return [(one["op"], (one["after"] or one["before"] or {}).get("id")) for one in changes_in(records)]


def flat_rows(records):
    """What a compacted topic would end with."""
    rows = {json.dumps(record.key): record.value for record in records}
    return sorted(filter(None, rows.values()), key=lambda row: row["id"])
