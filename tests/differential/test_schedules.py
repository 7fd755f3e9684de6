"""A short run in each mode, and schedules that once gave a finding."""

from pathlib import Path

import pytest

from tests.differential.allowed import ALLOWED
from tests.differential.rounds import generate, judge
from tests.differential.runs import MODES
from tests.differential.schedule import parse
from tests.support.bridge import ROOT

SCHEDULES = Path(__file__).with_name("schedules")


@pytest.mark.parametrize(("seed", "mode"), list(enumerate(MODES)))
def test_a_generated_schedule_gives_no_finding(servers, seed, mode):
    counts = judge(servers, mode, *generate(servers, mode, seed, 50))
    assert counts["DDL that succeeded"] >= 40
    assert counts["changes replayed"] > 0


@pytest.mark.parametrize("mode", [path.stem for path in sorted(SCHEDULES.iterdir())])
def test_earlier_findings_stay_mended(servers, mode):
    counts = judge(servers, mode, parse((SCHEDULES / f"{mode}.txt").read_text()))
    assert counts["DDL that succeeded"] > 0
    assert counts["DDL that failed"] == 0


@pytest.mark.parametrize("allowed", ALLOWED, ids=lambda allowed: allowed.name)
def test_each_allowed_difference_is_documented(allowed):
    assert allowed.documented_as in " ".join((ROOT / "docs/reference/postgres.md").read_text().split())
