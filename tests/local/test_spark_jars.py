"""The jars follow the installed PySpark."""

import tomllib

import pytest

from bridge.errors import SetupError
from bridge.local.downloads.maven import spark_jars
from bridge.local.downloads.spark_releases import REQUIREMENT
from tests.support.bridge import ROOT


@pytest.mark.parametrize(
    ("release", "modules", "iceberg"),
    [
        ("3.5.10", "3.5.10", "3.5_2.12"),
        ("3.5.3", "3.5.3", "3.5_2.12"),
        ("3.5.2+amzn.1", "3.5.1", "3.5_2.12"),
        ("4.0.0", "4.0.5", "4.0_2.13"),
        ("4.0.5", "4.0.5", "4.0_2.13"),
        ("4.1.99", "4.1.4", "4.1_2.13"),
    ],
)
def test_the_jars_are_those_of_the_nearest_pinned_release(release, modules, iceberg):
    jars = spark_jars(release)

    assert [jar.version for jar in jars if jar.artifact.startswith("org.apache.spark:")] == [modules] * 3
    assert f"org.apache.iceberg:iceberg-spark-runtime-{iceberg}" in {jar.artifact for jar in jars}


@pytest.mark.parametrize("release", ["3.4.4", "4.2.0"])
def test_another_line_is_refused_with_the_range_that_the_extra_accepts(release):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

    with pytest.raises(SetupError, match=f"PySpark {release} is installed") as refused:
        spark_jars(release)
    assert REQUIREMENT in refused.value.remedy
    assert REQUIREMENT in extras["spark"]
