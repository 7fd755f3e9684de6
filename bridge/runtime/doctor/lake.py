"""Checks of what the mirror needs. The bridge itself runs without any of it, so none of them fails."""

from collections.abc import Iterator

from bridge.config import Config
from bridge.local.downloads.java import NEWEST_FOR_SPARK, OLDEST, installed_java
from bridge.local.downloads.spark_releases import REQUIREMENT, installed_release, is_supported
from bridge.runtime.doctor.findings import Finding, advise
from bridge.tables.outputs import mirrored_output


def examine(config: Config) -> Iterator[Finding]:
    release = installed_release()
    found = f"pyspark=={release}" if release else "no PySpark"
    yield advise(
        release is not None and is_supported(release),
        f"{found} is installed.",
        f"The mirror needs {REQUIREMENT}, and there is {found}.",
        f"Run pip install '{REQUIREMENT}'.",
    )
    java = installed_java(NEWEST_FOR_SPARK)
    yield advise(
        java,
        f"Java is at {java}.",
        f"There is no Java {OLDEST} to {NEWEST_FOR_SPARK}, so the mirror would download one.",
        "Install it (on Debian or Ubuntu: apt install openjdk-17-jre-headless), or set JAVA_HOME.",
    )
    yield advise(
        mirrored_output(config),
        "An output suits the mirror.",
        "The mirror reads only plain Avro envelopes in the native profile.",
        'For a mirror, add [[outputs]] with name = "lake" and topic = "{name}.lake.{schema}.{table}".',
    )
