"""The tables of each workload, and the writes that make its backlog."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.arena import Database, finish

_WIDE_COLUMNS = [
    ("integer", "(id + {n}) % 100000"),
    ("text", "'value ' || (id + {n}) % 5000"),
    ("numeric(12, 2)", "(id + {n}) % 100000 * 0.01"),
    ("timestamptz", "'2026-01-01T00:00Z'::timestamptz + interval '1 s' * (id + {n})"),
    ("double precision", "(id + {n}) / 7::float8"),
]
# As text, each takes about 70 bytes.
_DOCUMENT_ITEMS = 1430


@dataclass(frozen=True)
class Dataset:
    create: Callable[[Database], object]
    # Makes this many changes.
    write: Callable[[Database, int], object]


def write_in_transactions(database: Database, rows: int, each: int, statement: str) -> None:
    """`statement` is PL/pgSQL that writes the rows from `low` to `high`."""
    database.sql(f"""
        DO $$ DECLARE high bigint; BEGIN
            FOR low IN 1 .. {rows} BY {each} LOOP
                high := least(low + {each} - 1, {rows});
                {statement};
                COMMIT;
            END LOOP;
        END $$""")


def create_orders(database: Database) -> None:
    database.sql(Path(__file__).with_name("orders.sql").read_text())


def create_order_writer(database: Database) -> None:
    """`write_orders(n)` commits n transactions of one order each."""
    database.sql("""
        CREATE SEQUENCE ids;
        CREATE PROCEDURE write_orders(transactions integer) LANGUAGE plpgsql AS $$ BEGIN
            FOR i IN 1 .. transactions LOOP
                INSERT INTO orders SELECT o.* FROM nextval('ids') n, orders_between(n, n) o;
                COMMIT;
            END LOOP;
        END $$""")


def orders(per_transaction: int) -> Dataset:
    insert = "INSERT INTO orders SELECT * FROM orders_between(low, high)"
    return Dataset(
        create_orders, lambda database, rows: write_in_transactions(database, rows, per_transaction, insert)
    )


def many_orders(tables: int) -> Dataset:
    def create(database: Database) -> None:
        create_orders(database)
        for number in range(tables):
            database.sql(f"CREATE TABLE orders_{number} (LIKE orders INCLUDING ALL)")

    insert = f"""EXECUTE format('INSERT INTO orders_%s SELECT * FROM orders_between($1, $2)', low / 100 % {tables})
                 USING low, high"""
    return Dataset(create, lambda database, rows: write_in_transactions(database, rows, 100, insert))


def copy_of_orders() -> Dataset:
    """One transaction, in a database whose `orders` is full."""
    return Dataset(
        lambda database: database.sql("CREATE TABLE orders_again (LIKE orders INCLUDING ALL)"),
        lambda database, rows: database.sql(f"INSERT INTO orders_again SELECT * FROM orders LIMIT {rows}"),
    )


def pgbench() -> Dataset:
    """Each transaction updates three rows and inserts one."""
    return Dataset(
        lambda database: finish(database.client("pgbench", "--initialize", "--scale=4")),
        lambda database, rows: finish(
            database.client(
                "pgbench", "--no-vacuum", "--protocol=prepared", "--random-seed=1", "-t", rows // 4
            )
        ),
    )


def wide() -> Dataset:
    kinds = [_WIDE_COLUMNS[n % len(_WIDE_COLUMNS)] for n in range(199)]
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _) in enumerate(kinds))
    values = ", ".join(value.format(n=n) for n, (_, value) in enumerate(kinds))
    insert = f"INSERT INTO wide SELECT id, {values} FROM generate_series(low, high) AS id"
    return Dataset(
        lambda database: database.sql(f"CREATE TABLE wide (id bigint PRIMARY KEY, {columns})"),
        lambda database, rows: write_in_transactions(database, rows, 100, insert),
    )


def documents() -> Dataset:
    """The rows of one transaction share their items, which makes them quick to write."""
    insert = f"""
        WITH shared AS MATERIALIZED (
            SELECT jsonb_agg(jsonb_build_object('n', n, 'ok', n % 2 = 0, 'hash', md5(low || '.' || n))) AS items
            FROM generate_series(1, {_DOCUMENT_ITEMS}) AS n)
        INSERT INTO documents
        SELECT id, jsonb_build_object('id', id, 'items', items) FROM generate_series(low, high) AS id, shared"""
    return Dataset(
        lambda database: database.sql("CREATE TABLE documents (id bigint PRIMARY KEY, body jsonb)"),
        lambda database, rows: write_in_transactions(database, rows, 10, insert),
    )
