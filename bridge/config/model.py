"""Every configuration key, with its default and meaning. The reference page is generated from here."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, field_validator, model_validator

from bridge.config.fields import (
    Address,
    ColumnPatterns,
    FoldCase,
    KafkaProperties,
    Name,
    Repair,
    Section,
    SlotName,
    TablePatterns,
    TopicSettings,
    Url,
    Words,
)
from bridge.config.mirror import Mirror
from bridge.config.outputs import MAIN, OutputConfig
from bridge.errors import ConfigError


class Postgres(Section):
    dsn: SecretStr = Field(
        description="A libpq connection string or URL. libpq's rules apply: `PGPASSWORD`, `passfile`, "
        "`sslmode`, several hosts."
    )
    password: SecretStr | None = Field(None, description="The role's password, in place of any in the DSN.")
    aws_iam: bool = Field(
        False, description="Log in to RDS or Aurora with IAM tokens, in place of a password."
    )
    plugin: Annotated[Literal["auto", "pglogical", "pgoutput"], FoldCase] = Field(
        "auto", description="`auto` takes pglogical where that extension is installed in the database."
    )
    tables: TablePatterns = Field(("public.*",), min_length=1, description="The tables to capture.")
    exclude_tables: TablePatterns = Field((), description="Tables to leave out although `tables` matches.")
    insert_only: TablePatterns = Field(
        (), description="Tables of which only inserts and truncates are captured. They need no key."
    )
    include_children: TablePatterns = Field(
        (), description="Tables whose inheritance children are published under the table's own name."
    )
    slot: SlotName | None = Field(None, description="The replication slot. Default: `walbridge_<name>`.")
    publication: str | None = Field(
        None, description="A publication that someone else maintains. The bridge never alters it."
    )
    publication_optional: bool = Field(
        False, description="If `publication` does not exist at `init`, the bridge keeps its own instead."
    )
    origins: Annotated[Literal["all", "local"], FoldCase] | Words = Field(
        "all",
        description="Whose transactions to forward: `all`, `local`, or a list of replication origins "
        "to forward beside the local ones.",
    )
    values: Annotated[Literal["auto", "binary", "text"], FoldCase] = Field(
        "auto", description="How values travel. `auto` takes binary while every column's type allows it."
    )
    stream_open_transactions: bool = Field(
        False,
        description="Receive [a large transaction](postgres.md#large-transactions) while it is being written. "
        "Needs pgoutput.",
    )
    spool_folder: Path | None = Field(
        None, description="Where open transactions wait. Default: the system's temporary folder."
    )
    spool_max_bytes: int = Field(
        4 << 30,
        ge=100_000,
        le=1 << 50,
        description="The most that open transactions may take there together.",
    )
    timeout_seconds: float = Field(
        15, ge=2, le=3600, description="A connection that is silent for this long counts as lost."
    )
    catalog_poll_seconds: float = Field(
        5, ge=0.1, le=3600, description="How often to look for changes that no event trigger reported."
    )
    heartbeat_query: str | None = Field(
        None, min_length=1, description="A statement to run at each heartbeat of the main output."
    )

    @model_validator(mode="after")
    def _has_one_login(self) -> "Postgres":
        if self.aws_iam and self.password is not None:
            raise ValueError("`aws_iam` takes the place of `password`, so set only one")
        return self


class Columns(Section):
    include: ColumnPatterns = Field(
        (), description="In a table that one of these names, only the matching columns are published."
    )
    exclude: ColumnPatterns = Field((), description="Columns whose values never leave the bridge.")
    hash: ColumnPatterns = Field((), description="Columns published as HMAC-SHA-256 of their text, in hex.")
    hash_key: SecretStr | None = Field(None, description="The key for `hash`.")

    @model_validator(mode="after")
    def _hashing_has_a_key(self) -> "Columns":
        if self.hash and not (self.hash_key and self.hash_key.get_secret_value()):
            raise ValueError("`hash` needs `hash_key` or `hash_key_file`")
        return self


class Kafka(Section):
    bootstrap_servers: Words = Field(min_length=1, description="The brokers, as `host:port`.")
    partitions: int = Field(3, ge=1, le=10_000, description="For table topics that the bridge creates.")
    replication_factor: int | None = Field(
        None, ge=1, le=100, description="For topics that the bridge creates. Default: the broker's."
    )
    topic_config: TopicSettings = Field(
        {},
        description="Settings of table topics that the bridge creates. Its own two follow `retention.ms` and "
        "`min.insync.replicas`.",
    )
    max_record_bytes: int = Field(
        1_048_576,
        ge=10_000,
        le=1_000_000_000,
        description="The largest record. Topics that the bridge creates are set to take it.",
    )
    transaction_timeout_seconds: float = Field(
        900,
        ge=2,
        le=2_000_000,
        description="How long one source transaction may take to publish. At most the broker's "
        "`transaction.max.timeout.ms`.",
    )
    timeout_seconds: float = Field(
        30, ge=2, le=3600, description="Brokers that make no progress for this long count as away."
    )
    sasl_password: SecretStr | None = Field(None, description="Becomes librdkafka's `sasl.password`.")
    aws_iam: bool = Field(False, description="Log in to Amazon MSK with IAM tokens, over TLS.")
    ssl_key_password: SecretStr | None = Field(None, description="Becomes librdkafka's `ssl.key.password`.")
    properties: KafkaProperties = Field(
        {}, repr=False, description="Passed to librdkafka. Settings that would break a promise are refused."
    )

    @model_validator(mode="after")
    def _has_one_login(self) -> "Kafka":
        if self.aws_iam:
            protocol = self.properties.get("security.protocol", "SASL_SSL").upper()
            mechanisms = {self.properties.get(f"sasl.mechanism{s}", "OAUTHBEARER").upper() for s in ("", "s")}
            if self.sasl_password is not None or mechanisms != {"OAUTHBEARER"} or "SASL" not in protocol:
                raise ValueError(
                    "with `aws_iam`, leave out `sasl_password`, sasl.mechanism and security.protocol"
                )
        return self

    def client_properties(self) -> dict[str, str]:
        """The brokers and the user's librdkafka settings, with the secrets as they are now."""
        secrets = {"sasl.password": self.sasl_password, "ssl.key.password": self.ssl_key_password}
        return {
            "bootstrap.servers": ",".join(self.bootstrap_servers),
            **({"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"} if self.aws_iam else {}),
            **self.properties,
            **{name: secret.get_secret_value() for name, secret in secrets.items() if secret},
        }


class Registry(Section):
    url: Url = Field(repr=False, description="A registry that speaks Confluent's REST API.")
    username: str | None = Field(None, description="For basic authentication.")
    password: SecretStr | None = Field(None, description="For basic authentication.")
    token: SecretStr | None = Field(None, description="For bearer authentication.")
    ca_file: Path | None = Field(None, description="The authorities to trust, in PEM. Default: the system's.")
    cert_file: Path | None = Field(None, description="A client certificate, in PEM.")
    key_file: Path | None = Field(None, description="The client certificate's key, in PEM.")
    on_incompatible: Annotated[Literal["stop", "override"], FoldCase] = Field(
        "stop",
        description="`override` registers a refused schema by lifting the subject's compatibility "
        "level for that one version.",
    )


class Snapshot(Section):
    mode: Annotated[Literal["initial", "never"], FoldCase] = Field(
        "initial",
        description="Whether the rows that tables have at `init` are published. A table that is selected later "
        "is read unless `repair` is off too.",
    )
    exclude_tables: TablePatterns = Field(
        (), description="Tables that are read only on request: they get no first snapshot and no repair."
    )
    repair: Repair = Field(
        True,
        description="Read a table again when its rows changed outside the stream. `minimal` first tries to "
        "[announce the change](postgres.md#minimal-repair) instead.",
    )
    signing_key: SecretStr | None = Field(
        None,
        description="Signs `snapshot --where` requests, in place of the database password. "
        "Needed with `postgres.aws_iam` or `postgres.password_command`.",
    )
    chunk_rows: int = Field(50_000, ge=1, le=1_000_000, description="The most rows read at a time.")
    workers: int = Field(
        1,
        ge=1,
        le=16,
        description="How many tables, or ranges of one, the first snapshot reads at once. "
        "Each takes two connections.",
    )
    max_rows_per_second: int | None = Field(None, ge=1, description="Spares the database. Default: no limit.")


class Errors(Section):
    table: Annotated[Literal["stop", "isolate"], FoldCase] = Field(
        "stop",
        description="`isolate` sets aside a table that cannot go on, carries on with the others, and reads it "
        "again once the cause is gone.",
    )
    record: Annotated[Literal["stop", "dead_letter"], FoldCase] = Field(
        "stop",
        description="`dead_letter` puts an entry on `<name>.dead_letters` in the place of a record that is too "
        "large or cannot be decoded.",
    )


class Monitor(Section):
    listen: Address | None = Field(
        None, description="`host:port` for the console, `/metrics`, `/healthz` and `/readyz`. Off unless set."
    )
    log_format: Annotated[Literal["text", "json"], FoldCase] = Field("text", description="Logs go to stderr.")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], FoldCase] = Field(
        "info", description="The least severe level that is logged."
    )


class Config(Section):
    name: Name = Field(
        description="The prefix of the topics. It also names the slot and the transactional id."
    )
    postgres: Postgres
    kafka: Kafka
    registry: Registry | None = None
    columns: Columns = Field(default_factory=lambda: Columns.model_validate({}))
    format: OutputConfig = Field(default_factory=lambda: OutputConfig.model_validate({}))
    outputs: tuple[OutputConfig, ...] = Field(
        (), max_length=100, description="Further outputs. Each `[[outputs]]` takes the keys of `[format]`."
    )
    snapshot: Snapshot = Field(default_factory=lambda: Snapshot.model_validate({}))
    errors: Errors = Field(default_factory=lambda: Errors.model_validate({}))
    mirror: Mirror = Field(default_factory=lambda: Mirror.model_validate({}))
    monitor: Monitor = Field(default_factory=lambda: Monitor.model_validate({}))

    @field_validator("format")
    @classmethod
    def _is_main(cls, output: OutputConfig) -> OutputConfig:
        if output.name != MAIN:
            raise ValueError(f"its name is always `{MAIN}`")
        return output

    @field_validator("outputs")
    @classmethod
    def _have_their_own_names(cls, outputs: tuple[OutputConfig, ...]) -> tuple[OutputConfig, ...]:
        names = [output.name for output in outputs]
        if MAIN in names:
            raise ValueError(f"each needs a `name`, and `{MAIN}` is that of [format]")
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two are named `{twice[0]}`")
        return outputs

    @model_validator(mode="after")
    def _outputs_have_what_they_need(self) -> "Config":
        avro = next((output.name for output in self.all_outputs if output.needs_registry), None)
        if avro and self.registry is None:
            raise ConfigError(
                f"The section [registry] is missing, and the output {avro} writes Avro.",
                'Add it, with the registry\'s `url`, or give every output `encoding = "json"`.',
            )
        if self.postgres.heartbeat_query and not self.format.heartbeat_seconds:
            raise ConfigError(
                "postgres.heartbeat_query would never run.", "Set format.heartbeat_seconds too."
            )
        return self

    @property
    def all_outputs(self) -> tuple[OutputConfig, ...]:
        return self.format, *self.outputs

    @property
    def slot(self) -> str:
        return self.postgres.slot or "walbridge_" + self.name.lower().replace("-", "_").replace(".", "_")

    @property
    def transactional_id(self) -> str:
        return f"walbridge-{self.name}"
