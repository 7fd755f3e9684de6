"""The alert rules and the dashboard, against promtool, the real metrics and the docs."""

import json
import re

import httpx
import pytest
import yaml

from bridge.monitoring.mirror_site import serving_mirror
from bridge.monitoring.mirror_stats import MirrorStats
from bridge.monitoring.server import serving
from bridge.monitoring.stats import Stats
from bridge.pipeline.recovery import SlotUsage
from bridge.tables.lifecycle import Status
from bridge.tables.schema import TableName
from bridge.tables.state import Unmended
from tests.deploy.chart import PRODUCTION, render
from tests.deploy.tools import ROOT, attempt, promtool, run
from tests.monitoring.samples import ORDERS, config_listening_on, mirror_listening, scrape, state

RULES = yaml.safe_load((ROOT / "helm/files/alerts.yaml").read_text())
ALERTS = {rule["alert"]: rule for rule in RULES["groups"][0]["rules"]}
PANELS = json.loads((ROOT / "helm/files/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
CASES = ROOT / "tests/deploy/alert-cases.yaml"


def metrics_in(text: str) -> set[str]:
    return set(re.findall(r"\b(?:walbridge|process)_[a-z_]+", text))


@pytest.fixture(scope="module")
def served() -> set[str]:
    stats = Stats("streaming", checkpoint_lsn=1, current_as_of=1.0, slot=SlotUsage(1, 1, 1))
    stats.rows[ORDERS, "c"] = 1
    stats.tables = {
        ORDERS: state(status=Status.SNAPSHOT, reason="new"),
        TableName("a", "b"): state(status=Status.REFUSED, reason="no key"),
        TableName("a", "c"): state(status=Status.SET_ASIDE, reason="refused"),
        TableName("a", "d"): state(status=Status.INCOMPLETE, reason="too large", unmended=Unmended(1, 2)),
    }
    with (
        serving(config_listening_on("127.0.0.1:0"), stats) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):
        of_bridge = set(scrape(http))
    mirror = MirrorStats(current_as_of=1, complete_as_of=1, incomplete=(ORDERS,), set_aside=(ORDERS,))
    with (
        serving_mirror(mirror_listening(), mirror) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):
        return of_bridge | set(scrape(http))


def test_alerts_fire_when_they_should_and_only_then():
    run(promtool(), "test", "rules", CASES)
    assert set(re.findall(r'alertname="(\w+)"', CASES.read_text())) == ALERTS.keys()


def test_the_charts_rules_watch_only_its_own_bridges(tmp_path):
    def passes(bridges: dict) -> bool:
        values = {"bridges": bridges, "prometheusRule": {"runbookUrl": "https://wiki.example/runbooks"}}
        rules = render(PRODUCTION, values)["PrometheusRule", "cdc-metrics"]["spec"]
        assert "https://wiki.example/runbooks#walbridgedown" in json.dumps(rules)
        (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
        run(promtool(), "check", "rules", tmp_path / "rules.yaml")
        cases = yaml.safe_load(CASES.read_text()) | {"rule_files": ["rules.yaml"]}
        (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
        return attempt(promtool(), "test", "rules", tmp_path / "cases.yaml").returncode == 0

    assert passes({"shop": {}})
    assert not passes({"shop-2": {}})


def test_the_dashboards_queries_are_valid(tmp_path):
    rules = [
        {"record": f"q{n}", "expr": query.replace("$__rate_interval", "1m")}
        for n, query in enumerate(QUERIES)
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"{len(QUERIES)} rules found" in run(promtool(), "check", "rules", tmp_path / "rules.yaml")


def test_every_metric_in_use_exists(served):
    used = metrics_in(" ".join([*QUERIES, *(rule["expr"] for rule in ALERTS.values())]))
    assert "walbridge_lag_seconds" in used
    assert used <= served


def test_the_manual_lists_exactly_our_metrics(served):
    listed = metrics_in((ROOT / "docs/reference/monitoring.md").read_text())
    assert {name for name in listed if name.startswith("walbridge_")} == {
        name for name in served if name.startswith("walbridge_")
    }


def test_every_alert_has_its_runbook_entry():
    entries = re.findall(r"^## (Walbridge\w+)$", (ROOT / "docs/guides/runbooks.md").read_text(), re.MULTILINE)
    assert entries == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"docs/guides/runbooks.md#{name.lower()}"
