"""Sets a table aside, and brings it back."""

from dataclasses import replace

from bridge.errors import BridgeError
from bridge.tables.error_policy import ErrorPolicy, Hold, reason_for
from bridge.tables.lifecycle import Status
from bridge.tables.ports import Destinations, EventPosition
from bridge.tables.schema import TableName
from bridge.tables.state import OutputState, SnapshotProgress, TableState, Topic
from bridge.tables.store import TableStore


class Isolation:
    """The steps of the lifecycle into and out of `Status.SET_ASIDE`."""

    def __init__(
        self, store: TableStore, policy: ErrorPolicy, destinations: Destinations, position: EventPosition
    ) -> None:
        self.policy = policy
        self._store = store
        self._destinations = destinations
        self._position = position

    def hold_on(self, name: TableName) -> Hold | None:
        return self.policy.hold(name, self._position.of_next_event()[0])

    def set_aside_or_raise(self, state: TableState, error: BridgeError) -> None:
        if error.table != state.table or not self.policy.may_set_aside(state):
            raise error
        self._store.put(state.becoming(Status.SET_ASIDE, reason_for(error)), "set_aside")

    def put_on_hold(self, state: TableState, hold: Hold) -> None:
        conditions = self._destinations.conditions(state) if hold.is_row else ""
        self._store.put(
            replace(state.becoming(Status.SET_ASIDE, hold.reason), failed_under=conditions), "set_aside"
        )

    def is_held(self, name: TableName) -> bool:
        return self.hold_on(name) is not None

    def keep_aside(self, name: TableName, error: BridgeError) -> None:
        """The table was tried again, and failed."""
        state = self._store.states[name]
        if error.table != name:
            raise error
        # The first message about a cause is the best: only then was the earlier schema known.
        if not state.reason.endswith(reason_for(BridgeError(error.remedy))):
            self._store.put(replace(state, reason=reason_for(error)), "set_aside")

    def readmit(self, name: TableName) -> None:
        """Its changes are published again, and a snapshot replaces what its topic holds."""
        old = self._store.states[name]
        layout = self._destinations.layout(old.schema)
        # Any partition may have got rows meanwhile.
        state = self._destinations.settle(replace(old, unwritten=frozenset()), layout)
        state = replace(state, unfilled=()).with_topics(self._unless_made_again)
        progress = SnapshotProgress(reset=old.was_published or not old.schema.key)
        self._store.put(
            state.becoming(Status.SNAPSHOT, "changes were skipped while it was set aside", progress), "added"
        )

    def _unless_made_again(self, output: OutputState, topic: Topic) -> Topic:
        today = self._destinations.topic_today(topic.name)
        return topic if topic.id == today.id else today
