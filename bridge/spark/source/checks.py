"""What must hold before the source and the mirror are put side by side."""

from bridge.errors import BridgeError, SetupError
from bridge.snapshots.consistent import ConsistentSnapshot
from bridge.spark.mirror.state import MirrorState


class OutOfStep(BridgeError):
    """The table is changing, or the bridge has yet to see that it has. A later attempt may work."""


def check_origin(state: MirrorState, source: ConsistentSnapshot) -> None:
    if state.source not in ("", source.origin):
        raise SetupError(
            f"The mirror is of the database {state.source}, and postgres.dsn leads to {source.origin}.",
            "Correct the DSN, or after a rebuild let the mirror catch up.",
        )
