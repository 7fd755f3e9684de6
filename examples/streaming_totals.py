"""Running totals of the orders placed for each product, with Spark Structured Streaming.

    python examples/streaming_totals.py walbridge.toml [--once]

It expects a captured table `orders` with the columns `product` and `amount`.
"""

import argparse

from pyspark.sql import functions as f

from bridge.spark import read_changes, start_session

parser = argparse.ArgumentParser(description="Running totals of the orders placed for each product.")
parser.add_argument("config", help="the bridge's configuration file")
parser.add_argument("--once", action="store_true", help="exit after what Kafka holds now")
arguments = parser.parse_args()

spark = start_session()

# One row for each committed change. `before` and `after` have the table's columns, in Spark's own types.
changes = read_changes(spark, arguments.config, "public.orders", streaming=True)

# `c` is an insert, and `r` a row that a snapshot read. Each comes exactly once, so plain sums are right
# until the table is snapshotted again. For totals that follow updates and deletes too, query the mirror.
totals = (
    changes.where("op IN ('c', 'r')")
    .groupBy("after.product")
    .agg(f.count("*").alias("orders"), f.sum("after.amount").alias("amount"))
)

# With .option("checkpointLocation", ...), a restarted query would go on where it stopped.
writer = totals.writeStream.outputMode("complete").foreachBatch(
    lambda rows, _: rows.orderBy("product").show()
)
writer = writer.trigger(availableNow=True) if arguments.once else writer.trigger(processingTime="5 seconds")
writer.start().awaitTermination()
