import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.config.patterns import Pattern, PatternSet, as_regex
from bridge.tables.schema import TableName, quote

CASES = [
    ("orders", ("public", "orders"), True),
    ("orders", ("sales", "orders"), False),
    ("orders", ("public", "orders2"), False),
    ("orders", ("public", "orders\n"), False),
    (" PUBLIC.Orders ", ("public", "oRDERS"), True),
    ('public."Orders"', ("public", "orders"), False),
    ("sales.order_*", ("sales", "order_"), True),
    ("sales.order_*", ("sales", "orders"), False),
    ("s*.t", ("s.x", "t"), True),
    ("*.*", ("a\nb", "日本"), True),
    ('"v1.2"."a*"', ("v1.2", "a*"), True),
    ('"v1.2"."a*"', ("v1.2", "ab"), False),
    ('"Log"_*', ("public", "Log_2"), True),
    ('"say ""hi"""', ("public", 'say "hi"'), True),
    ("a+b$(c)|[d]\\", ("public", "a+b$(c)|[d]\\"), True),
    ("a?%", ("public", "ab"), False),
    ("café", ("public", "CAFé"), True),
    ("café", ("public", "CAFÉ"), False),
    (r"/a|b/./t_\d{1,2}/", ("B", "T_12"), True),
    (r"/a|b/./t_\d{1,2}/", ("ab", "t_12"), False),
    (r"/t_\d/", ("public", "t_٣"), False),
    ("/(?!tmp_).*/", ("public", "TMP_a"), False),
    ("/^[^x]+$/", ("public", "a.é"), True),
    ("/.*/.t", ("a", "b.t"), False),
]
NAMES = st.text(st.characters(min_codepoint=2, codec="utf-8"), min_size=1, max_size=8)


@pytest.mark.parametrize(("text", "name", "expected"), CASES)
def test_matching(text, name, expected):
    assert Pattern.parse(text, 2).matches(*name) == expected


def test_postgres_agrees(stack):
    with psycopg.connect(stack.postgres) as connection:
        for text, name, expected in CASES:
            regex = as_regex([Pattern.parse("other.table", 2), Pattern.parse(text, 2)])
            found = connection.execute("SELECT (%s || chr(1) || %s) ~ %s", [*name, regex]).fetchone()
            assert found == (expected,), (text, name)


@given(NAMES, NAMES)
def test_a_printed_name_is_a_pattern_for_that_table(schema, table):
    pattern = Pattern.parse(str(TableName(schema, table)), 2)
    assert pattern.matches(schema, table)
    assert not pattern.matches(schema, table + "x")


@given(NAMES, NAMES)
def test_a_quoted_name_matches_only_itself(name, other):
    assert Pattern.parse(quote(name), 2).matches("public", other) == (name == other)


def test_a_column_pattern_can_be_asked_about_its_table():
    patterns = PatternSet(["users.email"], 3)
    assert patterns.matches("public", "users") and patterns.matches("public", "users", "email")
    assert not patterns.matches("public", "users", "id")
    assert not PatternSet([], 3).matches("public", "users")


@pytest.mark.parametrize(
    ("text", "length"),
    [("", 2), ("a.", 2), (".a", 2), ("a.b.c", 2), ('"a', 2), (r"public\..*", 2), ("email", 3)],
)
def test_malformed_patterns_are_refused(text, length):
    with pytest.raises(ValueError, match=r"not of the form|not closed"):
        Pattern.parse(text, length)


@pytest.mark.parametrize("text", ["/(/", r"/(a)\1/", "/a{256}/", r"/\ba/", "/(?<=a)b/"])
def test_an_expression_that_postgres_would_read_otherwise_is_refused(text):
    with pytest.raises(ValueError, match="not a regular expression that patterns allow"):
        Pattern.parse(text, 2)


def test_a_set_finds_what_its_patterns_match():
    texts = ["Orders", '"Sales"."a""b*"', "sales.item_*", "größe", *(f"t{number}" for number in range(3000))]
    patterns = PatternSet(texts, 2)
    expected = {
        ("public", "ORDERS"): ["Orders"],
        ("Sales", 'a"b*'): [texts[1]],
        ("sales", 'a"b*'): [],
        ("SALES", "item_1"): ["sales.item_*"],
        ("public", "größe"): ["größe"],
        ("public", "grÖße"): [],
        ("public", "t2999"): ["t2999"],
    }
    assert {name: [one.text for one in patterns.matching(*name)] for name in expected} == expected
