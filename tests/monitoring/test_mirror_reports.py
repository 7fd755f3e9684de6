"""The mirror's probes, and the size and content of the reports."""

import time
from unittest.mock import Mock

import httpx

from bridge.kafka.report_formats import MOST_BYTES, CutReport, MirrorReport, VerifyReport
from bridge.monitoring.mirror_site import serving_mirror
from bridge.monitoring.mirror_stats import MirrorStats
from bridge.runtime.lake import describe_mirror, describe_verify, lake_problems
from bridge.spark.verify.report import Difference, Outcome
from bridge.spark.verify.summary import report_verify
from bridge.tables.schema import TableName
from tests.monitoring.samples import config_listening_on, mirror_listening


def test_a_mirror_that_waits_is_healthy_and_one_whose_spark_hangs_is_not():
    stats = MirrorStats("retrying")
    with (
        serving_mirror(mirror_listening(), stats) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):
        assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        stats.phase, stats.alive_at = "mirroring", time.monotonic() - 301
        assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [503, 503]


def test_the_report_of_a_large_verify_keeps_what_differs_and_no_key():
    outcomes = [Outcome(TableName("public", f"größe_{number}")) for number in range(5000)]
    difference = Difference("missing", {"email": "ann@example.com"})
    outcomes.append(
        Outcome(TableName("z", "z"), counts={"missing": 2, "extra": 1}, differences=(difference,))
    )
    topics = Mock()
    report_verify(topics, config_listening_on(None), outcomes)

    text = topics.leave_report.call_args.args[-1]
    assert len(text.encode()) <= MOST_BYTES
    assert "ann@" not in text and text.endswith("\0")
    verify = describe_verify(VerifyReport.model_validate_json(text.removesuffix("\0")))
    assert (verify["equal"], verify["tables"]) == (5000, 5001)
    assert verify["others"] == [{"table": "z.z", "verdict": "differs", "differences": 3}]
    assert [problem["level"] for problem in lake_problems(None, verify)] == ["failed"]


def test_reports_as_they_were_first_stored_are_read():
    cut = '{"cut":7,"names":["q1"],"made_at":5.0,"commit_time":4.0,"end_lsn":16,"complete":true}'
    stored = (
        '{"at":6.0,"phase":"stopped","sequence":3,"current_as_of":5.5,"complete_as_of":5.5,'
        f'"last_complete":{cut},"cuts":[{cut}],"incomplete_count":0,"set_aside_count":0,"set_aside":[]}}'
    )
    mirror = describe_mirror(MirrorReport.model_validate_json(stored), None)
    assert (mirror["cut"], mirror["stopped"], mirror["running"]) == (7, True, False)
    assert mirror["cuts"] == [
        {"cut": 7, "names": ["q1"], "made_at": 5, "as_of": 4, "lsn": "0/10", "complete": True}
    ]
    stored = (
        '{"at":1.0,"compared":2,"equal":1,"tables":[{"table":"a.b","verdict":"differs","differences":4}]}'
    )
    assert describe_verify(VerifyReport.model_validate_json(stored))["others"][0]["differences"] == 4


def test_a_report_keeps_its_cuts_beside_many_tables_and_goes_silent():
    cuts = [CutReport(cut=n, made_at=1, commit_time=1, end_lsn=2**63, complete=False) for n in range(10)]
    names = [f"public.{'t' * 60}{number}" for number in range(500)]
    report = MirrorReport(
        at=time.time() - 61, phase="mirroring", cuts=cuts, set_aside_count=500, set_aside=names
    )

    assert len(report.encode()) <= MOST_BYTES
    mirror = describe_mirror(MirrorReport.model_validate_json(report.encode().removesuffix("\0")), None)
    assert len(mirror["cuts"]) == 10
    assert mirror["set_aside"][:10] == names[:10]
    assert [problem["title"] for problem in lake_problems(mirror, None)] == [
        "The mirror skips 500 table(s)",
        "The mirror is silent",
    ]
