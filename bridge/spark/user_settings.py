"""Lays the user's Spark settings over ours, and starts the JVM without the secret ones."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.find_spark_home import _find_spark_home

from bridge.config import Config
from bridge.config.fields import is_secret_name
from bridge.errors import ConfigError
from bridge.spark.redaction import revealed, secret_names

_JARS = "spark.jars"
_JAVA_OPTIONS = "spark.driver.extraJavaOptions"
# Chosen for a job that runs in one process. A cluster does better with Spark's defaults.
_LOCAL_TUNING = ("spark.sql.adaptive.enabled", "spark.sql.shuffle.partitions")


def user_settings(config: Config | None, settings: Mapping[str, str] | None) -> dict[str, str]:
    """`[mirror.spark]`, then the caller's own."""
    return _overlaid(revealed(config.mirror.spark) if config else {}, settings or {})


def runs_locally(user: Mapping[str, str]) -> bool:
    return user.get("spark.master", "local").startswith("local")


def with_ours(ours: Mapping[str, str], user: Mapping[str, str]) -> dict[str, str]:
    """The user's settings win, but their jars and JVM options are added to ours."""
    kept = {key: value for key, value in ours.items() if runs_locally(user) or key not in _LOCAL_TUNING}
    merged = _overlaid(_overlaid(kept, _in_spark_defaults()), user)
    for jar in merged[_JARS].split(","):
        # Spark would skip it with a warning that nobody sees.
        if not re.search(r"^\w+:|[*?\[{]", jar) and not os.path.isfile(jar):
            raise ConfigError(f"spark.jars names {jar}, and there is no such file.", "Correct the path.")
    return merged


def launch_jvm(config: Config | None, settings: Mapping[str, str]) -> None:
    """PySpark puts the settings of a JVM that it starts on its command line, where any user can read them."""
    secret = secret_names(config.mirror.spark) if config else set()
    public = [
        (key, value) for key, value in settings.items() if key not in secret and not is_secret_name(key)
    ]
    SparkContext._ensure_initialized(conf=SparkConf(loadDefaults=False).setAll(public))


def _overlaid(below: Mapping[str, str], above: Mapping[str, str]) -> dict[str, str]:
    merged = {**below, **above}
    if _JARS in merged:
        jars = f"{below.get(_JARS, '')},{above.get(_JARS, '')}".split(",")
        merged[_JARS] = ",".join(dict.fromkeys(jar.strip() for jar in jars if jar.strip()))
    if _JAVA_OPTIONS in below and _JAVA_OPTIONS in above:
        merged[_JAVA_OPTIONS] = f"{below[_JAVA_OPTIONS]} {above[_JAVA_OPTIONS]}"
    return merged


def _in_spark_defaults() -> dict[str, str]:
    """The two settings of spark-defaults.conf that ours would otherwise replace."""
    folder = os.environ.get("SPARK_CONF_DIR") or Path(_find_spark_home(), "conf")  # type: ignore[no-untyped-call]
    file = Path(folder, "spark-defaults.conf")
    text = re.sub(r"\\\n\s*", "", file.read_text(encoding="utf-8")) if file.is_file() else ""
    names = f"{re.escape(_JARS)}|{re.escape(_JAVA_OPTIONS)}"
    return dict(re.findall(rf"^[ \t]*({names})[ \t=:]+(.*?)[ \t]*$", text, re.MULTILINE))
