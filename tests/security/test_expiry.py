"""Credentials that change or expire while the bridge runs."""

import contextlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from bridge.config.model import Postgres
from bridge.errors import BridgeError, ConfigError
from bridge.kafka.clients import Clients
from bridge.kafka.registry import Registry
from bridge.kafka.state import read_state
from bridge.kafka.topics import KafkaTopics
from bridge.local.stack import RegistryServer
from bridge.postgres.connection import connect
from bridge.postgres.login import dsn_keywords, login_parameters
from bridge.postgres.protocol.control_messages import SnapshotRequest
from bridge.postgres.signing import sign
from bridge.runtime.process import ProcessState
from bridge.runtime.run import run_bridge
from bridge.runtime.snapshots import send_requests, snapshot_requests
from tests.security.aws import is_rds_token, use_made_up_credentials
from tests.security.servers import SECRET
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def made_up_credentials(monkeypatch):
    use_made_up_credentials(monkeypatch)


@contextlib.contextmanager
def running(deployment):
    """Yields a function that waits for a condition, and fails if the bridge stops."""
    process = ProcessState()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(run_bridge, deployment.config, process)

        def until(condition, what):
            wait_for(lambda: run.done() or condition(), what)
            assert not run.done(), run.exception()

        try:
            until(lambda: process.stats.rows, "the first snapshot")
            yield until
        finally:
            process.ask_to_stop()
            run.result()


def end_connections(deployment):
    deployment.execute(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{deployment.name}'"
    )


def ask_for_a_snapshot(config):
    checkpoint, tables = read_state(config)
    send_requests(
        config, checkpoint, snapshot_requests(config, list(tables.values()), where="id = 1", reset=False)
    )


def test_passwords_change_under_a_running_bridge(deployment, servers, caplog):
    def set_kafka_password(password):
        kind = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        change = UserScramCredentialUpsertion(deployment.name, kind, password.encode())
        servers.kafka_admin.alter_user_scram_credentials([change])[deployment.name].result()

    def set_postgres_password(password):
        deployment.execute(f"ALTER ROLE {deployment.name} PASSWORD '{password}'")

    folder, kafka = deployment.folder, deployment.settings["kafka"]
    set_kafka_password(f"{SECRET}first")
    (folder / "kafka-password").write_text(f"{SECRET}first")
    deployment.allow(user=deployment.name)
    kafka["properties"]["sasl.username"] = deployment.name
    kafka["sasl_password_command"] = ["cat", kafka.pop("sasl_password_file")]

    with running(deployment) as until:
        # The request is signed with a password that the bridge's open connections never had.
        set_postgres_password(f"{SECRET}second")
        (folder / "postgres-password").write_text(f"{SECRET}second")
        ask_for_a_snapshot(deployment.config)
        until(lambda: deployment.published() == 2, "the signed snapshot")

        # Now each server is ahead of our copy for a while.
        set_postgres_password(f"{SECRET}third")
        set_kafka_password(f"{SECRET}third")
        end_connections(deployment)
        deployment.execute("INSERT INTO orders VALUES (2)")
        for file, refusal in (("postgres", "password authentication failed"), ("kafka", "sasl.username")):
            until(lambda words=refusal: any(words in vars(x).get("why", "") for x in caplog.records), refusal)
            (folder / f"{file}-password").write_text(f"{SECRET}third")
        until(lambda: deployment.published() == 3, "the new row")


def test_the_registrys_token_is_read_again_only_when_it_is_refused(bare, tmp_path):
    token, runs = tmp_path / "token", tmp_path / "runs"
    token.write_text("old")
    with RegistryServer(tmp_path / "registry", bearer_token="new") as server:
        bare.settings["registry"] = {"url": server.url, "token_command": "sh -c 'cat token; printf x >>runs'"}
        with contextlib.closing(Registry(bare.config.registry)) as registry:
            with pytest.raises(BridgeError, match="401") as refused:
                registry.versions("any")
            assert refused.value.section == "registry"
            token.write_text("new")
            assert [registry.versions("any") for _ in range(3)] == [[], [], []]
    assert runs.read_text() == "xxx"


def test_requests_that_are_refused_together_renew_the_token_once(bare, tmp_path):
    token, runs = tmp_path / "token", tmp_path / "runs"
    token.write_text("old")
    with RegistryServer(tmp_path / "registry", bearer_token="new") as server:
        command = "sh -c 'sleep 0.3; cat token; printf x >>runs'"
        bare.settings["registry"] = {"url": server.url, "token_command": command}
        with contextlib.closing(Registry(bare.config.registry)) as registry, ThreadPoolExecutor(4) as threads:
            token.write_text("new")
            assert list(threads.map(registry.versions, "abcd")) == [[]] * 4
    assert runs.read_text() == "xx"


def test_iam_tokens_are_renewed(deployment, servers, monkeypatch):
    deployment.use_aws_iam()
    deployment.settings["snapshot"] = {"signing_key": f"{SECRET}the-key"}
    config = deployment.config
    with monkeypatch.context() as patched:
        patched.setattr(MSKAuthTokenProvider, "DEFAULT_TOKEN_EXPIRY_SECONDS", 5)
        topics = KafkaTopics(Clients(config))
    first_token_ends = time.time() + 5

    with running(deployment) as until:
        # From here on, PostgreSQL refuses every token that has been made so far.
        servers.rds_tokens.expire_tokens()
        ask_for_a_snapshot(config)
        until(lambda: deployment.published() == 2, "the signed snapshot")

    wait_for(lambda: time.time() > first_token_ends, "the broker to end the first session")
    assert topics.ends(deployment.topic, [0], committed=True)[0] > 2


def test_iam_refusals_are_explained(deployment, monkeypatch):
    deployment.use_aws_iam()
    config = deployment.config
    with connect(config) as connection, pytest.raises(ConfigError, match=r"snapshot\.signing_key"):
        sign(connection, SnapshotRequest("public", "orders", "id = 1", False))

    for changed, words in (
        ({"AWS_SECRET_ACCESS_KEY": f"{SECRET}nobody"}, "authentication failed|IAM policy"),
        ({"AWS_REGION": ""}, "Set AWS_REGION"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "AWS gave no credentials"),
    ):
        use_made_up_credentials(monkeypatch, **changed)
        for log_in in (connect, read_state):
            with pytest.raises(BridgeError, match=words):
                log_in(config)

    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(BridgeError, match=r"walbridge\[aws\]"):
        connect(config)


def test_an_rds_token_is_for_the_endpoints_own_region_and_needs_tls(monkeypatch):
    monkeypatch.delenv("PGSSLMODE", raising=False)
    monkeypatch.setenv("PGPORT", "6432")
    host = "shop.c1.us-gov-west-1.rds.amazonaws.com"
    settings = Postgres(dsn="", aws_iam=True)
    login = login_parameters(settings, {"host": host, "user": "cdc"})
    assert is_rds_token(login["password"], f"{host}:6432", "cdc", "us-gov-west-1")
    assert login["sslmode"] == "require"
    with pytest.raises(ConfigError, match="one host"):
        login_parameters(settings, {"host": "a,b"})


def test_a_changed_dsn_gives_a_new_login_but_never_another_server(bare):
    file = bare.folder / "dsn"
    file.write_text("host=first user=a password=1")
    bare.settings["postgres"] = {"dsn_file": "dsn"}
    settings = bare.config.postgres
    file.write_text("host=second user=b password=2")
    assert dsn_keywords(settings) == {"host": "first", "user": "b", "password": "2"}
