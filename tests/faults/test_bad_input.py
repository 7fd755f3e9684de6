"""Mistakes, through the real command: a cause and a remedy, with no traceback and no password."""

import psycopg
import pytest
from confluent_kafka import Producer
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.local.stack import PostgresServer, free_port
from tests.faults.support import MESSAGE_START, TABLE, insert, inserted, with_items


def refusal(bridge, *secrets):
    done = bridge.cli("run", expect=1)
    lines = done.stderr.splitlines()
    assert [line.partition(":")[0] for line in lines] == ["error", "hint"], done.stderr
    assert max(map(len, lines)) < 300
    for secret in (conninfo_to_dict(bridge.dsn)["password"], *secrets):
        assert secret not in done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize("key", ["postgres.dsn", "kafka.bootstrap_servers", "registry.url"])
def test_an_unreachable_server(make_bridge, stack, key):
    bridge, port = make_bridge(dsn=stack.postgres, kafka={"timeout_seconds": 2}), free_port()
    wrong = {
        "postgres.dsn": make_conninfo(bridge.dsn, port=port),
        "kafka.bootstrap_servers": f"127.0.0.1:{port}",
        "registry.url": f"http://user:hunter2@127.0.0.1:{port}",
    }
    section, name = key.split(".")
    bridge.configure(**{section: {name: wrong[key]}})
    said = refusal(bridge, "hunter2")
    assert key in said
    assert str(port) in said


@pytest.mark.parametrize("password", ["left@hunter2", "hunter2/right"])
def test_a_password_that_breaks_the_url(make_bridge, password):
    bridge = make_bridge(postgres={"dsn": f"postgresql://127.0.0.1:{password}@127.0.0.1/shop"})
    done = bridge.cli("run", expect=2)
    assert "%40" in done.stderr and "hunter2" not in done.stderr


def test_tail_names_a_foreign_record(make_bridge, stack):
    bridge = with_items(make_bridge("pgoutput"))
    insert(bridge, 1)
    bridge.catch_up()
    header = bridge.records("items")[0].raw_value[:5]
    producer = Producer({"bootstrap.servers": stack.kafka})
    producer.produce(bridge.topic("items"), header + b"\x7f", partition=0)
    producer.flush()
    said = bridge.cli("tail", "--from-beginning", "--no-follow", expect=1).stderr
    assert f"Cannot read {bridge.topic('items')}, partition 0, offset" in said


def test_a_schema_from_a_later_release(make_bridge):
    bridge = with_items(make_bridge("pgoutput"))
    bridge.sql("CREATE OR REPLACE FUNCTION walbridge.format_version() RETURNS int LANGUAGE sql AS 'SELECT 3'")
    assert "has format 3" in refusal(bridge)


def test_a_role_that_may_not_replicate(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql(TABLE, f"CREATE ROLE {bridge.name} LOGIN PASSWORD 'hunter2'")
    bridge.configure(postgres={"dsn": make_conninfo(bridge.dsn, user=bridge.name, password="hunter2")})
    assert f'ALTER ROLE "{bridge.name}" REPLICATION;' in refusal(bridge, "hunter2")


def test_wal_level_too_low(make_bridge, tmp_path):
    with PostgresServer(tmp_path / "postgres", settings={"wal_level": "replica"}) as server:
        assert "ALTER SYSTEM SET wal_level = logical" in refusal(make_bridge(dsn=server.dsn))


def test_a_slot_that_another_client_uses(make_bridge):
    bridge = with_items(make_bridge("pgoutput"))
    options = "proto_version '1', publication_names '{}'".format(
        *bridge.sql("SELECT pubname FROM pg_publication")[0]
    )
    other = psycopg.connect(bridge.dsn, replication="database", application_name="another tool").pgconn
    started = other.exec_(f"START_REPLICATION SLOT {bridge.config.slot} LOGICAL 0/0 ({options})".encode())
    assert started.status == psycopg.pq.ExecStatus.COPY_BOTH
    assert f"in use by process {other.backend_pid} (another tool)" in refusal(bridge)
    other.finish()


@pytest.mark.parametrize(
    ("plugin", "transcoder", "damage"),
    [
        ("pglogical", "", lambda frame: frame[:-3]),
        ("pgoutput", "", lambda frame: frame[:MESSAGE_START] + b"?" + frame[MESSAGE_START + 1 :]),
        ("pgoutput", "python", lambda frame: frame + b"surplus"),
    ],
    ids=["cut short", "unknown kind", "too long"],
)
def test_a_malformed_message_stops_the_bridge_before_it(
    make_bridge, through_proxy, plugin, transcoder, damage
):
    bridge = with_items(make_bridge(plugin))
    insert(bridge, 1)
    bridge.sql("INSERT INTO items VALUES (2, 'whole'), (3, 'damaged')")
    insert(bridge, 4)
    through_proxy(bridge).rewrite = lambda frame: [damage(frame) if b"damaged" in frame else frame]
    done = bridge.cli("run", expect=1, env={"WALBRIDGE_TRANSCODER": transcoder})
    assert "Nothing past this message was confirmed" in done.stderr
    assert inserted(bridge) in ([], [1])
    confirmed = bridge.confirmed_lsn()

    bridge.configure(postgres={"dsn": bridge.dsn})
    bridge.catch_up()
    assert inserted(bridge) == [1, 2, 3, 4]
    assert confirmed <= bridge.changes("items")[2]["source"]["commit_lsn"]
