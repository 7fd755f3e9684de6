"""librdkafka's security settings, as Spark's Java client gets them."""

import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from pyspark.sql import SparkSession
from structlog.testing import capture_logs

from bridge.config import load_config
from bridge.config.model import Kafka
from bridge.errors import ConfigError, LoginRefused, SetupError, Unavailable
from bridge.kafka.registry import Registry
from bridge.kafka.reports import read_reports
from bridge.postgres.consistent_snapshot import open_consistent_snapshot
from bridge.spark import get_cut, read_changes, run_mirror
from bridge.spark.mirror import job
from bridge.spark.security import java_properties
from bridge.spark.source import passfile
from bridge.spark.source.jdbc import jdbc_access
from bridge.spark.source.rows import read_source
from bridge.spark.versions import SchemaVersion
from bridge.tables.schema import TableName
from tests.security.aws import use_made_up_credentials
from tests.security.certificates import KEY_PASSWORD
from tests.security.deployment import BRIDGE_ACLS, READER_ACLS, Acl, Deployment
from tests.security.servers import KAFKA_PASSWORD, SECRET, SecureServers
from tests.spark.support import with_changed
from tests.support.stack import new_database
from tests.support.waiting import wait_for


@pytest.fixture
def deployment(secure_servers: SecureServers, tmp_path: Path) -> Iterator[Deployment]:
    with new_database(secure_servers.postgres.dsn) as dsn:
        made = Deployment(secure_servers, dsn, tmp_path)
        made.grant()
        made.allow({*BRIDGE_ACLS, *READER_ACLS})
        made.use_a_dbas_publication()
        made.catch_up()
        yield made


def test_the_bridges_configuration_serves_spark(spark: SparkSession, deployment: Deployment) -> None:
    scram = load_config(deployment.write_config())
    servers = deployment.servers
    client = servers.certificates.client
    mutual = with_changed(
        scram,
        "kafka",
        bootstrap_servers=(servers.kafka.address("MUTUAL"),),
        properties={
            "security.protocol": "ssl",
            "ssl.ca.pem": servers.certificates.authority.read_text(),
            "ssl.certificate.location": str(client.cert),
            "ssl.key.location": str(client.locked_key),
            "ssl.key.password": KEY_PASSWORD,
        },
    )
    for config in (scram, mutual):
        changes = read_changes(spark, config, "orders", streaming=False)
        assert [row.after.id for row in changes.collect()] == [1]
        plans = changes._jdf.queryExecution().toString()
        assert SECRET not in plans
        assert "PRIVATE KEY" not in plans

    properties = scram.kafka.properties | {"sasl.password": f'{SECRET}"wrong\\'}
    with pytest.raises(SetupError, match="Kafka refused") as refusal:
        read_changes(spark, with_changed(scram, "kafka", sasl_password=None, properties=properties), "orders")
    assert SECRET not in str(refusal.value)


def test_the_mirror_reports_if_it_may_and_goes_on_if_not(spark: SparkSession, deployment: Deployment) -> None:
    config = with_changed(deployment.config, "mirror", warehouse=deployment.folder / "warehouse")
    with capture_logs() as log:
        run_mirror(spark, config, until_caught_up=True)
    (warning,) = (line for line in log if "report" in line["event"])
    assert warning["remedy"] == f"Allow Read on the group {config.transactional_id}."
    assert read_reports(config).mirror is None

    deployment.allow([Acl("Group", "walbridge-shop", "literal", "Read")])
    run_mirror(spark, config, until_caught_up=True)
    assert read_reports(config).mirror.last_complete.cut == get_cut(spark, config).id


def test_iam_serves_spark(spark: SparkSession, deployment: Deployment, monkeypatch) -> None:
    use_made_up_credentials(monkeypatch)
    deployment.use_aws_iam()
    config = deployment.config
    assert [row.after.id for row in read_changes(spark, config, "orders", streaming=False).collect()] == [1]

    monkeypatch.setattr(passfile, "REFRESH_SECONDS", 0.05)
    with closing(Registry(config.registry)) as registry:
        version = SchemaVersion.parse(spark, *registry.versions(f"{deployment.topic}-value")[-1])
    with open_consistent_snapshot(config) as source, jdbc_access(source.access, config) as jdbc:
        rows = read_source(spark, jdbc, source.table(TableName("public", "orders")), version)
        # The tasks connect only now, when the token that the read began with is no longer good.
        tokens = deployment.servers.rds_tokens
        tokens.expire_tokens()
        file = Path(spark._jvm.System.getProperty("org.postgresql.pgpassfile"))
        wait_for(lambda: tokens.is_fresh(file.read_text()), "a new token")
        assert [row.c1 for row in rows.collect()] == [1]
    assert not file.exists()


def test_the_mirror_waits_for_a_changed_kafka_password(spark: SparkSession, deployment: Deployment) -> None:
    password, stop = deployment.folder / "kafka-password", threading.Event()
    attempts = []

    def run(*_) -> None:
        attempts.append("ran")
        if len(attempts) == 1:
            password.write_text(f"{SECRET}stale")
            raise Unavailable("The broker has ended the session.")

    def repair(attempt) -> None:
        if isinstance(attempt.outcome.exception(), LoginRefused):
            attempts.append("refused")
            password.write_text(KAFKA_PASSWORD)

    with (
        patch.object(job._Job, "run", run),
        patch.object(job, "_log_retry", repair),
        patch.object(stop, "wait"),
    ):
        run_mirror(spark, deployment.config, stop=stop)
    assert attempts == ["ran", "refused", "ran"]


def test_a_mechanism_without_a_translation_needs_javas_own_settings() -> None:
    properties = {"security.protocol": "sasl_plaintext", "sasl.mechanisms": "OAUTHBEARER"}
    kafka = Kafka(bootstrap_servers=("broker:9092",), properties=properties)
    with pytest.raises(ConfigError, match=r"mirror\.kafka_properties"):
        java_properties(kafka, {})
    assert java_properties(kafka, {"sasl.jaas.config": "given"})["sasl.jaas.config"] == "given"
