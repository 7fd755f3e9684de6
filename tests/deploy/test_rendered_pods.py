"""The chart's command, files, environment and probes, as processes on the local stack."""

import contextlib
import json
import os
import sys
import uuid

import httpx
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.local.stack import free_port
from tests.deploy.chart import ONE_BRIDGE, mount_config, render
from tests.support.bridge import Process
from tests.support.waiting import wait_for


class Pod:
    def __init__(self, objects, deployment, secrets, root):
        (self._container,) = objects["Deployment", deployment]["spec"]["template"]["spec"]["containers"]
        mount_config(objects, deployment, secrets, root)
        arguments = [f"{root}{word}" if word.startswith("/") else word for word in self._container["args"]]
        environment = {each["name"]: each["value"] for each in self._container["env"]}
        self.process = Process(
            [sys.executable, "-m", "bridge", *arguments], root / "log", os.environ | environment
        )

    def probe(self, kind):
        """The body of a successful answer."""
        assert self.process.running, self.process.output
        request = self._container[f"{kind}Probe"]["httpGet"]
        (port,) = (
            each["containerPort"] for each in self._container["ports"] if each["name"] == request["port"]
        )
        with contextlib.suppress(httpx.HTTPError):
            return (
                httpx.get(f"http://127.0.0.1:{port}{request['path']}", trust_env=False)
                .raise_for_status()
                .text.strip()
            )

    def wait_until(self, phase):
        wait_for(lambda: self.probe("readiness") == phase, lambda: f"{phase} after:\n{self.process.output}")
        assert self.probe("startup") and self.probe("liveness")


def test_two_bridges_and_a_rolling_update(stack, make_bridge, tmp_path):
    left = make_bridge()
    right = make_bridge(dsn=left.dsn)
    left.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    login = conninfo_to_dict(left.dsn)
    secrets = {"walbridge-postgres": {"password": login.pop("password")}}
    values = {
        "bridges": {
            left.name: {"config": {"postgres": {"tables": ["a"]}}},
            right.name: {"config": {"postgres": {"tables": ["b"]}}},
        },
        "config": {
            "postgres": {"dsn": make_conninfo(**login)},
            "kafka": {"bootstrap_servers": stack.kafka},
            "registry": {"url": stack.registry},
        },
    }

    with contextlib.ExitStack() as cleanup:

        def start(bridge):
            # Pods have an address each. Processes share one, and keep to loopback.
            port = free_port()
            own = {"port": port, "env": [{"name": "WALBRIDGE_MONITOR__LISTEN", "value": f"127.0.0.1:{port}"}]}
            objects = render(ONE_BRIDGE, values | own)
            assert (
                f'listen = ":{port}"' in objects["ConfigMap", f"cdc-{bridge.name}"]["data"]["walbridge.toml"]
            )
            pod = Pod(objects, f"cdc-{bridge.name}", secrets, tmp_path / uuid.uuid4().hex)
            cleanup.callback(pod.process.kill)
            return pod

        old, other = start(left), start(right)
        old.wait_until("streaming")
        new = start(left)
        other.wait_until("streaming")
        new.wait_until("standby")
        left.sql("INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)")
        assert old.probe("readiness") == "streaming"
        old.process.stop()
        new.wait_until("streaming")
        left.sql("INSERT INTO a VALUES (3)")
        left.wait_until_caught_up()
        right.wait_until_caught_up()

        assert sorted(change["after"]["id"] for change in left.changes("a")) == [1, 3]
        assert [change["after"]["id"] for change in right.changes("b")] == [2]
        assert {record["table"] for record in left.catalog()} == {"a"}
        assert "streaming" in [json.loads(line)["event"] for line in old.process.output.splitlines()]
