"""PostgreSQL, Kafka and registries that let nobody in without TLS and credentials."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from bridge.local.stack import KafkaCluster, PostgresServer, RegistryServer
from tests.security import aws
from tests.security.certificates import Certificates
from tests.support.stack import TEST_SETTINGS

# Every secret starts alike, so that one search of a command's output finds any of them.
SECRET = "secret-of-"
POSTGRES_PASSWORD = f"{SECRET}postgres 'é\\"
KAFKA_PASSWORD = f"{SECRET}kafka"
REGISTRY_PASSWORD = f"{SECRET}the:registry"
REGISTRY_TOKEN = f"{SECRET}the-token"

# The tests administer both servers in the clear, as `postgres` and as Kafka's anonymous user.
_HBA = """
host all postgres 127.0.0.1/32 scram-sha-256
hostssl all +rds_iam 127.0.0.1/32 ldap ldapserver=127.0.0.1 ldapport={port} ldapprefix="cn="
hostssl all all 127.0.0.1/32 scram-sha-256
"""
_LISTENERS = {
    "VALID": "SSL",
    "EXPIRED": "SSL",
    "MISMATCHED": "SSL",
    "MUTUAL": "SSL",
    "SCRAM": "SASL_SSL",
    "IAM": "SASL_SSL",
}


class SecureServers:
    def __init__(self, folder: Path) -> None:
        self.certificates = certificates = Certificates(folder / "certificates")
        self.rds_tokens = aws.RdsTokenChecker()
        self.postgres = self._postgres(folder / "postgres")
        self.kafka = self._kafka(folder / "kafka")
        self.registries = {
            name: RegistryServer(
                folder / f"registry-{name}",
                tls=(identity.cert, identity.key),
                client_ca=certificates.authority if name == "mutual" else None,
                basic_auth=("walbridge", REGISTRY_PASSWORD),
                bearer_token=REGISTRY_TOKEN,
            )
            for name, identity in {**certificates.servers, "mutual": certificates.servers["valid"]}.items()
        }

    @functools.cached_property
    def kafka_admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.kafka.bootstrap_servers, "log_level": 0})

    @contextlib.contextmanager
    def postgres_showing(self, certificate: str) -> Iterator[None]:
        def restart_with(name: str) -> None:
            self.postgres.settings |= {"ssl_cert_file": f"../{name}.pem", "ssl_key_file": f"../{name}.pem"}
            self.postgres.stop()
            self.postgres.start()

        restart_with(certificate)
        try:
            yield
        finally:
            restart_with("valid")

    def _postgres(self, folder: Path) -> PostgresServer:
        server = PostgresServer(folder, settings=TEST_SETTINGS, hba=_HBA.format(port=self.rds_tokens.port))
        for name, identity in self.certificates.servers.items():
            server.add_file(f"{name}.pem", identity.both.read_text())
        # Relative to the data folder.
        server.settings |= {"ssl": "on", "ssl_cert_file": "../valid.pem", "ssl_key_file": "../valid.pem"}
        return server

    def _kafka(self, folder: Path) -> KafkaCluster:
        servers = self.certificates.servers
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "num.network.threads": "1",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(servers["valid"].both),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(self.certificates.authority),
            "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/,DEFAULT",
            "listener.name.expired.ssl.keystore.location": str(servers["expired"].both),
            "listener.name.mismatched.ssl.keystore.location": str(servers["mismatched"].both),
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.scram.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "listener.name.iam.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.iam.oauthbearer.sasl.server.callback.handler.class": "MskTokenChecker",
            "listener.name.iam.oauthbearer.sasl.jaas.config": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
                f'unsecuredLoginStringClaim_sub="broker" secretKey="{aws.SECRET_KEY}" region="{aws.REGION}";'
            ),
            # Any limit makes the broker end a session when its token expires.
            "listener.name.iam.oauthbearer.connections.max.reauth.ms": "3600000",
        }
        users = [
            f"--add-scram=SCRAM-SHA-512=[name={name},password={KAFKA_PASSWORD}]"
            for name in ("walbridge", "reader")
        ]
        plugins = [aws.compile_msk_token_checker(folder.with_name("kafka-plugins"))]
        return KafkaCluster(
            folder, properties=properties, listeners=_LISTENERS, format_options=users, plugins=plugins
        )


@pytest.fixture(scope="session")
def secure_servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SecureServers]:
    servers = SecureServers(tmp_path_factory.mktemp("secure"))
    everything = [servers.postgres, *servers.registries.values(), *servers.kafka.brokers]
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(servers.rds_tokens.serving())
        for server in everything:
            cleanup.callback(server.close)
            cleanup.callback(server.kill)
            server.launch()
        for server in everything:
            server.wait_ready()
        yield servers
