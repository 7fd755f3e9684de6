"""The differences from Debezium that are meant. docs/guides/debezium.md lists each under the same words."""

import re
from collections.abc import Callable
from operator import itemgetter

from benchmarks.compare_debezium.differences import ABSENT, Difference
from benchmarks.compare_debezium.writes import NULL_ROW

Rule = Callable[[Difference], object]

# Named one by one, so that a type which Debezium does carry cannot slip in.
_LEFT_OUT_BY_DEBEZIUM = (
    r"(aclitem|box2d|cid|cube|grant_pair|inner_pair|int4multirange|isbn13|jsonpath|lquery|ltxtquery|parcel|pg_lsn"
    r"|pg_snapshot|regclass|regconfig|regtype|text_ranges?|tid|tsquery|tstzmultirange|txid_snapshot|xid8?)(\[\])?"
    r"|(bit varying(\(1\))?|int_list|interval|money|name|net_price|point|xml)\[\]"
)


def _path(pattern: str) -> Rule:
    return lambda found: re.fullmatch(pattern, found.path)


def _type(pattern: str) -> Rule:
    return lambda found: re.fullmatch(pattern, found.column_type or "")


def _all(*rules: Rule) -> Rule:
    return lambda found: all(rule(found) for rule in rules)


def _operation(op: str) -> Rule:
    return lambda found: found.envelope and found.envelope["op"] == op


def _text(pattern: str) -> Rule:
    """PostgreSQL's text of the value is in `overflow`, and matches."""
    return lambda found: re.search(pattern, (found.envelope or {}).get("overflow", {}).get(found.column, ""))


def _theirs(*values: object) -> Rule:
    return lambda found: found.debezium in values


def _ours(*values: object) -> Rule:
    return lambda found: found.walbridge in values


def _same_transaction(found: Difference) -> bool:
    return found.debezium.partition(":")[0] == found.walbridge.partition(":")[0]


def _outside_a_transaction(found: Difference) -> object:
    return found.table == "message" and found.envelope and found.envelope["source"]["txId"] is None


def _stored_null(found: Difference) -> object:
    """The row that holds only NULL, or a delete's image, which holds only the key."""
    return found.envelope["op"] == "d" or found.envelope["after"]["id"] == NULL_ROW


def _only_extensions(found: Difference) -> bool:
    if isinstance(found.walbridge, list):
        return found.debezium == [item and item | {"extensions": None} for item in found.walbridge]
    return found.path.endswith((".extensions", ".@connect.version"))


def _in(*tables: str) -> Rule:
    return lambda found: found.table in tables


DELIBERATE: dict[str, Rule] = {
    "Added fields": _all(
        _path(r"(schema\.)?(unchanged|overflow|before_overflow|source\.commit_lsn)"), _theirs(ABSENT)
    ),
    "The producer's own name, version and clock": _path(r"source\.(version|name)|ts_[mun]s"),
    "No context headers": _all(_path(r"headers\.__debezium\.context\.\w+"), _ours(ABSENT)),
    "One id for a transaction": _all(_path(r"transaction\.id"), _same_transaction),
    "Positions of snapshot rows": _all(
        _operation("r"), _path(r"source\.(ts_[mun]s|sequence|txId|lsn|snapshot)|transaction")
    ),
    "Messages outside a transaction": _all(
        _outside_a_transaction, _path(r"source\.(ts_[mun]s|sequence)|transaction")
    ),
    "The sequence after such a message": _all(_in("finish"), _path(r"source\.sequence")),
    "No tombstone without a key": _all(_in("keyless"), _path("operations"), _theirs("cud-"), _ours("cud")),
    "The old key of a row with unchanged values": _all(
        _operation("c"), _path("before"), _theirs(None), lambda found: found.envelope["unchanged"]
    ),
    "NULL stays null": _all(
        _in("optional_literals"), _path(r"(before|after)\.\w+"), _ours(None), _stored_null
    ),
    "No column is left out": _all(
        _type(_LEFT_OUT_BY_DEBEZIUM), _path(r"(schema\.)?(before|after)\.\w+"), _theirs(ABSENT)
    ),
    "Streamed names": _all(_type("name"), _operation("c"), _theirs(None)),
    "Types that Debezium empties": _type(r"bit\(\d+\)\[\]|(int2|oid)vector(\[\])?|sparsevec\[\]"),
    "Arrays may hold NULL": _all(
        _type(r"(tsvector|vector|halfvec)\[\]"),
        lambda found: (
            found.path.endswith("@null_branch") or (found.debezium is None and None in found.walbridge)
        ),
    ),
    "Arrays that are not lists": _all(_type(r".*\[\]|int_list"), _text(r"^(\{\{|\[)"), _ours(None)),
    "Offsets with seconds": _all(
        _type(r"time with time zone(\[\])?"), _text(r"[+-]\d\d:\d\d:\d\d"), _theirs(None)
    ),
    "The last timestamps": _all(_type(r"timestamp without time zone(\[\])?"), _text("294276-"), _ours(None)),
    "Infinite intervals": _all(_type(r"interval"), _text("infinity"), _ours(None)),
    "The order within a sparsevec": _all(
        _type("sparsevec"),
        _path(r"after\.\w+\.vector"),
        lambda found: sorted(found.debezium, key=itemgetter("key")) == found.walbridge,
    ),
    "A negative scale": _type(r"numeric\(\d+,-\d+\)(\[\])?"),
    "A scale above the precision": _all(_type(r"numeric\(3,5\)(\[\])?"), _path(r".*@logicalType")),
    "Infinite dates and timestamps": _all(
        _type(r"(date|timestamp without time zone)(\[\])?"), _text("infinity")
    ),
    "Geometric types": _type(r"(line|lseg|box|path|polygon|circle)(\[\])?"),
    "The extensions of a geometry": _all(_type(r"geometry(\[\])?"), _only_extensions),
}


def explanation(found: Difference) -> str | None:
    return next((name for name, rule in DELIBERATE.items() if rule(found)), None)
