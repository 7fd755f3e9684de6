"""The shape `envelope`: the whole change, as Debezium lays it out."""

from bridge.records.routes import TOMBSTONE
from bridge.records.shapes.addressing import Addressing, loss_headers
from bridge.records.shapes.drafts import Draft, Form, Typed
from bridge.records.shapes.events import Event, TableEvents


class EnvelopeShape:
    def __init__(self, events: TableEvents, addressing: Addressing) -> None:
        self._addressing = addressing
        self._has_additions = events.has_additions
        self._tombstones = events.output.tombstones
        self.key_form = addressing.key_form
        self.value_form = Form(events.envelope_schema)

    def drafts(self, event: Event) -> list[Draft]:
        addressing, value = self._addressing, event.envelope
        key, topic = addressing.key(event.key), addressing.topic(event)
        headers = shared = addressing.key_change_headers(event)
        if not self._has_additions:
            headers += loss_headers(value["unchanged"], value["overflow"], value["before_overflow"])
        drafts = [Draft(event.operation, key, Typed(self.value_form, value), headers, topic)]
        if event.operation == "d" and self._tombstones and key is not None:
            drafts.append(Draft(TOMBSTONE, key, None, shared, topic))
        return drafts
