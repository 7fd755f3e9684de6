"""`walbridge` of any release, which freezes when its Nth transaction with orders lacks only the commit."""

import itertools
import os
import signal
import sys

import confluent_kafka

freeze_at, commits = int(sys.argv.pop(1)), itertools.count(1)


class Producer(confluent_kafka.Producer):
    has_orders = False

    def produce(self, topic, *arguments, **options):
        self.has_orders |= topic.endswith(".orders")
        super().produce(topic, *arguments, **options)

    def commit_transaction(self, timeout):
        if self.has_orders and next(commits) == freeze_at:
            self.flush()
            os.kill(os.getpid(), signal.SIGSTOP)
        self.has_orders = False
        super().commit_transaction(timeout)


confluent_kafka.Producer = Producer

from bridge.cli.app import main  # noqa: E402

main()
