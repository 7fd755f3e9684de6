"""Schemas that are registered ahead of need, several at a time."""

import threading
import uuid
from contextlib import closing, suppress

import pytest

from bridge.config import model
from bridge.errors import SchemaRefused
from bridge.kafka.registry import Registry
from tests.support.registry_proxy import RegistryProxy, error
from tests.support.waiting import wait_for

TABLES = 20


@pytest.fixture
def proxy(stack):
    with closing(RegistryProxy(stack.registry)) as made:
        yield made


@pytest.fixture
def subject():
    return f"t{uuid.uuid4().hex[:10]}.items-value"


def connected(proxy, **settings):
    return closing(Registry(model.Registry(url=proxy.url, **settings), bridge=f"b{uuid.uuid4().hex[:10]}"))


def row(*fields):
    described = [{"name": f"f{at}", "type": kind, "default": 0} for at, kind in enumerate(fields)]
    return {"type": "record", "name": "Row", "fields": described}


def test_setting_up_has_several_requests_under_way_and_each_table_gets_its_own_ids(make_bridge, proxy):
    bridge = make_bridge("pgoutput", kafka={"partitions": 1}, registry={"url": proxy.url})
    bridge.sql(";".join(f"CREATE TABLE t{n} (id{n} int PRIMARY KEY)" for n in range(TABLES)))
    bridge.sql(";".join(f"INSERT INTO t{n} VALUES ({n})" for n in range(TABLES)))
    together, met = threading.Barrier(3, timeout=10), []

    def hold_the_first_writes(call):
        if call.writes and ".public." in call.path and not met:
            with suppress(threading.BrokenBarrierError):
                met.append(together.wait())
                together.abort()

    proxy.intercept = hold_the_first_writes
    bridge.catch_up()
    assert met
    for n in range(TABLES):
        (record,) = bridge.records(f"t{n}")
        assert record.key == record.value["after"] == {f"id{n}": n}


def test_a_subjects_versions_keep_the_sequence_of_the_calls(proxy, subject):
    schemas = [row("int"), row("int", "int"), row("int", "int", "int")]
    with connected(proxy) as registry:
        registry.order_schema(subject, schemas[0])
        ids = [registry.register(subject, schemas[0])]
        registry.order_schema(subject, schemas[2])
        ids += [registry.register(subject, schema) for schema in schemas[1:]]
        assert registry.versions(subject) == list(zip(ids, schemas, strict=True))


def test_another_schema_than_the_ordered_one_gets_its_own_id(proxy, subject):
    with connected(proxy) as registry:
        registry.order_schema(subject, row("int"))
        assert registry.schema(registry.register(subject, row("long"))) == row("long")


def test_a_refused_order_is_raised_by_register_or_overridden_there(proxy, subject):
    with connected(proxy) as registry:
        registry.register(subject, row("long"))
        registry.order_schema(subject, row("int"))
        with pytest.raises(SchemaRefused):
            registry.register(subject, row("int"))
    with connected(proxy, on_incompatible="override") as registry:
        registry.order_schema(subject, row("int"))
        assert registry.schema(registry.register(subject, row("int"))) == row("int")


def test_closing_ends_orders_that_wait_out_a_rate_limit(proxy, subject):
    proxy.intercept = lambda call: error(42901)._replace(retry_after="100")
    before = set(threading.enumerate())
    with connected(proxy) as registry:
        for number in range(10):
            registry.order_schema(f"{subject}{number}", row("int"))
        wait_for(lambda: len(proxy.calls) == 4, "four requests")
        workers = [one for one in set(threading.enumerate()) - before if one.name.startswith("registry")]
    wait_for(lambda: not any(one.is_alive() for one in workers), "the threads to end")
    assert len(workers) == len(proxy.calls) == 4
