"""Other releases of PySpark, each installed into the download cache and put ahead of the environment's own."""

import functools
import os
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from bridge.local.downloads.cache import cache_folder, fill_once
from bridge.local.downloads.maven import read_list
from bridge.local.downloads.spark_releases import LINES
from tests.support.bridge import ROOT

# What the tested release of each line accepts.
_PY4J = "py4j==0.10.9.9"


def tested_version(line):
    return next(jar.version for jar in read_list(f"spark-{line}") if ":spark-avro_" in jar.artifact)


def environment_for(line):
    """The environment of a process in which `import pyspark` finds the tested release of `line`, such as "3.5"."""
    version = tested_version(line)
    # This process may itself have another release put ahead.
    paths = [ROOT, Path(find_spec("pyspark").origin).parents[1]]
    if version != metadata.version("pyspark"):
        paths[1] = fill_once(cache_folder() / f"pyspark-{version}", functools.partial(_install, version))
    # PySpark sets this when it starts a JVM, to its own folder.
    inherited = {name: value for name, value in os.environ.items() if name != "SPARK_HOME"}
    return inherited | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def _install(version, folder):
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile", "--target", folder]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, f"pyspark=={version}", _PY4J], check=True
    )


def main():
    """Runs the tests that use Spark on each line in turn, and says how each went."""
    arguments = sys.argv[1:]
    lines = [argument for argument in arguments if argument in LINES] or LINES
    chosen = [argument for argument in arguments if argument not in LINES] or ["tests/spark"]
    command = [sys.executable, "-m", "pytest", *chosen]
    statuses = {
        line: subprocess.run(command, cwd=ROOT, env=environment_for(line)).returncode for line in lines
    }
    for line, status in statuses.items():
        print(f"Spark {tested_version(line)}: {'FAILED' if status else 'passed'}")
    sys.exit(any(statuses.values()))


if __name__ == "__main__":
    main()
