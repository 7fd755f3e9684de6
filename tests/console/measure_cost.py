"""What an open page costs the bridge and PostgreSQL: `python -m tests.console.measure_cost [TABLES]`."""

import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from bridge.local.stack import Stack
from tests.console.browser import firefox
from tests.support.bridge import Bridge
from tests.support.stack import new_database

SECONDS = 60
ROUNDS = 3


def spent(bridge, pid):
    """The share of a core that the bridge takes for a while, and the statements that PostgreSQL gets."""

    def totals():
        ((statements,),) = bridge.sql("SELECT sum(calls)::int FROM pg_stat_statements WHERE toplevel")
        return sum(psutil.Process(pid).cpu_times()[:2]), statements

    before = totals()
    time.sleep(SECONDS)
    seconds, statements = (after - earlier for after, earlier in zip(totals(), before, strict=True))
    return f"{seconds / SECONDS:.2%} of a core, {statements} statements"


def main(tables):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as resources:
        stack = Stack(Path(folder) / "stack")
        stack.postgres.settings["shared_preload_libraries"] = "pglogical,pg_stat_statements"
        resources.callback(stack.down)
        servers = stack.up()
        dsn = resources.enter_context(new_database(servers.postgres))
        one_topic = {"encoding": "json", "topic": "{name}.all", "key_table_field": "table"}
        bridge = Bridge(
            folder, dsn, servers.kafka, servers.registry, postgres={"plugin": "pgoutput"}, format=one_topic
        )
        resources.enter_context(closing(bridge))
        bridge.sql(*(f"CREATE TABLE t{number} (id int PRIMARY KEY)" for number in range(tables)))
        bridge.sql("CREATE EXTENSION pg_stat_statements")
        bridge.catch_up()
        running, page = bridge.start(), resources.enter_context(firefox())
        for _ in range(ROUNDS):
            page.driver.get("about:blank")
            print("no page:  ", spent(bridge, running.popen.pid), flush=True)
            page.open(running.probes)
            page.wait_for("#doctor", "passed")
            print("open page:", spent(bridge, running.popen.pid), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
