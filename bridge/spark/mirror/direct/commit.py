"""One Iceberg table as the driver sees it: described for the executors, and then given their files.

Each call into Java is a round trip, so whatever has many parts crosses as JSON.
"""

import json
import re
from typing import Any

from pyspark.sql import SparkSession

from bridge.spark.mirror.branches import MAIN
from bridge.spark.mirror.direct.jobs import Delta, Target, Unsuited
from bridge.spark.mirror.stored import BATCH
from bridge.spark.session import jvm

# The executors' files would not be as these properties ask.
_NOT_HONOURED = re.compile(r"encryption\.|write\.metadata\.metrics\.|write\.parquet\.bloom-filter")
_FILE_NAME = "walbridge-"


class IcebergApi:
    """Looking a Java class up takes a call for each part of its name, so that is done once."""

    def __init__(self, spark: SparkSession) -> None:
        iceberg = jvm(spark).org.apache.iceberg
        self.mapper = iceberg.util.JsonUtil.mapper()
        self.schema_json = iceberg.SchemaParser.toJson
        self.content_file = iceberg.ContentFileParser.fromJson

    def plain(self, value: Any) -> Any:
        return json.loads(self.mapper.writeValueAsString(value))


class OpenTable:
    """Is kept from batch to batch, for as long as nothing is declined."""

    def __init__(self, api: IcebergApi, table: Any, *, is_history: bool) -> None:
        self.table = table
        self._api = api
        self._is_history = is_history
        self._store_properties = _store_properties(api, table)

    def target(self, snapshot: Any) -> Target:
        table, api = self.table, self._api
        metadata = table.operations().current()
        spec = metadata.spec()
        if spec.isPartitioned() or metadata.specs().size() > 1 or metadata.defaultSortOrderId():
            raise Unsuited("it is sorted, or is or was partitioned")
        properties = api.plain(metadata.properties())
        if unusual := next(filter(_NOT_HONOURED.match, properties), None):
            raise Unsuited(f"it has the property {unusual}")
        return Target(
            is_history=self._is_history,
            schema=api.schema_json(metadata.schema()),
            properties=properties,
            format_version=metadata.formatVersion(),
            spec_id=spec.specId(),
            manifest_list=snapshot and snapshot.manifestListLocation(),
            metadata_file=None if snapshot else metadata.metadataFileLocation(),
            prefix=table.locationProvider().newDataLocation(_FILE_NAME),
            store_properties=self._store_properties,
        )

    def commit(self, delta: Delta, branch: str, base: int | None, batch: int) -> int:
        """Returns the new snapshot. Fails if rows were written since `base`.

        Iceberg would otherwise retry on top of them, and they may be this very batch: an earlier attempt's
        commit that timed out, and landed late.
        """
        transaction = self.table.newTransaction()
        if branch != MAIN and base is not None and self.table.snapshot(branch) is None:
            # The commit would make the branch too, but start the totals in its summary at 0.
            transaction.manageSnapshots().createBranch(branch, base).commit()
        if delta.added or delta.removed:
            update = transaction.newRowDelta()
            self._fill(update, delta)
            if base is not None:
                update.validateFromSnapshot(base)
            update.validateNoConflictingDataFiles().validateNoConflictingDeleteFiles().validateDeletedFiles()
        else:
            update = transaction.newFastAppend()
        update.toBranch(branch)
        update.set(BATCH, str(batch))
        update.commit()
        transaction.updateProperties().set(BATCH, str(batch)).commit()
        transaction.commitTransaction()
        return int(transaction.table().snapshot(branch).snapshotId())

    def _fill(self, update: Any, delta: Delta) -> None:
        spec, api = self.table.spec(), self._api
        for files, verb in ((delta.added, "add"), (delta.removed, "remove")):
            for file in files:
                method = getattr(update, verb + ("Rows" if file["content"] == "DATA" else "Deletes"))
                method(api.content_file(api.mapper.readTree(json.dumps(file)), spec))
        # A compaction meanwhile would have moved the rows to other positions.
        if referenced := [file["referenced-data-file"] for file in delta.added if file["content"] != "DATA"]:
            update.validateDataFilesExist(referenced)


def _store_properties(api: IcebergApi, table: Any) -> dict[str, str]:
    """With the credentials that a REST catalog has handed out for the table."""
    io, location = table.io(), table.location()
    kind = io.getClass().getName().removeprefix("org.apache.iceberg.")
    if kind not in (
        "io.ResolvingFileIO",
        "aws.s3.S3FileIO" if location.startswith("s3") else "hadoop.HadoopFileIO",
    ):
        raise Unsuited(f"its files are reached through {kind}")
    if not location.startswith("s3"):
        return {}
    vended = sorted((one.prefix(), api.plain(one.config())) for one in io.credentials())
    own = [config for prefix, config in vended if location.startswith(prefix.rstrip("/"))]
    return dict(api.plain(io.properties()) | (own[-1] if own else {}))
