"""Puts a hook in front of an outbox of logical messages."""

from contextlib import suppress
from typing import Any

from bridge import hooks
from bridge.config.outputs import OutputConfig
from bridge.errors import DataError
from bridge.events import Message
from bridge.hooks.python_json import dump_json, load_json
from bridge.records.hooks.calls import HookCaller, commit_time
from bridge.records.serializers import Register
from bridge.records.shapes.drafts import Draft
from bridge.records.shapes.outbox_messages import OutboxMessages, describe_message
from bridge.records.transactions import Stamp


class HookedMessages:
    def __init__(self, output: OutputConfig, inner: OutboxMessages, register: Register) -> None:
        self._inner = inner
        self._caller = HookCaller(output, register, None)

    def drafts(self, message: Message, stamp: Stamp) -> list[Draft]:
        # A message that is no JSON object has no members, so that a hook can drop it or put others in.
        members: dict[str, Any] = {}
        given = repr(members)
        with suppress(ValueError, RecursionError, DataError):
            if isinstance(document := load_json(self._inner.text(message)), dict):
                members, given = document, repr(document)

        def shaped(result: hooks.Change, _: Stamp) -> list[Draft]:
            text = self._inner.text(message) if repr(result.after) == given else dump_json(result.after)
            return [self._inner.draft(message, text)]

        change = hooks.Change(
            op="m",
            schema="",
            table=message.prefix,
            before=None,
            after=members,
            before_is_whole=False,
            primary_key={},
            commit_lsn=stamp.commit_lsn,
            commit_time=commit_time(stamp),
        )
        return self._caller.drafts(
            change, stamp, shaped=shaped, row_key=lambda: None, describe=lambda: describe_message(message)
        )
