"""Checks of what the mirror needs. The bridge itself runs without any of it, so none of them fails."""

from collections.abc import Iterator
from importlib import metadata

from bridge.config import Config
from bridge.local.downloads.java import NEWEST_FOR_SPARK, OLDEST, installed_java
from bridge.local.downloads.maven import read_list
from bridge.runtime.doctor.findings import Finding, advise


def examine(config: Config) -> Iterator[Finding]:
    # PySpark must be of the same version as its Kafka and Avro modules.
    module = next(jar.coordinates for jar in read_list("spark") if ":spark-avro_" in jar.coordinates)
    wanted = f"pyspark=={module.rpartition(':')[2]}"
    try:
        found = f"pyspark=={metadata.version('pyspark')}"
    except metadata.PackageNotFoundError:
        found = "no PySpark"
    yield advise(
        found == wanted,
        f"{found} is installed.",
        f"The mirror needs {wanted}, and there is {found}.",
        f"Run pip install '{wanted}'.",
    )
    java = installed_java(NEWEST_FOR_SPARK)
    yield advise(
        java,
        f"Java is at {java}.",
        f"There is no Java {OLDEST} to {NEWEST_FOR_SPARK}, so the mirror would download one.",
        "Install it (on Debian or Ubuntu: apt install openjdk-17-jre-headless), or set JAVA_HOME.",
    )
    yield advise(
        config.format.profile == "native",
        "The profile suits the mirror.",
        "The mirror reads only the native profile.",
        'For a mirror, run a second bridge with format.profile = "native".',
    )
