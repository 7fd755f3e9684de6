"""The Iceberg catalog that holds the mirror, and the few things that need Iceberg's Java API."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from bridge.config import Config
from bridge.errors import ConfigError, SetupError
from bridge.spark.mirror.state import plain
from bridge.spark.session import java_class, jvm
from bridge.spark.sql import quoted

EMBEDDED = "walbridge"
# In the summary of each snapshot that the mirror writes.
BATCH = "walbridge.batch"
_OWNER = "walbridge.owner"
_SNAPSHOT_PROPERTY = "spark.sql.iceberg.snapshot-property."

_TABLE_PROPERTIES = {
    # Position deletes, which every engine reads.
    "format-version": "2",
    "write.merge.mode": "merge-on-read",
    # Rows arrive sorted by key from the mirror's own shuffle.
    "write.merge.distribution-mode": "none",
    # Small row groups let a merge skip most of a file by its key bounds.
    "write.parquet.row-group-size-bytes": str(16 << 20),
    "write.target-file-size-bytes": str(128 << 20),
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "20",
}
_JOB_SETTINGS = {
    # A broadcast passes through the driver.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.adaptive.autoBroadcastJoinThreshold": "-1",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.caseSensitive": "false",
    # Or `${...}` in a column's name would be replaced.
    "spark.sql.variable.substitute": "false",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.inMemoryColumnarStorage.batchSize": "1000",
    "spark.sql.streaming.forceDeleteTempCheckpointLocation": "true",
}


def attach_catalog(spark: SparkSession, config: Config) -> str:
    """Adds the embedded catalog to the session, unless the configuration names one. Returns its name."""
    if name := config.mirror.catalog:
        if name != "spark_catalog" and spark.conf.get(f"spark.sql.catalog.{name}", None) is None:
            raise ConfigError(
                f"mirror.catalog is {name}, and the Spark session has no such catalog.",
                f"Set spark.sql.catalog.{name} in spark-defaults.conf, or for spark-submit.",
            )
        return name
    warehouse = f"file:{config.mirror.warehouse.absolute()}"
    name = EMBEDDED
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


def job_session(spark: SparkSession) -> SparkSession:
    """A copy of the session, so that the mirror's settings and the caller's leave each other alone."""
    java = jvm(spark).org.apache.spark.sql.SparkSession
    active = java.getActiveSession(), SparkSession._activeSession, SparkSession._instantiatedSession
    own = SparkSession(spark.sparkContext, spark._jsparkSession.cloneSession())
    # The constructor makes its session the active one.
    java.setActiveSession(active[0].get() if active[0].isDefined() else spark._jsparkSession)
    SparkSession._activeSession, SparkSession._instantiatedSession = active[1:]
    for key, value in _JOB_SETTINGS.items():
        own.conf.set(key, value)
    return own


class Lake:
    """Tables are given as `namespace.table`."""

    def __init__(self, spark: SparkSession, config: Config) -> None:
        self.spark = spark
        self._iceberg = java_class(spark, "org.apache.iceberg.spark.Spark3Util")
        self.catalog = attach_catalog(spark, config)
        self.namespace = config.mirror.namespace or plain(config.name)
        self.cuts = f"{self.namespace}.cuts"
        self._bridge = config.name

    def name(self, table: str) -> str:
        """For SQL."""
        return ".".join(map(quoted, [self.catalog, *table.split(".")]))

    def load(self, table: str) -> Any:
        """Iceberg's `Table`, up to date even if the catalog caches it."""
        loaded = self._iceberg.loadIcebergTable(self.spark._jsparkSession, self.name(table))
        loaded.refresh()
        return loaded

    def find(self, table: str) -> Any:
        """As `load`, but None if there is no such table."""
        if not self.spark.catalog.tableExists(self.name(table)):
            return None
        loaded = self.load(table)
        if loaded.properties().get(_OWNER) != self._bridge:
            raise SetupError(
                f"The table {self.catalog}.{table} exists, and is not part of the mirror of {self._bridge}.",
                "Set mirror.namespace to a name that nothing else uses.",
            )
        return loaded

    def create(self, table: str, schema: StructType, properties: dict[str, str]) -> Any:
        namespace = self.name(table.partition(".")[0])
        self.spark.sql(f"CREATE NAMESPACE IF NOT EXISTS {namespace}")
        columns = ", ".join(f"{quoted(field.name)} {field.dataType.simpleString()}" for field in schema)
        settings = {**_TABLE_PROPERTIES, _OWNER: self._bridge, **properties}
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in settings.items())
        self.spark.sql(f"CREATE TABLE {self.name(table)} ({columns}) USING iceberg TBLPROPERTIES ({pairs})")
        return self.load(table)

    def fresh_name(self, table: str) -> str:
        """For SQL that reads. A catalog that caches the table would not know what other sessions wrote."""
        if self.spark.conf.get(f"spark.sql.catalog.{self.catalog}.cache-enabled", "true") != "false":
            self.load(table)
        return self.name(table)

    def read(self, table: str, snapshot_id: int | None = None) -> DataFrame:
        if snapshot_id is None:
            return self.spark.table(self.fresh_name(table))
        return self.spark.read.option("versionAsOf", str(snapshot_id)).table(self.fresh_name(table))

    def iceberg_type(self, kind: Any) -> Any:
        java = jvm(self.spark).org.apache
        return java.iceberg.spark.SparkSchemaUtil.convert(java.spark.sql.types.DataType.fromJson(kind.json()))

    @contextmanager
    def marking(self, batch: int) -> Iterator[None]:
        """Snapshots that Spark commits meanwhile carry the batch's number."""
        self.spark.conf.set(_SNAPSHOT_PROPERTY + BATCH, str(batch))
        try:
            yield
        finally:
            self.spark.conf.unset(_SNAPSHOT_PROPERTY + BATCH)


def last_batch(table: Any) -> int | None:
    """The batch that last wrote the table. None if its snapshot has expired, or there is none."""
    snapshot = table.currentSnapshot()
    while snapshot is not None:
        if (batch := snapshot.summary().get(BATCH)) is not None:
            return int(batch)
        parent = snapshot.parentId()
        snapshot = None if parent is None else table.snapshot(parent)
    return None


def has_rows(table: Any) -> bool:
    """True also if every row was deleted by a merge and has yet to be compacted away."""
    snapshot = table and table.currentSnapshot()
    return bool(snapshot) and snapshot.summary().get("total-records") != "0"


def commit_nothing(table: Any, batch: int) -> None:
    """A snapshot records the schema, so a reader of a cut sees a new one only after a new snapshot."""
    append = table.newFastAppend()
    append.set(BATCH, str(batch))
    append.commit()
