"""Picks the compiled transcoder where it was built, and its Python twin elsewhere.

Both write the same bytes. `WALBRIDGE_TRANSCODER=python` forces the twin.
"""

import os
from typing import TYPE_CHECKING, Literal

from bridge.records import twin


def _choose() -> tuple[Literal["compiled", "python"], type[twin.Transcoder]]:
    if os.environ.get("WALBRIDGE_TRANSCODER") != "python":
        try:
            from bridge.records._compiled import Transcoder
        except ImportError:
            pass
        else:
            return "compiled", Transcoder
    return "python", twin.Transcoder


IMPLEMENTATION, _chosen = _choose()

if TYPE_CHECKING:
    Transcoder = twin.Transcoder
else:
    Transcoder = _chosen
