"""The console's answers that take a question to Kafka, or `doctor`'s checks."""

import threading
import time
from typing import Any

from bridge.config import Config
from bridge.kafka import formats
from bridge.kafka.reports import read_reports
from bridge.kafka.schema_history import SchemaHistory
from bridge.kafka.state import TopicNews, read_checkpoint
from bridge.lsn import format_lsn
from bridge.runtime.doctor import examine
from bridge.runtime.lake import describe_mirror, describe_verify, lake_problems

_FRESH_SECONDS = 2
# The bridge's own reports may quote a key, and the console has them without. Spark runs elsewhere.
_UNEXAMINED = ("Bridge", "Spark")


class ServerInquiries:
    """The console's `Inquiries`. It connects to nothing until it is asked."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._schemas = SchemaHistory(TopicNews(config, formats.catalog_topic(config.name)))
        self._schemas_lock = threading.Lock()
        self._schemas_read_at = -float("inf")

    def schema_changes(self, table: str) -> dict[str, Any]:
        with self._schemas_lock:
            if time.monotonic() - self._schemas_read_at > _FRESH_SECONDS:
                self._schemas.catch_up()
                self._schemas_read_at = time.monotonic()
            changes = self._schemas.of(table)
        return {
            "changes": [
                {"at": at, "lsn": format_lsn(lsn), "what": what, "removed": removed, "added": added}
                for at, lsn, what, removed, added in changes
            ]
        }

    def doctor(self) -> dict[str, Any]:
        found = list(examine(self._config, leave_out=_UNEXAMINED))
        findings = [
            {
                "level": finding.level,
                "title": f"Doctor: {part}",
                "cause": "\n".join(finding._replace(remedy="", steps=()).lines),
                "remedy": finding.remedy,
                "steps": finding.steps,
            }
            for part, finding in found
            if finding.level != "ok"
        ]
        findings.sort(key=lambda finding: finding["level"] != "failed")
        return {"at": time.time(), "passed": len(found) - len(findings), "findings": findings}

    def lake(self) -> dict[str, Any]:
        reports = read_reports(self._config)
        mirror = describe_mirror(reports.mirror, read_checkpoint(self._config)) if reports.mirror else None
        verify = describe_verify(reports.verify) if reports.verify else None
        return {"mirror": mirror, "verify": verify, "problems": lake_problems(mirror, verify)}
