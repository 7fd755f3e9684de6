"""The records that belong to no table: logical messages, heartbeats, and the bounds of transactions."""

from collections.abc import Mapping
from typing import Any

from bridge.config.outputs import OutputConfig
from bridge.events import Message
from bridge.records.avro import envelope
from bridge.records.avro.schemas import message_schemas, record_schema, without_additions
from bridge.records.routes import Record
from bridge.records.serializers import Register, Serializers
from bridge.records.shapes.drafts import Draft, Form, Typed
from bridge.records.shapes.events import has_additions, transaction_of
from bridge.records.transactions import Stamp
from bridge.records.types.codec import Options
from bridge.records.types.connect import field
from bridge.records.types.debezium import spelled
from bridge.tables.schema import TableName


def _form(name: str, **fields: Any) -> Form:
    described = [field(field_name, schema) for field_name, schema in fields.items()]
    return Form(record_schema("io.debezium.connector.common", name, described, version=1))


_COLLECTION = record_schema(
    "event", "collection", [field("data_collection", "string"), field("event_count", "long")], version=1
)
_HEARTBEAT_KEY = _form("ServerNameKey", serverName="string")
_HEARTBEAT = _form("Heartbeat", ts_ms="long")
_TRANSACTION_KEY = _form("TransactionMetadataKey", id="string")
_TRANSACTION = _form(
    "TransactionMetadataValue",
    status="string",
    id="string",
    event_count=["null", "long"],
    data_collections=["null", {"type": "array", "items": ["null", _COLLECTION]}],
    ts_ms="long",
)


class SideEncoder:
    """Writes them for one topic, in the output's encodings. They are Debezium's in both profiles."""

    def __init__(self, output: OutputConfig, options: Options, register: Register, topic: str) -> None:
        self._output = output
        self._options = options
        self._topic = topic
        self._serializers = Serializers(output, register)
        key, value = message_schemas(options)
        self._message_key = Form(key)
        self._message = Form(value if has_additions(output) else without_additions(value))

    def message(self, message: Message, stamp: Stamp) -> list[Record]:
        value = {
            "op": "m",
            "ts_ms": stamp.now_us // 1000,
            "source": envelope.source_block(self._options, TableName("", ""), stamp),
            "transaction": transaction_of(self._output, stamp),
            "message": {"prefix": message.prefix, "content": spelled(message.content, self._options.modes)},
        }
        key = Typed(self._message_key, {"prefix": message.prefix})
        return [self._record("m", key, Typed(self._message, value))]

    def heartbeat(self, now_us: int) -> Record:
        key = Typed(_HEARTBEAT_KEY, {"serverName": self._options.name})
        return self._record("h", key, Typed(_HEARTBEAT, {"ts_ms": now_us // 1000}))

    def begin(self, xid: int, commit_lsn: int, commit_time: int, first_lsn: int) -> Record:
        """`first_lsn` is where the transaction's first change stands."""
        return self._bound("BEGIN", self._id(xid, commit_lsn, first_lsn), commit_time, None)

    def end(
        self, xid: int, commit_lsn: int, commit_time: int, end_lsn: int, counts: Mapping[str, int]
    ) -> Record:
        """`counts` has the records of each `schema.table`."""
        return self._bound("END", self._id(xid, commit_lsn, end_lsn), commit_time, counts)

    def _id(self, xid: int, commit_lsn: int, own_lsn: int) -> str:
        """It is made in the same way as `transaction.id` in the output's other records."""
        return f"{xid}:{commit_lsn if has_additions(self._output) else own_lsn}"

    def _bound(self, status: str, name: str, commit_time: int, counts: Mapping[str, int] | None) -> Record:
        tables = [{"data_collection": table, "event_count": count} for table, count in (counts or {}).items()]
        value = {
            "status": status,
            "id": name,
            "event_count": None if counts is None else sum(counts.values()),
            "data_collections": tables or None,
            "ts_ms": commit_time // 1000,
        }
        return self._record("x", Typed(_TRANSACTION_KEY, {"id": name}), Typed(_TRANSACTION, value))

    def _record(self, operation: str, key: Typed, value: Typed) -> Record:
        return self._serializers.record(Draft(operation, key, value), self._topic)
