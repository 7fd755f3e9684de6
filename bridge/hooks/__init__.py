"""What a `transform` hook takes and returns. See docs/guides/hooks.md; `bridge.hooks.testing` tests a hook."""

from bridge.hooks.changes import UNCHANGED, Change
from bridge.hooks.records import Avro, Record
from bridge.hooks.results import Hook, Result

__all__ = ["UNCHANGED", "Avro", "Change", "Hook", "Record", "Result"]
