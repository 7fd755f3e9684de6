"""The comparison notices each kind of fault. Most are real ones, of the objects that the first release installed."""

import pytest

from bridge.errors import DataError
from bridge.postgres.audit import Auditor
from bridge.tables.repairs import Repairs
from bridge.tables.tracker import TableTracker
from tests.differential.rounds import judge
from tests.differential.runs import Finding
from tests.differential.schedule import Step, parse
from tests.differential.shrinking import shrink
from tests.support.releases import release


def finding(servers, mode, schedule, **options):
    with pytest.raises(Finding) as found:
        judge(servers, mode, parse(schedule), **options)
    return found.value


def test_a_wait_for_the_publication_in_format_1(servers):
    schedule = """
        A: BEGIN
        A: CREATE TABLE t1 (id int PRIMARY KEY)
        B: CREATE TABLE t2 (id int PRIMARY KEY)
        A: COMMIT
    """
    found = finding(servers, "pgoutput", schedule, set_up=release().init)
    assert (found.kind, found.step) == ("difference", 3)
    assert "with:    waited until step" in found.detail


def test_an_update_that_fails_in_format_1(servers):
    schedule = """
        A: CREATE TABLE t1 (id int PRIMARY KEY, a int)
        A: BEGIN
        A: CREATE TABLE t2 (id int PRIMARY KEY)
        B: ALTER TABLE t1 DROP CONSTRAINT t1_pkey
        C: SELECT pg_sleep(0.4)
        B: UPDATE t1 SET a = 1
    """
    found = finding(servers, "pgoutput", schedule, set_up=release().init)
    assert found.kind == "difference"
    assert "does not have a replica identity" in found.remarks[6][0]


def test_values_that_changed_unseen(servers, monkeypatch):
    monkeypatch.setattr(Repairs, "mark_incomplete", lambda *arguments, **options: None)
    schedule = """
        A: CREATE TABLE t1 (id int PRIMARY KEY, a int)
        A: INSERT INTO t1 VALUES (1, 1)
        A: ALTER TABLE t1 ALTER a TYPE int USING 2
    """
    found = finding(servers, "pglogical", schedule)
    assert (found.kind, found.detail) == ("drift", "t1 has [('1', '2')] where its topic has [('1', '1')]")


def test_a_gap_after_a_table_leaves_and_rejoins_its_publication(servers, monkeypatch):
    # The first release had no audit.
    monkeypatch.setattr(Auditor, "look", lambda *arguments: None)
    schedule = """
        A: CREATE TABLE t1 (id int PRIMARY KEY, a int)
        A: INSERT INTO t1 VALUES (1, 1)
        admin: remove t1
        A: UPDATE t1 SET a = 0
        admin: restore
    """
    found = finding(servers, "pgoutput", schedule)
    assert (found.kind, found.detail) == ("drift", "t1 has [('1', '0')] where its topic has [('1', '1')]")


def test_a_stop(servers, monkeypatch):
    def refuse(*arguments, **options):
        raise DataError("planted", "none")

    monkeypatch.setattr(TableTracker, "truncate", refuse)
    found = finding(servers, "pgoutput", "A: CREATE TABLE t1 (id int PRIMARY KEY)\nA: TRUNCATE t1")
    assert found.kind == "stop"
    assert "planted" in found.detail


def test_shrinking_keeps_only_what_the_finding_needs():
    needed = parse("A: CREATE TABLE t1 ()\nB: DROP TABLE t1")
    noise = [Step("C", f"SELECT {number}") for number in range(20)]
    steps = [needed[0], *noise[:7], needed[1], *noise[7:], needed[2]]

    def judge(schedule):
        if set(needed) <= set(schedule):
            raise Finding("drift", len(schedule), "t1")

    assert shrink(steps, Finding("drift", len(steps), "t1"), judge, seconds=60)[0] == needed
