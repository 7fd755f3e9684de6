"""Fits the SQL files to a plugin and a server version. Only constants of ours are ever put into them."""

import re
from functools import cache
from pathlib import Path

from bridge.postgres.connection import OUTPUT_SETTINGS
from bridge.postgres.plugins import PGLOGICAL, PGOUTPUT, Plugin

_PUBLICATION_DETAILS = 150000
GENERATED_COLUMNS = 180000


def _fill(name: str, **parts: str) -> str:
    text = (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")
    return re.sub(r"@(\w+)@", lambda found: parts[found[1]], text).strip()


def _describe(plugin: Plugin, version: int, table: str, publication_names: str, measure: str) -> str:
    detailed = version >= _PUBLICATION_DETAILS
    by_schema = (
        "EXISTS (SELECT FROM pg_publication_namespace s JOIN pg_class a ON a.relnamespace = s.pnnspid "
        "WHERE s.pnpubid = p.oid AND a.oid = ANY (r.lineage))"
    )
    publications = _fill(
        f"feeds_{plugin.name}",
        feed_names=publication_names,
        row_filter="pg_get_expr(m.prqual, m.prrelid)" if detailed else "NULL::text",
        column_list="m.prattrs::int2[]" if detailed else "NULL::int2[]",
        by_schema=by_schema if detailed else "false",
    )
    types = _fill(
        "types", type_oids="SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0"
    )
    return _fill("describe", table=table, feeds=publications, types=types, measure=measure)


@cache
def describe_tables(plugin: Plugin, version: int) -> str:
    one = _describe(plugin, version, "wanted.id", "%(feeds)s::name[]", "%(measure)s")
    return f"SELECT {one}\nFROM unnest(%(tables)s::oid[]) wanted(id)"


@cache
def describe_type() -> str:
    return "SELECT " + _fill("types", type_oids="SELECT %s::oid")


@cache
def survey(plugin: Plugin, version: int) -> str:
    by_schema = "(SELECT sum(oid::int8) FROM pg_publication_namespace)"
    return _fill(
        "survey",
        memberships=plugin.memberships_sql,
        schema_memberships=by_schema if version >= _PUBLICATION_DETAILS else "NULL",
    )


def publication_options(version: int, *, inserts_only: bool, via_root: bool) -> str:
    options = [
        "publish = 'insert, truncate'" if inserts_only else "publish = 'insert, update, delete, truncate'",
        f"publish_via_partition_root = {str(via_root).lower()}",
    ]
    if version >= GENERATED_COLUMNS:
        options.append("publish_generated_columns = stored")
    return f"WITH ({', '.join(options)})"


def install(version: int) -> str:
    def options(*, inserts_only: bool) -> str:
        return f"$options${publication_options(version, inserts_only=inserts_only, via_root=False)}$options$"

    return _fill(
        "install",
        pinned=" ".join(f"SET {name} = {value}" for name, value in OUTPUT_SETTINGS.items()),
        describe_pglogical=_describe(PGLOGICAL, version, "wanted", "bridge.feeds", "true"),
        describe_pgoutput=_describe(PGOUTPUT, version, "wanted", "bridge.feeds", "true"),
        with_options=options(inserts_only=False),
        with_insert_options=options(inserts_only=True),
    )
