"""Which partitions' bounds can be announced, and as what."""

import pytest

from bridge.tables.bounds import Interval, OneOf, removed_partitions
from bridge.tables.schema import Bound, Column, Partition, PgType

YEAR = Bound(1, "FOR VALUES FROM (2025) TO (2026)")
HALVES = [Bound(2, f"FOR VALUES WITH (modulus 2, remainder {n})") for n in (0, 1)]


def leaf(*bounds):
    return Partition(1, "public", "leaf", bounds=bounds)


def conditions(type_name, removed, staying=()):
    columns = [Column(f"c{n}", n, PgType(0, "pg_catalog", type_name)) for n in (1, 2)]
    found = removed_partitions(removed, staying, columns)
    return found and [part.conditions for part in found]


@pytest.mark.parametrize(
    ("type_name", "sql", "expected"),
    [
        ("int4", "FROM ('-5') TO (MAXVALUE)", Interval(1, "-5", None)),
        (
            "timestamptz",
            "FROM (MINVALUE) TO ('2026-01-01 00:00:00.5+00')",
            Interval(1, None, "2026-01-01 00:00:00.5+00"),
        ),
        ("text", "IN ('it''s, (a)\n', 'NULL', NULL, '')", OneOf(1, ("it's, (a)\n", "NULL", None, ""))),
        ("bool", "IN (true)", OneOf(1, ("true",))),
        ("date", "FROM ('0044-03-15 BC') TO ('2026-01-01')", None),
        ("date", "FROM ('2026-01-01') TO ('infinity')", None),
        ("date", "IN ('10000-01-01')", None),
        ("text", "FROM ('a') TO ('b')", None),
        # Trailing spaces do not count in the one, nor trailing zeros in the other.
        ("bpchar", "IN ('a ')", None),
        ("numeric", "IN (1.0)", None),
    ],
)
def test_only_exact_bounds_become_conditions(type_name, sql, expected):
    assert conditions(type_name, [leaf(Bound(1, f"FOR VALUES {sql}"))]) == (expected and [(expected,)])


def test_hash_subpartitions_are_announced_only_if_they_all_go():
    first, second = (leaf(YEAR, half) for half in HALVES)
    other_year = leaf(Bound(1, "FOR VALUES FROM (2026) TO (2027)"), HALVES[0])
    assert conditions("int4", [first, second], [other_year]) == [(Interval(1, "2025", "2026"),)] * 2
    assert conditions("int4", [first], [second, other_year]) is None
    assert conditions("int4", [first], [leaf()]) is None
