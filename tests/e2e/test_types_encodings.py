"""Databases that are not in UTF-8."""

import pytest

from bridge.errors import DataError, SetupError
from tests.support.hints import Hint
from tests.support.stack import new_database


def run(bridge, *statements):
    """In UTF-8, so that the server converts."""
    with bridge.connect(client_encoding="UTF8") as connection:
        for statement in statements:
            connection.execute(statement)


@pytest.mark.parametrize(
    ("plugin", "values", "encoding", "word"),
    [
        ("pglogical", "binary", "LATIN1", "größe"),
        ("pgoutput", "text", "LATIN1", "größe"),
        # Python's own codec takes the tilde for another character, and lacks the circled digit.
        ("pglogical", "text", "EUC_JP", "名前～①"),
        ("pgoutput", "binary", "EUC_JP", "名前～①"),
        ("pgoutput", "binary", "SQL_ASCII", "größe"),
    ],
)
def test_names_keys_and_values_arrive_in_utf8(make_bridge, stack, plugin, values, encoding, word):
    with new_database(stack.postgres, f"ENCODING {encoding}") as dsn:
        bridge = make_bridge(plugin, dsn=dsn, postgres={"values": values}, snapshot={"chunk_rows": 1})

        def insert(table, number):
            return f"""INSERT INTO "{table}" VALUES ('{word}{number}', '{word}', '{{{word}}}', '"{word}"')"""

        run(
            bridge,
            f"CREATE TYPE label AS ENUM ('{word}')",
            f'CREATE TABLE "{word}" (id text PRIMARY KEY, "{word}" label, list text[], doc jsonb)',
            *(insert(word, number) for number in (1, 2)),
        )
        bridge.catch_up()
        # The copy is made while the bridge streams, so it is read in chunks by key.
        copy = f'CREATE TABLE "{word}2" AS TABLE "{word}"; ALTER TABLE "{word}2" ADD PRIMARY KEY (id)'
        run(bridge, insert(word, 3), copy)
        bridge.catch_up()

        expected = [[f"{word}{number}", word, [word], f'"{word}"'] for number in (1, 2, 3)]
        for table in (word, f"{word}2"):
            changes = [change for change in bridge.changes(table) if change["after"]]
            assert [[*change["after"].values()] for change in changes] == expected
            assert {change["source"]["table"] for change in changes} == {table}


@pytest.mark.parametrize(
    ("plugin", "encoding", "in_snapshot"),
    [("pglogical", "SQL_ASCII", False), ("pgoutput", "WIN1252", False), ("pgoutput", "SQL_ASCII", True)],
)
def test_undecodable_bytes_stop_the_bridge(make_bridge, stack, plugin, encoding, in_snapshot):
    with new_database(stack.postgres, f"ENCODING {encoding}") as dsn:
        bridge = make_bridge(plugin, dsn=dsn)
        run(bridge, "CREATE TABLE notes (id int PRIMARY KEY, body text)")
        if not in_snapshot:
            bridge.catch_up()
        run(bridge, r"INSERT INTO notes VALUES (4711, E'secret\x81')")
        # The second run shows that the first confirmed nothing.
        for _ in range(2):
            with pytest.raises(DataError) as stopped:
                bridge.catch_up()
            assert all(part in str(stopped.value) for part in ("public.notes", "body", "4711"))
            assert "secret" not in str(stopped.value)
        run(bridge, "UPDATE notes SET body = 'mended'")
        Hint("fix the value and run").follow(bridge, stopped)
        assert bridge.changes("notes")[-1]["after"] == {"id": 4711, "body": "mended"}


def test_an_encoding_without_a_codec_is_refused_by_name(make_bridge, stack):
    with new_database(stack.postgres, "ENCODING EUC_TW") as dsn, pytest.raises(SetupError, match="EUC_TW"):
        make_bridge("pgoutput", dsn=dsn).catch_up()
