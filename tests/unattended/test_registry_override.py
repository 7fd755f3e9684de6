"""An override lifts a subject's compatibility level for one version, and always puts it back."""

import logging
import uuid
from contextlib import closing

import httpx
import pytest

from bridge.config import model
from bridge.errors import Unavailable
from bridge.kafka import registry_override
from bridge.kafka.registry import Registry
from bridge.runtime.doctor.streams import examine_registry
from tests.faults.support import with_items
from tests.support.registry_proxy import RegistryProxy, Reply, error
from tests.support.waiting import wait_for


@pytest.fixture
def proxy(stack):
    with closing(RegistryProxy(stack.registry)) as made:
        yield made


class Subject:
    """It has one version, and refuses the next."""

    def __init__(self, proxy, level):
        self._proxy = proxy
        self.bridge = f"t{uuid.uuid4().hex[:10]}"
        self.name = f"{self.bridge}.items-value"
        self.register("int")
        if level:
            set_level(proxy, self.name, level)

    def connect(self):
        settings = model.Registry(url=self._proxy.url, on_incompatible="override")
        return closing(Registry(settings, bridge=self.bridge))

    def register(self, kind):
        with self.connect() as registry:
            registry.register(
                self.name, {"type": "record", "name": "R", "fields": [{"name": "a", "type": kind}]}
            )
            return len(registry.versions(self.name))

    def start_again(self):
        with self.connect() as registry:
            registry.finish_override()


def level_of(proxy, subject):
    return httpx.get(f"{proxy.target}/config/{subject}").json().get("compatibilityLevel")


def set_level(proxy, subject, level):
    httpx.put(f"{proxy.target}/config/{subject}", json={"compatibility": level}).raise_for_status()


def lifts(call):
    return call.method == "PUT" and b"NONE" in call.body


def restores(call):
    return call.writes and call.path.startswith("/config/") and not lifts(call)


@pytest.mark.parametrize("level", [None, "FULL"])
def test_the_level_is_put_back_after_a_503_and_both_steps_are_logged(proxy, level, caplog):
    subject, failures = Subject(proxy, level), [error(50301)]
    proxy.intercept = lambda call: failures.pop() if failures and restores(call) else None
    with caplog.at_level(logging.INFO, "bridge"):
        assert subject.register("string") == 2
    assert not failures and level_of(proxy, subject.name) == level
    logged = [
        record.getMessage() for record in caplog.records if getattr(record, "subject", "") == subject.name
    ]
    assert logged == ["lifting a subject's compatibility level", "put a subject's compatibility level back"]

    set_level(proxy, subject.name, "NONE")
    subject.start_again()
    assert level_of(proxy, subject.name) == "NONE"


def test_a_lift_whose_answer_was_lost_is_undone(proxy):
    subject = Subject(proxy, "FULL")
    proxy.intercept = lambda call: proxy.forward(call) and error(50401) if lifts(call) else None
    with pytest.raises(Unavailable):
        subject.register("string")
    assert level_of(proxy, subject.name) == "FULL"


@pytest.mark.parametrize("chosen_since", [None, "FORWARD"])
def test_after_a_long_outage_the_next_start_puts_it_back_unless_someone_chose_another(
    proxy, monkeypatch, chosen_since
):
    monkeypatch.setattr(registry_override, "_RESTORE_SECONDS", 0)
    subject = Subject(proxy, "FULL")
    proxy.intercept = lambda call: error(50301) if restores(call) else None
    with pytest.raises(Unavailable):
        subject.register("string")
    assert level_of(proxy, subject.name) == "NONE"
    if chosen_since:
        set_level(proxy, subject.name, chosen_since)
    proxy.intercept = lambda call: None
    subject.start_again()
    assert level_of(proxy, subject.name) == (chosen_since or "FULL")


def test_apicurios_none_for_a_subject_without_a_level_is_not_put_back(proxy):
    subject = Subject(proxy, None)

    def apicurio_3(call):
        unset = (
            call.method == "GET" and call.path.startswith("/config/") and proxy.forward(call).status == 404
        )
        return Reply(200, {"compatibilityLevel": "NONE"}) if unset else None

    proxy.intercept = apicurio_3
    assert subject.register("string") == 2
    assert level_of(proxy, subject.name) is None


def test_a_role_that_may_not_write_the_note_can_still_override(proxy, caplog):
    subject = Subject(proxy, "FULL")
    proxy.intercept = lambda call: error(40301) if ".overrides" in call.path else None
    subject.start_again()
    assert subject.register("string") == 2
    assert level_of(proxy, subject.name) == "FULL"
    assert "a crash now would leave the level lifted" in caplog.text


def test_a_bridge_killed_while_the_level_is_lifted_puts_it_back_even_without_the_setting(make_bridge, proxy):
    bridge = with_items(make_bridge("pgoutput", registry={"url": proxy.url}))
    subject = f"{bridge.topic('items')}-value"
    set_level(proxy, subject, "FULL")
    bridge.sql("ALTER TABLE items ALTER name TYPE int USING 0")

    def kill_before_restoring(call):
        if restores(call):
            process.kill()
            return error(50301)
        return None

    proxy.intercept = kill_before_restoring
    process = bridge.spawn("run", env={"WALBRIDGE_REGISTRY__ON_INCOMPATIBLE": "override"})
    wait_for(lambda: not process.running, "the kill")
    proxy.intercept = lambda call: None
    assert level_of(proxy, subject) == "NONE"
    assert any(one.level == "warning" and subject in one.text for one in examine_registry(bridge.config))
    bridge.catch_up()
    assert level_of(proxy, subject) == "FULL"
    assert not any(subject in one.text for one in examine_registry(bridge.config))
    bridge.assert_replica_equals_source("items")
