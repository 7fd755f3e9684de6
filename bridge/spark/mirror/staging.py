"""Reads exactly what manifests list for one table, proves that it is all there, and describes it."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as f

from bridge.errors import BridgeError, DataError, GapError, Unavailable
from bridge.kafka.checkpoint import Range
from bridge.kafka.formats import HEADER
from bridge.spark.mirror.plan import reload_remedy
from bridge.spark.mirror.state import TableEntry
from bridge.spark.sql import case
from bridge.spark.topics import Position, Span, Topics
from bridge.spark.versions import SchemaVersion, common_part, decode

_NEEDED: dict[str, set[str]] = {
    "before": set(),
    "after": set(),
    "source": {"ts_us", "commit_lsn"},
    "transaction": {"total_order"},
    "op": set(),
    "unchanged": set(),
    "overflow": set(),
    "before_overflow": set(),
}
_SHARED = {
    "op": "op",
    "_commit_lsn": "source.commit_lsn",
    "_micros": "source.ts_us",
    "_total_order": "transaction.total_order",
    "unchanged": "unchanged",
    "overflow": "overflow",
    "before_overflow": "before_overflow",
}
_BOUNDED = ("integer", "long", "decimal", "string", "date", "timestamp", "timestamp_ntz")
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class ChangeSummary:
    """What one pass over staged changes found. The writer picks the cheapest plan that it allows."""

    # Records of each partition, tombstones included.
    counts: Counter[int] = field(default_factory=Counter)
    operations: frozenset[str] = frozenset()
    schema_ids: frozenset[int] = frozenset()
    undecodable: bool = False
    has_unchanged: bool = False
    # A row moved to another key without one of its values.
    has_moves: bool = False
    has_overflow: bool = False
    # For each key column, its least and greatest value as text, in the changes that may have an old row.
    bounds: dict[int, tuple[str, str]] = field(default_factory=dict)
    commit_lsn: int = 0
    commit_time: int = 0


def spans_of(entry: TableEntry, ranges: Sequence[Range], topics: Topics) -> dict[int, Span]:
    """The offsets to read. They start where the last batch ended, so that a foreign record is always seen."""
    spans: dict[int, Span] = {}
    for written in ranges:
        start = spans[written.partition].start if written.partition in spans else written.start
        spans[written.partition] = Span(start, written.end)
    held = _wait_until_committed(entry, spans, topics)
    for number, span in spans.items():
        if held[number].start > span.start or span.start >= span.end:
            raise _dropped(entry, number, span.start)
        resumed = min(entry.offsets.get(number, span.start), span.start)
        spans[number] = Span(max(resumed, held[number].start), span.end)
    return spans


def _wait_until_committed(entry: TableEntry, spans: dict[int, Span], topics: Topics) -> dict[int, Span]:
    """Kafka marks the partitions of a transaction one by one, so a manifest can be visible first."""
    deadline = time.monotonic() + topics.timeout_seconds
    while True:
        held = topics.extent(entry.topic)
        if missing := spans.keys() - held.keys():
            raise _dropped(entry, min(missing), spans[min(missing)].start)
        behind = [number for number, span in spans.items() if held[number].end < span.end]
        if not behind:
            return held
        if time.monotonic() > deadline:
            written = topics.extent(entry.topic, "READ_UNCOMMITTED")
            # The topic was made again, so waiting longer would only hold up the other tables.
            if short := [at for at in behind if at not in written or written[at].end < spans[at].end]:
                raise _dropped(entry, short[0], spans[short[0]].start)
            raise Unavailable(
                f"{entry.topic}, partition {behind[0]}, is committed only up to offset "
                f"{held[behind[0]].end}, and the mirror needs it up to {spans[behind[0]].end}.",
                "An open transaction holds it back until it times out.",
            )
        time.sleep(_POLL_SECONDS)


def _dropped(entry: TableEntry, partition: int, offset: int) -> GapError:
    return GapError(
        f"Kafka has dropped records that the mirror of {entry.table} needs: "
        f"{entry.topic}, partition {partition}, from offset {offset}.",
        reload_remedy(entry.table),
    )


def stage(records: DataFrame, versions: Sequence[SchemaVersion]) -> DataFrame:
    """A row for each record, with the images of each version as `before<id>` and `after<id>`.

    `op` is null in a tombstone, and `?` in a record that cannot be decoded.
    """
    parts = {name: common_part(versions, path) for name, path in _SHARED.items()}
    valid = f"{parts['op']} IN ('c', 'u', 'd', 'r', 't') AND {parts['_total_order']} IS NOT NULL"
    parts["op"] = f"CASE WHEN tombstone THEN NULL WHEN {valid} THEN {parts['op']} ELSE '?' END"
    images = [f"v{v.id}.{image} AS {image}{v.id}" for v in versions for image in ("before", "after")]
    decoded = decode(records.withColumn("tombstone", f.isnull("value")), versions, _NEEDED)
    return decoded.selectExpr(
        "`partition`", "`offset`", "schema_id", *(f"{sql} AS {name}" for name, sql in parts.items()), *images
    )


def summarize(
    staged: DataFrame, versions: Sequence[SchemaVersion], *, inserts_are_new: bool
) -> ChangeSummary:
    key = _boundable_key(versions)
    facts = {
        "records": "count(1)",
        "commit_lsn": "max(_commit_lsn)",
        "commit_time": "max(_micros)",
        "unchanged": "any(size(unchanged) > 0)",
        "overflow": "any(size(overflow) + size(before_overflow) > 0)",
    }
    may_exist = "op IN ('u', 'd', 'r')" if inserts_are_new else "op IN ('u', 'd', 'r', 'c')"
    for number, value in key.items():
        facts[f"low{number}"] = f"min(IF({may_exist}, {value}, NULL))"
        facts[f"high{number}"] = f"max(IF({may_exist}, {value}, NULL))"
    groups = staged.groupBy("partition", "schema_id", "op").agg(
        *(f.expr(sql).alias(name) for name, sql in facts.items())
    )
    # Python cannot hold every date, so each bound is collected as text, with a rank to sort it by.
    edges = [
        f"named_struct('rank', {_sortable(f'{edge}{number}', versions[0], number)}, "
        f"'text', CAST({edge}{number} AS STRING)) AS {edge}{number}"
        for number in key
        for edge in ("low", "high")
    ]
    plain = ["`partition`", "schema_id", "op", *list(facts)[:5]]
    rows = groups.selectExpr(*plain, *edges).collect()
    changes = [row for row in rows if row.op is not None]
    counts: Counter[int] = Counter()
    for row in rows:
        counts[row.partition] += row.records
    return ChangeSummary(
        counts=counts,
        operations=frozenset(row.op for row in changes),
        schema_ids=frozenset(row.schema_id for row in changes if row.op != "t"),
        undecodable=any(row.op == "?" for row in changes),
        has_unchanged=any(row.unchanged for row in changes),
        has_moves=any(row.unchanged and row.op == "c" for row in changes),
        has_overflow=any(row.overflow for row in changes),
        bounds={number: found for number in key if (found := _bounds(changes, number))},
        commit_lsn=max((row.commit_lsn or 0 for row in changes), default=0),
        commit_time=max((row.commit_time or 0 for row in changes), default=0),
    )


def _boundable_key(versions: Sequence[SchemaVersion]) -> dict[int, str]:
    """An expression for each key column that has one ordered type in all versions."""
    key = {}
    for column in versions[0].key:
        fields = {version.id: version.field(column.number) for version in versions}
        if column.type.typeName() in _BOUNDED and all(x and x.type == column.type for x in fields.values()):
            images = {
                at: f"IF(op = 'd', before{at}.{found.slot}, after{at}.{found.slot})"
                for at, found in fields.items()
                if found
            }
            key[column.number] = case("schema_id", images)
    return key


def _sortable(value: str, version: SchemaVersion, number: int) -> str:
    kind = next(column.type.typeName() for column in version.key if column.number == number)
    if kind.startswith("timestamp"):
        return f"unix_micros(CAST({value} AS TIMESTAMP))"
    return f"unix_date({value})" if kind == "date" else value


def _bounds(rows: list[Row], number: int) -> tuple[str, str] | None:
    found = [row for row in rows if row[f"low{number}"].text is not None]
    if not found:
        return None
    return min(row[f"low{number}"] for row in found).text, max(row[f"high{number}"] for row in found).text


def check(
    found: ChangeSummary, entry: TableEntry, ranges: Sequence[Range], records: DataFrame, staged: DataFrame
) -> None:
    """Raises unless the records are the very ones that the manifests count."""
    if found.undecodable:
        raise _undecodable(entry, records, staged)
    expected: Counter[int] = Counter()
    for written in ranges:
        expected[written.partition] += written.records
    for number in sorted(expected):
        if found.counts[number] != expected[number]:
            listed = [written for written in ranges if written.partition == number]
            raise _miscounted(entry, listed, staged.where(f.col("partition") == number))


def _undecodable(entry: TableEntry, records: DataFrame, staged: DataFrame) -> BridgeError:
    bad = staged.where("op = '?'").select("partition", "offset", "schema_id").orderBy("partition", "offset")
    partition, offset, known = bad.take(1)[0]
    record = records.where((f.col("partition") == partition) & (f.col("offset") == offset))
    frame = bytes(record.select(f.substring("value", 1, HEADER.size)).take(1)[0][0])
    if known is not None:
        problem = f"is corrupt: it does not decode under its schema, {known}"
    elif len(frame) == HEADER.size and frame[0] == 0:
        problem = f"has the schema id {HEADER.unpack(frame)[1]}, which the bridge never announced there"
    else:
        problem = "is not Avro in Confluent's framing"
    return _foreign(entry, f"partition {partition}, offset {offset}, {problem}")


def _miscounted(entry: TableEntry, listed: Sequence[Range], staged: DataFrame) -> BridgeError:
    """Finds the first range, or gap between ranges, that does not have its count."""
    edges = sorted({edge for written in listed for edge in (written.start, written.end)})
    # The greatest edge that is not past the offset.
    stretch = f.array_max(f.filter(f.lit(edges), lambda edge: edge <= f.col("offset")))
    groups = staged.groupBy(stretch.alias("start")).agg(f.count("*").alias("records"), f.min("offset"))
    seen = {start: (records, first) for start, records, first in groups.collect()}
    partition = listed[0].partition
    for written in listed:
        records, _ = seen.pop(written.start, (0, None))
        if records < written.records:
            return _dropped(entry, partition, written.start)
        if records > written.records:
            where = f"between offsets {written.start} and {written.end - 1}"
            return _foreign(entry, f"partition {partition}, {where}, is not in the bridge's manifest")
    first = min(offset for _, offset in seen.values())
    return _foreign(entry, f"partition {partition}, offset {first}, is not in any of the bridge's manifests")


def _foreign(entry: TableEntry, problem: str) -> DataError:
    return DataError(
        f"The mirror of {entry.table} stopped: a record at {entry.topic}, {problem}.",
        f"Only the bridge may write to its topics. {reload_remedy(entry.table)}",
    )


def after(position: Position) -> str:
    lsn, order = position
    return f"(_commit_lsn > {lsn} OR _commit_lsn = {lsn} AND _total_order > {order})"


def truncates(staged: DataFrame) -> list[tuple[Position, int]]:
    """In order, each with its commit time."""
    rows = staged.where("op = 't'").select("_commit_lsn", "_total_order", "_micros").distinct().collect()
    return sorted((Position(lsn, order), micros) for lsn, order, micros in rows)
