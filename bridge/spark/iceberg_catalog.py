"""Makes the Iceberg catalog that holds the mirror known to a Spark session."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from pyspark.sql import SparkSession

from bridge.config import Config
from bridge.config.mirror import Mirror
from bridge.errors import ConfigError
from bridge.spark.redaction import revealed, secret_names

_DEFAULT_NAME = "walbridge"
_PREFIX = "spark.sql.catalog."
# Which of our catalogs a session has under a name.
_FINGERPRINT = "walbridge.catalog."
_REDACTED_OPTIONS = "spark.sql.redaction.options.regex"
_ON_S3 = r"s3[an]?://|arn:aws"
_ON_OTHER_STORE = r"(gs|abfss?|wasbs?)://"
_FOR_AWS = r"s3\.|glue\.|dynamodb\.|client\.|rest\.sig"


def attach_iceberg_catalog(spark: SparkSession, config: Config) -> str:
    """Adds the catalog to the running session, which keeps its secrets off Spark's command line. Returns its name."""
    mirror = config.mirror
    if mirror.catalog and not mirror.catalog_properties:
        if mirror.catalog != "spark_catalog" and spark.conf.get(_PREFIX + mirror.catalog, None) is None:
            raise ConfigError(
                f"mirror.catalog is {mirror.catalog}, and the Spark session has no such catalog.",
                "Describe it in [mirror.catalog_properties], or in Spark's own settings.",
            )
        return mirror.catalog
    properties, secret = catalog_properties(mirror), secret_names(mirror.catalog_properties)
    public = json.dumps({key: properties[key] for key in sorted(properties.keys() - secret)})
    fingerprint = hashlib.sha256(public.encode()).hexdigest()[:8]
    name = _free_name(spark, mirror, fingerprint)
    if secret:
        _redact(spark, secret)
    if uses(mirror, "jdbc"):
        _load_jdbc_drivers(spark)
    spark.conf.set(_FINGERPRINT + name, fingerprint)
    spark.conf.set(_PREFIX + name, "org.apache.iceberg.spark.SparkCatalog")
    for key, value in properties.items():
        spark.conf.set(f"{_PREFIX}{name}.{key}", value)
    return name


def namespace_of(config: Config) -> str:
    """The namespace of the table of cuts."""
    return config.mirror.namespace or re.sub(r"[.-]", "_", config.name.lower())


def catalog_properties(mirror: Mirror) -> dict[str, str]:
    """Iceberg's settings for our own catalog, with the secrets as they are now."""
    given = revealed(mirror.catalog_properties) or {
        "type": "hadoop",
        "warehouse": f"file:{mirror.warehouse.absolute()}",
    }
    defaults = {"cache-enabled": "false"}
    # These catalogs would go through Hadoop's file systems, which Spark does not bring.
    on_store = re.match(f"{_ON_S3}|{_ON_OTHER_STORE}", given.get("warehouse", ""))
    if on_store and (uses(mirror, "jdbc") or uses(mirror, "hive")):
        defaults["io-impl"] = "org.apache.iceberg.io.ResolvingFileIO"
    return defaults | given


def uses(mirror: Mirror, kind: str) -> bool:
    """Whether `catalog_properties` describe a catalog of that `type`."""
    return _is_of_kind(mirror.catalog_properties, kind)


def _is_of_kind(properties: Mapping[str, object], kind: str) -> bool:
    named = str(properties.get("type") or properties.get("catalog-impl") or "").lower()
    return named == kind or named.endswith(f".{kind}catalog")


def needs_aws_jars(mirror: Mirror) -> bool:
    given = mirror.catalog_properties
    warehouse = str(given.get("warehouse", ""))
    return bool(
        uses(mirror, "glue")
        # A REST catalog names its store only once it is asked.
        or (uses(mirror, "rest") and not re.match(_ON_OTHER_STORE, warehouse))
        or re.match(_ON_S3, warehouse)
        or any(re.match(_FOR_AWS, key) for key in given)
        or ".iceberg.aws." in f"{given.get('io-impl')} {given.get('catalog-impl')}"
    )


def is_hive(spark: SparkSession, name: str) -> bool:
    """Whether a catalog of the session is a Hive metastore, which is Iceberg's default."""
    given = {key: spark.conf.get(f"{_PREFIX}{name}.{key}", None) for key in ("type", "catalog-impl")}
    return not any(given.values()) or _is_of_kind(given, "hive")


def _free_name(spark: SparkSession, mirror: Mirror, fingerprint: str) -> str:
    """Spark reads a catalog's settings once, so other settings need another name."""
    name = mirror.catalog or _DEFAULT_NAME
    if (
        spark.conf.get(_FINGERPRINT + name, None) == fingerprint
        or spark.conf.get(_PREFIX + name, None) is None
    ):
        return name
    # A JDBC catalog files its tables under its name, so under another it would seem empty.
    if mirror.catalog or uses(mirror, "jdbc"):
        raise ConfigError(
            f"The Spark session has a catalog named {name} already, with other settings.",
            "Leave out [mirror.catalog_properties] to use that one, or give mirror.catalog another name.",
        )
    return f"{name}_{fingerprint}"


def _redact(spark: SparkSession, names: set[str]) -> None:
    """Hides their values from `SET`, and from the plans in Spark's UI."""
    hidden = spark.conf.get(_REDACTED_OPTIONS) or ""
    more = [pattern for name in sorted(names) if (pattern := rf"\Q.{name}\E$") not in hidden]
    spark.conf.set(_REDACTED_OPTIONS, "|".join(filter(None, [hidden, *more])))


def _load_jdbc_drivers(spark: SparkSession) -> None:
    """Java looks for drivers once, perhaps on a thread that does not see `spark.jars`."""
    java: Any = spark._jvm
    drivers = java.java.util.ServiceLoader.load(java.java.lang.Class.forName("java.sql.Driver"))
    java.com.google.common.collect.Iterables.size(drivers)
