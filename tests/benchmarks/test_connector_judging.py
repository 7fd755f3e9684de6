"""The comparison of imported connectors notices what it must, and sends no address to either tool."""

import json
from dataclasses import replace

import pytest

from benchmarks.compare_debezium.imported.__main__ import OWN_CONNECTORS
from benchmarks.compare_debezium.imported.case import Case
from benchmarks.compare_debezium.imported.judging import differences
from benchmarks.compare_debezium.imported.published import Published, Record
from bridge.config.connector.importing import import_connector

CASE = Case("a", {"topic.prefix": "a"})
VALUE = '{"after":{"id":1,"price":1.50,"ts_ms":5},"source":{"txId":7},"ts_ms":1800000000000}'
RECORD = Record("a.public.t", 1, 0, '{"id":1}', VALUE, [["op", "c"]])


def faults(*ours):
    return list(differences(CASE, Published({}, [7], [RECORD]), Published({}, [7], [*ours])))


def test_a_clock_may_differ():
    assert faults(replace(RECORD, value=VALUE.replace("1800", "1801"))) == []


@pytest.mark.parametrize(
    "change",
    [
        {"topic": "a.t"},
        {"partition": 0},
        {"key": '{"id": 1}'},
        {"headers": []},
        {"value": None},
        {"value": VALUE.replace("1.50", "1.5")},
        {"value": VALUE.replace('"ts_ms":5', '"ts_ms":6')},
        {"value": VALUE.replace('"txId":7', '"txId":8')},
        {"value": VALUE.replace("1800000000000", "1800000000")},
    ],
)
def test_any_other_byte_counts(change):
    assert faults(replace(RECORD, **change))


def test_a_lost_or_repeated_record_counts():
    assert faults() and faults(RECORD, RECORD)


def test_a_files_addresses_are_left_out(tmp_path):
    names = [
        "database.hostname",
        "value.converter.schema.registry.url",
        "producer.override.bootstrap.servers",
    ]
    (tmp_path / "a.json").write_text(json.dumps(dict.fromkeys(names, "a.invalid") | {"connector.class": "a"}))
    assert Case.read(tmp_path / "a.json").settings == {"connector.class": "a"}


def test_the_projects_own_connectors_import_whole(tmp_path):
    for file in OWN_CONNECTORS.iterdir():
        assert import_connector(file, tmp_path / f"{file.stem}.toml").startswith("Wrote")
