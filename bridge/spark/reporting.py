"""Leaves the reports that `status` and the console show. Where that fails, the work goes on."""

import structlog

from bridge.config import Config
from bridge.errors import BridgeError, SetupError
from bridge.spark.session import explained
from bridge.spark.topics import Topics

log = structlog.get_logger()


class Reporter:
    """Warns once for each run of failures."""

    def __init__(self, config: Config) -> None:
        self._group = config.transactional_id
        self._is_failing = False

    def leave(self, topics: Topics, topic: str, offset: int, report: str) -> None:
        try:
            with explained():
                topics.leave_report(topic, offset, report)
            self._is_failing = False
        except BridgeError as error:
            if not self._is_failing:
                remedy = (
                    f"Allow Read on the group {self._group}."
                    if isinstance(error, SetupError)
                    else error.remedy
                )
                log.warning("`walbridge status` will lack this report", cause=error.cause, remedy=remedy)
            self._is_failing = True
