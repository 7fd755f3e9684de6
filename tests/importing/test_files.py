"""The forms that a connector's file comes in, and what is said about a broken one."""

import json
import re

import pytest
from typer.testing import CliRunner

from bridge.cli.app import app
from bridge.errors import BridgeError, ConfigError
from tests.importing.support import AVRO, BASE, FLATTEN, JSON, KAFKA, SECRET, chain

SETTINGS = BASE | {"table.include.list": r"public\.a,public.b", "tombstones.on.delete": "false"}
PROPERTIES = r"""
# A comment
connector.class = io.debezium.connector.postgresql.PostgresConnector
database.hostname: db.invalid
database.user cdc
database.password=hunter2
database.dbname=stor\u0065
plugin.name=pgoutput
topic.prefix=store
table.include.list=public\\.a, \
    public.b
tombstones.on.delete=FALSE
"""
STRIMZI = r"""
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata: {name: store}
spec:
  class: io.debezium.connector.postgresql.PostgresConnector
  tasksMax: 1
  config:
    database.hostname: db.invalid
    database.user: cdc
    database.password: hunter2
    database.dbname: store
    plugin.name: pgoutput
    topic.prefix: store
    table.include.list: public\.a,public.b
    tombstones.on.delete: false
"""
STRIMZI_WORKER = """
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnect
spec:
  bootstrapServers: broker.invalid:9093
  tls: {}
  authentication: {type: scram-sha-512, username: connect}
  config:
    key.converter: org.apache.kafka.connect.storage.StringConverter
    value.converter: org.apache.kafka.connect.json.JsonConverter
    value.converter.schemas.enable: false
"""
SINK = {"connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector"}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.json", json.dumps({"name": "a", "config": SETTINGS, "tasks": [], "type": "source"})),
        ("a.json", json.dumps({"a": {"info": {"config": SETTINGS}}, "b": {"info": {"config": SINK}}})),
        ("a.json", json.dumps(SETTINGS | {"tombstones.on.delete": False})),
        ("A.JSON", "\ufeff" + json.dumps(SETTINGS, indent=1).replace("\n", "\r\n")),
        ("a", json.dumps(SETTINGS).encode("utf-16")),
        ("a.properties", PROPERTIES),
        ("a.properties", "\ufeff" + PROPERTIES.lstrip().replace("\n", "\r\n")),
        ("a.yaml", STRIMZI),
        ("a.txt", "kind: Secret\n---" + STRIMZI),
    ],
    ids=lambda text: str(text[:12]),
)
def test_every_form_gives_the_same_configuration(imported, file, text):
    found = imported(text, file=file)
    assert found.text == imported(SETTINGS).text
    assert found.config.postgres.tables == ("public.a", "public.b")
    assert not found.config.format.tombstones


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("a.json", "", "not valid JSON"),
        ("a.json", f'{{\n"database.password": "{SECRET}" "a"}}', "at line 2"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "[1]", "holds no connector"),
        ("a.json", json.dumps([BASE, BASE]), "2 PostgreSQL connectors"),
        ("a.json", json.dumps(SINK), "Only Debezium's PostgresConnector"),
        ("a.json", json.dumps(BASE | {"database": {"port": 1}}), "is not text"),
        ("a.json", json.dumps(BASE | {"a": "\0"}), "NUL"),
        ("a.json", " " * (2**20 + 1), "larger than 1 MiB"),
        ("a.json", '{"name": "é"}'.encode("latin-1"), "not UTF-8"),
        ("a.yaml", f"kind: [\npassword: {SECRET}", "not valid YAML"),
        ("a.properties", r"a=C:\users", "four hex digits"),
    ],
    ids=lambda text: str(text[:12]),
)
def test_a_broken_file_gets_its_cause_and_shows_no_secret(imported, file, text, words):
    with pytest.raises(ConfigError, match=words) as error:
        imported(text, file=file)
    assert SECRET not in str(error.value)


def test_without_a_worker_the_converters_are_assumed_aloud(imported):
    found = imported()
    assert found.config.format.encoding == "json_with_schema" and found.config.registry is None
    assert "value.converter: JsonConverter with schemas" in found.report


def test_the_worker_gives_brokers_and_those_converters_that_the_connector_does_not_name(imported):
    worker = f"""
        bootstrap.servers=SASL_SSL://broker.invalid:9093
        key.converter={JSON}
        key.converter.schemas.enable=false
        value.converter={AVRO}
        value.converter.schema.registry.url=https://reader:{SECRET}@registry.invalid
        producer.security.protocol=SASL_SSL
        producer.sasl.mechanism=PLAIN
        producer.sasl.jaas.config=a.PlainLoginModule required username="connect" password="{SECRET}";
    """
    found = imported({"key.converter": JSON}, worker=worker)
    config = found.config
    assert (config.format.keys_as, config.format.encoding) == ("json_with_schema", "avro")
    assert config.kafka.bootstrap_servers == ("broker.invalid:9093",)
    assert config.kafka.client_properties()["sasl.username"] == "connect"
    assert (config.registry.url, config.registry.username) == ("https://registry.invalid", "reader")
    assert SECRET not in found.text + found.report
    assert "WALBRIDGE_KAFKA__SASL_PASSWORD" in found.report and "JsonConverter" not in found.report


def test_a_strimzi_file_may_hold_its_worker(imported):
    config = imported(f"{STRIMZI_WORKER}---{STRIMZI}", file="a.yml").config
    assert (config.format.keys_as, config.format.encoding) == ("text", "json")
    assert config.kafka.client_properties()["security.protocol"] == "SASL_SSL"


def test_references_are_filled_in_but_a_secret_stays_where_it_is(imported, tmp_path, monkeypatch):
    (tmp_path / "db.properties").write_text(f"user=o'hara\npassword={SECRET}\n")
    (tmp_path / "password").write_text(SECRET)
    monkeypatch.setenv("DB_HOST", "other.invalid")
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    login = {
        "database.hostname": "${env:DB_HOST}",
        "database.user": f"${{file:{tmp_path}/db.properties:user}}",
    }
    for password in (
        "${env:DB_PASSWORD}",
        "${DB_PASSWORD}",
        f"${{file:{tmp_path}/db.properties:password}}",
        f"${{dir:{tmp_path}:password}}",
    ):
        found = imported(login | {"database.password": password})
        assert r"host=other.invalid dbname=store user='o\'hara'" in found.text.replace("\\\\", "\\")
        assert found.config.postgres.password.get_secret_value() == SECRET
        assert SECRET not in found.text + found.report


def test_a_reference_that_cannot_be_had_stops_the_import_only_if_records_depend_on_it(imported):
    assert "postgres.dsn: ${env:NO_SUCH}" in imported({"database.hostname": "${env:NO_SUCH}"}).report
    with pytest.raises(ConfigError, match=r"topic.prefix needs \$\{env:NO_SUCH\}"):
        imported({"topic.prefix": "${env:NO_SUCH}"})


@pytest.mark.parametrize("blank", ["${NO_SUCH}", "${no_such}", "$NO_SUCH", "{{ .Values.private }}"])
def test_a_templates_blank_is_never_taken_for_a_value(imported, blank):
    drop = (f"{KAFKA}ReplaceField$Value", {"exclude": blank})
    route = (f"{KAFKA}RegexRouter", {"regex": "(.*)", "replacement": blank})
    for settings in ({"column.exclude.list": blank}, chain(flat=FLATTEN, drop=drop), chain(route=route)):
        with pytest.raises(ConfigError, match=re.escape(f"needs {blank}")):
            imported(settings)
    report = imported(dict.fromkeys(("database.hostname", "publication.name", "slot.name"), blank)).report
    assert all(f"{key}: {blank}" in report for key in ("postgres.dsn", "postgres.publication", "--from-slot"))


def test_a_group_in_a_replacement_is_no_variable(imported, monkeypatch):
    monkeypatch.setenv("TABLE", "wrong")
    route = (f"{KAFKA}RegexRouter", {"regex": r".*\.(?<TABLE>.*)", "replacement": "to.${TABLE}"})
    assert imported(chain(route=route)).config.format.topic_rewrites[0][1] == "to.{TABLE}"


@pytest.mark.parametrize("login", [f"me:1,{SECRET}", SECRET, f"me:a@{SECRET}", "me:-$HUNTER2"])
def test_no_part_of_a_secret_in_an_address_is_shown(imported, login):
    urls = f"https://{login}@a.invalid,https://{login}@b.invalid"
    found = imported({"value.converter": AVRO, "value.converter.schema.registry.url": urls})
    assert found.config.registry.url == "https://a.invalid" and "registry.password" in found.report
    with pytest.raises(ConfigError, match="hostname is a URL") as error:
        imported({"database.hostname": f"postgresql://{login}@db.invalid"})
    assert SECRET not in f"{found.text}{found.report}{error.value}".lower()


@pytest.mark.parametrize(
    ("hostname", "dsn"),
    [
        ("[::1]", "host=::1 port=7 "),
        ("::1", "host=::1 port=7 "),
        ("a.invalid:8", "host=a.invalid port=8 "),
        ("[::1]:8, b.invalid", "host=::1,b.invalid port=8,7 "),
    ],
)
def test_a_host_is_written_as_libpq_takes_it(imported, hostname, dsn):
    assert dsn in imported({"database.hostname": hostname, "database.port": "7"}).text


def test_a_refusal_does_not_show_a_salt(imported):
    name = f"column.mask.hash.SHA-256.with.salt.{SECRET}"
    for value in ("a.b.c", "${NO_SUCH}"):
        with pytest.raises(BridgeError, match=r"with\.salt") as error:
            imported({name: value})
        assert SECRET not in str(error.value)
    for value in ("a.b.c", ""):
        assert SECRET not in imported({name: value}, partial=True).report


def test_no_password_is_written_wherever_it_stands(imported):
    own = {"api.token": SECRET, "url": f"https://a:{SECRET}@b.invalid"}
    settings = {"database.dbname": f"store?password={SECRET}", "database.sslpassword": SECRET}
    settings |= {"column.mask.hash.SHA-256.with.salt.pepper": "a.b.c"}
    found = imported(settings | chain(own=("com.example.Own", own)), partial=True)
    hook = (found.config.format.transform_folder / "walbridge_hooks.py").read_text()
    assert "api.token" in hook and "pepper" not in hook and SECRET not in found.text + found.report + hook


def test_a_line_break_in_a_setting_cannot_become_code(imported):
    found = imported(chain(own=("a.Own\nimport b", {"c\nimport d": "e\nimport f"})), partial=True)
    hook = (found.config.format.transform_folder / "walbridge_hooks.py").read_text()
    assert not [line for line in hook.splitlines() if line.strip().startswith("import")]


def test_the_command_overwrites_nothing(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(BASE | chain(own="com.example.Own")))
    (tmp_path / "w_hooks.py").write_text("mine")
    arguments = ["import", str(tmp_path / "a.json"), "-c", str(tmp_path / "w.toml"), "--partial"]
    with pytest.raises(BridgeError, match=r"w_hooks\.py already exists"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.json", "w_hooks.py"]
    assert (tmp_path / "w_hooks.py").read_text() == "mine"
