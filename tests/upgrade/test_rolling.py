"""In a rolling upgrade or a rollback, a bridge of each release runs at once."""

import signal
from concurrent.futures import ThreadPoolExecutor

from tests.faults.support import freeze_at, insert, inserted, with_items
from tests.support.releases import release
from tests.support.waiting import wait_for


def test_the_releases_fence_each_other(make_bridge):
    old, bridge = release(), make_bridge("pgoutput")
    bridge.sql("CREATE TABLE before (id int PRIMARY KEY)")
    old.init(bridge)
    with_items(bridge)
    insert(bridge, 1, 2)
    frozen = freeze_at(bridge, "before the commit", "--standby")
    with ThreadPoolExecutor(1) as pool:
        earlier = pool.submit(old.cli, bridge, "run", expect=1)
        wait_for(lambda: earlier.done() or bridge.confirmed_lsn() >= bridge.wal_end(), "the first release")
        frozen.signal(signal.SIGCONT)
        frozen.wait_for_phase("standby")
        assert "fenced" in frozen.output
        frozen.stop()

        insert(bridge, 3)
        bridge.start()
        assert "Another instance" in earlier.result().stderr
    insert(bridge, 4)
    bridge.wait_until_caught_up()
    assert inserted(bridge) == [0, 1, 2, 3, 4]
