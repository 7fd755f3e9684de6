"""The demo's story. Every claim in it is computed, and a false one fails the demo."""

import signal
from decimal import Decimal
from functools import partial

from pyspark.sql import functions as f
from pyspark.sql.streaming.query import StreamingQuery

from bridge.local.demo.encore import keep_running
from bridge.local.demo.screen import Screen
from bridge.local.demo.shop import CUSTOMERS, SCHEMA_CHANGE, Shop
from bridge.local.demo.stage import Stage, stage
from bridge.lsn import format_lsn
from bridge.postgres.consistent_snapshot import check_bridge, open_consistent_snapshot
from bridge.spark import get_cut, read_changes, run_mirror
from bridge.spark.session import explained
from bridge.spark.verify.job import verify_mirror


def run_demo(screen: Screen, *, pgoutput: bool = False, keep: bool = False) -> None:
    screen.title("PostgreSQL to Kafka to Iceberg, exactly once")
    with stage() as set_up, explained():
        pglogical = set_up.download() and not pgoutput
        with screen.act("Start the servers in a temporary folder"):
            set_up.start()
            postgres, spark = set_up.stack.postgres.binaries.version, set_up.spark.version
            screen.say(f"PostgreSQL {postgres}, Kafka, a schema registry and Spark {spark} are up.")
        story = _Story(set_up, screen, pglogical)
        story.tell()
        if keep:
            screen.verdict()
            keep_running(set_up, story.shop, screen)
    screen.ending()


class _Story:
    """The demo's steps, in order."""

    def __init__(self, set_up: Stage, screen: Screen, pglogical: bool) -> None:
        self.screen = screen
        self.spark, self.config, self.bridge = set_up.spark, set_up.config, set_up.bridge
        self.shop = Shop(self.config)
        self.money = self.shop.open(pglogical=pglogical)
        # What was going on at each run of the mirror, by the last cut that it published.
        self.moments: dict[int, str] = {}

    def tell(self) -> None:
        act = self.screen.act
        with self.shop.trading():
            with act("Open a shop, and stream its changes while it trades"):
                totals = self._open()
            with act("Change the schema"):
                self._change_schema()
            with act("Kill the bridge"):
                self._kill()
        with act("Compare a Spark streaming query, which ran throughout, with PostgreSQL"):
            self._compare_totals(totals)
        with act("Add up the money in every version of the Iceberg mirror"):
            self._add_up_cuts()
        with self.shop.trading(), act("Verify the mirror against PostgreSQL, while the shop trades"):
            self._verify()

    def _mirror(self, moment: str) -> list[str]:
        """Returns the columns that the accounts now have in Iceberg."""
        run_mirror(self.spark, self.config, until_caught_up=True)
        cut = get_cut(self.spark, self.config)
        self.moments.setdefault(cut.id, moment)
        return cut.table("accounts").columns

    def _open(self) -> StreamingQuery:
        self.screen.say(
            f"{CUSTOMERS:,} accounts hold {self.money:,}. They pay each other, and order at the tills."
        )
        self.bridge.start()
        self.bridge.wait_until_published()
        plugin = check_bridge(self.config, running=True)
        self.screen.say(f"`walbridge run` has read the tables, and follows the WAL with {plugin.name}.")
        # Orders are only ever inserted, so a lost or a repeated record would show in the totals.
        orders = read_changes(self.spark, self.config, "public.orders", streaming=True)
        totals = orders.groupBy("after.product").agg(f.count("*"), f.sum("after.amount"))
        writer = totals.writeStream.format("memory").queryName("totals").outputMode("complete")
        query = writer.trigger(processingTime="3 seconds").start()
        self._mirror("first snapshot")
        return query

    def _change_schema(self) -> None:
        self.screen.say(SCHEMA_CHANGE, "yellow")
        self.shop.start_giving_points()
        self.bridge.wait_until_published()
        columns = self._mirror("schema changed")
        self.screen.check("points" in columns, "The new column is in Iceberg, and the bridge never stopped.")

    def _kill(self) -> None:
        status, before = self.bridge.kill(), self.shop.transactions
        self.screen.say("kill -9", "yellow")
        self._mirror("bridge dead")
        missed = self.shop.transactions - before
        self.bridge.start()
        self.bridge.wait_until_published()
        self.screen.check(
            status == -signal.SIGKILL and missed > 0,
            f"A new bridge has caught up on the {missed:,} transactions that committed meanwhile.",
        )

    def _compare_totals(self, query: StreamingQuery) -> None:
        self.bridge.wait_until_published()
        self._mirror("bridge restarted")
        query.processAllAvailable()
        query.stop()
        streamed = {name: (count, amount) for name, count, amount in self.spark.table("totals").collect()}
        asked = self.shop.ask("SELECT product, count(*), sum(amount) FROM orders GROUP BY product")
        source = {name: (count, amount) for name, count, amount in asked}
        self.screen.table(
            ("product", "orders in Spark", "in PostgreSQL", "amount in Spark", "in PostgreSQL"),
            (
                (name, *(f"{side.get(name, (0, 0))[at]:,}" for at in (0, 1) for side in (streamed, source)))
                for name in sorted({*source, *streamed})
            ),
        )
        self.screen.check(
            bool(source) and streamed == source, "The totals are equal: no order was lost or repeated."
        )

    def _add_up_cuts(self) -> None:
        latest = get_cut(self.spark, self.config)
        cuts = self.spark.table("walbridge.shop.cuts").where("complete").select("cut", "end_lsn", "snapshots")
        listed = sorted(cuts.collect(), key=lambda cut: cut.cut)
        parts = (
            f"SELECT {cut.cut} AS cut, '{table}' AS name, {column} AS money "
            f"FROM {latest.iceberg_name(table)} VERSION AS OF {cut.snapshots[f'public.{table}']}"
            for cut in listed
            for table, column in (("accounts", "balance"), ("tills", "balance"))
        )
        added = self.spark.sql(" UNION ALL ".join(parts)).groupBy("cut", "name").sum("money").collect()
        sums: dict[tuple[int, str], Decimal] = {(cut, name): money for cut, name, money in added}
        rows, totals = [], set()
        for cut in listed:
            accounts, tills = (sums.get((cut.cut, name), Decimal(0)) for name in ("accounts", "tills"))
            moment = next(text for last, text in self.moments.items() if cut.cut <= last)
            figures = (f"{money:,}" for money in (accounts, tills, accounts + tills))
            rows.append((f"{cut.cut}  {moment}", format_lsn(cut.end_lsn), *figures))
            totals.add(accounts + tills)
        self.screen.table(("cut", "position", "accounts", "tills", "total"), rows)
        self.screen.check(
            len(listed) > 1 and totals == {self.money},
            f"All {len(listed)} cuts hold {self.money:,}: none shows half a transaction.",
        )

    def _verify(self) -> None:
        before = self.shop.transactions
        outcomes = verify_mirror(self.spark, self.config, partial(open_consistent_snapshot, self.config))
        for outcome in outcomes:
            self.screen.check(outcome.verdict == "equal", "\n".join(outcome.lines()))
        self.screen.say(f"{self.shop.transactions - before:,} transactions committed during the comparison.")
