"""`doctor`, and the first configuration file."""

import subprocess
import sys

from confluent_kafka.admin import NewTopic
from psycopg.conninfo import conninfo_to_dict

from bridge.config import load_config
from bridge.local.stack import PostgresServer, free_port
from tests.support.application import Application
from tests.support.hints import Hint, findings


def test_a_healthy_bridge_passes_before_and_after_init(bridge):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    assert "1 of 1 selected tables" in bridge.cli("doctor").stdout
    assert bridge.sql("SELECT to_regnamespace('walbridge')") == [(None,)]
    bridge.catch_up()
    assert "continues from Kafka's checkpoint" in bridge.cli("doctor").stdout


def test_every_fault_is_named_in_one_pass_with_its_remedy(make_bridge, stack, tmp_path):
    settings = {
        "wal_level": "replica",
        "max_replication_slots": "1",
        "max_wal_senders": "1",
        "synchronous_standby_names": "*",
        "synchronous_commit": "local",
        "shared_preload_libraries": "",
    }
    with PostgresServer(tmp_path / "postgres", settings=settings) as server:
        bridge = make_bridge("pgoutput", dsn=server.dsn, registry_at=f"http://127.0.0.1:{free_port()}")
        bridge.sql(
            "CREATE ROLE weak LOGIN PASSWORD 'hunter2'",
            "CREATE TABLE no_key (id int)",
            "CREATE TABLE guarded (id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY",
        )
        bridge.configure(
            postgres={"dsn": f"{server.dsn} user=weak password=hunter2", "tables": ["public.*", "sales.*"]},
            kafka={"transaction_timeout_seconds": 7200},
        )
        unsafe = NewTopic(f"{bridge.name}.commits", 1, config={"unclean.leader.election.enable": "true"})
        bridge.admin.create_topics([unsafe])[unsafe.topic].result()
        report = bridge.cli("doctor", expect=1, env={"PATH": "", "JAVA_HOME": ""}).stdout
        for remedy in (
            "ALTER SYSTEM SET wal_level = logical",
            "ALTER SYSTEM SET max_replication_slots",
            "ALTER SYSTEM SET max_slot_wal_keep_size",
            "REPLICATION",
            'GRANT CREATE ON DATABASE "postgres" TO "weak"',
            'ALTER TABLE "public"."no_key" ADD PRIMARY KEY',
            'GRANT SELECT ON "public"."guarded", "public"."no_key" TO "weak"',
            'ALTER ROLE "weak" BYPASSRLS',
            "may not publish tables that a superuser owns",
            "Patterns in postgres.tables match nothing: sales.*",
            "kafka.transaction_timeout_seconds = 900",
            "cleanup.policy=compact",
            "unclean.leader.election.enable=false",
            "Cannot reach the registry",
            "pyspark==",
            "apt install openjdk-17",
            "ALTER SYSTEM SET synchronous_standby_names",
        ):
            assert remedy in report
        assert "hunter2" not in report and "OWNER TO" not in report

        # The hints about the servers' settings are followed here, and those about roles in tests/guest.
        bridge.configure(
            postgres={"dsn": server.dsn, "tables": ["orders"]},
            kafka={"transaction_timeout_seconds": 900},
            registry={"url": stack.registry},
        )
        bridge.registry = stack.registry
        app = Application(bridge)
        app.sql("CREATE TABLE orders (id int PRIMARY KEY)")
        found = findings(bridge)
        for setting in ("wal_level", "max_replication_slots", "max_wal_senders"):
            Hint("; and restart the server.", f"SET {setting}").follow(bridge, found)
        for fill in ({"<size>": "1GB"}, {"<names>": "standby1"}):
            Hint("and then SELECT pg_reload_conf();", *fill).follow(bridge, found, fill=fill)
        for setting in ("cleanup.policy", "unclean.leader"):
            Hint("kafka-configs --bootstrap-server", setting).follow(bridge, found)
        server.stop()
        server.start()
        assert findings(bridge, "failed") == []
        assert not any("ALTER SYSTEM" in finding.remedy for finding in findings(bridge))
        app.assert_unharmed_and_captured("orders")


def test_init_writes_a_commented_file_that_works(make_bridge, tmp_path):
    bridge = make_bridge()
    bridge.sql(
        'CREATE SCHEMA "Odd.one"; CREATE TABLE "Odd.one".t (id int PRIMARY KEY); CREATE TABLE "no ""key" (id int)'
    )
    file = tmp_path / "new.toml"
    command = [sys.executable, "-m", "bridge", "init", "--dsn", bridge.dsn, "-c", file]
    assert "captures 1 table" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    password = conninfo_to_dict(bridge.dsn)["password"]
    assert password not in file.read_text()
    assert load_config(file, {}).postgres.exclude_tables == ('public."no ""key"',)
    assert load_config(file, {}).snapshot.repair == "minimal"
    assert "already exists" in subprocess.run(command, capture_output=True, text=True).stderr

    bridge.config_file = file
    environment = {
        "PGPASSWORD": password,
        "WALBRIDGE_KAFKA__BOOTSTRAP_SERVERS": bridge.kafka,
        "WALBRIDGE_REGISTRY__URL": bridge.registry,
    }
    assert "is set up" in bridge.cli("init", env=environment).stdout


def test_help_imports_no_client_library():
    code = "import sys; from bridge.cli.app import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    modules = set(
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert "bridge.cli.app" in modules
    assert not modules & {"psycopg", "confluent_kafka", "httpx", "fastavro", "pyspark", "pydantic"}
