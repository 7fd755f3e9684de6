"""One bridge on the secure servers, set up from the text of docs/guides/security.md, so that the page is tested."""

import contextlib
import re
import subprocess
import sys
import tomllib
import traceback
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import psycopg
import pytest
import tomli_w
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.config import Config, load_config
from bridge.errors import ConfigError, SetupError
from bridge.runtime.process import ProcessState
from bridge.runtime.run import run_bridge
from tests.security.servers import KAFKA_PASSWORD, POSTGRES_PASSWORD, REGISTRY_PASSWORD, SECRET, SecureServers
from tests.support.waiting import wait_for

PAGE = (Path(__file__).parents[2] / "docs/guides/security.md").read_text(encoding="utf-8")


class Acl(NamedTuple):
    resource: str
    name: str
    pattern: str
    operation: str


def _block(language: str) -> str:
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def _table_after(words: str) -> list[list[str]]:
    lines = re.search(r"(^\|.*\n)+", PAGE[PAGE.index(words) :], re.MULTILINE)[0].splitlines()
    return [[cell.strip().replace("`", "") for cell in line.strip("|").split("|")] for line in lines[2:]]


def _acls_after(words: str) -> list[Acl]:
    return [Acl(*row[:3], operation) for row in _table_after(words) for operation in row[3].split(", ")]


def _constant(word: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", word).upper()


GRANTS = _block("sql").splitlines()
BRIDGE_ACLS = _acls_after("For a bridge named")
READER_ACLS = _acls_after("Readers (")


class Deployment:
    """Change `settings` before a start. The table `orders` starts with one row."""

    def __init__(self, servers: SecureServers, dsn: str, folder: Path) -> None:
        self.servers = servers
        self.name = f"s{uuid.uuid4().hex[:10]}"
        self.topic = f"{self.name}.public.orders"
        self.database = conninfo_to_dict(dsn)["dbname"]
        self.folder = folder
        self._dsn = dsn
        self._admin = servers.kafka_admin
        self.settings = tomllib.loads(_block("toml")) | {"name": self.name}
        self.settings["kafka"] |= {"bootstrap_servers": servers.kafka.address("SCRAM"), "partitions": 1}
        self.settings["registry"]["url"] = servers.registries["valid"].url
        self.connect_with(
            host="127.0.0.1",
            port=servers.postgres.port,
            dbname=self.database,
            user=self.name,
            sslrootcert=folder / "ca.pem",
        )
        # Debug logs have the most chances to leak a secret.
        self.settings["monitor"] = {"log_level": "debug"}
        files = {
            "ca.pem": servers.certificates.authority.read_text(),
            "postgres-password": POSTGRES_PASSWORD,
            "kafka-password": KAFKA_PASSWORD,
            "registry-password": REGISTRY_PASSWORD,
        }
        for name, text in files.items():
            (folder / name).write_text(f"{text}\n", encoding="utf-8")
        self.execute(
            f"REVOKE ALL ON DATABASE {self.database} FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC"
        )
        self.execute("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")

    def connect_with(self, **keywords: object) -> None:
        postgres = self.settings["postgres"]
        postgres["dsn"] = make_conninfo(
            postgres["dsn"], **{key: str(value) for key, value in keywords.items()}
        )

    def execute(self, statements: str | sql.Composed) -> None:
        with psycopg.connect(self._dsn, autocommit=True) as connection:
            connection.execute(statements)

    def grant(self, statements: Iterable[str] = GRANTS) -> None:
        self.execute("\n".join(statements).replace("walbridge", self.name).replace("shop", self.database))
        self.execute(
            sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(self.name), POSTGRES_PASSWORD)
        )

    def use_a_dbas_publication(self) -> None:
        self.execute("CREATE PUBLICATION for_kafka FOR TABLE orders")
        self.settings["postgres"]["publication"] = "for_kafka"

    def allow(self, acls: Iterable[Acl] = BRIDGE_ACLS, user: str = "walbridge") -> None:
        bindings = [
            AclBinding(
                ResourceType[_constant(acl.resource)],
                acl.name.replace("shop", self.name),
                ResourcePatternType[_constant(acl.pattern)],
                f"User:{user}",
                "*",
                AclOperation[_constant(acl.operation)],
                AclPermissionType.ALLOW,
            )
            for acl in acls
        ]
        for future in self._admin.create_acls(bindings).values():
            future.result()
        # The broker hears of them a moment after the controller.
        last = bindings[-1]
        query = AclBindingFilter(
            last.restype,
            last.name,
            last.resource_pattern_type,
            last.principal,
            last.host,
            last.operation,
            last.permission_type,
        )
        wait_for(lambda: self._admin.describe_acls(query).result(), "the ACLs")

    def make_topics(self) -> None:
        topics = [NewTopic(self.topic, 1)] + [
            NewTopic(
                name.replace("shop", self.name),
                int(partitions),
                config=dict(setting.split("=") for setting in settings.split(", ")),
            )
            for name, partitions, settings in _table_after("### Topics made beforehand")
        ]
        for future in self._admin.create_topics(topics).values():
            future.result()

    def write_config(self) -> Path:
        file = self.folder / "walbridge.toml"
        file.write_text(tomli_w.dumps(self.settings), encoding="utf-8")
        return file

    def command(self, *arguments: str, expect: int = 0) -> str:
        command = [sys.executable, "-m", "bridge", *arguments, "-c", self.write_config()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        output = done.stdout + done.stderr
        assert done.returncode == expect and "Traceback" not in output, output
        assert SECRET not in output
        return done.stderr if expect else done.stdout

    @property
    def config(self) -> Config:
        return load_config(self.write_config(), {})

    def catch_up(self) -> None:
        run_bridge(self.config, ProcessState(), until_caught_up=True)

    def refusal(self, starts: int = 1) -> str:
        """The cause and remedy with which the bridge stops. It must not be an error that is retried."""
        with pytest.raises((SetupError, ConfigError)) as raised:
            for _ in range(starts):
                self.catch_up()
        assert raised.value.remedy
        assert SECRET not in "".join(traceback.format_exception(raised.value))
        return str(raised.value)

    def published(self, table: str = "orders") -> int:
        """The number of committed records."""
        consumer = Consumer(
            {
                "bootstrap.servers": self.servers.kafka.bootstrap_servers,
                "group.id": "tests",
                "enable.partition.eof": True,
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 10,
            }
        )
        consumer.assign([TopicPartition(f"{self.name}.public.{table}", 0, 0)])
        count = 0
        while consumer.poll(60).error() is None:
            count += 1
        consumer.close()
        return count

    def use_aws_iam(self) -> None:
        with contextlib.suppress(psycopg.errors.DuplicateObject):
            self.execute("CREATE ROLE rds_iam")
        self.execute(f"GRANT rds_iam TO {self.name}")
        self.servers.rds_tokens.endpoint = f"127.0.0.1:{self.servers.postgres.port}"
        del self.settings["postgres"]["password_file"], self.settings["kafka"]["sasl_password_file"]
        self.settings["postgres"]["aws_iam"] = True
        self.settings["kafka"] |= {
            "aws_iam": True,
            "bootstrap_servers": self.servers.kafka.address("IAM"),
            "properties": {"ssl.ca.location": "ca.pem"},
        }
