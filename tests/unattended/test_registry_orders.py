"""Schemas that are registered ahead of need, several at a time."""

import signal
import threading
import uuid
from contextlib import closing, contextmanager, suppress

import pytest

from bridge.config import model
from bridge.errors import Unavailable
from bridge.kafka.registry import Registry
from tests.support.registry_proxy import RegistryProxy, error
from tests.support.waiting import wait_for

TABLES = 26
# The first tables are given to the registry before it has listed its subjects, so they are not ordered.
ORDERED = "public.t2"


@pytest.fixture
def proxy(stack):
    with closing(RegistryProxy(stack.registry)) as made:
        yield made


@pytest.fixture
def prefix():
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def bridge(make_bridge, proxy):
    made = make_bridge("pgoutput", kafka={"partitions": 1}, registry={"url": proxy.url})
    made.sql(";".join(f"CREATE TABLE t{n:02} (id{n} int PRIMARY KEY)" for n in range(TABLES)))
    return made


@contextmanager
def listed(proxy, prefix, **settings):
    """A registry client that has seen enough new subjects to have listed them."""
    with closing(Registry(model.Registry(url=proxy.url, **settings), bridge=prefix)) as registry:
        for number in range(6):
            registry.register(f"{prefix}.old{number}", row("long"))
        proxy.calls.clear()
        yield registry


def row(*fields):
    described = [{"name": f"f{at}", "type": kind, "default": 0} for at, kind in enumerate(fields)]
    return {"type": "record", "name": "Row", "fields": described}


def test_setting_up_has_several_requests_under_way_and_each_table_gets_its_own_ids(bridge, proxy):
    bridge.sql(";".join(f"INSERT INTO t{n:02} VALUES ({n})" for n in range(TABLES)))
    together, met = threading.Barrier(3, timeout=10), []

    def hold_the_first_orders(call):
        if call.writes and ORDERED in call.path and not met:
            with suppress(threading.BrokenBarrierError):
                met.append(together.wait())
                together.abort()

    proxy.intercept = hold_the_first_orders
    bridge.catch_up()
    assert met
    for n in (0, 20, 21, 25):
        (record,) = bridge.records(f"t{n:02}")
        assert record.key == record.value["after"] == {f"id{n}": n}


def test_a_stop_does_not_wait_for_an_order_that_gets_no_answer(bridge, proxy):
    asked, released = threading.Event(), threading.Event()

    def keep_silent(call):
        if ORDERED in call.path:
            asked.set()
            released.wait(60)

    proxy.intercept = keep_silent
    process = bridge.spawn("run")
    try:
        assert asked.wait(60)
        process.signal(signal.SIGTERM)
        # Had it waited, it would have failed with the request's timeout.
        assert process.wait() == 0
    finally:
        released.set()


def test_a_subject_that_exists_is_not_written_ahead(proxy, prefix):
    with listed(proxy, prefix) as registry:
        for name in ("old0", "new"):
            registry.order_schema(f"{prefix}.{name}", row("long", "int"))
        registry.register(f"{prefix}.new", row("long", "int"))
        assert len(registry.versions(f"{prefix}.old0")) == 1


def test_a_subjects_versions_keep_the_sequence_of_the_calls(proxy, prefix):
    subject, schemas = f"{prefix}.new", [row("int"), row("int", "int"), row("int", "int", "int")]
    with listed(proxy, prefix) as registry:
        for schema in schemas[:2]:
            registry.order_schema(subject, schema)
        ids = [registry.register(subject, schemas[0])]
        registry.order_schema(subject, schemas[2])
        ids += [registry.register(subject, schema) for schema in schemas[1:]]
        assert registry.versions(subject) == list(zip(ids, schemas, strict=True))


def test_another_schema_than_the_ordered_one_gets_its_own_id(proxy, prefix):
    with listed(proxy, prefix) as registry:
        registry.order_schema(f"{prefix}.new", row("int"))
        assert registry.schema(registry.register(f"{prefix}.new", row("long"))) == row("long")


def test_an_orders_error_is_raised_by_register(proxy, prefix):
    with listed(proxy, prefix) as registry:
        proxy.intercept = lambda call: error(50001)
        registry.order_schema(f"{prefix}.new", row("int"))
        with pytest.raises(Unavailable, match="status 500"):
            registry.register(f"{prefix}.new", row("int"))
        assert len(proxy.calls) == 1


def test_an_override_begins_only_when_no_order_is_under_way(proxy, prefix):
    put_off = []

    def put_off_each_order_once(call):
        if ".new" not in call.path or call in put_off:
            return None
        put_off.append(call)
        return error(42901)._replace(retry_after="1")

    with listed(proxy, prefix, on_incompatible="override") as registry:
        proxy.intercept = put_off_each_order_once
        for number in range(3):
            registry.order_schema(f"{prefix}.new{number}", row("int"))
        assert registry.schema(registry.register(f"{prefix}.old0", row("int"))) == row("int")
    lifted_at = next(at for at, call in enumerate(proxy.calls) if call.method == "PUT")
    assert sum(".new" in call.path for call in proxy.calls[:lifted_at]) == 6


def test_closing_ends_orders_that_wait_out_a_rate_limit(proxy, prefix):
    before = set(threading.enumerate())
    with listed(proxy, prefix) as registry:
        proxy.intercept = lambda call: error(42901)._replace(retry_after="100")
        for number in range(10):
            registry.order_schema(f"{prefix}.new{number}", row("int"))
        wait_for(lambda: len(proxy.calls) == 4, "four requests")
        workers = [one for one in set(threading.enumerate()) - before if one.name == "registry"]
    wait_for(lambda: not any(one.is_alive() for one in workers), "the threads to end")
    assert len(workers) == len(proxy.calls) == 4
