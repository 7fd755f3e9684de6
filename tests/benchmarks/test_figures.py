"""From runs to the table of current figures. No server runs."""

import argparse
import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import report
from benchmarks.__main__ import parse_contestants
from benchmarks.heat import Heat
from benchmarks.releases import LAST_RELEASE
from benchmarks.results import Results


@pytest.fixture
def docs(tmp_path):
    shutil.copy(report.DOCS / "benchmarks.md", tmp_path)
    return tmp_path


def refresh(docs, workload, revision="1111111", rounds=3, failures=(), **seconds):
    """Each call is a run with results of its own. Returns the page, with single spaces."""
    samples = {
        name.replace("_", "-"): [{"seconds": one, "cpu_seconds": one, "peak_mib": 90} for one in runs]
        for name, runs in seconds.items()
    }
    results = Results(docs / "build" / f"{workload}.json")
    about = {"revision": revision, "setting": "a test", "scale": 1, "rounds": rounds, "rows": 1000}
    results.put(workload, **about, samples=samples, failures=failures)
    report.write_docs(results, [workload], docs)
    return " ".join((docs / "benchmarks.md").read_text(encoding="utf-8").split())


def test_runs_merge_and_are_held_against_the_faster_converter(docs):
    refresh(docs, "pgbench", walbridge=[1, 2, 9], debezium_avro=[10], debezium_json=[6])
    refresh(docs, "wide", walbridge=[9], debezium_avro=[4])
    page = refresh(docs, "wide", "2222222", walbridge=[1], debezium_avro=[4], debezium_json=[5])

    assert (
        "| 1111111 | 1,000 | rows/s | 500 (111 to 1,000) | debezium-json: 167 (one run) | 3 | ≥ 4 | MISSED"
        in page
    )
    assert (
        "| 2222222 | 1,000 | rows/s | 1,000 (one run) | debezium-avro: 250 (one run) | 4 | ≥ 3 | met" in page
    )
    assert page.count("| 200 columns |") == 1


@pytest.mark.parametrize("flaw", [{"rounds": 2}, {"failures": ["walbridge: It lost a row."]}])
def test_a_short_or_failed_run_replaces_no_figure(docs, flaw, capsys):
    before = refresh(docs, "wide", walbridge=[2], debezium_avro=[4])
    assert refresh(docs, "wide", walbridge=[1], debezium_avro=[4], **flaw) == before
    assert "wide stays out of the docs" in capsys.readouterr().err


def test_workloads_of_different_code_are_not_compared(docs):
    refresh(docs, "orders", walbridge=[1])
    assert "| Ten times the backlog |" in refresh(docs, "tenfold", walbridge=[1])
    assert "| Ten times the backlog |" not in refresh(docs, "orders", "2222222", walbridge=[1])


def test_the_servers_limit_is_a_target_and_a_bar(docs):
    page = refresh(docs, "single", walbridge=[2], debezium_json=[6], server_alone=[1])

    assert "| server-alone: 1,000 (one run) | 0.5 | ≥ 0.85 | MISSED |" in page
    labels = set(ElementTree.parse(docs / "benchmarks.svg").getroot().itertext())
    assert {"walbridge 500 (3×)", "Debezium 167", "The server alone 1,000 (6×)"} <= labels


def test_a_revision_is_shown_beside_the_present_code(docs):
    page = refresh(docs, "wide", walbridge=[1], walbridge_abc1234=[2])
    assert "| rows/s | 1,000 (one run) | walbridge-abc1234: 500 (one run) | 2 |" in page


def test_a_revision_is_whatever_git_knows():
    contestants, revisions = parse_contestants(f"debezium,walbridge@{LAST_RELEASE}~0")
    assert contestants == ["walbridge", "debezium-avro", "debezium-json"]
    assert revisions == [f"walbridge-{LAST_RELEASE}"]
    for unknown in ("", "no-such-tag", "--all"):
        with pytest.raises(argparse.ArgumentTypeError, match="history lacks"):
            parse_contestants(f"walbridge@{unknown}")


@pytest.mark.parametrize(
    ("avro", "json", "runs"),
    [([5, 5, 5], [9], (3, 1)), ([5, 5, 5], [5, 5, 5], (3, 3)), ([5, 7, 9], [6.5, 6, 6], (3, 3))],
)
def test_the_converter_that_leads_in_the_end_has_had_every_round(avro, json, runs):
    seconds = {"debezium-avro": iter(avro), "debezium-json": iter(json)}
    heat = Heat("orders", 1000, 3, list(seconds))
    for name in heat.turns():
        heat.take(name, lambda name=name: {"seconds": next(seconds[name])})
    assert tuple(map(len, heat.samples.values())) == runs
