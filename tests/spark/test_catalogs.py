"""A JDBC catalog on S3, wrong settings of each kind, and the user's own Spark settings."""

import contextlib
import http.server
import json
import socket
import threading
import traceback

import pytest
from pyspark import SparkContext

from bridge.cli.doctor import _examine_lake
from bridge.errors import BridgeError, ConfigError, LoginRefused, SetupError, Unavailable
from bridge.local.stack import free_port
from bridge.spark import get_cut, lake_check, run_mirror
from bridge.spark.iceberg_catalog import needs_aws_jars
from bridge.spark.user_settings import launch_jvm, user_settings, with_ours
from tests.spark.lakes import jdbc_catalog, rest_catalog
from tests.spark.support import mirrored, source_rows
from tests.support.bridge import Bridge

WRONG = "a-wrong-secret"


@pytest.fixture
def unconnected(tmp_path):
    """A bridge whose servers are never asked."""
    return Bridge(tmp_path, "host=127.0.0.1 port=1", "127.0.0.1:1", "http://127.0.0.1:1")


def test_a_jdbc_catalog_on_s3(spark, make_bridge, lakehouse, database):
    bridge = make_bridge("pgoutput")
    properties = jdbc_catalog(bridge, lakehouse, database)
    bridge.configure(mirror={"catalog": bridge.name, "catalog_properties": properties})
    catalog = make_bridge(dsn=database)
    assert [finding.level for _, finding in _examine_lake(bridge.config)] == ["ok"]
    assert catalog.sql("SELECT to_regclass('iceberg_tables')") == [(None,)]

    for statements in (
        "CREATE TABLE arr (id int PRIMARY KEY, tags int[], n int); INSERT INTO arr VALUES (1, NULL, 2), (2, NULL, 3)",
        "UPDATE arr SET n = 7 WHERE id = 1; DELETE FROM arr WHERE id = 2",
    ):
        bridge.sql(statements)
        bridge.catch_up()
        run_mirror(spark, bridge.config, until_caught_up=True)

    assert mirrored(get_cut(spark, bridge.config).table("arr")) == source_rows(bridge, "arr")
    listed = catalog.sql("SELECT catalog_name, table_name, left(metadata_location, 16) FROM iceberg_tables")
    assert sorted(listed) == [(bridge.name, table, "s3://files/lake/") for table in ("arr", "cuts")]

    bridge.configure(mirror={"catalog_properties": properties | {"warehouse": "s3://files/other"}})
    with pytest.raises(ConfigError, match="already, with other settings"):
        get_cut(spark, bridge.config)


class Refusing(http.server.BaseHTTPRequestHandler):
    """A catalog that takes no token, and repeats the one that it was sent."""

    def do_GET(self):
        error = {"code": 401, "type": "NotAuthorized", "message": f"unknown: {self.headers['Authorization']}"}
        body = json.dumps({"error": error}).encode()
        self.send_response(401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def refusing_catalog():
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_each_wrong_setting_is_named_and_no_secret_shown(
    spark, unconnected, lakehouse, database, monkeypatch
):
    monkeypatch.setattr(lake_check, "SECONDS", 1)
    rest, jdbc = rest_catalog(unconnected, lakehouse), jdbc_catalog(unconnected, lakehouse, database)
    (unconnected.folder / "wrong").write_text(WRONG)
    closed = f"127.0.0.1:{free_port()}"
    with refusing_catalog() as refusing, socket.create_server(("127.0.0.1", 0)) as listener:
        silent = f"127.0.0.1:{listener.getsockname()[1]}"
        cases = [
            (rest | {"uri": f"http://{closed}"}, Unavailable, f"catalog gave no answer.*{closed}"),
            (rest | {"uri": f"http://{silent}"}, Unavailable, f"catalog gave no answer.*{silent}"),
            (rest | {"uri": lakehouse.s3_endpoint}, SetupError, "catalog refused.*`uri`"),
            ({"type": "rest", "uri": refusing, "token_file": "wrong"}, LoginRefused, r"Bearer \*\*\*"),
            (
                rest | {"s3.secret-access-key_file": "wrong"},
                LoginRefused,
                "object store refused the credentials",
            ),
            (rest | {"s3.secret-access-key_file": "gone"}, ConfigError, "s3.secret-access-key_file"),
            (jdbc | {"warehouse": "s3://nowhere/x"}, SetupError, "bucket does not exist.*s3://nowhere/x"),
            (
                jdbc | {"s3.endpoint": f"http://{closed}"},
                Unavailable,
                f"object store gave no answer.*{closed}",
            ),
            (jdbc | {"jdbc.password_file": "wrong"}, LoginRefused, "database refused the login"),
            (
                jdbc | {"uri": f"jdbc:postgresql://{closed}/x"},
                Unavailable,
                f"database gave no answer.*{closed}",
            ),
            (jdbc | {"uri": jdbc["uri"] + "x"}, SetupError, 'database ".*x" does not exist'),
            (
                jdbc | {"uri": f"jdbc:mariadb://{closed}/x"},
                SetupError,
                "lacks a JDBC driver for jdbc:mariadb",
            ),
            (
                jdbc | {"io-impl": "com.example.NoFileIO"},
                SetupError,
                "lacks the Java class com.example.NoFileIO",
            ),
            (
                {"catalog-impl": "com.example.NoCatalog"},
                SetupError,
                "lacks the Java class com.example.NoCatalog",
            ),
        ]
        for number, (properties, kind, message) in enumerate(cases):
            name = f"{unconnected.name}_{number}"
            unconnected.configure(mirror={"catalog": name, "catalog_properties": properties})
            with pytest.raises(BridgeError, match=f"(?s){message}") as raised:
                run_mirror(spark, unconnected.config, until_caught_up=True)
            assert isinstance(raised.value, kind), raised.value
            shown = "".join(traceback.format_exception(raised.value, limit=0))
            assert not any(word in shown for word in (WRONG, lakehouse.secret_key, "Kafka")), shown
    [(part, finding)] = _examine_lake(unconnected.config)
    assert (part, finding.level, finding.text) == ("Lake", "failed", raised.value.cause)


@pytest.mark.parametrize(
    ("properties", "needed"),
    [
        ({"type": "glue"}, True),
        ({"type": "rest", "uri": "http://127.0.0.1:1", "warehouse": "sales"}, True),
        ({"type": "hive", "warehouse": "s3a://lake"}, True),
        ({"type": "rest", "uri": "http://127.0.0.1:1", "warehouse": "gs://lake"}, False),
        ({"type": "jdbc", "uri": "jdbc:postgresql:x", "warehouse": "/data"}, False),
        ({}, False),
    ],
)
def test_aws_jars_are_fetched_only_where_they_may_be_needed(unconnected, properties, needed):
    unconnected.configure(mirror={"catalog_properties": properties})
    assert needs_aws_jars(unconnected.config.mirror) == needed


def test_the_users_jars_and_options_are_added_to_ours(unconnected, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    defaults = "# spark.jars no\nspark.jars.ivy /x\nspark.jars  file:/a.jar,\\\n  file:/b.jar\n"
    (tmp_path / "spark-defaults.conf").write_text(defaults)
    (tmp_path / "c.jar").touch()
    options = "spark.driver.extraJavaOptions"
    unconnected.configure(mirror={"spark": {"spark.jars": "c.jar", options: "-Db", "spark.master": "yarn"}})
    ours = {"spark.jars": "file:/ours.jar", options: "-Da", "spark.sql.shuffle.partitions": "2"}

    assert with_ours(ours, user_settings(unconnected.config, {"spark.jars": "file:/d.jar"})) == {
        "spark.jars": f"file:/ours.jar,file:/a.jar,file:/b.jar,{tmp_path}/c.jar,file:/d.jar",
        options: "-Da -Db",
        "spark.master": "yarn",
    }
    (tmp_path / "c.jar").unlink()
    with pytest.raises(ConfigError, match=r"c\.jar, and there is no such file"):
        with_ours(ours, user_settings(unconnected.config, None))


def test_secrets_stay_off_sparks_command_line(spark, unconnected, monkeypatch):
    (unconnected.folder / "key").write_text("from-a-file")
    given = {"spark.custom.pin_file": "key", "spark.hadoop.fs.s3a.secret.key": "inline", "spark.cores.max": 4}
    unconnected.configure(mirror={"spark": given})
    settings, launched = user_settings(unconnected.config, None), []
    monkeypatch.setattr(SparkContext, "_ensure_initialized", lambda conf: launched.extend(conf.getAll()))
    launch_jvm(unconnected.config, settings)
    assert launched == [("spark.cores.max", "4")]
    assert settings["spark.custom.pin"] == "from-a-file"
