"""A bridge's configuration file for a stack, ready to run."""

import json
import os
from pathlib import Path

from bridge.errors import ConfigError
from bridge.local.stack.local import Stack
from bridge.local.stack.process import HOST, free_port

_TEMPLATE = """\
# For the local stack. Every key is in docs/reference/configuration.md.

# The prefix of the topics. It also names the slot and the transactional id.
name = "shop"

[postgres]
# The stack's superuser, with its password.
dsn = {dsn}
# Tables that match are captured, also those that are created later.
tables = ["public.*"]

[kafka]
bootstrap_servers = {kafka}
partitions = 2

[registry]
url = {registry}

[mirror]
# In the stack's folder, so that the Iceberg tables are removed with the topics that they came from.
warehouse = {warehouse}

[monitor]
# The console and the metrics, while the bridge runs.
listen = {listen}
"""


def check_is_new(file: Path) -> None:
    if os.path.lexists(file):
        raise _exists(file)


def write_config(file: Path, stack: Stack) -> str:
    """Makes a file that only its owner can read. Returns the address at which its bridge will serve the console."""
    addresses, listen = stack.addresses, f"{HOST}:{free_port()}"
    try:
        text = _TEMPLATE.format(
            dsn=_toml(addresses.postgres),
            kafka=_toml(addresses.kafka),
            registry=_toml(addresses.registry),
            warehouse=_toml(str(stack.folder / "warehouse")),
            listen=_toml(listen),
        ).encode()
    except UnicodeEncodeError:
        raise ConfigError(
            f"{file} cannot name the stack's folder, whose path is not UTF-8.", "Choose another folder."
        ) from None
    try:
        with open(file, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as opened:
            opened.write(text)
    except FileExistsError:
        raise _exists(file) from None
    except OSError as error:
        raise ConfigError(
            f"Cannot write {file}: {error.strerror}.",
            "The servers are up. Name another file, and repeat this.",
        ) from None
    return f"http://{listen}/"


def _exists(file: Path) -> ConfigError:
    return ConfigError(f"{file} already exists.", "Leave out --write-config to keep it, or name a new file.")


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
