"""The comparison notices each kind of fault. Most are real ones, of the objects that the first release installed."""

import pytest

from tests.differential.rounds import judge
from tests.differential.runs import Finding
from tests.differential.schedule import parse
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
