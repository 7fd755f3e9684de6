"""Two instances of one bridge."""

import signal

import pytest

from tests.campaign.rig import RETRY_LINE
from tests.faults.support import TABLE, freeze_at, insert, inserted, with_items
from tests.support.hints import Hint


@pytest.fixture
def bridge(make_bridge):
    return with_items(make_bridge("pglogical"))


def test_a_second_run_takes_over_and_the_first_exits(bridge):
    first = bridge.start()
    insert(bridge, 1)
    second = bridge.start()
    insert(bridge, 2)
    assert first.wait() == 1
    assert "Another instance of this bridge is running" in first.output
    bridge.wait_until_caught_up()
    assert inserted(bridge) == [1, 2]
    assert first.output.count("transcoder") == 1
    assert RETRY_LINE not in second.output

    (command,) = Hint("To keep a second one ready").steps(first.output)
    bridge.spawn(*command.split()[1:]).wait_for_phase("standby")
    assert second.running


def test_an_instance_frozen_while_another_takes_over_publishes_nothing_on_waking(bridge):
    insert(bridge, 1, 2)
    frozen = freeze_at(bridge, "before the commit", "--standby")
    second = bridge.start()
    bridge.wait_until_caught_up()
    frozen.signal(signal.SIGCONT)
    frozen.wait_for_phase("standby")
    assert "fenced" in frozen.output
    assert inserted(bridge) == [1, 2]
    assert RETRY_LINE not in second.output

    second.kill()
    insert(bridge, 3)
    bridge.wait_until_caught_up()
    assert inserted(bridge) == [1, 2, 3]


@pytest.mark.parametrize("window", ["before fencing", "before the commit"])
def test_a_standby_takes_over_from_a_frozen_leader(bridge, window):
    bridge.configure(postgres={"timeout_seconds": 2})
    insert(bridge, 1)
    frozen = freeze_at(bridge, window, "--standby")
    bridge.configure(postgres={"timeout_seconds": None})
    bridge.start("--standby")
    frozen.signal(signal.SIGCONT)
    insert(bridge, 2)
    frozen.wait_for_output(RETRY_LINE)
    bridge.wait_until_caught_up()
    assert inserted(bridge) == [1, 2]


def test_a_new_leader_frees_the_table_that_a_frozen_one_was_reading(make_bridge):
    bridge = make_bridge("pgoutput")
    # More than the reader may read ahead, so it still has the table.
    bridge.sql(TABLE, "INSERT INTO items SELECT generate_series(1, 100), repeat('x', 300000)")
    freeze_at(bridge, "after the first rows")
    readers = "SELECT pid FROM pg_locks WHERE relation = 'items'::regclass"
    assert bridge.sql(readers)
    bridge.catch_up()
    bridge.sql("SET lock_timeout = '30s'; ALTER TABLE items ADD note text")
    assert not bridge.sql(
        "SELECT 1 FROM pg_replication_slots WHERE temporary AND database = current_database()"
    )
    bridge.assert_replica_equals_source("items")


@pytest.mark.parametrize("window", ["before the first chunk", "after the first rows"])
def test_a_leader_that_wakes_without_its_exported_snapshot_stands_by(make_bridge, window):
    bridge = make_bridge("pgoutput")
    bridge.configure(snapshot={"chunk_rows": 40})
    bridge.sql(TABLE, "INSERT INTO items SELECT generate_series(1, 100)")
    frozen = freeze_at(bridge, window, "--standby")
    bridge.start()
    bridge.wait_until_caught_up()
    frozen.signal(signal.SIGCONT)
    frozen.wait_for_phase("standby")
    bridge.assert_replica_equals_source("items")
