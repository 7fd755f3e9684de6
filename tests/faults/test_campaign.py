from tests.campaign.faults import WEIGHTS
from tests.campaign.run import run_campaign


def test_a_short_campaign_with_every_kind_of_fault(tmp_path):
    report = run_campaign(tmp_path, faults=len(WEIGHTS), seed=1, plugins=["pglogical"])
    assert report.findings == []
    assert len(report.recoveries) == len(WEIGHTS)
    assert report.figures["source transactions"] > 50
    assert report.figures["flat rows"] > 200 and report.figures["outbox events"] > 20
    assert report.figures["tables set aside"] and report.figures["tables with dead letters"]
