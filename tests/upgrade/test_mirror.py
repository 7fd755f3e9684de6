"""The present mirror carries on with the first release's tables, history, named cut and unfinished batch."""

from bridge.spark import get_cut, release_cut, run_mirror
from tests.spark.support import LEAN_JVM, mirrored, source_rows, with_changed
from tests.support.releases import release
from tests.upgrade.scenario import SCRIPTS, TABLES, leave_half_a_snapshot

PAYMENTS = """
CREATE TABLE payments (amount int);
ALTER TABLE payments REPLICA IDENTITY FULL;
"""


def test_a_mirror_with_history_and_a_named_cut(spark, make_bridge):
    old = release()
    bridge = make_bridge("pgoutput", mirror={"history": ["public.accounts"]})
    bridge.sql(TABLES, PAYMENTS)
    old.catch_up(bridge)
    named = {table: source_rows(bridge, table) for table in ("accounts", "big")}
    named_lsn = bridge.wal_end()
    # In a table without a key, a batch that was applied twice would show as a second row.
    bridge.sql(
        "UPDATE accounts SET balance = 11 WHERE id = 1; INSERT INTO payments VALUES (1);"
        "ALTER TABLE big ADD size int DEFAULT 7"
    )
    leave_half_a_snapshot(bridge)
    old.python(SCRIPTS / "mirror_and_crash.py", bridge.config_file, str(named_lsn), "audit", LEAN_JVM)

    config = with_changed(bridge.config, "mirror", keep_cuts_hours=0)
    left = get_cut(spark, config, complete=False)
    assert mirrored(left.table("public.payments")) == []
    assert spark.table(left.iceberg_name("public.payments")).count() == 1, "a batch was to be unfinished"

    bridge.sql(
        "ALTER TABLE accounts RENAME owner TO holder",
        "UPDATE accounts SET balance = 12 WHERE id = 1",
        "DELETE FROM accounts WHERE id = 2",
    )
    bridge.catch_up()
    run_mirror(spark, with_changed(config, "mirror", upkeep_minutes=0), until_caught_up=True)

    latest = get_cut(spark, config)
    for table in ("accounts", "big", "payments"):
        assert mirrored(latest.table(f"public.{table}")) == source_rows(bridge, table)
    history = latest.history("public.accounts").orderBy("id", "_valid_from_lsn")
    assert [(row.holder, row.balance, row._valid_to_lsn is None) for row in history.collect()] == [
        ("ann", 10, False),
        ("ann", 11, False),
        ("ann", 12, True),
        ("bo", 20, False),
        ("cy", 30, True),
    ]
    # Upkeep has just expired every other old cut.
    audit = get_cut(spark, config, name="audit")
    assert {table: mirrored(audit.table(f"public.{table}")) for table in named} == named
    assert audit.history("public.accounts").count() == 3
    tagged = spark.sql(f"SELECT * FROM {audit.iceberg_name('public.accounts')} VERSION AS OF 'audit'")
    assert mirrored(tagged) == named["accounts"]
    release_cut(spark, config, "audit")
