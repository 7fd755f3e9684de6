"""The one table of types. It drives the conversions, and docs/reference/types.md is generated from it."""

from dataclasses import dataclass

from bridge.records.types import conversion, debezium, debezium_decimal, debezium_time, native
from bridge.records.types.codec import Fast, Options
from bridge.records.types.conversion import Conversion, Rule, always
from bridge.records.types.values import (
    containers,
    geometric,
    network,
    numbers,
    search,
    strings,
    temporal,
    vectors,
)
from bridge.records.types.values.reader import Printer
from bridge.tables.schema import PgType

_TEXT = always(conversion.TEXT)


@dataclass(frozen=True)
class Entry:
    # As in pg_type.
    names: tuple[str, ...]
    # None where the bridge cannot turn binary into the server's text.
    printer: Printer | None
    native: Rule = _TEXT
    debezium: Rule = debezium.text
    # The compiled conversion for a profile that carries the type as its text.
    fast_text: Fast = Fast.TEXT_IF_TEXT
    # None for a type of pg_catalog.
    extension: str | None = None


def _in_both(names: tuple[str, ...], printer: Printer, shared: Conversion) -> Entry:
    return Entry(names, printer, always(shared), always(shared))


_print_int2 = numbers.integer_printer(2)
_print_oid = numbers.integer_printer(4, signed=False)
_json = debezium.tagged_text("data.Json")

ENTRIES = (
    _in_both(("bool",), numbers.print_bool, conversion.BOOLEAN),
    Entry(("int2",), _print_int2, native.int2, debezium.int2),
    _in_both(("int4",), numbers.integer_printer(4), conversion.INT4),
    Entry(("int8",), numbers.integer_printer(8), native.int8, always(conversion.INT8)),
    _in_both(("oid", "xid", "cid"), _print_oid, conversion.UNSIGNED),
    _in_both(("float4",), numbers.print_float4, conversion.FLOAT4),
    _in_both(("float8",), numbers.print_float8, conversion.FLOAT8),
    Entry(("numeric",), numbers.print_numeric, native.numeric, debezium_decimal.numeric, Fast.NUMERIC_TEXT),
    Entry(("money",), numbers.print_money, native.money, debezium_decimal.money),
    Entry(("text", "varchar", "bpchar", "name", "refcursor"), strings.print_text, fast_text=Fast.TEXT),
    Entry(("char",), strings.print_single_byte),
    Entry(("bytea",), strings.print_bytea, always(conversion.BYTES), debezium.bytea),
    Entry(("bit", "varbit"), strings.print_bits, debezium=debezium.bits),
    Entry(("uuid",), strings.print_uuid, native.uuid, debezium.tagged_text("data.Uuid"), Fast.UUID),
    Entry(("json",), strings.print_text, debezium=_json, fast_text=Fast.TEXT),
    Entry(("jsonb",), strings.print_versioned_text, debezium=_json, fast_text=Fast.JSONB),
    Entry(("jsonpath",), strings.print_versioned_text, fast_text=Fast.JSONB),
    Entry(("xml",), strings.print_xml, debezium=debezium.tagged_text("data.Xml")),
    Entry(("date",), temporal.print_date, native.date, debezium_time.date),
    Entry(("time",), temporal.print_time, native.time, debezium_time.time),
    Entry(("timetz",), temporal.print_timetz, debezium=debezium_time.timetz),
    Entry(("timestamp",), temporal.print_timestamp, native.timestamp, debezium_time.timestamp),
    Entry(("timestamptz",), temporal.print_timestamptz, native.timestamptz, debezium_time.timestamptz),
    Entry(("interval",), temporal.print_interval, native.interval, debezium_time.interval),
    Entry(("inet", "cidr"), network.print_inet),
    Entry(("macaddr",), network.print_macaddr),
    Entry(("macaddr8",), network.print_macaddr8),
    Entry(("point",), geometric.print_point, debezium=debezium.point),
    Entry(("line",), geometric.print_line),
    Entry(("lseg",), geometric.print_lseg),
    Entry(("box",), geometric.print_box),
    Entry(("path",), geometric.print_path),
    Entry(("polygon",), geometric.print_polygon),
    Entry(("circle",), geometric.print_circle),
    Entry(("tsvector",), search.print_tsvector, debezium=debezium.tagged_text("data.Tsvector")),
    Entry(("tsquery",), search.print_tsquery),
    Entry(("xid8",), numbers.integer_printer(8, signed=False)),
    Entry(("tid",), strings.print_tid),
    Entry(("pg_lsn",), strings.print_lsn),
    Entry(("pg_snapshot", "txid_snapshot"), strings.print_snapshot),
    Entry(("int2vector",), containers.catalog_vector_printer(_print_int2)),
    Entry(("oidvector",), containers.catalog_vector_printer(_print_oid)),
    Entry(("citext",), strings.print_text, fast_text=Fast.TEXT, extension="citext"),
    Entry(("hstore",), containers.print_hstore, native.hstore, debezium.hstore, extension="hstore"),
    Entry(
        ("ltree",),
        strings.print_versioned_text,
        debezium=debezium.tagged_text("data.Ltree"),
        fast_text=Fast.JSONB,
        extension="ltree",
    ),
    Entry(("lquery", "ltxtquery"), strings.print_versioned_text, fast_text=Fast.JSONB, extension="ltree"),
    Entry(
        ("geometry", "geography"), geometric.print_ewkb, native.ewkb, debezium.spatial, extension="postgis"
    ),
    Entry(("vector",), vectors.print_vector, native.vector, debezium.vector, extension="vector"),
    Entry(("halfvec",), vectors.print_halfvec, native.halfvec, debezium.halfvec, extension="vector"),
    Entry(("sparsevec",), vectors.print_sparsevec, debezium=debezium.sparsevec, extension="vector"),
)

_BY_NAME = {(entry.extension, name): entry for entry in ENTRIES for name in entry.names}


def entry_for(pg_type: PgType) -> Entry:
    """A type is known by its name only within pg_catalog or its extension, and otherwise by its kind."""
    named = _BY_NAME.get((pg_type.extension, pg_type.name))
    if named and (pg_type.extension or pg_type.schema == "pg_catalog"):
        return named
    if pg_type.kind == "enum":
        return Entry((), strings.print_text, debezium=debezium.enum, fast_text=Fast.TEXT)
    if pg_type.kind == "composite":
        return Entry((), _composite_printer(pg_type))
    if pg_type.kind == "base" or pg_type.element is None:
        return Entry((), None)
    if pg_type.kind == "array":
        return _array_entry(pg_type.element)
    inner = entry_for(pg_type.element).printer
    wrap = containers.range_printer if pg_type.kind == "range" else containers.multirange_printer
    return Entry((), wrap(inner) if inner else None)


def conversion_for(pg_type: PgType, options: Options) -> Conversion:
    entry = entry_for(pg_type)
    rule = entry.native if options.profile == "native" else entry.debezium
    return rule(pg_type, options.modes)


def _array_entry(element: PgType) -> Entry:
    inner = entry_for(element)
    return Entry(
        (),
        containers.array_printer(inner.printer, element.delimiter) if inner.printer else None,
        lambda _, modes: conversion.array(inner.native(element, modes), inner.printer, element.delimiter),
        lambda _, modes: debezium.array(element, inner.debezium(element, modes), inner.printer),
    )


def _composite_printer(pg_type: PgType) -> Printer | None:
    fields = []
    for _, field in pg_type.fields:
        printer = entry_for(field).printer
        if printer is None:
            return None
        fields.append((field.declared_oid or field.oid, printer))
    return containers.composite_printer(fields)
