"""Finds the outboxes that take a logical message, by its prefix."""

import logging
import re
from collections.abc import Iterable
from functools import partial

from bridge.events import Message
from bridge.pipeline.workspace import Workspace
from bridge.records.encoders import OutboxMessageEncoder, options_for
from bridge.records.routes import MessageOutput
from bridge.records.shapes.outbox_messages import describe_message

log = logging.getLogger(__name__)


class MessageOutboxes:
    def __init__(self, workspace: Workspace) -> None:
        schemas = workspace.schemas
        self._has_warned = False
        self._outboxes: list[tuple[re.Pattern[str], MessageOutput]] = []
        for output in workspace.tables.selection.outputs.all:
            if output.outbox.message_prefixes:
                register = partial(schemas.others.register, output, None)
                encoder = OutboxMessageEncoder(output, options_for(output, schemas.options), register)
                outbox = MessageOutput(workspace.topics.event_destination(output), encoder)
                self._outboxes.append((_matcher(output.outbox.message_prefixes), outbox))

    def outputs_for(self, message: Message) -> list[MessageOutput]:
        """A message that is not transactional is no event: it outlives a rollback."""
        takers = [outbox for prefixes, outbox in self._outboxes if prefixes.fullmatch(message.prefix)]
        if message.transactional or not takers:
            return takers
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "an outbox leaves out messages that are not transactional",
                extra={"first": describe_message(message)},
            )
        return []


def _matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(".*".join(map(re.escape, one.split("*"))) for one in patterns), re.DOTALL)
