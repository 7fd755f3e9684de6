"""Spark reaches PostgreSQL by libpq's rules, and shows no secret in a plan."""

import hmac
from contextlib import closing
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo
from pyspark.sql import SparkSession

from bridge.errors import ConfigError, SetupError
from bridge.kafka.registry import Registry
from bridge.local.stack import PostgresServer, free_port
from bridge.local.stack.process import HOST, write_private
from bridge.postgres.consistent_snapshot import open_consistent_snapshot
from bridge.snapshots.consistent import Access
from bridge.spark.source.jdbc import explained_with_jdbc, jdbc_access
from bridge.spark.source.rows import read_source
from bridge.spark.versions import SchemaVersion
from bridge.tables.schema import TableName
from tests.security.certificates import KEY_PASSWORD, Certificates
from tests.support.bridge import Bridge

PASSWORD = "secret-of-the-role &?'é"
HBA = """
host all postgres 127.0.0.1/32 scram-sha-256
hostssl all walbridge 127.0.0.1/32 scram-sha-256 clientcert=verify-full
"""


def test_several_hosts_mutual_tls_and_a_passfile(
    spark: SparkSession, stack, tmp_path: Path, monkeypatch
) -> None:
    certificates = Certificates(tmp_path / "certificates")
    server = PostgresServer(tmp_path / "postgres", hba=HBA)
    server.add_file("server.pem", certificates.servers["valid"].both.read_text())
    server.add_file("ca.pem", certificates.authority.read_text())
    files = {"ssl_cert_file": "../server.pem", "ssl_key_file": "../server.pem", "ssl_ca_file": "../ca.pem"}
    server.settings |= {"ssl": "on", **files}
    hashing = {"hash": ["public.people.email"], "hash_key": "secret-of-the-hash"}
    with (
        server,
        closing(Bridge(tmp_path, server.dsn, stack.kafka, stack.registry, columns=hashing)) as bridge,
    ):
        bridge.sql(
            "CREATE TABLE people (email text PRIMARY KEY); INSERT INTO people VALUES ('secret-a'), ('secret-b')",
            f"CREATE ROLE walbridge LOGIN REPLICATION PASSWORD $${PASSWORD}$$; GRANT SELECT ON people TO walbridge",
        )
        bridge.catch_up()
        with closing(Registry(bridge.config.registry)) as registry:
            version = SchemaVersion.parse(spark, *registry.versions(f"{bridge.topic('people')}-value")[-1])
        write_private(tmp_path / "passfile", f"*:{server.port}:*:walbridge:{PASSWORD}\n")
        dsn = make_conninfo(
            host=f"{HOST},{HOST}",
            port=f"{free_port()},{server.port}",
            dbname="postgres",
            user="walbridge",
            passfile=str(tmp_path / "passfile"),
            sslrootcert=str(certificates.authority),
            sslcert=str(certificates.client.cert),
            sslkey=str(certificates.client.locked_key),
            sslpassword=KEY_PASSWORD,
        )
        bridge.configure(postgres={"dsn": dsn})
        monkeypatch.setenv("PGSSLMODE", "verify-full")

        with (
            open_consistent_snapshot(bridge.config, ranges=2) as source,
            jdbc_access(source.access, bridge.config) as jdbc,
        ):
            table = source.table(TableName("public", "people"))
            rows = read_source(spark, jdbc, table, version)
            hashes = {
                hmac.digest(b"secret-of-the-hash", x, "sha256").hex() for x in (b"secret-a", b"secret-b")
            }
            assert {row.c1 for row in rows.collect()} == hashes
            assert jdbc.options["sslmode"] == "verify-full"
            shown = rows._jdf.queryExecution().toString() + repr((source.access, jdbc, table.ranges))
            assert "secret" not in shown and jdbc.hashing["options"][-64:] not in shown

            distrusting = {**source.access.parameters, "sslrootcert": str(certificates.other_authority)}
            with (
                jdbc_access(Access(distrusting | {"sslmode": "require"}, ""), bridge.config) as other,
                pytest.raises(SetupError, match="PostgreSQL, to Spark: SSL error"),
                explained_with_jdbc(),
            ):
                read_source(spark, other, table, version)
        assert not Path(jdbc.options["sslkey"]).exists()


def test_a_unix_socket_is_refused(tmp_path: Path) -> None:
    config = Bridge(tmp_path, "dbname=shop", f"{HOST}:1", f"http://{HOST}:1").config
    access = Access({"host": str(tmp_path), "port": "5432", "dbname": "shop", "sslmode": "disable"}, "")
    with pytest.raises(ConfigError, match="only by TCP"), jdbc_access(access, config):
        pass
