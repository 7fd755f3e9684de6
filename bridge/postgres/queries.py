"""Fits the SQL files to a plugin and a server version. Only constants of ours are ever put into them."""

import re
from functools import cache
from pathlib import Path

from bridge.postgres.connection import OUTPUT_SETTINGS
from bridge.postgres.memberships import memberships_sql
from bridge.postgres.plugins import PLUGINS, Plugin

_PUBLICATION_DETAILS = 150000
GENERATED_COLUMNS = 180000
_INSTALL_STEPS = (
    *("schema", "secret", "registry", "pglogical"),
    *(
        "catalog",
        "messages",
        "ordinary",
        "identity",
        "enrolment",
        "reports",
        "commands",
        "triggers",
        "finish",
    ),
)
# For the functions that are called from outside. Each plan is made once in a session, perhaps while the catalog
# is still small, so it must go by the indexes. No lock should need the timeout.
_ENTRY = """SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET client_min_messages = error
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_mergejoin = off
SET jit = off SET lock_timeout = '200ms'"""


def _fill(name: str, **parts: str) -> str:
    text = (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")
    return re.sub(r"@(\w+)@", lambda found: parts[found[1]], text).strip()


def _tree(plugin: Plugin, version: int, table: str, publication_names: str, with_children: str) -> str:
    detailed = version >= _PUBLICATION_DETAILS
    by_schema = (
        "EXISTS (SELECT FROM pg_publication_namespace s JOIN pg_class a ON a.relnamespace = s.pnnspid "
        "WHERE s.pnpubid = p.oid AND a.oid = ANY (r.lineage))"
    )
    publications = _fill(
        f"publications_{plugin.name}",
        publication_names=publication_names,
        row_filter="pg_get_expr(m.prqual, m.prrelid)" if detailed else "NULL::text",
        column_list="m.prattrs::int2[]" if detailed else "NULL::int2[]",
        by_schema=by_schema if detailed else "false",
    )
    return _fill("tree", table=table, publications=publications, with_children=with_children)


def _leaves(plugin: Plugin, version: int, publication_names: str, measure: str) -> str:
    memberships = memberships_sql(plugin.name, version, relation="r.oid", publications=publication_names)
    return _fill("leaves", measure=measure, bounds=_fill("bounds"), memberships=memberships)


def _describe(
    plugin: Plugin, version: int, table: str, publication_names: str, measure: str, with_children: str
) -> str:
    return _fill(
        "describe",
        table=table,
        tree=_tree(plugin, version, table, publication_names, with_children),
        leaves=_leaves(plugin, version, publication_names, measure),
        types=_fill(
            "types", type_oids="SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0"
        ),
        missing_value=_fill("missing_value"),
    )


@cache
def describe_tables(plugin: Plugin, version: int) -> str:
    one = _describe(
        plugin,
        version,
        "wanted.id",
        "%(publications)s::name[]",
        "%(measure)s",
        "wanted.id = ANY (%(parents)s::oid[])",
    )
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


@cache
def install(version: int, *, for_pglogical: bool) -> str:
    """Installs, migrates or refreshes the schema walbridge. It must run as one transaction."""
    measure = "r.oid IN (SELECT unnest(measured))"
    with_children = "(SELECT walbridge.includes_children(bridge, wanted))"
    parts = {
        "entry": _ENTRY,
        "pinned": " ".join(f"SET {name} = {value}" for name, value in OUTPUT_SETTINGS.items()),
        "types": _fill("types", type_oids="SELECT unnest(wanted)"),
    }
    for key, inserts_only in (("with_options", False), ("with_insert_options", True)):
        options = publication_options(version, inserts_only=inserts_only, via_root=False)
        parts[key] = f"$options${options}$options$"
    for plugin in PLUGINS.values():
        tree = _tree(plugin, version, "wanted", "bridge.feeds", with_children)
        leaves = _leaves(plugin, version, "bridge.feeds", measure)
        parts[f"table_{plugin.name}"] = _describe(
            plugin, version, "wanted", "bridge.feeds", measure, with_children
        )
        parts[f"leaves_{plugin.name}"] = f"({tree}\nSELECT {leaves})"
    steps = [step for step in _INSTALL_STEPS if for_pglogical or step != "pglogical"]
    return "\n\n".join(_fill(f"install/{step}", **parts, **_for_ordinary_tables(version)) for step in steps)


def _for_ordinary_tables(version: int) -> dict[str, str]:
    parts = {
        f"memberships_{name}": memberships_sql(name, version, relation="wanted", publications="bridge.feeds")
        for name in PLUGINS
    }
    detailed = version >= _PUBLICATION_DETAILS
    return parts | {"is_filtered": "num_nonnulls(m.prqual, m.prattrs) > 0" if detailed else "false"}


def tidy() -> str:
    return _fill("tidy")
