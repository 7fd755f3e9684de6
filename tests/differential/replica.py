"""Replays a bridge's topics as docs/reference/records.md tells a consumer to, with nothing of the bridge."""

import io
import json
import uuid
from collections import Counter, defaultdict

import fastavro
import httpx
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition


class Replica:
    """Follows the commit records, so what it compares is always the end of a Kafka transaction."""

    def __init__(self, name, kafka, registry):
        self.end_lsn = 0
        self.topics = {f"{name}.commits", f"{name}.catalog"}
        # Counts what has arrived, other than commit records that only move the position.
        self.news = 0
        self.changes = Counter()
        self._name = name
        self._registry = httpx.Client(base_url=registry, timeout=60)
        self._consumer = Consumer(
            {
                "bootstrap.servers": kafka,
                "group.id": uuid.uuid4().hex,
                "isolation.level": "read_committed",
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 250,
                "log_level": 0,
            }
        )
        self._consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING) for topic in self.topics])
        self._schemas = {}
        self._catalog = {}
        self._rows = defaultdict(list)
        # The row that the last delete removed, which a change of key takes its TOASTed values from.
        self._deleted = {}
        self._read = Counter()
        self._announced = Counter()

    def close(self):
        self._consumer.close()
        self._registry.close()

    @property
    def is_whole(self):
        """Every record that a commit record announced has been read, and no later one."""
        return self._read == self._announced

    def read(self, seconds):
        message = self._consumer.poll(seconds)
        for one in [message, *self._consumer.consume(1000, 0)] if message else ():
            if one.error():
                raise KafkaException(one.error())
            self._take(one.topic(), one.value())

    def differences(self, tables):
        """By table, what is wrong and whether the bridge admits it."""
        listed = {name: entry for name, entry in self._catalog.items() if entry["change"] != "dropped"}
        found = dict.fromkeys(listed.keys() - tables.keys(), ("is gone, but not listed as dropped", False))
        for name, contents in tables.items():
            entry = listed.get(name)
            if entry is None:
                found[name] = ("is not listed", False)
            elif entry["incomplete"]:
                if contents.fit or not entry["refused"]:
                    found[name] = (f"stays incomplete: {entry['incomplete']}", True)
            elif fault := self._difference(entry, contents):
                found[name] = (fault, False)
        return found

    def _difference(self, entry, contents):
        columns = {column["name"]: column["number"] for column in entry["columns"]}
        if columns != contents.columns:
            return f"has the columns {contents.columns}, but is listed with {columns}"
        rows = Counter(
            tuple(row.get(number) for number in contents.columns.values())
            for row in self._rows[entry["topic"]]
        )
        missing, extra = Counter(contents.rows) - rows, rows - Counter(contents.rows)
        if missing or extra:
            return f"has {_shown(missing)} where its topic has {_shown(extra)}"
        return None

    def _take(self, topic, value):
        if topic == f"{self._name}.commits":
            self._take_commit(self._decode(value)[0])
            return
        self.news += 1
        if topic == f"{self._name}.catalog":
            entry = self._decode(value)[0]
            earlier = self._catalog.get(entry["table"], {})
            if entry["change"] == "refreshed" and earlier.get("change") == "dropped":
                return
            refused = entry["change"] == "refused" or (
                entry["change"] == "refreshed" and earlier.get("refused")
            )
            self._catalog[entry["table"]] = entry | {"refused": refused}
            self.topics |= {entry["topic"]} - {None}
            return
        self._read[topic] += 1
        if value is not None:
            self._apply(topic, *self._decode(value))

    def _take_commit(self, commit):
        self.end_lsn = commit["end_lsn"]
        for one in commit["ranges"]:
            if one["topic"] != f"{self._name}.catalog":
                if one["topic"] not in self._announced:
                    self._consumer.incremental_assign([TopicPartition(one["topic"], 0, OFFSET_BEGINNING)])
                self._announced[one["topic"]] += one["records"]

    def _apply(self, topic, change, row_schema):
        """Rows are kept by column number, which survives a rename."""
        rows, op = self._rows[topic], change["op"]
        self.changes[op] += 1
        if op == "t":
            rows.clear()
            return
        numbers = {field["walbridge.column"]: field["walbridge.number"] for field in row_schema["fields"]}
        before, after = (
            side and {field["walbridge.number"]: _text(side[field["name"]]) for field in row_schema["fields"]}
            for side in (change["before"], change["after"])
        )
        key = [numbers[name] for name in row_schema["walbridge.key"]]
        old = None
        # An update with neither key nor old row replaces nothing. Unless a repair follows, that shows as a drift.
        if (key or op in "ud") and (wanted := after if key and op != "d" else before):
            old = next((row for row in rows if all(row.get(n) == wanted[n] for n in key or wanted)), None)
            if old is not None:
                rows.remove(old)
        if op == "d":
            self._deleted[topic] = old
        else:
            earlier = (self._deleted.get(topic) if op == "c" and change["unchanged"] else old) or {}
            rows.append(after | {numbers[name]: earlier.get(numbers[name]) for name in change["unchanged"]})

    def _decode(self, value):
        schema_id = int.from_bytes(value[1:5])
        if schema_id not in self._schemas:
            schema = json.loads(
                self._registry.get(f"/schemas/ids/{schema_id}").raise_for_status().json()["schema"]
            )
            row_schema = next(
                (field["type"][1] for field in schema["fields"] if field["name"] == "before"), None
            )
            self._schemas[schema_id] = fastavro.parse_schema(schema), row_schema
        parsed, row_schema = self._schemas[schema_id]
        return fastavro.schemaless_reader(io.BytesIO(value[5:]), parsed), row_schema


def _text(value):
    if isinstance(value, list):
        return "{" + ",".join(map(_element, value)) + "}"
    if isinstance(value, bool):
        return "ft"[value]
    return value if value is None else str(value)


def _element(value):
    if value is None:
        return "NULL"
    text = _text(value)
    if text and not set(text) & set('{},"\\ '):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _shown(rows):
    return [tuple(cell and cell[:40] for cell in row) for row in list(rows.elements())[:4]]
