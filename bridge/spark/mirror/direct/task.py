"""What an executor does: from the records of some tables to their files. It commits nothing."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from bridge.spark.mirror.direct.changes import Change, decode
from bridge.spark.mirror.direct.columns import Columns
from bridge.spark.mirror.direct.jobs import Declined, Delta, Job, Target, Unsuited, Written
from bridge.spark.mirror.direct.parquet import FileWriter
from bridge.spark.mirror.direct.replay import Replay
from bridge.spark.mirror.direct.snapshot import StoredFile, end_rows, stored_files
from bridge.spark.mirror.direct.store import Store

# An object store's time is mostly waiting.
_TABLES_AT_A_TIME = 4
# Rewriting so little costs no more than a delete file does.
_TINY_BYTES = 64 << 10
_MOST_BYTES_MERGED = 8 << 20
_MOST_BYTES_COPIED = 32 << 20


def write_tables(jobs: Mapping[str, Job], records: Iterable[Any]) -> Iterator[tuple[str, Written | Declined]]:
    """`records` are rows of topic, partition, offset and value, sorted by topic. `jobs` are by topic."""
    running: deque[tuple[str, Future[Written | Declined]]] = deque()
    with ThreadPoolExecutor(_TABLES_AT_A_TIME) as pool:
        for topic, own in itertools.groupby(records, key=lambda record: record[0]):
            try:
                changes = decode(jobs[topic], (record[1:] for record in own))
            except Exception as error:
                yield topic, error if isinstance(error, Declined) else Declined("a record is corrupt")
                continue
            running.append((topic, pool.submit(_write_table, jobs[topic], changes)))
            if len(running) >= _TABLES_AT_A_TIME:
                first, written = running.popleft()
                yield first, written.result()
        yield from ((topic, written.result()) for topic, written in running)


def _write_table(job: Job, changes: list[Change]) -> Written | Declined:
    try:
        deltas = tuple(_write_target(job, target, changes) for target in job.targets)
    except Declined as declined:
        return declined
    except Exception as error:
        # Its message may hold a row's value.
        return Unsuited(type(error).__name__)
    return Written(deltas, changes[-1].lsn, max(change.time for change in changes))


def _write_target(job: Job, target: Target, changes: list[Change]) -> Delta:
    columns, store = Columns.of(target), Store(target.prefix, target.store_properties)
    key = [columns.by_number[number] for number in job.key]
    if any(pa.types.is_nested(kind := columns.fields[at].type) or pa.types.is_floating(kind) for at in key):
        raise Unsuited("its key is nested or of floating point")
    truncate = max(((change.lsn, change.order) for change in changes if change.op == "t"), default=None)
    if truncate:
        if target.is_history:
            raise Declined("it has a history, and was truncated")
        changes = [change for change in changes if (change.lsn, change.order) > truncate]
    replay = Replay(columns, job.key, changes, target.is_history)
    wanted = replay.keys_to_find(inserts_are_new=job.inserts_are_new)
    # The executor may reach another store under the same name, and a commit would not notice.
    if not store.exists(target.manifest_list or target.metadata_file or ""):
        raise Unsuited("the executor does not see its files")
    if target.format_version > 2 and target.manifest_list and (wanted or truncate):
        raise Unsuited("format version 3 needs deletion vectors and row lineage")
    files = stored_files(target, store) if wanted or truncate else []
    writer = FileWriter(target, store)
    if truncate:
        delta = _write_files(writer, columns, key, columns.table(replay.rows_to_add({})), [])
        delta.removed += [writer.stored(one) for file in files for one in (file.listed, *file.delete_files)]
        return delta
    stored = end_rows(files, columns, key, wanted, whole=replay.needs_whole_rows) if files else {}
    # If no row ends, the snapshot stays an append, which Iceberg's incremental readers can follow.
    return _write_files(
        writer, columns, key, columns.table(replay.rows_to_add(stored)), files if stored else []
    )


def _write_files(
    writer: FileWriter, columns: Columns, key: Sequence[int], new: pa.Table, files: Sequence[StoredFile]
) -> Delta:
    """At most one data file is added. Each that stays has at most one delete file."""
    copies = writer.target.properties.get("write.merge.mode") == "copy-on-write"
    merged = _to_merge(files, new.num_rows, copy_on_write=copies)
    delta = Delta()
    rows = pa.concat_tables([new, *(file.survivors(columns) for file in merged)])
    if rows.num_rows:
        order = [(columns.fields[at].name, "ascending") for at in key]
        delta.added.append(writer.data(rows.sort_by(order) if order else rows))
    for file in files:
        if file in merged:
            delta.removed.append(writer.stored(file.listed))
        elif file.ended:
            delta.added.append(writer.deletes(file.listed["file_path"], file.gone()))
        else:
            continue
        delta.removed += map(writer.stored, file.delete_files)
    return delta


def _to_merge(files: Sequence[StoredFile], new_rows: int, *, copy_on_write: bool) -> list[StoredFile]:
    """The files whose rows move into the new one.

    A file is taken once the new one has half its rows. So sizes grow geometrically, a table has few files
    however many batches it has had, and a row is rewritten only a few times.
    """
    chosen = [file for file in files if copy_on_write and file.ended]
    if sum(file.size for file in chosen) > _MOST_BYTES_COPIED:
        raise Unsuited("it would have to rewrite large files")
    rows, room = new_rows + sum(file.live_rows for file in chosen), _MOST_BYTES_MERGED
    for file in sorted(files, key=lambda file: file.live_rows):
        is_worth = file.size <= _TINY_BYTES or file.live_rows <= max(2 * rows, file.rows // 2)
        if is_worth and file.size <= room and file not in chosen:
            chosen.append(file)
            rows, room = rows + file.live_rows, room - file.size
    return chosen
