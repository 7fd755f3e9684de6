"""Runs mirrors in one warm Spark session, with whichever release `import bridge` finds.

Each line of input asks for a run, and gets one line of output: its seconds, and what it logged for each cut.
"""

import json
import sys
import threading
import time
from typing import Any

import structlog

from bridge.config import Config
from bridge.spark import run_mirror, start_session


def main() -> None:
    cuts: list[dict[str, Any]] = []

    def note(_logger: object, level: str, fields: Any) -> Any:
        if fields["event"] == "cut":
            cuts.append({**fields, "at": time.time()})
        elif level != "debug":
            print(fields, file=sys.stderr)
        raise structlog.DropEvent

    structlog.configure(processors=[note])
    spark = start_session()
    while line := sys.stdin.readline():
        asked, stop, started = json.loads(line), threading.Event(), time.monotonic()
        if seconds := asked["seconds"]:
            threading.Timer(seconds, stop.set).start()
        run_mirror(spark, Config.model_validate(asked["config"]), until_caught_up=not seconds, stop=stop)
        print(json.dumps({"seconds": time.monotonic() - started, "cuts": cuts}), flush=True)
        cuts.clear()
    spark.stop()


if __name__ == "__main__":
    main()
