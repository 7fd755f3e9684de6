"""The configuration: its keys, and how a file and the environment become one."""

from bridge.config.load import load_config
from bridge.config.model import Config

__all__ = ["Config", "load_config"]
