"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("walbridge.toml")

ConfigFile = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The configuration file.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
