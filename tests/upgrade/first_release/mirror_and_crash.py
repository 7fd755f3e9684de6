"""The first release's mirror: `mirror_and_crash.py CONFIG LSN NAME JVM_OPTIONS`.

It mirrors up to LSN and names that cut. It writes the rest to the tables, and fails to publish that batch.
"""

import contextlib
import sys

from bridge.spark import get_cut, keep_cut, run_mirror, start_session
from bridge.spark.mirror import job
from bridge.spark.mirror.ledger import Ledger

config, lsn, name, jvm_options = sys.argv[1:]
publish = Ledger.publish


def two_batches(_state, manifests, _most_records):
    yield [manifest for manifest in manifests if manifest.end_lsn <= int(lsn)]
    yield [manifest for manifest in manifests if manifest.end_lsn > int(lsn)]


def publish_or_crash(ledger, state, **options):
    if state.end_lsn > int(lsn):
        raise InterruptedError
    publish(ledger, state, **options)


job.batches, Ledger.publish = two_batches, publish_or_crash
spark = start_session(config, {"spark.master": "local[2]", "spark.driver.defaultJavaOptions": jvm_options})
with contextlib.suppress(InterruptedError):
    run_mirror(spark, config, until_caught_up=True)
keep_cut(get_cut(spark, config), name)
spark.stop()
