"""Gathers what the checker compares. It uses psycopg and Confluent's stock clients, and no code of the bridge."""

from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import psycopg
from psycopg.rows import class_row, dict_row

from tests.support.consumer import Record, TopicReader


class Noted(NamedTuple):
    """A committed change, as a trigger noted it."""

    xid: int
    table_name: str
    op: str
    id: int | None
    stamp: int | None
    digest: str | None


@dataclass
class Evidence:
    noted: list[Noted]
    rows: dict[str, list[dict]]
    manifests: list[dict]
    # By table, then by partition and offset.
    records: dict[str, list[Record]]
    topics: dict[str, str]


def gather(dsn, kafka, registry, name):
    """Call it once the writers and the bridge have stopped."""
    with psycopg.connect(dsn, row_factory=dict_row) as connection:
        query = f"SELECT {', '.join(Noted._fields)} FROM oracle.changes ORDER BY number"
        noted = connection.cursor(row_factory=class_row(Noted)).execute(query).fetchall()
        listed = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        tables = [row["tablename"] for row in listed]
        rows = {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables}
    topics = {table: f"{name}.public.{table}" for table in tables}
    with closing(TopicReader(kafka, registry)) as reader:
        manifests = [record.value for record in reader.records(f"{name}.commits")]
        records = {table: reader.records(topic) for table, topic in topics.items()}
    return Evidence(noted, rows, manifests, records, topics)
