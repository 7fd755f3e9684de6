"""Every type, by two ways that share no code: through the bridge and the mirror, and straight into Spark."""

from pyspark.sql import SparkSession

from bridge.local.stack import PostgresServer
from bridge.spark import run_mirror
from tests.e2e.test_types import make_hostile
from tests.spark.verifying import report, verified
from tests.type_mapping import oracle
from tests.type_mapping.samples import EXTENSION_SAMPLES, EXTENSION_SETUP, SAMPLES, SETUP

ROWS = 40

FILTERED = """
CREATE TABLE events (id int, doc jsonb, hidden text, PRIMARY KEY (id, doc)) PARTITION BY RANGE (id);
CREATE TABLE events_low PARTITION OF events FOR VALUES FROM (MINVALUE) TO (500);
CREATE TABLE events_high PARTITION OF events DEFAULT;
INSERT INTO events SELECT n, CASE WHEN n % 2 = 0 THEN '{"why?": 1}' ELSE '{}' END::jsonb, 'x'
FROM generate_series(1, 1000) n;
CREATE PUBLICATION chosen FOR TABLE events (id, doc) WHERE (doc ? 'why?') WITH (publish_via_partition_root);
"""


def test_all_types_compare_equal(
    spark: SparkSession, make_bridge, postgres_with_extensions: PostgresServer
) -> None:
    bridge = make_bridge(server=postgres_with_extensions.dsn, postgres={"publication": "chosen"})
    # One sample is a composite that takes the name of PostGIS's type.
    bridge.sql(SETUP, "DROP TYPE geometry", EXTENSION_SETUP, FILTERED)
    samples = [*(sample for sample in SAMPLES if sample.type != "public.geometry"), *EXTENSION_SAMPLES]
    make_hostile(bridge)
    with oracle.connect(bridge.dsn) as connection:
        columns = oracle.create_tables(connection, samples, ROWS)
    tables = sorted({column.table for column in columns})
    bridge.sql(f"ALTER PUBLICATION chosen ADD TABLE {', '.join(tables)}")
    bridge.configure(postgres={"tables": [f"public.{table}" for table in (*tables, "events")]})
    bridge.catch_up()
    run_mirror(spark, bridge.config, until_caught_up=True)

    assert report(verified(spark, bridge)) == sorted(
        ["public.events: equal (500 rows)", *(f"public.{table}: equal ({ROWS} rows)" for table in tables)]
    )
