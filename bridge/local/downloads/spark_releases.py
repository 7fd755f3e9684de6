"""The releases of Spark that walbridge runs on."""

import re
from importlib import metadata

from bridge.errors import SetupError

# Each has a lock list, `spark-<line>.lock`.
LINES = ("3.5", "4.0", "4.1")
REQUIREMENT = "pyspark>=3.5,<4.2"


def installed_release() -> str | None:
    try:
        return metadata.version("pyspark")
    except metadata.PackageNotFoundError:
        return None


def numbers(release: str) -> tuple[int, ...]:
    """A vendor's suffix, as in 3.5.2+amzn.1, is left out."""
    return tuple(map(int, re.findall(r"\d+", release)[:3]))


def is_supported(release: str) -> bool:
    return numbers(release)[:2] in map(numbers, LINES)


def line_of(release: str) -> str:
    if not is_supported(release):
        raise SetupError(
            f"PySpark {release} is installed, and walbridge has jars for Spark {', '.join(LINES)}.",
            f"Run pip install '{REQUIREMENT}'.",
        )
    return ".".join(map(str, numbers(release)[:2]))
