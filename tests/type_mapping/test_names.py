"""Names for Avro and Kafka: legal, repeatable, and never one for two."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.records.names import collision_key, field_names, namespace, topic_name
from bridge.tables.schema import Column, PgType, TableName

AVRO_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
profiles = st.sampled_from(["native", "debezium"])
identifiers = st.text("aA_. -1é😀", min_size=1, max_size=3) | st.text(min_size=1, max_size=63)


def fields(names: list[str], profile: str) -> dict[str, str]:
    text = PgType(25, "pg_catalog", "text")
    return field_names([Column(name, number, text) for number, name in enumerate(names, 1)], profile)


@given(st.lists(identifiers, unique=True, min_size=1), profiles)
def test_fields_are_legal_distinct_and_unmoved_by_a_new_column(names, profile):
    mapped = fields(names, profile)
    assert all(AVRO_NAME.fullmatch(field) for field in mapped.values())
    assert len({field.lower() for field in mapped.values()}) == len(names)
    assert fields(names[:-1], profile).items() <= mapped.items()


@given(
    st.lists(st.builds(TableName, identifiers, identifiers), unique=True), profiles, st.sampled_from([4, 200])
)
def test_topics_are_legal_and_never_collide(tables, profile, prefix_length):
    taken: set[str] = set()
    for table in tables:
        topic = topic_name("p" * prefix_length, table, profile, taken)
        assert re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic)
        assert all(AVRO_NAME.fullmatch(part) for part in namespace(topic).split("."))
        taken.add(collision_key(topic))
    assert len(taken) == len(tables)


def test_a_column_named_like_anothers_field_gets_its_own():
    field = fields(["a b"], "native")["a b"]
    assert len(set(fields([field, "a b"], "native").values())) == 2


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("native", ["CustomerId", "a_b_c8687a08", "a_b", "_1st_e01ddf65", "Id", "id_a5614527"]),
        ("debezium", ["CustomerId", "a_b", "a_b_648fa9b3", "_1st", "Id", "id_a5614527"]),
    ],
)
def test_field_names_are_the_same_in_every_release(profile, expected):
    assert [*fields(["CustomerId", "a b", "a_b", "1st", "Id", "id"], profile).values()] == expected


@pytest.mark.parametrize(
    ("table", "taken", "native", "debezium"),
    [
        (("public", "Order-Lines"), [], "shop.public.Order-Lines", "shop.public.Order-Lines"),
        (("public", "größe"), [], "shop.public.gr__e_086a8aa0", "shop.public.gr__e"),
        (("a.b", "c"), [], "shop.a.b.c_c60f3abe", "shop.a.b.c"),
        (("a", "b_c"), ["shop.a_b.c"], "shop.a.b_c_67a682f0", "shop.a.b_c_67a682f0"),
    ],
)
def test_topic_names_are_the_same_in_every_release(table, taken, native, debezium):
    keys = {collision_key(topic) for topic in taken}
    assert topic_name("shop", TableName(*table), "native", keys) == native
    assert topic_name("shop", TableName(*table), "debezium", keys) == debezium
