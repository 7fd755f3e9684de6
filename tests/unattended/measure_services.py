"""Two runs that are too long for CI: `pytest -s tests/unattended/measure_services.py`."""

import re
import threading
import time
from contextlib import closing
from pathlib import Path

from tests.faults.support import with_items
from tests.support.kafka_proxy import PRODUCE, KafkaProxy
from tests.support.registry_proxy import RateLimit, RegistryProxy


def test_memory_with_a_large_record_limit_and_a_frozen_broker(make_bridge, stack):
    with closing(KafkaProxy(stack.kafka)) as proxy:
        kafka = {"bootstrap_servers": proxy.address, "max_record_bytes": 250_000_000, "timeout_seconds": 15}
        bridge = with_items(make_bridge("pgoutput", kafka=kafka))
        bridge.forks = False
        bridge.sql("INSERT INTO items SELECT n, repeat(md5(n::text), 625) FROM generate_series(1, 30000) n")
        thaw = threading.Event()
        proxy.on_request = lambda request: request.api == PRODUCE and thaw.wait()
        process = bridge.spawn("run").wait_for_output("no answer in 15 s")
        thaw.set()
        bridge.wait_until_caught_up()
        status = Path(f"/proc/{process.popen.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
    print(f"\n600 MB in rows of 20 kB: a peak of {peak:.0f} MiB")
    assert peak < 200


def test_2000_tables_under_a_rate_limit(make_bridge, stack):
    tables = [f"t{n}" for n in range(2000)]
    with closing(RegistryProxy(stack.registry)) as proxy:
        limit = proxy.intercept = RateLimit(writes=25, reads=75)
        bridge = make_bridge(
            "pgoutput", kafka={"partitions": 1}, registry={"url": proxy.url}, snapshot={"mode": "never"}
        )
        bridge.sql(*(f"CREATE TABLE {name} (id int PRIMARY KEY)" for name in tables))
        started = time.monotonic()
        bridge.init()
        writes = sum(call.writes for call in proxy.calls)
        print(
            f"\ninit: {time.monotonic() - started:.0f} s, {writes} writes asked for, {limit.refused} put off"
        )
        bridge.sql(*(f"INSERT INTO {name} VALUES (1)" for name in tables))
        proxy.calls.clear()
        assert bridge.catch_up().rows.total() == len(tables)
        print(f"a start with a change in every table: {len(proxy.calls)} requests")
        assert not limit.impatient
