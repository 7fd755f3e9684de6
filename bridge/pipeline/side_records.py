"""Writes the records that belong to no table: logical messages, heartbeats, and the boundaries of transactions."""

import math
from functools import partial

from bridge.config.outputs import OutputConfig
from bridge.events import Message
from bridge.pipeline.message_outboxes import MessageOutboxes
from bridge.pipeline.workspace import Workspace
from bridge.records.encoders import options_for
from bridge.records.routes import Destination, MessageOutput
from bridge.records.side_encoder import SideEncoder
from bridge.tables.outputs import side_topics


class SideRecords:
    """Each topic is made when its first record comes."""

    def __init__(self, workspace: Workspace) -> None:
        self._outputs = workspace.tables.selection.outputs.all
        self._ports = workspace.ports
        self._schemas = workspace.schemas
        self._topics = workspace.topics
        self._writer = workspace.writer
        self._outboxes = MessageOutboxes(workspace)
        self._marking = [output for output in self._outputs if output.transaction_topic]
        # The transcoder must stop after each Commit.
        self.marks_transactions = bool(self._marking)
        # Where the Begin of the open transaction stood.
        self.begin_lsn = 0
        self._beating = {output.name: output for output in self._outputs if output.heartbeat_seconds}
        self._next_beats = dict.fromkeys(self._beating, -math.inf)
        self._sides: dict[tuple[str, str], tuple[Destination, SideEncoder]] = {}

    def write_message(self, message: Message) -> None:
        main, outputs = self._outputs[0], self._outboxes.outputs_for(message)
        # What one output takes is not taken from another.
        if all(one.to.name != main.name for one in outputs):
            outputs.append(MessageOutput(*self._side(main, "messages")))
        self._writer.write_message(message, outputs, self._ports.now_us())

    def seconds_until_heartbeat(self) -> float:
        if not self._next_beats:
            return math.inf
        return max(0.0, min(self._next_beats.values()) - self._ports.clock.monotonic())

    def write_heartbeats(self) -> bool:
        """Whether any was due."""
        if self.seconds_until_heartbeat():
            return False
        for name, output in self._beating.items():
            if self._next_beats[name] <= self._ports.clock.monotonic():
                to, encoder = self._side(output, "heartbeats")
                self._writer.write_notice(to, encoder.heartbeat(self._ports.now_us()))
                self._next_beats[name] = self._ports.clock.monotonic() + output.heartbeat_seconds
        return True

    def write_boundaries(self) -> None:
        """Both follow the Commit. They are in the rows' Kafka transaction, so no reader can tell."""
        transactions = self._writer.transactions
        last = transactions.last_transaction
        for output in self._marking:
            if last and (counts := self._counts(output)):
                to, encoder = self._side(output, "transactions")
                which = last.xid, last.commit_lsn, last.commit_time
                self._writer.write_notice(to, encoder.begin(*which, self.begin_lsn or last.commit_lsn))
                self._writer.write_notice(to, encoder.end(*which, transactions.end_lsn, counts))

    def _counts(self, output: OutputConfig) -> dict[str, int]:
        counts: dict[str, int] = {}
        for collection, count in self._writer.transactions.topic_orders.items():
            owner, table = self._topics.collections.get(collection, (None, None))
            if owner == output.name:
                name = ".".join(table) if table else "LOGICAL_DECODING_MESSAGE"
                counts[name] = counts.get(name, 0) + count
        return counts

    def _side(self, output: OutputConfig, kind: str) -> tuple[Destination, SideEncoder]:
        if (output.name, kind) not in self._sides:
            options = options_for(output, self._schemas.options)
            topic = side_topics(options.name, output)[kind]
            register = partial(self._schemas.others.register, output, None)
            # As Debezium places them. It hashes a boundary's key too, which only loses their order.
            by_key = output.profile == "debezium" and kind == "messages"
            to = self._topics.side_destination(output, topic, by_key=by_key)
            self._sides[output.name, kind] = to, SideEncoder(output, options, register, topic)
        return self._sides[output.name, kind]
