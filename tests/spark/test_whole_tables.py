"""What a plain reader of a catalog on S3 sees while tables are read again, retyped, renamed and set aside."""

import contextlib
from collections.abc import Callable

import pytest
from structlog.testing import capture_logs

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.spark import get_cut, keep_cut, run_mirror
from bridge.spark.mirror import branches, renames
from bridge.spark.mirror.direct.commit import OpenTable
from bridge.spark.mirror.direct.writer import DirectWriter
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.table import TableBatch
from bridge.spark.mirror.upkeep import Upkeep
from tests.spark.lakes import jdbc_catalog, rest_catalog
from tests.spark.support import mirrored, new_bridge, produce, source_rows, with_changed
from tests.spark.verifying import command, follow_hint
from tests.support.hints import Hint
from tests.support.stack import new_database

START = """
CREATE TABLE items (id int PRIMARY KEY, size int);
INSERT INTO items SELECT n, n FROM generate_series(1, 150) n;
CREATE TABLE other (id int PRIMARY KEY);
INSERT INTO other SELECT generate_series(1, 150);
"""


@pytest.fixture(scope="module")
def bridge(spark, stack, lakehouse, tmp_path_factory):
    with new_bridge(stack, tmp_path_factory.mktemp("whole"), postgres={"plugin": "pgoutput"}) as made:
        mirror = {"catalog_properties": rest_catalog(made, lakehouse), "follow_renames": True}
        made.configure(mirror=mirror | {"history": ["other"]})
        made.sql(START)
        made.catch_up()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(TableBatch, "apply", lambda _: pytest.fail("the direct writer declined on S3"))
            run_mirror(spark, made.config, until_caught_up=True)
        yield made


def run_through_crashes(
    spark, config: Config, steps: list[tuple[object, str]], look: Callable[[], object]
) -> None:
    """The job dies once, just after each of the steps. `look` runs then, and after each cut."""
    left = {name for _, name in steps}

    def dying(name: str, step: Callable) -> Callable:
        def run(*arguments, **options):
            result = step(*arguments, **options)
            if name in left:
                left.remove(name)
                raise InterruptedError
            return result

        return run

    def publish_and_look(ledger, state, publish=Ledger.publish):
        publish(ledger, state)
        look()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Ledger, "publish", publish_and_look)
        for owner, name in steps:
            patch.setattr(owner, name, dying(name, getattr(owner, name)))
        for _ in range(len(steps) + 1):
            with contextlib.suppress(InterruptedError):
                run_mirror(spark, config, until_caught_up=True)
                break
            look()
    assert not left, "the job never took these steps"


def test_main_is_whole_through_a_type_change_a_second_reading_and_crashes(spark, bridge):
    name, before = get_cut(spark, bridge.config).iceberg_name("items"), source_rows(bridge, "items")
    # Slowly, so that each chunk is a batch.
    bridge.configure(snapshot={"chunk_rows": 100, "max_rows_per_second": 100})
    bridge.sql("ALTER TABLE items ALTER size TYPE text USING 'size ' || size")
    bridge.catch_up()
    retyped = source_rows(bridge, "items")
    command(bridge, "snapshot", "items", "--no-wait")
    bridge.catch_up()
    bridge.configure(snapshot=None)
    seen, filling = [], []

    def look() -> None:
        seen.append(sorted(map(tuple, spark.table(name).select("id", "size").collect()), key=repr))
        filling.append(lake.load(target).snapshot("walbridge_filling") is not None)

    first = get_cut(spark, bridge.config)
    lake, target = first._lake, first.entry("items").target
    steps = [(branches.Draft, "become"), (OpenTable, "commit"), (branches, "publish")]
    run_through_crashes(spark, with_changed(bridge.config, "mirror", batch_records=1), steps, look)

    assert all(rows in (before, retyped) for rows in seen)
    while_filling = [rows for rows, fills in zip(seen, filling, strict=True) if fills]
    assert before in while_filling and retyped in while_filling
    assert mirrored(spark.table(name)) == mirrored(get_cut(spark, bridge.config).table("items")) == retyped
    assert mirrored(first.table("items")) == before
    assert list(lake.load(target).refs()) == ["main"]


def test_a_crash_at_any_step_of_a_direct_batch_or_of_upkeep_changes_nothing(spark, bridge):
    for number in (150, 149):
        bridge.sql(
            f"DELETE FROM other WHERE id = {number}; UPDATE items SET size = 'new' WHERE id = {number}"
        )
        bridge.sql(f"INSERT INTO other VALUES ({number + 50})")
        bridge.catch_up()
    versions = get_cut(spark, bridge.config).history("other").count()
    config = with_changed(bridge.config, "mirror", batch_records=3, upkeep_minutes=0)

    steps = [(DirectWriter, "_run_job"), (OpenTable, "commit"), (DirectWriter, "write"), (Upkeep, "_compact")]
    run_through_crashes(spark, config, steps, lambda: None)

    cut = get_cut(spark, bridge.config)
    for table in ("items", "other"):
        assert mirrored(cut.table(table)) == source_rows(bridge, table)
    history = cut.history("other")
    assert history.count() == versions + 2
    assert mirrored(history.where("_valid_to IS NOT NULL")) == [(149,), (150,)]


def test_a_table_in_trouble_is_set_aside_until_one_command_brings_it_back(spark, bridge):
    bridge.configure(errors={"table": "isolate"})
    produce(bridge, bridge.topic("items"), b"foreign")
    bridge.sql("DELETE FROM items WHERE id <= 20; INSERT INTO other VALUES (0)")
    bridge.catch_up()

    with capture_logs() as log:
        run_mirror(spark, bridge.config, until_caught_up=True)

    cut = get_cut(spark, bridge.config, tables=["other"])
    assert mirrored(cut.table("other")) == source_rows(bridge, "other")
    assert "is not Avro" in cut.entry("items").set_aside
    assert spark.table(cut.iceberg_name("items")).count() == 150
    with pytest.raises(BridgeError, match="incomplete"):
        cut.table("items")

    follow_hint(Hint("this brings it back"), bridge, [line.get("remedy", "") for line in log])
    bridge.catch_up()
    run_mirror(spark, bridge.config, until_caught_up=True)
    assert mirrored(get_cut(spark, bridge.config).table("items")) == source_rows(bridge, "items")


def test_a_catalog_that_cannot_rename_gets_a_new_table(spark, bridge):
    """As this REST catalog cannot."""
    old, rows = get_cut(spark, bridge.config).iceberg_name("items"), source_rows(bridge, "items")
    bridge.sql("ALTER TABLE items RENAME TO things")
    bridge.catch_up()
    run_mirror(spark, bridge.config, until_caught_up=True)
    assert mirrored(get_cut(spark, bridge.config).table("things")) == mirrored(spark.table(old)) == rows


def test_a_table_is_renamed_with_its_history_and_its_earlier_cuts(spark, stack, lakehouse, tmp_path):
    with new_database(stack.postgres) as dsn, new_bridge(stack, tmp_path) as bridge:
        mirror = {"catalog_properties": jdbc_catalog(bridge, lakehouse, dsn), "history": ["*.*"]}
        bridge.configure(mirror=mirror | {"catalog": bridge.name, "follow_renames": True})
        bridge.sql("CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1), (2), (3)")
        bridge.catch_up()
        run_mirror(spark, bridge.config, until_caught_up=True)
        keep_cut(earlier := get_cut(spark, bridge.config), "earlier")
        bridge.sql("DELETE FROM other WHERE id = 1", "ALTER TABLE other RENAME TO renamed")
        bridge.catch_up()

        run_through_crashes(spark, bridge.config, [(Lake, "rename"), (renames, "follow")], lambda: None)

        cut = get_cut(spark, bridge.config)
        name = cut.iceberg_name("renamed")
        assert not spark.catalog.tableExists(earlier._lake.name(earlier.entry("other").target))
        assert mirrored(spark.table(name)) == mirrored(cut.history("renamed")) == [(2,), (3,)]
        assert spark.sql(f"SELECT * FROM {name} VERSION AS OF 'earlier'").count() == 3
        old = get_cut(spark, bridge.config, name="earlier")
        assert (old.table("other").count(), old.history("other").count()) == (3, 3)
        ended = cut._lake.read(old.entry("other").history).where("_valid_to IS NOT NULL")
        assert mirrored(ended) == [(1,)]
