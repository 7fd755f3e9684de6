"""Checks for the commands that read the source beside the bridge, made before they start Spark."""

from bridge.config import Config
from bridge.errors import ConfigError
from bridge.kafka.state import read_state
from bridge.pipeline.schema_manager import hash_key_fingerprint
from bridge.postgres.consistent_snapshot import check_bridge
from bridge.tables.schema import TableName
from bridge.tables.selection import Selection
from bridge.tables.state import TableState


def check_reader(config: Config, *, running: bool) -> dict[TableName, TableState]:
    """Raises unless `config` hashes what the bridge hashes, and with its key. Returns the bridge's tables."""
    selection = Selection(config, check_bridge(config, running=running))
    _, states = read_state(config)
    key = config.columns.hash_key
    fingerprint = hash_key_fingerprint(key.get_secret_value().encode() if key else b"")
    for name, state in states.items():
        if not state.captured:
            continue
        hashed = selection.layout(state.schema, topic="").hashed
        if hashed != set(state.hashed) or (hashed and state.hash_key_fingerprint != fingerprint):
            raise ConfigError(
                f"The bridge publishes {name} with another columns.hash or columns.hash_key than this command has.",
                "Give both the same [columns] settings. A bridge takes new ones when it starts.",
            )
    return states
