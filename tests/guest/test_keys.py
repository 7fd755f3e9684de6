"""Any type that can be a key can be read in chunks."""

from contextlib import closing
from dataclasses import replace

from bridge.postgres.chunks import CopyChunk
from bridge.postgres.connection import connect
from bridge.postgres.key_order import KeyComparer
from bridge.postgres.plugins import PGOUTPUT
from bridge.postgres.system_catalog import SystemCatalog
from bridge.snapshots.ports import ChunkRequest
from bridge.tables.selection import Selection

TYPES = """
    CREATE SCHEMA far; CREATE EXTENSION citext SCHEMA far; CREATE EXTENSION ltree SCHEMA far;
    CREATE TYPE mood AS ENUM ('z', 'y', 'x', 'w', 'v');
    CREATE DOMAIN feeling AS mood; CREATE DOMAIN deep_feeling AS feeling;
    CREATE TYPE pair AS (a text, b int); CREATE DOMAIN couple AS pair;
    CREATE DOMAIN numbers AS int[]; CREATE DOMAIN stretch AS int4range; CREATE DOMAIN email AS far.citext;
    CREATE TYPE words AS RANGE (subtype = text)
"""
MOOD = "(enum_range(NULL::mood))[n]"
# A value of each type, from n in 1 to 5.
KEYS = {
    "mood": MOOD,
    "feeling": MOOD,
    "deep_feeling": MOOD,
    "feeling[]": f"ARRAY[{MOOD}]",
    "pair": "ROW(CASE WHEN n > 2 THEN 'a \"b\",''' END, n)",
    "couple": "ROW('', n)::pair",
    "numbers": "ARRAY[[n, NULL]]",
    "stretch": "int4range(n, NULL)",
    "words": "words(n::text, 'x y')",
    "int4multirange": "int4multirange(int4range(0, n))",
    "email": "chr(CASE WHEN n % 2 = 0 THEN 64 ELSE 96 END + n)",
    "far.ltree": "'a.' || n",
    "regproc": "(SELECT oid FROM pg_proc WHERE proname = 'abs' ORDER BY oid OFFSET n - 1 LIMIT 1)",
    "bit(3)": "n",
    "char(4)": "n",
    "float8": "(ARRAY['NaN', '-Infinity', '0.1', '5e-324', '0.30000000000000004'])[n]",
    "jsonb": "(ARRAY['null', '\"a\"', '[]', '{}', '1.0'])[n]",
    "cidr": "'10.0.0.0/' || 8 + n",
    "money": "n",
    "interval": "n || ' months -3 days'",
}


def read_in_chunks(connection, layout):
    """The column n of every row that is read, two rows to a chunk."""
    request, found = ChunkRequest(replace(layout, columns=layout.columns[:1]), exported=False, limit=2), []
    for _ in range(3):
        connection.execute("BEGIN")
        with closing(CopyChunk(connection, request, "utf-8", "")) as chunk:
            found += [int.from_bytes(row[-4:], "big") for piece in chunk.pieces() for row in piece]
        request = replace(request, after=chunk.last_key)
    assert request.after is None
    return sorted(found)


def test_every_kind_of_key_is_read_once_in_chunks(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql(TYPES)
    # Alone; in the middle of a row of keys; and beside a key whose operators are not PostgreSQL's own.
    columns = ", ".join(f"k{number} {kind}" for number, kind in enumerate(KEYS))
    values = ", ".join(f"({value})::{kind}" for kind, value in KEYS.items())
    bridge.sql(f"CREATE TABLE every (n int, one int, word email, {columns})")
    bridge.sql(f"INSERT INTO every SELECT n, 1, 'a', {values} FROM generate_series(1, 5) n")
    built_in = [f"k{number}" for number, kind in enumerate(KEYS) if kind not in ("email", "far.ltree")]
    keys = {f"alone_{number}": f"k{number}" for number in range(len(KEYS))} | {
        "in_a_row": ", ".join(["one", *built_in]),
        "spelt_out": ", ".join(["word", *built_in]),
    }
    bridge.sql(
        *(
            f"CREATE TABLE {table} AS SELECT n, {key} FROM every; ALTER TABLE {table} ADD PRIMARY KEY ({key})"
            for table, key in keys.items()
        ),
        "DROP TABLE every",
    )

    with closing(connect(bridge.config)) as connection:
        catalog = SystemCatalog(connection, bridge.config, PGOUTPUT)
        selection = Selection(bridge.config, PGOUTPUT)
        read = {
            schema.name: read_in_chunks(connection, selection.layout(schema, ""))
            for schema in catalog.schemas([seen.id for seen in catalog.survey()])
        }
    assert read == {table: [1, 2, 3, 4, 5] for table in keys}


def test_a_chunk_is_found_by_the_keys_index(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql(
        TYPES,
        'CREATE TABLE a (k deep_feeling, v varchar(9) COLLATE "POSIX", p couple, PRIMARY KEY (k, v, p))',
        "CREATE TABLE b (k email PRIMARY KEY); CREATE TABLE c (k int PRIMARY KEY)",
    )
    with closing(connect(bridge.config)) as connection:
        catalog = SystemCatalog(connection, bridge.config, PGOUTPUT)
        connection.execute("SET enable_seqscan = off")
        schemas = catalog.schemas([seen.id for seen in catalog.survey()])
        for schema, cursor in zip(schemas, [("x", "a", "(a,1)"), ("a",), ("1",)], strict=True):
            condition = KeyComparer(connection, schema).condition(">", cursor)
            plan = str(
                connection.execute(f"EXPLAIN SELECT FROM {schema.table.sql} WHERE {condition}").fetchall()
            )
            assert "Index Cond" in plan
            assert "Filter" not in plan
