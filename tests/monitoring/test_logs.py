"""Logging is global, so each test configures it in a process of its own."""

import json
import subprocess
import sys

_SCRIPT = """
import logging, sys, structlog
from bridge.tables.schema import TableName
from bridge.config.model import Monitor
from bridge.monitoring.logs import configure_logging

configure_logging(Monitor(log_format=sys.argv[1]))
log = logging.getLogger("bridge.pipeline")
log.info("Snapshot of %s", "one", extra={"table": TableName("public", "Two\\nlines"), "rows": 3})
log.debug("Too fine")
logging.getLogger("httpx").info("GET /subjects")
structlog.get_logger("bridge.runtime").warning("Away", server="kafka")

def connect(password):
    raise ValueError("broken")

try:
    connect("".join(["hunter", "2"]))
except ValueError:
    log.exception("Failed")
"""


def _logged(log_format: str) -> str:
    done = subprocess.run(
        [sys.executable, "-c", _SCRIPT, log_format], capture_output=True, text=True, check=True
    )
    assert done.stdout == ""
    assert "hunter2" not in done.stderr
    return done.stderr


def test_json_is_one_object_a_line():
    snapshot, away, failed = map(json.loads, _logged("json").splitlines())
    assert snapshot.pop("timestamp").endswith("Z")
    assert snapshot == {
        "event": "Snapshot of one",
        "level": "info",
        "logger": "bridge.pipeline",
        "table": 'public."Two\nlines"',
        "rows": 3,
    }
    assert (away["level"], away["server"], away["logger"]) == ("warning", "kafka", "bridge.runtime")
    assert failed["exception"].endswith("ValueError: broken")


def test_text_keeps_a_record_on_its_line_and_has_no_colour_in_a_pipe():
    text = _logged("text")
    snapshot, away, failed, *_ = text.splitlines()
    assert "Snapshot of one" in snapshot and "rows=3" in snapshot
    assert "server=kafka" in away and "Failed" in failed
    assert "\x1b" not in text
