"""`walbridge doctor`."""

import itertools
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure

if TYPE_CHECKING:
    from bridge.config import Config
    from bridge.runtime.doctor.findings import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def doctor(config_file: ConfigFile = DEFAULT_CONFIG) -> None:
    """Check every precondition, and print the remedy for each that fails."""
    config = configure(config_file)

    from bridge.runtime.doctor import examine

    heading, levels = "", []
    for part, finding in itertools.chain(examine(config), _examine_lake(config)):
        if part != heading:
            heading = part
            typer.secho(part, bold=True)
        levels.append(finding.level)
        first, *rest = finding.lines
        typer.echo(f"  {typer.style(f'{finding.level:7}', fg=_COLOURS[finding.level])} {first}")
        for line in rest:
            typer.echo(f"  {'':7} {line}")
    typer.echo(f"{levels.count('failed')} failed, {levels.count('warning')} warning(s).")
    raise typer.Exit(1 if "failed" in levels else 0)


def _examine_lake(config: "Config") -> Iterator[tuple[str, "Finding"]]:
    """This check needs Spark, which the bridge's own code does without."""
    from bridge.runtime.doctor.findings import Finding, guarded

    def checks() -> Iterator[Finding]:
        if find_spec("pyspark") is None:
            yield Finding(
                "warning", "The catalog was not tried: that needs PySpark.", "Run this where the mirror runs."
            )
            return
        from bridge.spark import start_session
        from bridge.spark.lake_check import check_lake

        # Only the driver talks to the catalog, so no cluster is asked for executors.
        check_lake(start_session(config, {"spark.master": "local[1]"}), config)
        yield Finding("ok", "The catalog answers, and takes the credentials.")

    if config.mirror.catalog_properties:
        yield from (("Lake", finding) for finding in guarded(checks()))
