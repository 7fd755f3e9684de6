"""One Spark session for all tests, since starting one takes longer than most of them."""

from collections.abc import Iterator

import pytest
from pyspark.sql import SparkSession

from bridge.spark import start_session
from tests.spark.support import LEAN_JVM


@pytest.fixture(scope="session")
def spark() -> Iterator[SparkSession]:
    session = start_session(
        settings={
            "spark.master": "local[2]",
            "spark.driver.defaultJavaOptions": LEAN_JVM,
            "spark.sql.shuffle.partitions": "2",
            # Not UTC, and with an offset of seconds before 1900, so that a dependence on the zone shows.
            "spark.sql.session.timeZone": "Asia/Kolkata",
        }
    )
    yield session
    session.stop()
