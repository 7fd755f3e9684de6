"""Loads the outputs' hooks before anything connects, so that a mistake in one shows at once."""

from bridge.config import Config
from bridge.config.transform import load_hook


def load_hooks(config: Config) -> None:
    for output in config.all_outputs:
        if output.transform:
            load_hook(output.transform, output.transform_folder)
