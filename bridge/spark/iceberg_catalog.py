"""Makes the Iceberg catalog that holds the mirror known to a Spark session."""

import hashlib

from pyspark.sql import SparkSession

from bridge.config import Config
from bridge.errors import ConfigError

_EMBEDDED = "walbridge"


def attach_iceberg_catalog(spark: SparkSession, config: Config) -> str:
    """Returns `mirror.catalog`, or else adds a Hadoop catalog on `mirror.warehouse` and returns its name."""
    if name := config.mirror.catalog:
        if name != "spark_catalog" and spark.conf.get(f"spark.sql.catalog.{name}", None) is None:
            raise ConfigError(
                f"mirror.catalog is {name}, and the Spark session has no such catalog.",
                f"Set spark.sql.catalog.{name} in spark-defaults.conf, or for spark-submit.",
            )
        return name
    warehouse = f"file:{config.mirror.warehouse.absolute()}"
    name = _EMBEDDED
    # Spark reads a catalog's settings once, so a second warehouse needs a second name.
    if spark.conf.get(f"spark.sql.catalog.{name}.warehouse", warehouse) != warehouse:
        name += "_" + hashlib.sha256(warehouse.encode()).hexdigest()[:8]
    settings = {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".type": "hadoop",
        ".warehouse": warehouse,
        ".cache-enabled": "false",
    }
    for key, value in settings.items():
        spark.conf.set(f"spark.sql.catalog.{name}{key}", value)
    return name
