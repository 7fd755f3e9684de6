"""Whether Spark's executors can run walbridge's Python."""

import functools
from importlib.util import find_spec

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.sql import SparkSession

from bridge import __version__


def executors_have_walbridge(spark: SparkSession) -> bool:
    """Asks one executor, once for each Spark context."""
    return _probe(spark.sparkContext)


@functools.cache
def _probe(context: SparkContext) -> bool:
    # A nested function travels as code, so the executor needs nothing of ours to run it.
    def installed_version(_: int) -> str | None:
        return __import__("bridge").__version__ if find_spec("bridge") and find_spec("fastavro") else None

    try:
        return context.parallelize([0], 1).map(installed_version).collect() == [__version__]
    except Py4JJavaError:
        return False
