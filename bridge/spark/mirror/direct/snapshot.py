"""The data files of one snapshot, as Iceberg's manifests list them, and the rows in them that are not deleted."""

import bisect
import functools
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bridge.spark.mirror.direct.columns import Columns, Row, as_stored, field_id, rows_of
from bridge.spark.mirror.direct.jobs import Declined, Target, Unsuited
from bridge.spark.mirror.direct.parquet import DELETED_PATH
from bridge.spark.mirror.direct.replay import Key
from bridge.spark.mirror.direct.store import Store

# One task does all this for a table. Beyond these, Spark's many tasks are quicker.
_MOST_FILES = 2_000
_MOST_ROWS_SEARCHED = 3_000_000
_READ_WHOLE_BYTES = 1 << 20
# A manifest entry's `status`, and a file's `content`.
_REMOVED = 2
_DATA, _POSITION_DELETES = 0, 1

# The `data_file` of a manifest entry, which may be a delete file.
Listed = dict[str, Any]


@dataclass(eq=False)
class StoredFile:
    store: Store
    listed: Listed
    delete_files: list[Listed] = field(default_factory=list)
    # The positions of the rows that this batch ends.
    ended: list[int] = field(default_factory=list)

    @property
    def size(self) -> int:
        return int(self.listed["file_size_in_bytes"])

    @property
    def rows(self) -> int:
        return int(self.listed["record_count"])

    @property
    def live_rows(self) -> int:
        """An estimate: two delete files may name one row."""
        return self.rows - len(self.ended) - sum(int(one["record_count"]) for one in self.delete_files)

    @functools.cached_property
    def parquet(self) -> pq.ParquetFile:
        location = self.listed["file_path"]
        is_small = self.size <= _READ_WHOLE_BYTES
        return pq.ParquetFile(
            pa.BufferReader(self.store.read(location)) if is_small else self.store.open(location)
        )

    @functools.cached_property
    def names(self) -> dict[int, str]:
        return {field_id(field): field.name for field in self.parquet.schema_arrow}

    @functools.cached_property
    def deleted(self) -> pa.Array:
        """The positions that earlier batches deleted."""
        chunks = []
        for listed in self.delete_files:
            content = pq.ParquetFile(pa.BufferReader(self.store.read(listed["file_path"])))
            chunks += content.read(["pos"], use_threads=False).column(0).chunks
        return pa.chunked_array(chunks, pa.int64()).combine_chunks()

    def gone(self) -> pa.Array:
        """The positions that are deleted after this batch, in order."""
        return pa.concat_arrays([self.deleted, pa.array(self.ended, pa.int64())]).unique().sort()

    def survivors(self, columns: Columns) -> pa.Table:
        rows = columns.conformed(self.parquet.read(use_threads=False), columns.fields)
        return rows.filter(pc.invert(pc.is_in(pa.arange(0, rows.num_rows), self.gone())))

    def read(self, group: int, columns: Columns, ids: Sequence[int]) -> pa.Table:
        names = [self.names[at] for at in ids if at in self.names]
        return columns.conformed(self.parquet.read_row_group(group, names, use_threads=False), ids)

    def groups_with(self, column: int, values: Sequence[Any] | None) -> Iterator[tuple[int, int, int]]:
        """The number, first position and length of each row group that may have one of the sorted values."""
        if values and not _may_hold(values, *(_bound(self.listed, edge, column, values) for edge in _EDGES)):
            return
        footer, start = self.parquet.metadata, 0
        leaf = [footer.schema.column(at).path for at in range(footer.num_columns)].index(self.names[column])
        for number in range(footer.num_row_groups):
            group = footer.row_group(number)
            known = group.column(leaf).statistics
            if not (values and known and known.has_min_max) or _may_hold(
                values, known.min_raw, known.max_raw
            ):
                yield number, start, group.num_rows
            start += group.num_rows


_EDGES = ("lower_bounds", "upper_bounds")


def _raw_bound(listed: Listed, edge: str, column: int) -> bytes | None:
    return next((pair["value"] for pair in listed.get(edge) or () if pair["key"] == column), None)


def _bound(listed: Listed, edge: str, column: int, like: Sequence[Any]) -> int | bytes | None:
    raw = _raw_bound(listed, edge, column)
    return raw if raw is None or isinstance(like[0], bytes) else int.from_bytes(raw, "little", signed=True)


def _may_hold(values: Sequence[Any], low: Any, high: Any) -> bool:
    at = 0 if low is None else bisect.bisect_left(values, low)
    return at < len(values) and (high is None or values[at] <= high)


def stored_files(target: Target, store: Store) -> list[StoredFile]:
    if target.manifest_list is None:
        return []
    counted = (
        (one, one["added_files_count"] + one["existing_files_count"])
        for one in _avro(store, target.manifest_list)
    )
    manifests = [(manifest, files) for manifest, files in counted if files]
    if sum(files for _, files in manifests) > _MOST_FILES:
        raise Unsuited("it has many files")
    if any(manifest["partition_spec_id"] != target.spec_id for manifest, _ in manifests):
        raise Unsuited("it has files in partitions")
    live = [
        entry["data_file"]
        for manifest, _ in manifests
        for entry in _avro(store, manifest["manifest_path"])
        if entry["status"] != _REMOVED
    ]
    if any(one["file_format"].upper() != "PARQUET" or one["content"] > _POSITION_DELETES for one in live):
        raise Unsuited("it has files of another kind")
    files = {one["file_path"]: StoredFile(store, one) for one in live if one["content"] == _DATA}
    for one in live:
        if one["content"] == _POSITION_DELETES and (file := files.get(_referenced(one))):
            file.delete_files.append(one)
    return list(files.values())


def _avro(store: Store, location: str) -> list[Any]:
    return list(fastavro.reader(io.BytesIO(store.read(location))))


def _referenced(delete_file: Listed) -> str:
    if location := delete_file.get("referenced_data_file"):
        return str(location)
    low, high = (_raw_bound(delete_file, edge, DELETED_PATH) for edge in _EDGES)
    if low is None or low != high:
        raise Unsuited("a delete file is about several data files")
    return low.decode()


def end_rows(
    files: Sequence[StoredFile], columns: Columns, key: Sequence[int], wanted: set[Key], *, whole: bool
) -> dict[Key, Row]:
    """Notes the present rows of those keys in each file's `ended`, and returns them, `whole` or as keys alone."""
    first = {one[0] for one in wanted}
    value_set = as_stored(pa.chunked_array([pa.array(first, columns.fields[key[0]].type)])).combine_chunks()
    groups = [(file, *group) for file in files for group in file.groups_with(key[0], _as_bounds(first))]
    if sum(length for *_, length in groups) > _MOST_ROWS_SEARCHED:
        raise Unsuited("its changes are spread over many rows")
    ends = [at for slot, at in columns.by_slot.items() if slot == "_valid_to_lsn"]
    found: dict[Key, Row] = {}
    for file, group, start, _ in groups:
        keys = file.read(group, columns, [*key, *ends])
        may_match = pc.is_in(as_stored(keys.column(0)), value_set)
        if ends:
            may_match = pc.and_(may_match, pc.is_null(keys.column(len(key))))
        near = pc.indices_nonzero(may_match).cast(pa.int64())
        if len(near):
            near = near.filter(pc.invert(pc.is_in(pc.add(near, start), file.deleted)))
        rows = zip(near.to_pylist(), rows_of(keys.take(near)), strict=True)
        matches = {at: row for at, row in rows if tuple(row[part] for part in key) in wanted}
        if whole and matches:
            full = file.read(group, columns, list(columns.fields)).take(list(matches))
            matches = dict(zip(matches, rows_of(full), strict=True))
        for at, row in matches.items():
            if found.setdefault(tuple(row[part] for part in key), row) is not row:
                raise Declined("it holds a key twice")
            file.ended.append(start + at)
    return found


def _as_bounds(values: set[Any]) -> list[Any] | None:
    """Sorted, in the form that bounds are compared with. None for a type whose bounds are not used."""
    kind = type(next(iter(values)))
    if kind is str:
        return sorted(value.encode() for value in values)
    return sorted(values) if kind in (int, bytes) else None
