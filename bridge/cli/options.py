"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bridge.config import Config

DEFAULT_CONFIG = Path("walbridge.toml")

ConfigFile = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The configuration file.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def configure(file: Path) -> "Config":
    """Loads the configuration, and sets logging up as it says."""
    from bridge.config import load_config
    from bridge.monitoring.logs import configure_logging

    config = load_config(file)
    configure_logging(config.monitor)
    return config
