"""The migrations of a real application, under bridges that `init --dsn` has configured."""

import datetime
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from tests.support.consumer import position

SITE = Path(__file__).with_name("wagtail_site")
EPOCH = datetime.date(1970, 1, 1)


def configured_by_init(bridge, profile, plugin):
    """Keeps all that the written file says, apart from its name and the servers' addresses."""
    bridge.config_file.unlink()
    bridge.cli("init", "--dsn", bridge.dsn)
    written = tomllib.loads(bridge.config_file.read_text())
    bridge.configure(**{section: written[section] for section in ("errors", "snapshot", "format")})
    bridge.configure(postgres=written["postgres"] | {"dsn": bridge.dsn, "plugin": plugin})
    bridge.configure(format={"profile": profile}, kafka={"partitions": 1})
    return bridge


def migrate(dsn):
    login = {
        f"PG{key.replace('dbname', 'database').upper()}": value
        for key, value in conninfo_to_dict(dsn).items()
    }
    environment = os.environ | login | {"DJANGO_SETTINGS_MODULE": "settings"}
    done = subprocess.run(
        [sys.executable, "migrate.py"], cwd=SITE, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def comparable(value, type_name):
    """The same for a value from psycopg and one from either profile."""
    if isinstance(value, str) and type_name == "jsonb":
        return json.loads(value)
    if isinstance(value, str) and type_name.startswith("timestamp"):
        return datetime.datetime.fromisoformat(value)
    if isinstance(value, int) and type_name == "date":
        return EPOCH + datetime.timedelta(value)
    return str(value) if type_name == "uuid" and value else value


def replayed(bridge, events):
    """The rows that a consumer ends with, which follows columns by their number on the catalog topic."""
    steps = [((one["commit_lsn"], one["total_order"], 1), one) for one in events]
    steps += [((*position(r.value), 0), r) for r in bridge.reader.records(events[-1]["topic"]) if r.value]
    rows, numbers = {}, {}
    for _, step in sorted(steps, key=lambda step: step[0]):
        if isinstance(step, dict):
            numbers = {column["name"]: column["number"] for column in step["columns"]}
        elif step.value["op"] == "t":
            rows.clear()
        elif step.value["op"] == "d":
            rows.pop(step.raw_key, None)
        else:
            sent = step.value["after"].items()
            values = {numbers[name]: value for name, value in sent if name not in step.value["unchanged"]}
            rows[step.raw_key] = rows.get(step.raw_key, {}) | values
    return list(rows.values())


def assert_topic_equals_table(bridge, events):
    last = events[-1]
    columns = [(column["number"], column["name"], column["type"]) for column in last["columns"]]
    selected = {name: f'"{name}"::text' if kind == "jsonb" else f'"{name}"' for _, name, kind in columns}
    source = bridge.sql(f'SELECT {", ".join(selected.values())} FROM "{last["table"]}"')
    defaults = {}
    for default in last["defaults"]:
        kind = next(kind for number, _, kind in columns if number == default["number"])
        with bridge.connect() as connection:
            query = f"SELECT %s::{kind}{'::text' * (kind == 'jsonb')}"
            (defaults[default["number"]],) = connection.execute(query, [default["value"]]).fetchone()
    wanted = [
        [comparable(value, kind) for value, (*_, kind) in zip(row, columns, strict=True)] for row in source
    ]
    got = [
        [comparable((defaults | row).get(number), kind) for number, _, kind in columns]
        for row in replayed(bridge, events)
    ]
    assert len(got) == len(wanted) and all(row in got for row in wanted), (last["table"], got, wanted)
    return len(source)


def test_wagtail_in_both_profiles(make_bridge):
    native = configured_by_init(make_bridge(), "native", "pglogical")
    bridges = [native, configured_by_init(make_bridge(dsn=native.dsn), "debezium", "pgoutput")]
    processes = [bridge.start() for bridge in bridges]
    assert migrate(native.dsn) >= 185
    tables = {name for (name,) in native.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")}
    for bridge, process in zip(bridges, processes, strict=True):
        bridge.wait_until_caught_up()
        assert process.running, process.output
        process.stop()
        troubled = [one for one in bridge.status()["tables"] if one["state"] != "streaming"]
        for table in troubled:
            assert table["state"] == "set aside" and "ON_INCOMPATIBLE=override" in table["incomplete"], table
        # The remedy that they give.
        bridge.cli("run", "--until-caught-up", env={"WALBRIDGE_REGISTRY__ON_INCOMPATIBLE": "override"})
        assert {(one["table"], one["state"]) for one in bridge.status()["tables"]} == {
            (f"public.{name}", "streaming") for name in tables
        }
        catalog = bridge.catalog()
        rows = [
            assert_topic_equals_table(bridge, [e for e in catalog if e["table"] == name]) for name in tables
        ]
        assert sum(rows) > 400
