"""The first release and the present code fence each other, with no more rights than that release asked for."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.security.deployment import Acl
from tests.support.bridge import ROOT, Process
from tests.support.releases import release
from tests.support.waiting import wait_for

FIRST_ACLS = [
    Acl("TransactionalId", "walbridge-shop", "literal", "Write"),
    *(Acl("Topic", "shop.", "prefixed", operation) for operation in ("Write", "DescribeConfigs", "Create")),
    Acl("Topic", "shop.commits", "literal", "Read"),
    Acl("Topic", "shop.catalog", "literal", "Read"),
    Acl("Group", "walbridge-shop", "literal", "Describe"),
]
# By then the present code sends the manifest with the records.
_FROZEN_ROW = 4


@pytest.mark.parametrize("is_upgrade", [True, False], ids=["upgrade", "rollback"])
def test_the_instance_that_is_replaced_cannot_commit_what_it_holds(bare, is_upgrade):
    bare.grant()
    bare.allow(FIRST_ACLS)
    bare.use_a_dbas_publication()
    old, file = release(), bare.write_config()
    command = [sys.executable, Path(__file__).with_name("freeze_before_commit.py"), str(_FROZEN_ROW)]
    environment = os.environ | {"PYTHONPATH": str(old.folder if is_upgrade else ROOT)}
    replaced = Process([*command, "run", "-c", file], bare.folder / "replaced.log", environment)
    try:
        replaced.wait_for_output("transcoder")
        for row in range(2, _FROZEN_ROW + 1):
            wait_for(lambda row=row: bare.published() == row - 1, "the last row")
            bare.execute(f"INSERT INTO orders VALUES ({row})")
        state = psutil.Process(replaced.popen.pid).status
        wait_for(lambda: state() == psutil.STATUS_STOPPED, "the freeze")

        if is_upgrade:
            bare.catch_up()
        else:
            old.python("-m", "bridge", "run", "--until-caught-up", "-c", file)
        wait_for(lambda: bare.published() == _FROZEN_ROW, "the row from its successor")

        replaced.signal(signal.SIGCONT)
        replaced.wait_for_output("fenced")
    finally:
        replaced.kill()
    assert bare.published() == _FROZEN_ROW
