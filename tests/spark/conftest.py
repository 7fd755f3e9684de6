"""One Spark session for all tests, since starting one takes longer than most of them."""

from collections.abc import Iterator

import pytest
from pyspark.sql import SparkSession

from bridge.local import downloads
from bridge.local.stack.lakehouse import Lakehouse
from bridge.spark import start_session
from tests.security.aws import use_made_up_credentials
from tests.spark.support import LEAN_JVM


@pytest.fixture(scope="session")
def spark() -> Iterator[SparkSession]:
    # The JVM keeps the environment that it starts with.
    with pytest.MonkeyPatch.context() as patched:
        use_made_up_credentials(patched)
        session = _start_session()
    yield session
    session.stop()


def _start_session() -> SparkSession:
    return start_session(
        settings={
            "spark.jars": ",".join(
                jar.as_uri() for jar in (*downloads.fetch("iceberg-aws"), *downloads.fetch("aws"))
            ),
            "spark.master": "local[2]",
            "spark.driver.defaultJavaOptions": LEAN_JVM,
            "spark.sql.shuffle.partitions": "2",
            # Not UTC, and with an offset of seconds before 1900, so that a dependence on the zone shows.
            "spark.sql.session.timeZone": "Asia/Kolkata",
        }
    )


@pytest.fixture(scope="session")
def lakehouse(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lakehouse]:
    """S3 with the bucket `files`, and a REST catalog on the bucket `warehouse`."""
    with Lakehouse(tmp_path_factory.mktemp("lakehouse")) as server:
        server.create_buckets(plain="files", of_tables="warehouse")
        yield server
