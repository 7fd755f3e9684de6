"""What must hold before the source and the mirror are put side by side."""

from collections.abc import Collection, Iterable

from bridge.catalog.frozen import FrozenSource
from bridge.catalog.shape import TableName
from bridge.errors import BridgeError, ConfigError, SetupError
from bridge.spark.mirror.state import State
from bridge.spark.topics import matching


class OutOfStep(BridgeError):
    """The table is changing, or the bridge has yet to see that it has. A later attempt may work."""


def check_origin(state: State, source: FrozenSource) -> None:
    if state.source not in ("", source.origin):
        raise SetupError(
            f"The mirror is of the database {state.source}, and postgres.dsn leads to {source.origin}.",
            "Correct the DSN, or after a rebuild let the mirror catch up.",
        )


def choose(patterns: Iterable[str], known: Collection[TableName]) -> list[TableName]:
    chosen: set[TableName] = set()
    for pattern in patterns:
        if not (found := matching(pattern, known)):
            raise ConfigError(f"No captured table matches {pattern}.", "`walbridge status` lists the tables.")
        chosen.update(found)
    return sorted(chosen)
