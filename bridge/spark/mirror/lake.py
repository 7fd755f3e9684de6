"""The mirror's Iceberg tables, and the few things that need Iceberg's Java API."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from bridge.config import Config
from bridge.errors import SetupError
from bridge.spark.iceberg_catalog import attach_iceberg_catalog
from bridge.spark.mirror.state import plain
from bridge.spark.mirror.stored import BATCH, OWNER
from bridge.spark.session import java_class, jvm
from bridge.spark.sql import quoted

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


class Lake:
    """Finds, creates and reads one bridge's tables in the Iceberg catalog. They are named `namespace.table`."""

    def __init__(self, spark: SparkSession, config: Config) -> None:
        self.spark = spark
        self._iceberg = java_class(spark, "org.apache.iceberg.spark.Spark3Util")
        self.iceberg_catalog = attach_iceberg_catalog(spark, config)
        self.namespace = config.mirror.namespace or plain(config.name)
        self.cuts = f"{self.namespace}.cuts"
        self._bridge = config.name
        self._deleting = threading.Lock()

    def name(self, table: str) -> str:
        """The table's full, quoted name in Spark SQL."""
        return ".".join(map(quoted, [self.iceberg_catalog, *table.split(".")]))

    def load(self, table: str) -> Any:
        """Iceberg's `Table`, up to date even if the Iceberg catalog caches it."""
        loaded = self._iceberg.loadIcebergTable(self.spark._jsparkSession, self.name(table))
        loaded.refresh()
        return loaded

    def find(self, table: str) -> Any:
        """As `load`, but None if there is no such table."""
        if not self.spark.catalog.tableExists(self.name(table)):
            return None
        loaded = self.load(table)
        if loaded.properties().get(OWNER) != self._bridge:
            raise SetupError(
                f"The table {self.iceberg_catalog}.{table} exists, and is not part of the mirror of {self._bridge}.",
                "Set mirror.namespace to a name that nothing else uses.",
            )
        return loaded

    def create(self, table: str, schema: StructType, properties: dict[str, str]) -> Any:
        namespace = self.name(table.partition(".")[0])
        self.spark.sql(f"CREATE NAMESPACE IF NOT EXISTS {namespace}")
        columns = ", ".join(f"{quoted(field.name)} {field.dataType.simpleString()}" for field in schema)
        settings = {**_TABLE_PROPERTIES, OWNER: self._bridge, **properties}
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in settings.items())
        self.spark.sql(f"CREATE TABLE {self.name(table)} ({columns}) USING iceberg TBLPROPERTIES ({pairs})")
        return self.load(table)

    def fresh_name(self, table: str) -> str:
        """As `name`, after refreshing a cached table, which would not show what other sessions wrote."""
        if self.spark.conf.get(f"spark.sql.catalog.{self.iceberg_catalog}.cache-enabled", "true") != "false":
            self.load(table)
        return self.name(table)

    def read(self, table: str, snapshot_id: int | None = None) -> DataFrame:
        if snapshot_id is None:
            return self.spark.table(self.fresh_name(table))
        return self.spark.read.option("versionAsOf", str(snapshot_id)).table(self.fresh_name(table))

    def delete(self, table: str, condition: str, batch: int) -> None:
        """Stamps its snapshot with `batch`. DELETE takes no options, so that needs a session of its own."""
        with self._deleting:
            session = self._delete_session
            session.conf().set(_SNAPSHOT_PROPERTY + BATCH, str(batch))
            # Each session may have the table in a cache.
            session.sql(f"REFRESH TABLE {self.name(table)}")
            session.sql(f"DELETE FROM {self.name(table)} WHERE {condition}")
        self.load(table)

    @cached_property
    def _delete_session(self) -> Any:
        return self.spark._jsparkSession.cloneSession()

    def iceberg_type(self, kind: Any) -> Any:
        java = jvm(self.spark).org.apache
        # Given a struct, `convert` returns a schema and not a type. So it is always given one.
        holder = java.spark.sql.types.DataType.fromJson(StructType().add("only", kind).json())
        return java.iceberg.spark.SparkSchemaUtil.convert(holder).findType("only")

    @contextmanager
    def stamping_snapshots(self, batch: int) -> Iterator[None]:
        """Puts the batch's number in the summary of each Iceberg snapshot that Spark commits meanwhile."""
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
    """Commits an empty snapshot: a cut shows a changed schema only through a snapshot taken after the change."""
    append = table.newFastAppend()
    append.set(BATCH, str(batch))
    append.commit()
