"""Tells `status` and the console how a comparison went, with no row's key or values."""

import time
from collections.abc import Sequence

from bridge.config import Config
from bridge.kafka.formats import catalog_topic
from bridge.kafka.report_formats import TableVerdict, VerifyReport
from bridge.spark.reporting import Reporter
from bridge.spark.topics import Topics
from bridge.spark.verify.report import Outcome


def report_verify(topics: Topics, config: Config, outcomes: Sequence[Outcome]) -> None:
    verdicts = [
        TableVerdict(table=str(one.table), verdict=one.verdict, differences=sum(one.counts.values()))
        for one in sorted(outcomes, key=lambda one: one.verdict == "equal")
    ]
    equal = sum(one.verdict == "equal" for one in verdicts)
    report = VerifyReport(at=time.time(), compared=len(verdicts), equal=equal, tables=tuple(verdicts))
    Reporter(config).leave(topics, catalog_topic(config.name), 0, report.encode())
