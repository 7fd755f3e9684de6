"""The mirror's rate, memory and delay, and its cost with large and many tables: `python -m benchmarks.mirror`."""

import argparse
import json
import logging
import os
import statistics
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import psutil
import pyspark
import structlog
from pyspark.sql import SparkSession
from pyspark.sql import functions as f
from pyspark.sql.avro.functions import from_avro

from benchmarks.arena import Arena, Database, open_arena, timed, unique_name
from benchmarks.datasets import create_orders, write_in_transactions
from benchmarks.mirror_tables import Mirror, batch_costs, captured_tables, delays, footprints
from benchmarks.releases import LAST_RELEASE, built_release
from benchmarks.waiting import Failure
from bridge.config import Config
from bridge.kafka.registry import Registry
from bridge.lsn import parse_lsn
from bridge.runtime.process import ProcessState
from bridge.runtime.run import run_bridge
from bridge.spark import get_cut, run_mirror, start_session
from bridge.spark.iceberg_catalog import attach_iceberg_catalog
from bridge.spark.mirror.definition import TableDefinition
from bridge.spark.mirror.ledger import open_ledger
from bridge.spark.mirror.reload import load_table, reload_tables
from bridge.spark.topics import Topics
from bridge.spark.versions import SchemaVersion
from bridge.tables.schema import TableName

_OF_ONE_TABLE = ["rate", "size", "uuid", "memory"]
_OF_MANY_TABLES = ["one", "forty", "wide", "delay", "bounded"]
ORDERS = TableName("public", "orders")
# As `orders_between` in orders.sql makes them.
_OLD_ORDERS = [
    "id",
    "id % 50000",
    "array('new', 'paid', 'shipped', 'returned')[int(id % 4)]",
    "id % 100000 * 0.01",
    "timestamp_micros(1767225600000000 + 1000123 * id)",
    r"regexp_replace(md5(string(id)), '(.{8})(.{4})(.{4})(.{4})', '$1-$2-$3-$4-')",
    "id % 3 = 0",
    "id / 7",
    "concat('note ', md5(string(-id)))",
    """concat('{"sku": ', id % 1000, ', "gift": ', id % 10 = 0, '}')""",
]


class Shop:
    """A database with `orders`, and a bridge that is run whenever its changes are wanted in Kafka."""

    def __init__(self, arena: Arena, last_id: int = 0, recent: int = 0, key: str = "id") -> None:
        self.database = arena.resources.enter_context(Database(arena))
        self.last_id = last_id
        self.config = Config.model_validate(
            {
                "name": arena.new_prefix(),
                "postgres": {"dsn": self.database.dsn, "plugin": "pgoutput"},
                "kafka": {"bootstrap_servers": arena.kafka, "partitions": 4},
                "registry": {"url": arena.registry},
                "snapshot": {"mode": "never"},
                "mirror": {"warehouse": arena.folder / "warehouse"},
            }
        )
        create_orders(self.database)
        self.database.sql(f"ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY ({key})")
        self.database.sql(
            "INSERT INTO orders SELECT * FROM orders_between(%s, %s)", last_id - recent + 1, last_id
        )
        self.publish()

    def publish(self) -> None:
        run_bridge(self.config, ProcessState(), until_caught_up=True)

    def change(self, changes: int, reach: int) -> "Shop":
        """Each transaction inserts 80 orders, updates 10 and deletes 10, up to `reach` orders back."""
        inserts, start = changes * 4 // 5, self.last_id
        back = f"greatest(low + {start} - {reach} + low / 80 * 7919 % {reach // 80} * 80, 1)"
        # The statements are planned once, while the table is still small enough to scan.
        self.database.sql("SET enable_seqscan = off")
        write_in_transactions(
            self.database,
            inserts,
            80,
            f"""INSERT INTO orders SELECT * FROM orders_between(low + {start}, high + {start});
                UPDATE orders SET status = 'returned', amount = amount + 1
                    WHERE id = ANY (ARRAY(SELECT id FROM orders WHERE id >= {back} ORDER BY id LIMIT 10));
                DELETE FROM orders WHERE id BETWEEN high + {start} - 9 AND high + {start}""",
        )
        self.last_id += inserts
        self.publish()
        return self

    def mirror(self, spark: SparkSession, *, afresh: bool = False) -> None:
        if afresh:
            settings = self.config.mirror.model_copy(update={"namespace": unique_name()})
            self.config = self.config.model_copy(update={"mirror": settings})
        run_mirror(spark, self.config, until_caught_up=True)

    def check(self, spark: SparkSession, above: int = 0) -> None:
        mirrored = get_cut(spark, self.config).table(ORDERS).where(f.col("id") > above)
        found = tuple(mirrored.agg(f.count("*"), f.sum("amount")).collect()[0])
        (expected,) = self.database.sql("SELECT count(*), sum(amount) FROM orders WHERE id > %s", above)
        if found != expected:
            raise Failure(f"The mirror has (rows, amount) {found}, and the source {expected}.")

    def plain_job(self, spark: SparkSession) -> Callable[[], None]:
        """Decodes the topic and appends each row with its operation and position, reading as the mirror does."""
        with Topics(spark, self.config) as topics, closing(Registry(self.config.registry)) as registry:
            present = topics.latest_announcements()[ORDERS]
            schema = json.dumps(registry.schema(present.schema_id))
        records = spark.read.format("kafka").load(**topics.options, subscribe=present.topic)
        decoded = records.where("value IS NOT NULL").select(
            from_avro(f.expr("substring(value, 6)"), schema).alias("e")
        )
        rows = decoded.select(f.coalesce("e.after", "e.before").alias("row"), "e.op", "e.source.commit_lsn")
        target = f"{attach_iceberg_catalog(spark, self.config)}.plain.{unique_name()}"
        return rows.select("row.*", "op", "commit_lsn").writeTo(target).create

    def load_old_orders(self, spark: SparkSession, *, by_uuid: bool = False) -> None:
        """Fills the mirror with the orders up to `last_id`, in key order as compaction leaves them."""
        with open_ledger(spark, self.config) as ledger, Topics(spark, self.config) as topics:
            reload_tables(ledger, topics, [ORDERS])
            schema_id = ledger.state.tables[ORDERS].schema_id
            with closing(Registry(self.config.registry)) as registry:
                version = SchemaVersion.parse(spark, schema_id, registry.schema(schema_id))
            columns = zip(_OLD_ORDERS, TableDefinition.of(version).columns, strict=True)
            rows = ledger.lake.spark.range(1, self.last_id + 1).selectExpr(
                *(f"{sql} AS {column.slot}" for sql, column in columns), "NULL AS _overflow"
            )
            if by_uuid:
                rows = rows.orderBy(TableDefinition.of(version).key[0].slot)
            lsn = parse_lsn(self.database.sql("SELECT pg_current_wal_insert_lsn()::text")[0][0])
            load_table(ledger, ORDERS, version, rows, lsn, check=lambda: None)


def rate(spark: SparkSession, small: Shop, large: Shop, rounds: int) -> tuple[float, float]:
    """Seconds for the plain job and for the mirror, both warmed up on the smaller backlog."""
    small.plain_job(spark)()
    small.mirror(spark, afresh=True)
    plain, mirror = [], []
    for _ in range(rounds):
        plain.append(timed(large.plain_job(spark)))
        mirror.append(timed(lambda: large.mirror(spark, afresh=True)))
    large.check(spark)
    return statistics.median(plain), statistics.median(mirror)


def batch_cost(spark: SparkSession, arena: Arena, sizes: list[int], changes: int, rounds: int) -> list[float]:
    """Seconds for a batch of recent changes in a table of each size."""
    shops = [Shop(arena, size, recent=changes) for size in sizes]
    for shop in shops:
        shop.load_old_orders(spark)
    seconds: list[list[float]] = [[] for _ in shops]
    for _ in range(rounds + 1):
        for shop, taken in zip(shops, seconds, strict=True):
            shop.change(changes, reach=changes)
            taken.append(timed(lambda shop=shop: shop.mirror(spark)))
    for shop, size in zip(shops, sizes, strict=True):
        shop.check(spark, above=size - changes)
    return [statistics.median(taken[1:]) for taken in seconds]


def uuid_cost(spark: SparkSession, arena: Arena, rows: int, changes: int, rounds: int) -> float:
    """Seconds for a batch of updates whose keys are spread over the whole table."""
    shop = Shop(arena, rows, recent=changes, key="token")
    shop.load_old_orders(spark, by_uuid=True)
    seconds = []
    for _ in range(rounds + 1):
        shop.database.sql("UPDATE orders SET amount = amount + 1")
        shop.publish()
        seconds.append(timed(lambda: shop.mirror(spark)))
    shop.check(spark, above=rows - changes)
    return statistics.median(seconds[1:])


def driver_memory(spark: SparkSession, shop: Shop) -> float:
    """The most MiB that the driver holds during one batch: Python's process, and the JVM's heap after a collection."""
    memory = spark._jvm.java.lang.Runtime.getRuntime()
    done, peaks = threading.Event(), []

    def watch() -> None:
        while not done.wait(1):
            memory.gc()
            peaks.append(memory.totalMemory() - memory.freeMemory() + psutil.Process().memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        shop.mirror(spark, afresh=True)
    finally:
        done.set()
        watcher.join()
    return max(peaks) / 2**20


def use_own_spark_home(folder: Path) -> None:
    """A local cluster keeps its work folder in SPARK_HOME."""
    folder.mkdir()
    for part in ("bin", "jars", "python"):
        (folder / part).symlink_to(Path(pyspark.__file__).parent / part)
    os.environ.update(SPARK_HOME=str(folder), SPARK_SCALA_VERSION="2.13")


def report(title: str, detail: str, ratio: float, met: bool, target: str) -> None:
    print(f"{title}: {detail}. Ratio {ratio:.2f}; target {target}: {'met' if met else 'MISSED'}", flush=True)


def measure_many_tables(arena: Arena, options: argparse.Namespace, chosen: list[str]) -> None:
    mirror, rounds = Mirror(arena, "present"), options.rounds
    forty = None
    if {"one", "forty"} & set(chosen):
        release = built_release(LAST_RELEASE)
        both = [Mirror(arena, "earlier", release), mirror]
    for name, count, least in (("one", 1, 1), ("forty", 40, 5)):
        if name in chosen:
            # The earlier release reads only what its own bridge writes.
            with captured_tables(arena, count, 40_000 // count, release) as tables:
                before, now = batch_costs(tables, both, 2000, rounds)
            forty = now if name == "forty" else None
            for title, old, new in zip(("a running job", "one call"), before, now, strict=True):
                detail = f"2,000 updates take {new:.2f} s, and {old:.2f} s at {LAST_RELEASE}"
                report(
                    f"{count} table(s), {title}", detail, old / new, old / new >= least, f"at least {least}"
                )
    if "wide" in chosen:
        if forty is None:
            with captured_tables(arena, 40, 1000) as tables:
                (forty,) = batch_costs(tables, [mirror], 2000, rounds)
        with captured_tables(arena, 200, 1000) as tables:
            (many,) = batch_costs(tables, [mirror], 10_000, rounds)
        each, each_of_forty = many.batch / 200, forty.batch / 40
        detail = (
            f"50 updates in each cost {each * 1000:.0f} ms a table, and {each_of_forty * 1000:.0f} ms with 40"
        )
        report("200 tables", detail, each / each_of_forty, each / each_of_forty <= 1.5, "at most 1.5")
    if "delay" in chosen:
        with captured_tables(arena, 40, 1000) as tables:
            taken = delays(tables, mirror, options.seconds)
        p99 = taken[len(taken) * 99 // 100]
        detail = f"{len(taken):,} transactions, median {statistics.median(taken):.1f} s, p99 {p99:.1f} s"
        report("Delay to a cut", detail, p99 / 15, p99 <= 15, "at most 1 (15 s)")
    if "bounded" in chosen:
        found = []
        with captured_tables(arena, 3, 10_000) as tables:
            for footprint in footprints(tables, mirror, options.batches):
                found.append(footprint)
                print(footprint, flush=True)
        halves = found[: len(found) // 2], found[len(found) // 2 :]
        for title, at in (("Data and delete files", 1), ("Metadata files", 2), ("Metadata bytes", 3)):
            early, late = (max(footprint[at] for footprint in half) for half in halves)
            detail = (
                f"at most {early:,} in the first half of {found[-1].batches} batches, {late:,} in the second"
            )
            report(title, detail, late / early, late / early <= 1.2, "flat (at most 1.2)")


def measure_one_table(arena: Arena, options: argparse.Namespace, chosen: list[str]) -> None:
    changes = options.changes
    use_own_spark_home(arena.folder / "spark")
    spark = start_session()
    if {"rate", "memory"} & set(chosen):
        small, large = (Shop(arena).change(size, reach=size // 2) for size in (changes // 10, changes))
    if "rate" in chosen:
        plain, mirror = rate(spark, small, large, options.rounds)
        detail = f"{changes:,} changes, plain {changes / plain:,.0f}/s, mirror {changes / mirror:,.0f}/s"
        report("Rate", detail, plain / mirror, plain / mirror >= 0.5, "at least 0.5")
    if "size" in chosen:
        sizes = [options.rows // 10, options.rows]
        few, many = batch_cost(spark, arena, sizes, options.batch, options.rounds)
        detail = f"{options.batch:,} changes take {few:.1f} s into {sizes[0]:,} rows, {many:.1f} s into {sizes[1]:,}"
        report("Table size", detail, many / few, many / few <= 2, "at most 2")
    if "uuid" in chosen:
        seconds = uuid_cost(spark, arena, options.rows, options.batch, options.rounds)
        print(
            f"UUID keys: {options.batch:,} updates take {seconds:.1f} s in {options.rows:,} rows.", flush=True
        )
    spark.stop()
    if "memory" in chosen:
        # Only with the executor in a process of its own is the driver's memory the driver's.
        cluster = {"spark.master": "local-cluster[1,2,2048]", "spark.executor.memory": "2g"}
        spark = start_session(settings=cluster)
        few, many = driver_memory(spark, small), driver_memory(spark, large)
        spark.stop()
        detail = f"{few:.0f} MiB for a batch of {changes // 10:,} changes, {many:.0f} MiB for {changes:,}"
        report("Driver memory", detail, many / few, many / few <= 1.2, "flat (at most 1.2)")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mirror", description=__doc__)
    parser.add_argument("--changes", type=int, default=1_000_000, help="the backlog for rate and memory")
    parser.add_argument(
        "--rows", type=int, default=10_000_000, help="the larger table; the other has a tenth"
    )
    parser.add_argument("--batch", type=int, default=10_000, help="the recent changes into each table")
    parser.add_argument("--rounds", type=int, default=3, help="medians are of this many runs")
    parser.add_argument("--seconds", type=float, default=120, help="of steady writes, for the delay")
    parser.add_argument("--batches", type=int, default=500, help="over which files must stay bounded")
    parser.add_argument("--only", action="append", choices=[*_OF_ONE_TABLE, *_OF_MANY_TABLES])
    parser.add_argument("--stack", type=Path, help="use the stack that runs in this folder")
    options = parser.parse_args()
    if options.batches < 200:
        parser.error("--batches must be at least 200, since files pile up until the first cuts expire")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    try:
        for measure, names in ((measure_many_tables, _OF_MANY_TABLES), (measure_one_table, _OF_ONE_TABLE)):
            if chosen := [name for name in names if name in (options.only or names)]:
                with open_arena(options.stack) as arena:
                    measure(arena, options, chosen)
    except Failure as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
