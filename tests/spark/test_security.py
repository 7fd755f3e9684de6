"""librdkafka's security settings, as Spark's Java client gets them."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from bridge.config import load_config
from bridge.config.model import Kafka
from bridge.errors import ConfigError, SetupError
from bridge.spark import read_changes
from bridge.spark.security import java_properties
from tests.security.certificates import KEY_PASSWORD
from tests.security.deployment import BRIDGE_ACLS, READER_ACLS, Deployment
from tests.security.servers import SECRET, SecureServers
from tests.spark.support import with_changed
from tests.support.stack import new_database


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


def test_a_mechanism_without_a_translation_needs_javas_own_settings() -> None:
    properties = {"security.protocol": "sasl_plaintext", "sasl.mechanisms": "OAUTHBEARER"}
    kafka = Kafka(bootstrap_servers=("broker:9092",), properties=properties)
    with pytest.raises(ConfigError, match=r"mirror\.kafka_properties"):
        java_properties(kafka, {})
    assert java_properties(kafka, {"sasl.jaas.config": "given"})["sasl.jaas.config"] == "given"
