"""Topics from templates and expressions, and the check of names that come from data."""

import pytest

from bridge.config.outputs import OutputConfig
from bridge.config.topic_template import TopicTemplate
from bridge.errors import DataError, SetupError
from bridge.records.topics import TopicClaims, TopicRule
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName

ORDERS = TableName("public", "orders")


def rule(topic, regex=None, profile="native", **keys):
    output = OutputConfig(name="search", topic=topic, topic_regex=regex, **keys)
    return TopicRule.of(output, Options("shop", profile, "db"))


@pytest.mark.parametrize(
    ("topic", "regex", "expected"),
    [
        ("{name}.{output}.{database}.{schema}.{table}", None, "shop.search.db.public.orders"),
        ("cdc.{1}.{2}", r"(.*)\.public\.(.*)", "cdc.shop.orders"),
        ("{table}", r"shop\.public\.(?P<table>ord).*", "ord"),
        ("all{1}.{0}", r"(x)?shop.*", "all.shop.public.orders"),
        ("never", r"public\.orders", "shop.public.orders"),
    ],
)
def test_a_tables_topic(topic, regex, expected):
    assert rule(topic, regex).for_table(ORDERS) == expected


def test_names_that_kafka_refuses_stay_apart_in_native_and_follow_debezium_otherwise():
    tables = [TableName("public", name) for name in ("注文", "顧客", "__", "{name}")]
    assert len({rule("t.{table}").for_table(table) for table in tables}) == 4
    assert rule("t.{table}", profile="debezium").for_table(tables[0]) == "t.__"
    long = {rule("x" * 245 + "{table}").for_table(TableName("public", f"orders{n}")) for n in "12"}
    assert [len(topic) for topic in long] == [249, 249]


def test_a_value_is_text_and_is_never_made_legal():
    assert (
        rule("events.{value}", topic_column="kind").for_value(ORDERS, "{table} \\1") == "events.{table} \\1"
    )
    by_regex = rule("events.{1}", r"(\w+)Event", topic_column="kind")
    assert by_regex.for_value(ORDERS, "OrderEvent") == "events.Order"
    assert by_regex.for_value(ORDERS, "Order") == "Order"
    assert by_regex.for_table(ORDERS) == "shop.public.orders"


def test_defaults_and_rewrites_in_turn():
    rewrites = [(r"(.*)\.(.*)", "{2}.{table}"), ("never", "x"), (r"(.*)", "v2.{1}")]
    assert rule(None, topic_column="kind").for_value(ORDERS, "Order") == "Order"
    assert rule(None, shape="outbox").for_value(ORDERS, "Order") == "outbox.event.Order"
    assert rule(None, shape="outbox", topic_rewrites=rewrites).for_value(ORDERS, "Order") == "v2.Order.orders"
    assert rule("a.b", topic_rewrites=rewrites).for_table(ORDERS) == "v2.b.orders"


@pytest.mark.parametrize(
    ("topic", "regex", "reason"),
    [
        ("{tabel}", None, "none of {name}"),
        ("{value}", None, "none of"),
        ("{2}", "(a)", "none of"),
        ("a.$1", "(a)", "is written {1}"),
        ("a.{table", None, "has '{'"),
        ("", None, "is empty"),
        ("a", "(", "not a regular expression"),
    ],
)
def test_a_wrong_template_is_explained(topic, regex, reason):
    with pytest.raises(ValueError, match="`topic") as raised:
        TopicTemplate.parse(topic, regex)
    assert reason in str(raised.value)


@pytest.fixture
def claims():
    claims = TopicClaims("shop")
    claims.reserve("shop.transaction")
    claims.claim("shop.public.orders", "main", ORDERS)
    assert claims.admit("events.a_b", "events", 2)
    return claims


@pytest.mark.parametrize(
    ("topic", "reason"),
    [
        ("", "no such name"),
        ("..", "no such name"),
        ("a b", "not ' '"),
        ("a\n", "not '\\n'"),
        ("é", "not 'é'"),
        ("a" * 250, "250 characters"),
        ("__consumer_offsets", "kept for Kafka"),
        ("_schemas", "kept for Kafka"),
        (".schemas", "kept for Kafka"),
        ("shop.commits", "for itself"),
        ("shop.catalog", "for itself"),
        ("shop.dead_letters", "for itself"),
        ("shop.transaction", "for itself"),
        ("shop_commits", "cannot tell it from shop.commits"),
        ("shop.public.orders", "the output main writes it"),
        ("events.a.b", "cannot tell it from events.a_b"),
    ],
)
def test_a_name_from_data_is_refused(claims, topic, reason):
    with pytest.raises(DataError) as raised:
        claims.admit(topic, "events", 2)
    assert reason in raised.value.cause
    assert claims.admitted("events") == {"events.a_b"}


def test_the_limit_counts_each_outputs_topics_from_data_once(claims):
    claims.restore("events.old", "events")
    assert not claims.admit("events.a_b", "events", 2)
    assert not claims.admit("events.old", "events", 2)
    assert not claims.admit("shop.public.orders", "main", 1)
    assert claims.admit("a" * 249, "main", 1)
    with pytest.raises(DataError, match="max_topics"):
        claims.admit("events.new", "events", 2)


def test_tables_may_share_a_topic_but_outputs_may_not(claims):
    claims.claim("shop.public.orders", "main", TableName("tenant", "orders"))
    for topic in ("shop.public.orders", "shop.commits", "events.a_b"):
        with pytest.raises(SetupError, match="Change that output's `topic`") as raised:
            claims.claim(topic, "search", ORDERS)
        assert raised.value.table == ORDERS
