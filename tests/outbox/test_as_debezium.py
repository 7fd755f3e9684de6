"""In the debezium profile, an outbox writes the bytes that Debezium's EventRouter was recorded writing."""

import json

import avro.schema
import pytest

from bridge.errors import DataError
from tests.outbox.debezium_cases import CASES, RECORDED, ROW


def text(data):
    return None if data is None else data.decode()


@pytest.mark.parametrize(
    ("case", "recorded"), list(zip(CASES, json.loads(RECORDED.read_text()), strict=True))
)
def test_an_event(case, recorded):
    for name in ("json", "json_with_schema", "text", "avro"):
        encoding = case.encoding(name)
        if recorded is None:
            with pytest.raises(DataError, match="cannot publish"):
                encoding.message(case.message)
            continue
        (record,) = encoding.message(case.message) if case.message else encoding.insert(ROW | case.row)
        for part in ("topic", "partition", "timestamp_ms"):
            assert getattr(record, part) == recorded[part]
        assert [[header, text(value)] for header, value in record.headers] == recorded["headers"]
        if name != "avro":
            assert [text(record.key), text(record.value)] == recorded[name]
            continue
        for framed, expected in zip((record.key, record.value), recorded["avro"], strict=True):
            if expected == "refused":
                assert encoding.read_avro(framed)
            elif expected is None:
                assert framed is None
            else:
                schema = avro.schema.parse(json.dumps(encoding.schema_of(framed)))
                assert schema.to_json() == avro.schema.parse(expected[0]).to_json()
                assert framed[5:].hex() == expected[1]
