"""The first release's `walbridge`, which dies once it has committed a part of a snapshot."""

import os
import signal

from bridge.core.journal import Journal

from bridge.cli.app import main

commit = Journal.commit


def commit_and_die(journal, checkpoint, events, incomplete):
    commit(journal, checkpoint, events, incomplete)
    if events and (refill := events[-1].state.refill) and refill.cursor:
        os.kill(os.getpid(), signal.SIGKILL)


Journal.commit = commit_and_die
main()
