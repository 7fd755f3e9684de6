"""errors.record = "dead_letter": a record that cannot be published is replaced by an entry, and mended later."""

import json

from tests.support.hints import Hint, findings
from tests.support.stack import new_database

POLICY = {"record": "dead_letter"}
HUGE = "repeat('x', 2000000)"
TABLE = """CREATE TABLE t (id int PRIMARY KEY, n int, body text);
           INSERT INTO t SELECT n, n, 'small' FROM generate_series(1, 5) n"""


def listed(bridge, *arguments):
    return [json.loads(line) for line in bridge.cli("dead-letters", "--json", *arguments).stdout.splitlines()]


def test_a_large_row_is_listed_and_mended_by_its_key(bridge):
    bridge.configure(errors=POLICY)
    bridge.sql(TABLE, f"INSERT INTO t VALUES (6, 6, {HUGE})")
    bridge.catch_up()
    bridge.sql(
        f"UPDATE t SET n = 0 WHERE id = 1; UPDATE t SET body = {HUGE} WHERE id = 2; DELETE FROM t WHERE id = 3",
        # Under its new key the row still lacks the value that was never published.
        "UPDATE t SET id = 20 WHERE id = 2",
    )
    bridge.catch_up()
    letters = listed(bridge)
    assert [(one["table"], one["key"], one["op"]) for one in letters] == [
        ("public.t", {"id": "6"}, "r"),
        ("public.t", {"id": "2"}, "u"),
    ]
    assert "the limit is 1048576" in letters[0]["cause"]
    assert [change["op"] for change in bridge.changes("t")].count("u") == 1
    topic, letters_topic = bridge.topic("t"), f"{bridge.name}.dead_letters"
    commits = [one for one in bridge.commits() if any(r["topic"] == letters_topic for r in one["ranges"])]
    assert len(commits) == 2 and all(topic in one["incomplete"] for one in commits)
    assert bridge.reader.records(letters_topic)[0].value["key"] == {"id": "6"}
    found = findings(bridge, "failed")
    assert "2 dead letter(s)" in Hint("List them with").text_in(found)

    running = bridge.start()
    bridge.sql("UPDATE t SET body = 'cured' WHERE id = 6")
    assert "was read, but 1 row(s) failed" in bridge.cli("mend", expect=1).stderr
    assert [one["key"] for one in listed(bridge)] == [{"id": "20"}]
    bridge.sql("UPDATE t SET body = 'cured' WHERE id = 20")
    assert "public.t is complete" in Hint("List them with").follow(bridge, found)
    running.stop()
    bridge.assert_replica_equals_source("t")
    reread = [c["after"]["id"] for c in bridge.changes("t") if c["source"]["snapshot"] == "incremental"]
    assert sorted(reread) == [6, 20]
    assert (listed(bridge), len(listed(bridge, "--all")), bridge.commits()[-1]["incomplete"]) == ([], 3, [])


def test_a_delete_that_was_not_published_is_mended_with_a_truncate(make_bridge):
    bridge = make_bridge("pgoutput", errors=POLICY, snapshot={"mode": "never"})
    bridge.sql(TABLE, "ALTER TABLE t REPLICA IDENTITY FULL", f"UPDATE t SET body = {HUGE} WHERE id = 1")
    bridge.init()
    bridge.sql("DELETE FROM t WHERE id = 1")
    bridge.cli("mend")
    bridge.catch_up()
    assert bridge.table_status("t")["dead_letters"] == 1
    Hint("went to the dead letters").follow(bridge, str(bridge.table_status("t")))
    bridge.catch_up()
    assert [change["op"] for change in bridge.changes("t")] == ["t", "r", "r", "r", "r"]


def test_an_entry_for_a_value_that_cannot_be_decoded_keeps_a_hashed_key_hidden(make_bridge, stack):
    with new_database(stack.postgres, "ENCODING 'SQL_ASCII' LOCALE 'C'") as dsn:
        columns = {"hash": ["public.t.email"], "hash_key": "k"}
        bridge = make_bridge("pgoutput", dsn=dsn, errors=POLICY, columns=columns)
        bridge.sql("CREATE TABLE t (email text PRIMARY KEY, body text)")
        bridge.catch_up()
        bridge.sql(r"INSERT INTO t VALUES ('ann@example.com', E'\xff'), ('bob@example.com', 'fine')")
        bridge.catch_up()
        (letter,) = listed(bridge)
        assert "not valid" in letter["cause"] and len(letter["key"]["email"]) == 64
        assert "ann@" not in json.dumps([letter, bridge.catalog(), bridge.status()])
        assert [change["after"]["body"] for change in bridge.changes("t")] == ["fine"]
