"""What a transcoder does, and which of the two runs: the compiled one where it was built, else its Python twin.

Both write the same bytes. `WALBRIDGE_TRANSCODER=python` forces the twin.
"""

import os
from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeAlias

from bridge.events import PluginName
from bridge.postgres.protocol.reader import Buffer
from bridge.records.routes import Route
from bridge.records.twin import PythonTranscoder
from bridge.records.writer import RecordWriter


class Transcoder(Protocol):
    """The loop over rows: from PostgreSQL's bytes to records in a `RecordWriter`'s buffer."""

    def bind(self, relation_id: int, route: Route | None) -> None:
        """With no route, the relation's rows are dropped."""

    def unbind(self, relation_id: int) -> None: ...

    def feed(self, frames: Sequence[Buffer], start: int, now_us: int, stop_at_commit: bool = False) -> int:
        """Handles Begin, Commit and the rows of bound relations. Returns the first index not handled.

        On a watched route, an update that lacks a TOASTed value is not handled. It also stops after a row that
        the writer has rejected.
        """

    def write_copy_rows(self, route: Route, rows: Sequence[Buffer], marker: str, now_us: int) -> None: ...

    def copy_keys(self, route: Route, rows: Sequence[Buffer]) -> list[bytes | None]: ...


# Takes the writer, the plugin, and the Python codec of the database's encoding.
TranscoderClass: TypeAlias = Callable[[RecordWriter, PluginName, str], Transcoder]


def _choose() -> tuple[Literal["compiled", "python"], TranscoderClass]:
    if os.environ.get("WALBRIDGE_TRANSCODER") != "python":
        try:
            from bridge.records._compiled import CompiledTranscoder
        except ImportError:
            pass
        else:
            return "compiled", CompiledTranscoder
    return "python", PythonTranscoder


IMPLEMENTATION, new_transcoder = _choose()
