"""Runs `walbridge`, and sends it a signal at a named moment: `launcher SIGKILL "before the commit" run ...`.

It wraps the adapters from outside, so the product has no hooks for tests.
"""

import itertools
import os
import signal
import sys

from bridge.cli.app import main
from bridge.kafka.publisher import Publisher
from bridge.kafka.topics import KafkaTopics
from bridge.postgres import slots
from bridge.postgres.capture import Capture
from bridge.postgres.source import PostgresSource


def _has_rows(publisher):
    """Also delivers the commit record, so that the broker lacks nothing but the commit itself."""
    return bool(publisher.flush())


# The owner and name of a function, the side of the call, which call, and which calls count.
INIT_WINDOWS = {
    "after installing": (Capture, "install", "after", 1, None),
    "after making the topics": (KafkaTopics, "ensure_own", "after", 1, None),
    "after the first checkpoint": (Publisher, "commit", "after", 1, None),
    "after making the publications": (Capture, "register", "after", 1, None),
    "after making the slot": (slots, "create_slot", "after", 1, None),
    "before the last commit of init": (Publisher, "commit", "before", 2, None),
}
WINDOWS = INIT_WINDOWS | {
    "before fencing": (Publisher, "fence", "before", 1, None),
    "before the commit": (Publisher, "commit", "before", 1, _has_rows),
    "before feedback": (Publisher, "commit", "after", 1, _has_rows),
    "before the second commit": (Publisher, "commit", "before", 2, _has_rows),
    "before the first chunk": (PostgresSource, "open_chunk", "before", 1, None),
    "after the first rows": (Publisher, "send", "after", 2, None),
}


def _arm(signal_number, owner, name, side, which, counts):
    original, calls = getattr(owner, name), itertools.count(1)

    def wrapped(first, *arguments, **options):
        due = (counts is None or counts(first)) and next(calls) == which
        if due and side == "before":
            os.kill(os.getpid(), signal_number)
        result = original(first, *arguments, **options)
        if due and side == "after":
            os.kill(os.getpid(), signal_number)
        return result

    setattr(owner, name, wrapped)


if __name__ == "__main__":
    _arm(signal.Signals[sys.argv.pop(1)], *WINDOWS[sys.argv.pop(1)])
    main()
