"""Joins new orders to their lines, exactly once, and never sees an order without all of its lines.

    python examples/order_totals.py walbridge.toml FOLDER [--once]

It expects captured tables `orders (id, customer)` and `order_lines (order_id, quantity, price)`, and an
application that inserts an order and its lines in one transaction. The totals go to FOLDER/totals, as Parquet.
"""

import argparse

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.spark import TransactionBatch, start_session, stream_transactions

parser = argparse.ArgumentParser(description="Writes the total of each new order.")
parser.add_argument("config", help="the bridge's configuration file")
parser.add_argument("folder", help="for the totals and the checkpoint")
parser.add_argument("--once", action="store_true", help="exit after what Kafka holds now")
arguments = parser.parse_args()


def new_rows(changes: DataFrame) -> DataFrame:
    # `c` is an insert, and `r` a row that a snapshot read. A later snapshot would bring each row once more.
    return changes.where("op IN ('c', 'r')").select("after.*")


def write_totals(batch: TransactionBatch) -> None:
    orders = new_rows(batch.table("public.orders"))
    lines = new_rows(batch.table("public.order_lines"))
    # Both end at the same commit, so a plain join will do: no watermark, no state, no late lines.
    totals = (
        orders.join(lines, orders.id == lines.order_id, "left")
        .groupBy(orders.id, orders.customer)
        .agg(f.count(lines.order_id).alias("lines"), f.sum(lines.quantity * lines.price).alias("total"))
    )
    # After a crash the batch comes again with the same id, and replaces whatever it had written.
    totals.write.mode("overwrite").parquet(f"{arguments.folder}/totals/batch={batch.id}")


query = stream_transactions(
    start_session(),
    arguments.config,
    ["public.orders", "public.order_lines"],
    write_totals,
    checkpoint=f"{arguments.folder}/checkpoint",
    until_caught_up=arguments.once,
)
query.awaitTermination()
