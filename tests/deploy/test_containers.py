"""What can be checked of the images and of Compose without a container engine."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from bridge.config import load_config
from bridge.local.stack import PostgresServer, free_port
from tests.deploy.tools import ROOT, attempt, program, run
from tests.support.stack import TEST_SETTINGS
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def compose():
    return json.loads(run(program("docker-compose"), "config", "--format", "json"))


@pytest.mark.parametrize("file", ["Dockerfile", "deploy/postgres/Dockerfile"])
def test_hadolint(file):
    run(Path(sys.executable).with_name("hadolint"), file)


def test_what_the_build_copies_exists_and_is_let_in():
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    copied = set(" ".join(lines).split())
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert [name for name in copied if not (ROOT / name).exists()] == []


def test_composes_parts_fit_together(compose):
    services = compose["services"]
    assert services.keys() == {"postgres", "kafka", "registry", "bridge", "mirror"}
    assert all("healthcheck" in service for service in services.values())
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    for name in ("bridge", "mirror"):
        assert f" AS {services[name]['build']['target']}\n" in (ROOT / "Dockerfile").read_text()

    config = load_config(compose["configs"]["walbridge"]["file"], services["bridge"]["environment"])
    assert (
        config.postgres.password.get_secret_value()
        == services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    )
    assert (
        f"://{config.kafka.bootstrap_servers[0]},"
        in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    )
    assert config.mirror.warehouse.is_relative_to(services["mirror"]["volumes"][0]["target"])
    assert f"{config.mirror.listen}/readyz" in services["mirror"]["healthcheck"]["test"][-1]


def test_composes_database_configuration_and_health_check_work(compose, make_bridge, tmp_path):
    services = compose["services"]
    settings = dict(word.removeprefix("--").split("=") for word in services["postgres"]["command"][1:])
    with PostgresServer(tmp_path / "postgres", settings=TEST_SETTINGS | settings) as server:
        script = server.add_file("shop.sql", (ROOT / "deploy/postgres/shop.sql").read_text())
        server.run("psql", "--set=ON_ERROR_STOP=1", "--file", script)
        server.stop()
        server.start()

        port = str(free_port())
        sections = tomllib.loads(Path(compose["configs"]["walbridge"]["file"]).read_text())
        bridge = make_bridge(dsn=server.dsn)
        bridge.configure(
            postgres={"tables": sections["postgres"]["tables"]}, monitor={"listen": f"127.0.0.1:{port}"}
        )
        _, _, *arguments = services["bridge"]["healthcheck"]["test"]
        check = [
            sys.executable,
            *(word.replace(sections["monitor"]["listen"], f":{port}") for word in arguments),
        ]
        assert attempt(*check, no_proxy="*").returncode != 0

        process = bridge.spawn(*services["bridge"]["command"])
        wait_for(lambda: attempt(*check, no_proxy="*").returncode == 0, lambda: process.output, pause=0.3)
        bridge.sql(re.search(r'psql .* -c "(.*)"', (ROOT / "docs/guides/deployment.md").read_text())[1])
        bridge.wait_until_caught_up()
        assert "pglogical" in process.output
        assert sorted(change["after"]["customer"] for change in bridge.changes("orders")) == [
            "Ada",
            "Edsger",
            "Grace",
        ]
        process.stop()
