"""How measurements and differences are judged. No server runs."""

import shutil
from dataclasses import replace
from xml.etree import ElementTree

from benchmarks import report
from benchmarks.compare_debezium.capture import Capture, Record
from benchmarks.compare_debezium.deliberate import DELIBERATE, explanation
from benchmarks.compare_debezium.differences import find_differences
from benchmarks.results import Results


def save(file, workload, **seconds):
    samples = {name.replace("_", "-"): [{"seconds": one} for one in runs] for name, runs in seconds.items()}
    Results(file).put(workload, setting="a test", scale=1, rows=1000, samples=samples, failures=[])


def test_partial_runs_merge_and_are_held_against_the_faster_converter(tmp_path):
    file = tmp_path / "results.json"
    save(file, "single", walbridge=[1, 2, 9], debezium_avro=[10], debezium_json=[6])
    save(file, "wide", walbridge=[1], debezium_avro=[4], debezium_json=[5])
    shutil.copy(report.DOCS / "benchmarks.md", tmp_path)

    report.write_docs(Results(file), tmp_path)

    page = " ".join((tmp_path / "benchmarks.md").read_text(encoding="utf-8").split())
    assert "| 500 (111 to 1,000) | debezium-json: 167 (one run) | 3 | ≥ 4 | MISSED |" in page
    assert "| 1,000 (one run) | debezium-avro: 250 (one run) | 4 | ≥ 3 | met |" in page
    assert "walbridge 500 (3×)" in ElementTree.parse(tmp_path / "benchmarks.svg").getroot().itertext()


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
