"""Events for which Debezium's own EventRouter has been recorded.

`python -m tests.outbox.debezium_cases` runs it again, in one JVM, and rewrites debezium.json.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from bridge.local import downloads
from tests.support.encoding import Encoding

RECORDED = Path(__file__).with_name("debezium.json")
KINDS = {
    "id": "uuid!",
    "aggregatetype": "text!",
    "aggregateid": "text",
    "payload": "jsonb",
    "number": "int8!",
    "shard": "int4",
    "at": "timestamp",
    "amount": "numeric(12,2)",
    "raw": "bytea",
    "note": "text",
}
ROW = {
    "id": "0b0e7c3a-6f0e-4c57-9f0a-3d1f6a1c2b4d",
    "aggregatetype": "Order",
    "aggregateid": 'ü"7',
    "payload": '{"a": 1}',
    "number": "12345678901",
    "shard": "2",
    "at": "2026-01-02 03:04:05.678901",
    "amount": "-12.50",
    "raw": "\\x616263",
}
MESSAGE = {"id": "m1", "aggregatetype": "Order", "aggregateid": 7, "payload": {"a": 1.50, "b": None, "c": []}}
PAYLOADS = [
    '{"s": "é\\u001f🙂\\n", "i": 2147483647, "l": 2147483648, "f": 1.50, "e": 1e22, "z": -0, "b": true}',
    '{"n": null, "empty": [], "o": {}, "deep": {"er": {"x": [1, null, 2]}}}',
    '{"items": [{"a": 1, "b": null}, null, {"a": 2, "b": null}], "grid": [[1], [], [2, 3]]}',
    '{"items": [{"a": null}, {"a": "x"}], "objects": [[{"x": {"y": 1}}]], "more": [[{"z": "w"}]]}',
    '{"twice": 1, "other": 2, "twice": "last"} and then some',
    '{"odd name": {"a.b": 2, "1é": 3}}',
    '{"deep": {"": 1}}',
    '{" ": 1}',
    '{"items": [{"a": 1}, null, {}]}',
    '{"big": 9223372036854775808}',
    '{"mixed": [1, 2.5]}',
    '{"mixed": [1, "a"]}',
    '{"mixed": [1, 3000000000]}',
    '{"nulls": [null]}',
    '{"first": [[], [1]]}',
    '{"broken": ',
    '{"nan": NaN}',
    ' {"a": 1}',
    '"text"',
    "{}",
    "",
    None,
]
_SETTINGS = {
    "key_column": "table.field.event.key",
    "id_column": "table.field.event.id",
    "payload_column": "table.field.event.payload",
    "timestamp_column": "table.field.event.timestamp",
    "expand_json": "table.expand.json.payload",
    "tombstone_on_empty": "route.tombstone.on.empty.payload",
    "keep_message_nulls": "fields.null.include",
}


class Case(NamedTuple):
    outbox: dict
    row: dict | None = None
    message: dict | None = None

    def encoding(self, encoding):
        kinds = {} if self.message else KINDS
        return Encoding(
            "outbox", kinds, profile="debezium", shape="outbox", encoding=encoding, outbox=self.outbox
        )

    def for_java(self):
        keys = self.outbox
        settings = {_SETTINGS[key]: str(keys[key]) for key in keys if key in _SETTINGS}
        placed = [f"{column}:header:{name}" for name, column in keys.get("headers", {}).items()]
        placed += [f"{column}:envelope:{name}" for name, column in keys.get("fields", {}).items()]
        placed += [f"{keys['partition_column']}:partition"] if "partition_column" in keys else []
        settings |= {"table.fields.additional.placement": ",".join(placed)} if placed else {}
        settings |= (
            {"table.json.payload.null.behavior": "optional_bytes"} if "keep_json_nulls" in keys else {}
        )
        settings |= {"table.field.additional.missing": "ignore"} if "on_missing_column" in keys else {}
        if self.message:
            return {"settings": settings, "message": json.dumps(self.message)}
        flat = Encoding("outbox", KINDS, profile="debezium", shape="flat", encoding="json_with_schema")
        return {"settings": settings, "row": flat.insert(ROW | self.row)[0].value.decode()}


_EVERY = {name: name for name in KINDS if name not in ("id", "payload")}
CASES = [
    Case({}, {}),
    Case({}, {"aggregateid": None, "payload": None}),
    Case({"key_column": "number", "id_column": "amount", "payload_column": "note"}, {"note": "plain"}),
    Case({"key_column": "id", "headers": _EVERY, "timestamp_column": "at", "partition_column": "shard"}, {}),
    Case({"timestamp_column": "at", "partition_column": "shard"}, {"at": None, "shard": None}),
    Case({"fields": {"n": "number", "when": "at", "note": "note"}}, {}),
    Case({"fields": {"kind": "aggregatetype"}, "expand_json": True}, {"payload": PAYLOADS[1]}),
    Case({"fields": {"kind": "aggregatetype"}}, {"payload": None}),
    Case({"fields": {"x": "absent"}, "headers": {"y": "absent"}, "on_missing_column": "ignore"}, {}),
    *(Case({"tombstone_on_empty": True}, {"payload": payload}) for payload in (None, " \t", "\u00a0", "{}")),
    *(Case({"expand_json": True}, {"payload": payload}) for payload in PAYLOADS),
    *(Case({"expand_json": True, "keep_json_nulls": True}, {"payload": PAYLOADS[n]}) for n in (1, 2, 3, 9)),
    Case({}, message=MESSAGE),
    Case({"keep_message_nulls": True, "headers": {"whole": "payload"}}, message=MESSAGE),
    Case({"expand_json": True}, message=MESSAGE | {"payload": '{"a": [1]}'}),
    Case({"fields": {"key": "aggregateid"}, "partition_column": "aggregateid"}, message=MESSAGE),
    Case({}, message=MESSAGE | {"payload": None}),
    Case({}, message=MESSAGE | {"payload": [1, 2.5]}),
]

if __name__ == "__main__":
    source = RECORDED.with_name("EventRouterOracle.java")
    printed = subprocess.check_output(
        [downloads.find_java(), "-Dorg.slf4j.simpleLogger.defaultLogLevel=off", source],
        input=json.dumps([case.for_java() for case in CASES]).encode(),
        env=os.environ | {"CLASSPATH": os.pathsep.join(map(str, downloads.fetch("debezium")))},
    )
    RECORDED.write_text("[\n" + ",\n".join(map(json.dumps, json.loads(printed))) + "\n]\n")
