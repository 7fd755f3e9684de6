"""A configuration as people save and mistype it."""

import codecs
import traceback
from pathlib import Path

import pytest

from bridge.config import Config, load_config
from bridge.config.fields import FIXED_PROPERTIES
from bridge.config.keys import secret_keys, sections
from bridge.errors import ConfigError

SECRET = "hunter2"
SAMPLE = f"""name = "shop"
[postgres]
dsn = "host=db password={SECRET}"
plugin = "pgoutput"
tables = ["public.*", "sales.café"]
[registry]
url = "http://registry:8081"
[kafka]
bootstrap_servers = ["a:9092", "b:9092"]
partitions = 6
"""
SECRET_KEYS = [(name, key) for name, section in sections().items() for key in secret_keys(section)]


@pytest.fixture
def load(tmp_path):
    def load(content: str | bytes, **environment: str) -> Config:
        file = tmp_path / "walbridge.toml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(file, environment)

    return load


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(SAMPLE.encode("utf-8-sig"), id="byte order mark"),
        pytest.param(codecs.BOM_UTF16_LE + SAMPLE.replace("\n", "\r\n").encode("utf-16-le"), id="PowerShell"),
        pytest.param(codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"), id="UTF-16BE"),
        pytest.param(SAMPLE.encode("utf-16-le"), id="UTF-16 with no mark"),
        pytest.param(SAMPLE.encode("utf-32"), id="UTF-32"),
        pytest.param(SAMPLE.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(SAMPLE.replace("\n", "\r"), id="CR"),
        pytest.param(SAMPLE.replace("[kafka]", "[Kafka]").replace("dsn", "DSN"), id="key case"),
        pytest.param(SAMPLE.replace("pgoutput", " PgOutput"), id="keyword case"),
        pytest.param(SAMPLE.replace("bootstrap_", "bootstrap-"), id="dashes"),
        pytest.param(SAMPLE.replace("= 6", '= "6"'), id="number as text"),
        pytest.param(SAMPLE.replace('["a:9092", "b:9092"]', '"a:9092, b:9092,"'), id="list as text"),
        pytest.param(SAMPLE.replace("8081", "8081/"), id="trailing slash"),
    ],
)
def test_other_spellings_mean_the_same(load, content):
    assert load(content) == load(SAMPLE)
    assert load(content).postgres.tables == ("public.*", "sales.café")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SAMPLE.encode("cp1252"), "Line 5 of .* is not UTF-8"),
        (SAMPLE + "\0", "has NUL bytes"),
        (SAMPLE + f"x = {'[' * 3000}{']' * 3000}\n", "more than 50 deep"),
        (SAMPLE + f"properties{'.a' * 1500} = 1\n", "more than 50 deep"),
        (SAMPLE.replace("= 6", "= " + "9" * 5000), "more than 100 digits"),
        (SAMPLE + f"properties.linger.ms = 0x{'f' * 5000}\n", "more than 100 digits"),
        (SAMPLE + f"[monitor]\nlisten = ':{'9' * 5000}'\n", "monitor.listen .* host:port"),
        (SAMPLE + f"{'k' * 5000} = 1\n", "Unknown key kafka.kkk"),
        ("# to do\n", "sets nothing"),
        (f"```toml\n{SAMPLE}```\n", "line 1.*Remove the ``` lines"),
        (SAMPLE.replace('"shop"', "“shop”"), "line 1.*typographic quotes"),
        (SAMPLE.replace("dsn ", "dsn\u00a0"), "line 3.*non-breaking"),
        (SAMPLE.replace(f'{SECRET}"', SECRET), "not valid TOML.*line 3"),
        (SAMPLE + "[postgres]\n", "each .section. once"),
        (SAMPLE + "Partitions = 7\n", r"kafka\.partitions is set twice"),
        (SAMPLE.replace("bootstrap_servers", "bootstrap_server"), r"Did you mean kafka\.bootstrap_servers\?"),
        (SAMPLE.replace("[postgres]", "[postgresql]"), r"Unknown key postgresql.*Did you mean postgres\?"),
        (SAMPLE + 'profile = "native"\n', r"Did you mean format\.profile\?"),
        (SAMPLE + f'sasl_pasword = "{SECRET}"\n', r"Did you mean kafka\.sasl_password\?"),
        (SAMPLE + 'sasl_pasword_file = "f"\n', r"Did you mean kafka\.sasl_password_file\?"),
        (SAMPLE.replace('name = "shop"', ""), "The key name is missing"),
        (SAMPLE.replace('[registry]\nurl = "http://registry:8081"', ""), r"section \[registry\] is missing"),
        ('monitor = "on"\n' + SAMPLE, r"should be a section, written \[monitor\]"),
        (SAMPLE.replace("shop", "my shop"), "name .* 1 to 45 letters"),
        (SAMPLE.replace("pgoutput", "wal2json"), "postgres.plugin .* 'pglogical' or 'pgoutput'"),
        (SAMPLE.replace("= 6", "= 0"), "kafka.partitions .* greater than or equal to 1"),
        (SAMPLE + "[mirror]\nkeep_cuts_hours = inf\n", "mirror.keep_cuts_hours"),
        (SAMPLE + 'topic_config.min.insync.replicas = "all"\n', "replicas` must be a whole number"),
        (SAMPLE + "timeout_seconds = nan\n", "kafka.timeout_seconds"),
        (SAMPLE.replace("public.*", "shop.public.orders"), "not of the form schema.table"),
        (SAMPLE.replace("http://", f"user:{SECRET}@"), "registry.url .* must be a URL"),
        (SAMPLE.replace(f'"host=db password={SECRET}"', f'["{SECRET}"]'), "postgres.dsn"),
        (SAMPLE + f'[kafka.properties]\n"sasl.password" = ["{SECRET}"]\n', "kafka.properties"),
        (SAMPLE + "[monitor]\nlisten = '9187'\n", "monitor.listen .* host:port"),
        (SAMPLE + "[columns]\nhash = ['users.email']\n", "needs `hash_key`"),
        (SAMPLE + "[format.message_keys]\npublic.orders = ['id']\n", "a key with a dot in it needs quotes"),
        (SAMPLE + "sasl_password_file = 'absent'\n", "Cannot read kafka.sasl_password_file.*No such file"),
        (SAMPLE + f"sasl_password = '{SECRET}'\nsasl_password_file = 'f'\n", "Both kafka.sasl_password and"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) and "\n" not in value else "",
)
def test_mistakes_are_named_and_secrets_are_not(load, content, message):
    with pytest.raises(ConfigError, match=f"(?s){message}") as raised:
        load(content)
    assert raised.value.remedy and len(str(raised.value)) < 500
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_a_missing_file_says_how_to_get_one(tmp_path):
    with pytest.raises(ConfigError, match=r"(?s)No such file.*walbridge init"):
        load_config(tmp_path / "absent.toml", {})


@pytest.mark.parametrize("line", ["acks = 1", "enable.idempotence = false", '"Topic.ACKS" = "0"'])
def test_properties_that_break_a_promise_are_refused(load, line):
    with pytest.raises(ConfigError, match="cannot be set here"):
        load(f"{SAMPLE}[kafka.properties]\n{line}\n")


def test_the_environment_cannot_set_them_either(load):
    for name in FIXED_PROPERTIES:
        with pytest.raises(ConfigError, match=f"`{name}` cannot be set here"):
            load(SAMPLE, **{f"WALBRIDGE_KAFKA__PROPERTIES__{name.upper().replace('.', '_')}": "1"})


def test_properties_reach_librdkafka_as_text(load, tmp_path):
    lines = """
    linger.ms = 5
    "socket.keepalive.enable" = true
    ssl.key.location = "k.pem"
    ssl.ca.location = "probe"
    """
    config = load(f"{SAMPLE}[kafka.properties]\n{lines}\n", WALBRIDGE_KAFKA__PROPERTIES__LINGER_MS="9")
    assert config.kafka.client_properties() == {
        "bootstrap.servers": "a:9092,b:9092",
        "linger.ms": "9",
        "socket.keepalive.enable": "true",
        "ssl.key.location": str(tmp_path / "k.pem"),
        "ssl.ca.location": "probe",
    }


def test_the_environment_overrides_the_file(load):
    config = load(
        SAMPLE,
        WALBRIDGE_NAME="My-Shop.eu",
        WALBRIDGE_KAFKA__PARTITIONS="2",
        WALBRIDGE_POSTGRES__TABLES='a.b, "x,y".*',
        WALBRIDGE_POSTGRES__EXCLUDE_TABLES='["a.c"]',
        WALBRIDGE_POSTGRES__PASSWORD="[1]",
        WALBRIDGE_MONITOR__LISTEN="[::1]:9187",
        WALBRIDGE_FORMAT__MESSAGE_KEYS='{"public.order_lines" = ["order_id"]}',
        WALBRIDGE_SERVICE_HOST="as Kubernetes sets it",
    )
    assert (config.slot, config.kafka.partitions) == ("walbridge_my_shop_eu", 2)
    assert (config.postgres.tables, config.postgres.exclude_tables) == (("a.b", '"x,y".*'), ("a.c",))
    assert config.postgres.password.get_secret_value() == "[1]"
    assert config.monitor.listen == "[::1]:9187"
    assert config.format.message_keys == {"public.order_lines": ("order_id",)}


@pytest.mark.parametrize("blank", ["", " ", ",", " ,\n"])
@pytest.mark.parametrize("key", ["include", "exclude", "hash"])
def test_a_blank_variable_does_not_publish_a_hidden_column(load, key, blank):
    file = f"{SAMPLE}[columns]\nhash_key = 'k'\n{key} = ['users.ssn']\n"
    variable = f"WALBRIDGE_COLUMNS__{key.upper()}"
    assert getattr(load(file, **{variable: blank}).columns, key) == ("users.ssn",)
    assert getattr(load(file, **{variable: "[]"}).columns, key) == ()


@pytest.mark.parametrize(
    ("variable", "text", "message"),
    [
        ("WALBRIDGE_COLUMNS__EXCLUDE__0", "users.email", "whole value in WALBRIDGE_COLUMNS__EXCLUDE"),
        ("WALBRIDGE_COLUMNS__EXCLUDES__0", "users.email", r"Did you mean columns\.exclude"),
        ("WALBRIDGE_COLUMNS__EXCLUDE_0", "users.email", r"Did you mean columns\.exclude"),
        ("WALBRIDGE_COLUMN__EXCLUDE", "users.email", r"Did you mean columns\.exclude"),
        ("WALBRIDGE_COLUMNS_HASH", "users.email", "Name it WALBRIDGE_COLUMNS__HASH"),
        ("walbridge_columns__exclude", "users.email", "Name it WALBRIDGE_COLUMNS__EXCLUDE"),
        ("WALBRIDGE_COLUMNS", '{exclude = ["users.email"]}', "would hide no column"),
        ("WALBRIDGE_COLUMNS__EXCLUDE", "{}", "should be a list"),
        ("WALBRIDGE_COLUMNS__EXCLUDE", "[*.*.email]", "stray"),
        ("WALBRIDGE_COLUMNS__EXCLUDE", "'*.*.email'", "stray"),
        ("WALBRIDGE_COLUMNS__EXCLUDE", "*.*. email", "stray"),
        ("WALBRIDGE_COLUMNS__EXCLUDE", "*.ssn\n*.email", "stray"),
        pytest.param("WALBRIDGE_COLUMNS__EXCLUDE", "[" * 3000, "more than 50 deep", id="deep"),
        pytest.param("WALBRIDGE_COLUMNS__EXCLUDE", f"[{'9' * 5000}]", "more than 100 digits", id="long"),
    ],
)
def test_a_variable_that_would_hide_nothing_is_refused(load, variable, text, message):
    with pytest.raises(ConfigError, match=f"(?s){message}"):
        load(SAMPLE + "[columns]\nexclude = ['users.ssn']\n", **{variable: text})


def test_a_whole_table_replaces_the_files_and_entries_add_to_either(load):
    file = SAMPLE + "properties = {a.b = 1}\n"
    entry, whole = {"WALBRIDGE_KAFKA__PROPERTIES__C_D": "2"}, {"WALBRIDGE_KAFKA__PROPERTIES": "{e = 3}"}
    assert load(file, **entry).kafka.properties == {"a.b": "1", "c.d": "2"}
    assert load(file, **entry, **whole).kafka.properties == {"c.d": "2", "e": "3"}


def test_mistakes_in_the_environment_are_named(load):
    with pytest.raises(ConfigError, match=r"(?s)or the environment.*kafka\.partitions\?"):
        load(SAMPLE, WALBRIDGE_KAFKA__PARTITION="2")
    with pytest.raises(ConfigError, match="Both WALBRIDGE_POSTGRES__PASSWORD and"):
        load(SAMPLE, WALBRIDGE_POSTGRES__PASSWORD_FILE="f", WALBRIDGE_POSTGRES__PASSWORD=SECRET)


@pytest.mark.parametrize(("section", "key"), SECRET_KEYS)
def test_every_secret_can_come_from_a_file_and_is_never_printed(load, tmp_path, section, key):
    (tmp_path / "secret").write_bytes(f" {SECRET}é \r\n".encode("utf-8-sig"))
    config = load(SAMPLE, **{f"WALBRIDGE_{section}__{key}_FILE".upper(): "secret"})
    assert getattr(getattr(config, section), key).get_secret_value() == f" {SECRET}é "
    assert SECRET not in f"{config} {config!r}"


def test_relative_paths_start_at_the_file(load, tmp_path):
    registry = load(
        SAMPLE.replace("[registry]", "[registry]\nca_file = 'tls/ca.pem'\nkey_file = '/k'")
    ).registry
    assert (registry.ca_file, registry.key_file) == (tmp_path / "tls/ca.pem", Path("/k"))


def test_the_default_warehouse_is_beside_the_file(load, tmp_path):
    assert load(SAMPLE).mirror.warehouse == tmp_path / "warehouse"
