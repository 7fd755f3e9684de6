"""The Spark session in which the mirror, `load` and `verify` do their work."""

from pyspark.sql import SparkSession

from bridge.spark.session import jvm

_JOB_SETTINGS = {
    # A broadcast passes through the driver.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.adaptive.autoBroadcastJoinThreshold": "-1",
    "spark.sql.session.timeZone": "UTC",
    # Or a cast that fails would give null, as it does by default in Spark 3.5.
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    # Or `${...}` in a column's name would be replaced.
    "spark.sql.variable.substitute": "false",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.inMemoryColumnarStorage.batchSize": "1000",
    "spark.sql.streaming.forceDeleteTempCheckpointLocation": "true",
}


def job_session(spark: SparkSession) -> SparkSession:
    """A copy of the session, so that the mirror's settings and the caller's leave each other alone."""
    java = jvm(spark).org.apache.spark.sql.SparkSession
    active = java.getActiveSession(), SparkSession._activeSession, SparkSession._instantiatedSession
    own = SparkSession(spark.sparkContext, spark._jsparkSession.cloneSession())
    # The constructor makes its session the active one.
    java.setActiveSession(active[0].get() if active[0].isDefined() else spark._jsparkSession)
    SparkSession._activeSession, SparkSession._instantiatedSession = active[1:]
    for key, value in _JOB_SETTINGS.items():
        own.conf.set(key, value)
    return own
