"""Checks that each output's hook can be loaded."""

from collections.abc import Iterator

from bridge.config import Config
from bridge.config.transform import load_hook
from bridge.errors import ConfigError
from bridge.runtime.doctor.findings import Finding


def examine(config: Config) -> Iterator[Finding]:
    for output in config.all_outputs:
        if output.transform:
            try:
                load_hook(output.transform, output.transform_folder)
            except ConfigError as error:
                yield Finding("failed", error.cause, error.remedy)
            else:
                yield Finding("ok", f"The hook {output.transform} loads.")
