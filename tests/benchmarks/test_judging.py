"""How differences from Debezium are judged. No server runs."""

from dataclasses import replace

from benchmarks import report
from benchmarks.compare_debezium.capture import Capture, Record
from benchmarks.compare_debezium.deliberate import DELIBERATE, explanation
from benchmarks.compare_debezium.differences import find_differences


def test_a_changed_value_or_type_is_not_explained_away():
    def record(kind, value, **added):
        row = {"type": "record", "name": "Value", "fields": [{"name": "n", "type": kind}]}
        schema = {"type": "record", "name": "Envelope", "fields": [{"name": "after", "type": ["null", row]}]}
        return Record(0, None, None, {"op": "c", "after": {"n": value}, **added}, None, schema, {})

    def unexplained(*ours):
        captured = Capture({"t": [record("int", 1)]}, {"t": list(ours)}, {("t", "n"): "integer"})
        return [found.path for found in find_differences(captured) if not explanation(found)]

    same = record("int", 1, overflow={})
    assert unexplained(same) == []
    assert unexplained(record("int", None)) == ["after.n"]
    assert unexplained(record("long", 1)) == ["schema.after.n.@type"]
    assert unexplained(replace(same, headers={"extra": b""})) == ["headers.extra"]
    assert unexplained(same, same) == ["operations"]


def test_the_docs_list_every_deliberate_difference():
    page = (report.DOCS.parent / "guides/debezium.md").read_text(encoding="utf-8")
    assert [name for name in DELIBERATE if f"| {name} |" not in page] == []
