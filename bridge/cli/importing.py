"""`walbridge import`."""

from pathlib import Path
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG


def import_connector(
    connector: Annotated[
        Path, typer.Argument(metavar="CONNECTOR", help="Its JSON, .properties or Strimzi KafkaConnector.")
    ],
    config_file: Annotated[
        Path, typer.Option("--config", "-c", metavar="FILE", help="The configuration file to write.")
    ] = DEFAULT_CONFIG,
    worker: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The worker's .properties or KafkaConnect, for brokers and converters."
        ),
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Leave settings that have no counterpart to a hook to fill in.")
    ] = False,
) -> None:
    """Write a configuration that gives a Debezium connector's records. Needs no server."""
    from bridge.config.connector import importing

    print(importing.import_connector(connector, config_file, worker, partial=partial))
