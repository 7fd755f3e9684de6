"""Registries as people have them: rate limits, narrow roles, and the habits of each implementation."""

import json
import time
import uuid
from contextlib import closing
from email.utils import formatdate

import httpx
import pytest

from bridge.config import model
from bridge.errors import GapError, SetupError, Unavailable
from bridge.kafka import registry_listing
from bridge.kafka.registry import Registry
from bridge.kafka.registry_listing import is_same_schema
from bridge.runtime.doctor.streams import examine_registry
from bridge.runtime.process import Stopped
from tests.faults.support import insert, inserted, with_items
from tests.support.registry_proxy import RateLimit, RegistryProxy, Reply, error

TABLES = 30


@pytest.fixture
def proxy(stack):
    with closing(RegistryProxy(stack.registry)) as made:
        yield made


@pytest.fixture
def registry(proxy):
    with closing(Registry(model.Registry(url=proxy.url))) as made:
        yield made


@pytest.fixture
def prefix():
    return f"t{uuid.uuid4().hex[:10]}"


def row(kind="int", name="Row"):
    return {"type": "record", "name": name, "namespace": "shop", "fields": [{"name": "a", "type": kind}]}


def is_look_up(call):
    return call.method == "POST" and not call.writes


def test_many_tables_start_under_a_rate_limit_and_restart_with_few_requests(make_bridge, proxy):
    bridge = make_bridge("pgoutput", kafka={"partitions": 1}, registry={"url": proxy.url})
    bridge.sql(";".join(f"CREATE TABLE t{n} (id int PRIMARY KEY)" for n in range(TABLES)))
    limit = proxy.intercept = RateLimit(writes=25, reads=75, by_clock=False)
    assert bridge.catch_up().retries == 0
    assert limit.refused and not limit.impatient

    def write_to_all(key):
        bridge.sql(";".join(f"INSERT INTO t{n} VALUES ({key})" for n in range(TABLES)))

    bridge.sql("ALTER TABLE t20 ADD note text")
    write_to_all(1)
    proxy.intercept = lambda call: None
    proxy.calls.clear()
    assert bridge.catch_up().rows.total() == TABLES
    # The first three tables are asked about one by one, and the listing answers for the rest.
    asked_about = {
        call.path.split(".public.")[1].split("-")[0] for call in proxy.calls if ".public." in call.path
    }
    assert "t20" in asked_about and len(asked_about) <= 4
    assert [call.path for call in proxy.calls if call.writes] == [
        f"/subjects/{bridge.topic('t20')}-value/versions"
    ]

    subject = f"{bridge.topic('t25')}-key"
    httpx.delete(f"{proxy.target}/subjects/{subject}").raise_for_status()
    write_to_all(2)
    with pytest.raises(GapError, match=f"no longer has schema .* under {subject}"):
        bridge.catch_up()
    assert [change["after"]["id"] for change in bridge.changes("t25")] == [1]


@pytest.mark.parametrize("listing", ["paged", "unfiltered", "missing", "forbidden", "too large"])
def test_an_id_is_confirmed_only_for_its_own_schema(registry, proxy, prefix, monkeypatch, listing):
    schemas = {f"{prefix}.t{n}-value": row(name=f"{prefix}{n}") for n in range(20)}
    ids = {subject: registry.register(subject, schema) for subject, schema in schemas.items()}
    monkeypatch.setattr(registry_listing, "_PAGE_ENTRIES", 5)
    if listing == "too large":
        monkeypatch.setattr(registry_listing, "_PAGE_BYTES", 100)

    def intercept(call):
        if not call.path.startswith("/schemas?"):
            return None
        if listing == "unfiltered":
            return proxy.forward(call._replace(path=f"/schemas?subjectPrefix={prefix}"))
        return {"missing": error(404), "forbidden": error(40301)}.get(listing)

    proxy.intercept = intercept
    proxy.calls.clear()
    *sound, other_schema, other_id = schemas
    assert all(registry.holds(subject, schemas[subject], ids[subject]) for subject in sound)
    assert sum(map(is_look_up, proxy.calls)) == (6 if listing in ("paged", "unfiltered") else len(sound))
    assert not registry.holds(other_schema, row("long", schemas[other_schema]["name"]), ids[other_schema])
    assert not registry.holds(other_id, schemas[other_id], ids[other_schema])
    httpx.delete(f"{proxy.target}/subjects/{sound[-1]}").raise_for_status()
    assert not registry.holds(sound[-1], schemas[sound[-1]], ids[sound[-1]])


@pytest.mark.parametrize("listing", ["whole", "forbidden", "empty", "without the old ones"])
def test_new_subjects_take_one_request_each_and_old_ones_need_no_right_to_write(
    stack, registry, proxy, prefix, listing
):
    with closing(Registry(model.Registry(url=stack.registry))) as owner:
        old = {f"{prefix}.old{n}-value": owner.register(f"{prefix}.old{n}-value", row()) for n in range(3)}
    new = [f"{prefix}.t{n}-value" for n in range(20)]

    def intercept(call):
        if call.path.startswith("/subjects?"):
            replies = {"forbidden": error(40301), "empty": Reply(200, [])}
            return Reply(200, new[:6]) if listing == "without the old ones" else replies.get(listing)
        return error(40301) if call.writes and ".old" in call.path else None

    proxy.intercept = intercept
    ids = {subject: registry.register(subject, row(name=f"t{n}")) for n, subject in enumerate(new)}
    assert sum(map(is_look_up, proxy.calls)) == (20 if listing in ("forbidden", "empty") else 6)
    assert {subject: registry.register(subject, row()) for subject in old} == old
    for n, subject in enumerate(new):
        assert registry.versions(subject) == [(ids[subject], row(name=f"t{n}"))]


def test_a_schema_is_the_same_however_it_is_printed_but_not_with_another_scale():
    def money(scale):
        return {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale}

    def order(inner, again, *more):
        fields = [{"name": f"f{n}", "type": kind} for n, kind in enumerate([["null", inner], again, *more])]
        return {"type": "record", "name": "Order", "namespace": "shop", "fields": fields}

    ours = order(row(), {"type": "array", "items": "shop.Row"}, {"type": "int"}, money(2))
    inner = {"fields": row()["fields"], "name": "Row", "type": "record"}
    assert is_same_schema(json.dumps(order(inner, {"type": "array", "items": "Row"}, "int", money(2))), ours)
    assert not is_same_schema(
        json.dumps(order(inner, {"type": "array", "items": "Row"}, "int", money(3))), ours
    )
    assert not is_same_schema('syntax = "proto3";', ours)


def test_a_wait_for_the_rate_limit_has_an_end_and_yields_to_a_stop(registry, proxy):
    for retry_after in ("3600", formatdate(time.time() + 3600, usegmt=True)):
        proxy.intercept = lambda call, wait=retry_after: error(42901)._replace(retry_after=wait)
        with pytest.raises(Unavailable, match="status 429"):
            registry.versions("a")

    def pulse():
        if proxy.calls:
            raise Stopped

    proxy.calls.clear()
    proxy.intercept = lambda call: error(42901)._replace(retry_after="60")
    with closing(Registry(model.Registry(url=proxy.url), pulse)) as stopping, pytest.raises(Stopped):
        stopping.versions("a")


def test_a_role_limited_to_its_subjects_on_a_registry_that_finds_nothing_by_look_up(make_bridge, proxy):
    bridge = make_bridge("pgoutput", registry={"url": proxy.url})
    read_only = False

    def confluent_7_9(call):
        if f"{bridge.name}." not in call.path or (read_only and call.writes):
            return error(40301)
        if is_look_up(call) and proxy.forward(call).status == 200:
            return error(40403)
        return None

    proxy.intercept = confluent_7_9
    with_items(bridge)
    # The table's schema is then no longer the subject's latest.
    bridge.sql("ALTER TABLE items ALTER name SET DEFAULT ''")
    path = f"{proxy.target}/subjects/{bridge.topic('items')}-value/versions"
    later = json.loads(httpx.get(f"{path}/latest").json()["schema"]) | {"doc": "by someone else"}
    httpx.post(path, json={"schema": json.dumps(later)}).raise_for_status()
    read_only = True
    insert(bridge, 1)
    bridge.catch_up()
    assert inserted(bridge) == [1]
    findings = list(examine_registry(bridge.config))
    assert "failed" not in {finding.level for finding in findings}
    assert any("may not read" in finding.text for finding in findings)


def test_a_subject_that_is_denied_with_404_stops_the_bridge(registry, proxy):
    proxy.intercept = lambda call: Reply(404, {"error_code": 40401, "message": "Subject not found."})
    with pytest.raises(SetupError, match=r"404 to POST /subjects/shop\.a-value/versions") as refusal:
        registry.register("shop.a-value", row())
    assert "may not use it" in refusal.value.remedy
