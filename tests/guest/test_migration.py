"""`init` brings what the first release installed up to date, under a running application and bridge."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.application import Application
from tests.support.hints import Hint, findings
from tests.support.releases import release
from tests.support.sessions import client, operations

DUE = Hint("brings it up to date")


def keep_changing(application, stop):
    """Returns how many rows it has inserted."""
    n = 0
    while not (n and stop.wait(0.1)):
        n += 1
        application.sql(
            f"CREATE TABLE events_{n} PARTITION OF events FOR VALUES IN ({n}); INSERT INTO events VALUES ({n})",
            f"ALTER TABLE t ADD c{n} int; INSERT INTO t (id, c{n}) VALUES ({n}, {n}); ALTER TABLE t DROP c{n}",
        )
    return n


def test_init_migrates_with_no_snapshot_and_no_gap(make_bridge, plugin):
    running = make_bridge(plugin)
    stopped = make_bridge("pgoutput", dsn=running.dsn)
    application = Application(running)
    application.sql(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)",
        "CREATE TABLE events (id int PRIMARY KEY) PARTITION BY LIST (id)",
        "CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0); INSERT INTO events VALUES (0)",
    )
    for bridge in (running, stopped):
        release().init(bridge)
        bridge.catch_up()
    if plugin == "pglogical":
        # Under format 1 only a superuser could drop a column.
        application.dsn, owner = running.dsn, application.dsn
    else:
        owner = application.dsn
    due = findings(running, "warning")
    assert "format 1" in DUE.text_in(due)
    process = running.start()

    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(keep_changing, application, stop)
        try:
            DUE.follow(running, due, without="--print-sql")
        finally:
            stop.set()
    rows = changing.result()
    application.dsn = owner
    application.sql(
        "ALTER TABLE t ADD later int, ADD gone int; INSERT INTO t VALUES (-1, 1); ALTER TABLE t DROP gone"
    )
    running.wait_until_caught_up()
    process.stop()
    stopped.catch_up()

    for bridge in (running, stopped):
        assert sorted(operations(bridge, "t")) == sorted("r" + "c" * (rows + 1))
        assert sorted(operations(bridge, "events")) == sorted("r" + "c" * rows)
        assert not [commit for commit in bridge.commits()[4:] if commit["incomplete"]]
    assert not [finding for finding in findings(running) if "schema walbridge" in finding.text]
    running.sql("GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC")
    client("pg_dump", owner)
    assert running.sql("SELECT count(*) FROM pg_proc WHERE proconfig::text LIKE '%walbridge.%'") == [(0,)]


def test_a_refresh_after_a_major_upgrade_waits_for_no_open_migration(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    bridge.sql("COMMENT ON SCHEMA walbridge IS 'Installed by walbridge for PostgreSQL 13, edition 0.'")
    due = findings(bridge, "warning")
    assert "was not made for PostgreSQL" in DUE.text_in(due)
    with bridge.connect(autocommit=False) as migration:
        migration.execute("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)")
        DUE.follow(bridge, due, only="--print-sql")
        migration.execute("ALTER TABLE t ADD n int; INSERT INTO t VALUES (1, 1)")
    bridge.catch_up()
    assert operations(bridge, "t") == operations(bridge, "u") == "c"
    assert not [finding for finding in findings(bridge) if "schema walbridge" in finding.text]
