"""The Iceberg mirror, which follows the topics while the faults strike and must end equal to the source."""

import re

from bridge.spark import get_cut, run_mirror, start_session
from tests.campaign.checker import Finding
from tests.spark.support import LEAN_JVM, with_changed

_TIMEOUT_SECONDS = 30
_SPARK = {
    "spark.master": "local[2]",
    "spark.driver.defaultJavaOptions": LEAN_JVM,
    "spark.sql.shuffle.partitions": "2",
}


class Mirror:
    """`walbridge mirror` beside a bridge. It reaches the brokers directly, with the usual timeouts."""

    def __init__(self, bridge):
        self._bridge = bridge
        self._processes = []
        bridge.configure(mirror={"spark": _SPARK})
        self._launch()

    @property
    def process(self):
        return self._processes[-1]

    @property
    def cuts(self):
        return sum(map(_cuts_of, self._processes))

    def is_at_work(self):
        return _cuts_of(self.process) > 0

    def replace(self):
        self.process.kill()
        self._launch()

    def check(self, evidence):
        """Call it once the bridge and the mirror's process have ended. It applies what that one has left."""
        config = self._bridge.config
        config = with_changed(config, "kafka", timeout_seconds=_TIMEOUT_SECONDS)
        spark = start_session(config)
        try:
            run_mirror(spark, config, until_caught_up=True)
            cut = get_cut(spark, config)
            for table, rows in evidence.rows.items():
                mirrored = [row.asDict() for row in cut.table(f"public.{table}").collect()]
                columns = list(rows[0]) if rows else []
                if _comparable(mirrored, columns) != _comparable(rows, columns):
                    yield Finding("diverged", f"the mirror of {table} at the end")
        finally:
            spark.stop()

    def _launch(self):
        patient = {"WALBRIDGE_KAFKA__TIMEOUT_SECONDS": str(_TIMEOUT_SECONDS)}
        self._processes.append(self._bridge.spawn("mirror", env=patient))


def _cuts_of(process):
    return len(re.findall(r"\bcut=\d+|\"cut\": ?\d+", process.output))


def _comparable(rows, columns):
    return sorted(repr([row[column] for column in columns]) for row in rows)
