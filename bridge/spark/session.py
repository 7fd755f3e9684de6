"""Starts a local Spark session, and turns failures in the JVM into errors with a remedy."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from bridge.config import Config, load_config
from bridge.errors import BridgeError, GapError, LoginRefused, SetupError, Unavailable
from bridge.local import downloads
from bridge.local.downloads.java import NEWEST_FOR_SPARK
from bridge.spark.iceberg_catalog import attach_iceberg_catalog, needs_aws_jars
from bridge.spark.lake_errors import explain_lake
from bridge.spark.redaction import redacted
from bridge.spark.user_settings import launch_jvm, runs_locally, user_settings, with_ours

ConfigSource: TypeAlias = Config | str | os.PathLike[str]

_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")
_KAFKA = "org.apache.kafka."
# Java's default would start a helper program before each `chmod` of Hadoop's.
_DIRECT_LAUNCH = " -Djdk.lang.Process.launchMechanism=VFORK" if sys.platform == "linux" else ""


def as_config(config: ConfigSource) -> Config:
    return config if isinstance(config, Config) else load_config(config)


def start_session(
    config: ConfigSource | None = None, settings: Mapping[str, str] | None = None
) -> SparkSession:
    """A local session with the jars that walbridge needs; under spark-submit, the submitted session.

    With `config`, the session can query the mirror in SQL. `settings` override ours and `[mirror.spark]`,
    but the jars of all three are added up.
    """
    loaded = None if config is None else as_config(config)
    starts_jvm = not ("PYSPARK_GATEWAY_PORT" in os.environ or SparkContext._active_spark_context)
    chosen = user_settings(loaded, settings)
    if starts_jvm:
        if runs_locally(chosen):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        chosen = with_ours(_local_settings(loaded), chosen)
    with explained():
        if starts_jvm:
            launch_jvm(loaded, chosen)
        conf = SparkConf(loadDefaults=False).setAll(list(chosen.items()))
        spark = SparkSession.builder.config(conf=conf).getOrCreate()
        if starts_jvm:
            _write_no_checksum_files(spark)
    if loaded:
        attach_iceberg_catalog(spark, loaded)
    return spark


def _write_no_checksum_files(spark: SparkSession) -> None:
    """Without its native library, Hadoop runs `chmod` for each file that it makes in a folder, and for its `.crc`."""
    java, settings = jvm(spark), spark._jsc.hadoopConfiguration()
    java.org.apache.hadoop.fs.FileSystem.get(java.java.net.URI("file:///"), settings).setWriteChecksum(False)


def _local_settings(config: Config | None) -> dict[str, str]:
    os.environ["JAVA_HOME"] = str(downloads.find_java(NEWEST_FOR_SPARK).parents[1])
    # Or tasks would run under whichever `python3` is first on the path.
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # PySpark would log each failed query with its whole stack.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    jars = downloads.fetch("spark")
    # Both lists hold AWS's SDK. This one's is the later, so it comes first.
    if config and needs_aws_jars(config.mirror):
        jars += downloads.fetch("iceberg-aws")
    if config and config.kafka.aws_iam:
        jars += downloads.fetch("aws")
    # AWS's Python libraries read the second name, and its Java ones only the first.
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        os.environ["AWS_REGION"] = region
    level = "warn" if config and config.monitor.log_level == "debug" else "off"
    return {
        "spark.master": "local[*]",
        "spark.app.name": "walbridge",
        "spark.jars": ",".join(jar.as_uri() for jar in jars),
        "spark.driver.memory": config.mirror.memory if config else "2g",
        "spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={_LOG_SETTINGS.as_uri()} "
        f"-Dwalbridge.spark.log={level} -XX:+UseParallelGC{_DIRECT_LAUNCH}",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.ui.retainedExecutions": "20",
        # Within one process, replanning between stages costs more than it saves.
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.shuffle.partitions": str(os.cpu_count() or 2),
        # Each batch runs the same plans, so their compiled code is worth keeping.
        "spark.sql.codegen.cache.maxEntries": "2000",
        # Spark keeps a consumer for each Kafka partition, and making one costs more than a small batch.
        "spark.kafka.consumer.cache.capacity": "1000",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.catalogImplementation": "in-memory",
    }


def jvm(spark: SparkSession) -> Any:
    if not hasattr(spark, "_jsparkSession"):
        raise SetupError("walbridge does not work over Spark Connect.", "Run it with spark-submit.")
    return spark._jvm


def java_class(spark: SparkSession, name: str) -> Any:
    found = getattr(jvm(spark), name)
    if type(found).__name__ == "JavaPackage":
        raise _jar_missing(name)
    return found


@contextmanager
def explained() -> Iterator[None]:
    """Raises what Spark raises as a `BridgeError`."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        # A traceback would print Java's own messages, with any secret in them.
        raise _explain(error) from (error if redacted(text := str(error)) == text else None)


def _explain(error: Exception) -> BridgeError:
    causes = [(kind, redacted(message)) for kind, message in _causes(error)]
    deepest = causes[-1][1]
    if not any(kind.startswith(_KAFKA) for kind, _ in causes) and (in_lake := explain_lake(causes)):
        return in_lake
    for kind, message in causes:
        if kind.startswith(_KAFKA) and kind.endswith("AuthenticationException"):
            return LoginRefused(
                f"Kafka refused Spark's connection: {message} ({deepest}).",
                "Check the password and the certificates in [kafka]; with kafka.aws_iam, the IAM policy.",
                "kafka",
            )
        if kind.startswith(_KAFKA) and kind.endswith("AuthorizationException"):
            return SetupError(
                f"Kafka denied Spark access: {message}",
                "Allow Read and Describe on the bridge's topics and on groups named walbridge-<name>*.",
            )
        if kind.endswith(("OffsetOutOfRangeException", "KafkaIllegalStateException")):
            return GapError(
                f"Kafka dropped records while Spark read them: {message}",
                "Run the command again to see which, and how to recover.",
            )
        if kind.endswith("TimeoutException"):
            return Unavailable(
                f"Spark got no answer from Kafka: {message}",
                "Check kafka.bootstrap_servers, security.protocol, and that the brokers are up.",
            )
        if kind == "java.lang.OutOfMemoryError":
            return SetupError(
                "Spark ran out of memory.", "Raise mirror.memory, or lower mirror.batch_records."
            )
        if kind == f"{_KAFKA}common.config.ConfigException" and "software.amazon.msk" in message:
            return _jar_missing("software.amazon.msk:aws-msk-iam-auth, which kafka.aws_iam needs")
        if "Failed to find data source" in message or "AVRO_NOT_LOADED" in message:
            return _jar_missing("its Kafka or Avro module")
    return BridgeError(f"Spark failed: {deepest}", 'monitor.log_level = "debug" shows Spark\'s own log.')


def _causes(error: Exception) -> list[tuple[str, str]]:
    """The class and first line of each exception in the chain, outermost first."""
    java = error.java_exception if isinstance(error, Py4JJavaError) else getattr(error, "_origin", None)
    if java is None:
        return [(type(error).__name__, str(error).strip().partition("\n")[0])]
    causes: list[tuple[str, str]] = []
    while java is not None and len(causes) < 20:
        kind = java.getClass().getName()
        lines = (java.getMessage() or kind).strip().splitlines() or [kind]
        # Iceberg names a class that it could not load on the next line.
        causes.append((kind, " ".join(lines[: 2 if kind.endswith("NoSuchMethodException") else 1])))
        java = java.getCause()
    return causes


def _jar_missing(what: str) -> SetupError:
    return SetupError(
        f"This Spark session lacks {what}.",
        "Start it with the packages that docs/reference/spark.md lists, or with bridge.spark.start_session().",
    )
