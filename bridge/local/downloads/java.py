"""Finds a Java that Kafka and Spark can run on, or fetches one."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

from bridge.errors import SetupError
from bridge.local.downloads import conda

OLDEST = 17
NEWEST_FOR_SPARK = 21
FETCHED = "openjdk=17.0.18"


def installed_java(newest: int | None = None) -> Path | None:
    home = os.environ.get("JAVA_HOME")
    for candidate in (home and Path(home, "bin", "java"), shutil.which("java")):
        if candidate and OLDEST <= (version := _major_version(Path(candidate))) <= (newest or version):
            return Path(candidate).resolve()
    return None


@functools.cache
def find_java(newest: int | None = None) -> Path:
    """A `java` program of version 17 to `newest`. Its JAVA_HOME is two levels up."""
    if installed := installed_java(newest):
        return installed
    try:
        return (conda.environment([FETCHED]) / "lib" / "jvm" / "bin" / "java").resolve()
    except SetupError as error:
        raise SetupError(
            f"No suitable Java is installed. {error.cause}",
            "Install Java 17 (on Debian or Ubuntu: apt install openjdk-17-jre-headless), or set JAVA_HOME.",
        ) from None


def _major_version(java: Path) -> int:
    try:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=60).stderr
    except (OSError, subprocess.TimeoutExpired):
        return 0
    found = re.search(r'version "(\d+)', banner)
    return int(found[1]) if found else 0
