"""How long a Kafka transaction stays open."""

import time

import pytest

from bridge.events import Begin
from bridge.kafka.publisher import Publisher
from bridge.pipeline.commit_policy import CommitPolicy


def is_due(policy, open_seconds, *, late_us=10**6):
    policy.note_read(Begin(commit_lsn=1, commit_time=0, xid=1), late_us, got_frames=True)
    policy.note_records(open_seconds, more_frames=False)
    return policy.is_due


@pytest.mark.parametrize(
    ("timeout", "commit_seconds", "batch_seconds"),
    [(900, 0.01, 1), (900, 0.25, 2), (900, 60, 4), (20, 60, 2), (2, 60, 1)],
)
def test_a_slow_commit_makes_the_next_batch_longer_within_limits(timeout, commit_seconds, batch_seconds):
    policy = CommitPolicy(timeout)
    policy.committed(commit_seconds)
    assert not is_due(policy, batch_seconds - 0.01)
    assert is_due(policy, batch_seconds)
    policy.committed(0.01)
    assert is_due(policy, 1)


def test_a_slow_commit_delays_nothing_outside_a_backlog():
    policy = CommitPolicy(900)
    policy.committed(60)
    assert is_due(policy, 0.0005, late_us=1000)


def test_the_first_record_waits_half_a_millisecond_in_all():
    policy = CommitPolicy(900)
    for open_seconds in (0, 0.0003):
        assert not is_due(policy, open_seconds, late_us=1000)
        assert open_seconds + policy.patience == pytest.approx(0.0005)
    assert is_due(policy, 0.00049, late_us=1000)


def test_the_policy_is_told_how_long_kafka_took(make_bridge, monkeypatch):
    bridge = make_bridge("pgoutput")
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    commit, committed, told = Publisher.commit, CommitPolicy.committed, []
    monkeypatch.setattr(Publisher, "commit", lambda self: (time.sleep(0.2), commit(self)))
    monkeypatch.setattr(
        CommitPolicy, "committed", lambda self, took: (told.append(took), committed(self, took))
    )
    bridge.sql("INSERT INTO t VALUES (1)")
    bridge.catch_up()
    assert min(told) >= 0.2
