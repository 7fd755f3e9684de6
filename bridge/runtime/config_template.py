"""Writes a first configuration file for a database."""

import json
import os
import re
from contextlib import closing
from pathlib import Path

from bridge.config import Config
from bridge.errors import ConfigError
from bridge.postgres.capture import Capture
from bridge.postgres.connection import connect, without_secrets
from bridge.postgres.installation import choose_plugin
from bridge.postgres.system_catalog import SystemCatalog
from bridge.runtime.preview import Preview
from bridge.tables.schema import TableName

_TEMPLATE = """\
# Check this file with `walbridge doctor`. Every key is in docs/reference/configuration.md, and can be
# overridden by a variable such as WALBRIDGE_KAFKA__BOOTSTRAP_SERVERS.

# The prefix of the topics. It also names the slot and the transactional id.
name = {name}

[postgres]
# libpq's rules apply. Give the password in PGPASSWORD, a passfile, or a file of its own:
# password_file = "/run/secrets/postgres"
dsn = {dsn}
# "pglogical" or "pgoutput".
plugin = {plugin}
# Tables that match are captured, also those that are created later.
tables = {tables}
{left_out}
[kafka]
bootstrap_servers = "localhost:9092"
# For the topics that the bridge creates.
partitions = 3

[registry]
# Only Avro needs one.
url = "http://localhost:8081"

[format]
# "native", or "debezium" for consumers of a Debezium connector.
profile = "native"
# "avro", which the mirror reads, "json" or "json_with_schema".
encoding = "avro"

# Further outputs come from the same slot, in the same Kafka transaction.
# [[outputs]]
# name = "search"
# topic = "search.{{table}}"
# encoding = "json"
# shape = "flat"

[snapshot]
# "never" leaves out the rows that the tables already have.
mode = "initial"
# A constant default or a dropped partition is only announced. With true, the whole table is published again.
repair = "minimal"

[errors]
# One table or one row does not stop the others. `walbridge status` shows what waits. Or "stop", for either.
table = "isolate"
record = "dead_letter"

[mirror]
# Where `walbridge mirror` keeps its Iceberg tables.
warehouse = "./warehouse"

[monitor]
# The console, /metrics, /healthz and /readyz.
# listen = "127.0.0.1:9187"
"""


def write_config_template(file: Path, dsn: str) -> str:
    """Returns what to tell the user. The password stays out of the file."""
    if file.exists():
        raise ConfigError(f"{file} already exists.", "Leave out --dsn to use it, or name a new file with -c.")
    config = Config.model_validate(
        {
            "name": "new",
            "postgres": {"dsn": dsn, "tables": ["*.*"]},
            "kafka": {"bootstrap_servers": "localhost:9092"},
            "registry": {"url": "http://localhost:8081"},
        }
    )
    with closing(connect(config)) as connection:
        plugin = choose_plugin(connection, config)
        capture = Capture(SystemCatalog(connection, config, plugin), config, "")
        table_schemas = Preview(capture).schemas
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", connection.info.dbname).strip("_-")[:45] or "walbridge"
    unfit = {
        table_schema.table: str(why)
        for table_schema in table_schemas
        if (why := capture.selection.obstacle(table_schema))
    }
    schemas = sorted({table_schema.namespace for table_schema in table_schemas}) or ["public"]
    public_dsn, had_secrets = without_secrets(dsn)
    text = _TEMPLATE.format(
        name=_toml(name),
        dsn=_toml(public_dsn),
        plugin=_toml(plugin.name),
        tables=_toml([str(TableName(schema, "x")).removesuffix("x") + "*" for schema in schemas]),
        left_out=_left_out(unfit),
    )
    try:
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {file}: {error.strerror}.", "Name another file with -c.") from None
    notes = [f"Wrote {file}, which captures {len(table_schemas) - len(unfit)} table(s)."]
    if unfit:
        notes.append(f"It leaves out {len(unfit)} that cannot be captured whole, and says why.")
    if had_secrets and "PGPASSWORD" not in os.environ:
        notes.append("The password was not written: set PGPASSWORD or postgres.password_file.")
    return "\n".join([*notes, "Next, set [kafka] and [registry] in it, and run `walbridge doctor`."])


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _left_out(unfit: dict[TableName, str]) -> str:
    if not unfit:
        return ""
    lines = [
        f"    {_toml(str(table))},  # {''.join(filter(str.isprintable, why))}" for table, why in unfit.items()
    ]
    return "\n".join(["# These cannot be captured whole as they are.", "exclude_tables = [", *lines, "]", ""])
