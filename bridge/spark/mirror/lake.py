"""The mirror's Iceberg tables, and the few things that need Iceberg's Java API."""

from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from bridge.config import Config
from bridge.errors import SetupError
from bridge.spark.iceberg_catalog import attach_iceberg_catalog
from bridge.spark.mirror.selection import TableLayouts
from bridge.spark.mirror.state import plain
from bridge.spark.mirror.stored import OWNER
from bridge.spark.session import java_class, jvm
from bridge.spark.sql import quoted

_MERGE_MANIFESTS = "commit.manifest.min-count-to-merge"
TABLE_PROPERTIES = {
    # Position deletes, which every engine reads.
    "format-version": "2",
    "write.merge.mode": "merge-on-read",
    # Rows arrive sorted by key from the mirror's own shuffle.
    "write.merge.distribution-mode": "none",
    # Small row groups let a merge skip most of a file by its key bounds.
    "write.parquet.row-group-size-bytes": str(16 << 20),
    "write.target-file-size-bytes": str(128 << 20),
    # The direct writer reads every manifest for each batch.
    _MERGE_MANIFESTS: "8",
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
        self.layouts = TableLayouts(config.mirror)
        self.copies_on_write = config.mirror.write_mode == "copy_on_write"
        self._bridge = config.name
        self._format_version = config.mirror.format_version
        self._merge_mode = config.mirror.write_mode.replace("_", "-")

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
        settings = {**TABLE_PROPERTIES, OWNER: self._bridge, **properties}
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in settings.items())
        self.spark.sql(f"CREATE TABLE {self.name(table)} ({columns}) USING iceberg TBLPROPERTIES ({pairs})")
        return self.load(table)

    def rename(self, table: str, name: str) -> None:
        self.spark.sql(f"CREATE NAMESPACE IF NOT EXISTS {self.name(name.partition('.')[0])}")
        # Spark would take a catalog in the new name for a namespace.
        self.spark.sql(f"ALTER TABLE {self.name(table)} RENAME TO {'.'.join(map(quoted, name.split('.')))}")

    def apply_settings(self, table: Any) -> None:
        """Gives a mirror or history table the chosen write mode and format. A format is never taken back."""
        wanted = {"write.merge.mode": self._merge_mode}
        if not table.properties().containsKey(_MERGE_MANIFESTS):
            wanted[_MERGE_MANIFESTS] = TABLE_PROPERTIES[_MERGE_MANIFESTS]
        if self._format_version > table.operations().current().formatVersion():
            wanted["format-version"] = str(self._format_version)
        if changed := {key: value for key, value in wanted.items() if table.properties().get(key) != value}:
            update = table.updateProperties()
            for key, value in changed.items():
                update.set(key, value)
            update.commit()

    def fresh_name(self, table: str) -> str:
        """As `name`, after refreshing a cached table, which would not show what other sessions wrote."""
        if self.spark.conf.get(f"spark.sql.catalog.{self.iceberg_catalog}.cache-enabled", "true") != "false":
            self.load(table)
        return self.name(table)

    def read(self, table: str, snapshot_id: int | None = None) -> DataFrame:
        if snapshot_id is None:
            return self.spark.table(self.fresh_name(table))
        # Spark 3.5 ignores the reader's option `versionAsOf`, and would give the present rows.
        return self.spark.sql(f"SELECT * FROM {self.fresh_name(table)} VERSION AS OF {snapshot_id}")

    def iceberg_type(self, kind: Any) -> Any:
        java = jvm(self.spark).org.apache
        # Given a struct, `convert` returns a schema and not a type. So it is always given one.
        holder = java.spark.sql.types.DataType.fromJson(StructType().add("only", kind).json())
        return java.iceberg.spark.SparkSchemaUtil.convert(holder).findType("only")
