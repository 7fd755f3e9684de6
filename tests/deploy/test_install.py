"""Install, upgrade and uninstall, against a real API server that enforces PodSecurity `restricted`."""

import copy

import pytest

from tests.deploy.chart import PRODUCTION
from tests.deploy.kubernetes import ApiServer, api_server
from tests.deploy.tools import program, run
from tests.support.waiting import wait_for

CORE = "/api/v1/namespaces/data"
DEPLOYMENTS = "/apis/apps/v1/namespaces/data/deployments"


def operator_kind(kind: str) -> dict:
    """Makes a kind of the Prometheus Operator known. Its fields are not checked here."""
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": anything}],
        },
    }


@pytest.fixture
def cluster(tmp_path):
    with api_server(tmp_path) as server:
        post = server.http.post
        for kind in ("ServiceMonitor", "PrometheusRule"):
            post(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=operator_kind(kind)
            ).raise_for_status()
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        post("/api/v1/namespaces", json={"metadata": {"name": "data", "labels": labels}}).raise_for_status()
        post(f"{CORE}/serviceaccounts", json={"metadata": {"name": "default"}}).raise_for_status()
        wait_for(
            lambda: server.http.get("/apis/monitoring.coreos.com/v1").text.count("singularName") == 2,
            "both kinds",
        )
        yield server


def by_name(cluster: ApiServer, path: str) -> dict[str, dict]:
    return {each["metadata"]["name"]: each for each in cluster.http.get(path).json()["items"]}


def test_install_upgrade_and_uninstall(cluster):
    def helm(*arguments: str) -> str:
        return run(program("helm"), "--kubeconfig", cluster.kubeconfig, "-n", "data", *arguments)

    assert "walbridge drop" in helm("install", "cdc", "helm", "-f", PRODUCTION)
    deployments = by_name(cluster, DEPLOYMENTS)
    assert deployments.keys() == {"cdc-orders", "cdc-events", "cdc-orders-mirror"}

    # PodSecurity judges pods, not Deployments, and no controller runs here to make them.
    for name, deployment in deployments.items():
        pod = copy.deepcopy(deployment["spec"]["template"])
        pod["metadata"]["name"] = name
        admitted = cluster.http.post(f"{CORE}/pods", json=pod)
        assert admitted.status_code == 201, admitted.text
        del pod["spec"]["containers"][0]["securityContext"]
        assert "violates PodSecurity" in cluster.http.post(f"{CORE}/pods", json=pod).text

    selector = by_name(cluster, f"{CORE}/services")["cdc-metrics"]["spec"]["selector"]
    query = ",".join(f"{label}={value}" for label, value in selector.items())
    assert by_name(cluster, f"{CORE}/pods?labelSelector={query}").keys() == deployments.keys()

    helm("upgrade", "cdc", "helm", "-f", PRODUCTION, "--set", "bridges.events.config.snapshot.chunk_rows=10")
    restarted = [
        name
        for name, deployment in by_name(cluster, DEPLOYMENTS).items()
        if deployment["spec"]["template"] != deployments[name]["spec"]["template"]
    ]
    assert restarted == ["cdc-events"]

    helm("uninstall", "cdc")
    assert by_name(cluster, DEPLOYMENTS) == {}
    claim = by_name(cluster, f"{CORE}/persistentvolumeclaims")["cdc-orders-mirror"]
    assert "deletionTimestamp" not in claim["metadata"]
