"""Registers schemas on other threads ahead of need. A registry takes one schema a request, and may be far away."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import NamedTuple

from bridge.kafka.formats import AvroSchema

_REQUESTS_AT_ONCE = 4
_PULSE_SECONDS = 0.1


class _Order(NamedTuple):
    subject: str
    schema: AvroSchema
    schema_id: Future[int]


class Orders:
    """Not on a `ThreadPoolExecutor`, whose threads would keep a stopped process waiting for a silent registry."""

    def __init__(self, register: Callable[[str, AvroSchema], int], pulse: Callable[[], None]) -> None:
        self._register = register
        self._pulse = pulse
        self._queue: SimpleQueue[_Order | None] = SimpleQueue()
        self._threads = 0
        self._open: dict[str, _Order] = {}

    def place(self, subject: str, schema: AvroSchema) -> None:
        """Only a subject's first order counts, so that its versions keep their sequence."""
        if subject in self._open:
            return
        order = self._open[subject] = _Order(subject, schema, Future())
        self._queue.put(order)
        if self._threads < _REQUESTS_AT_ONCE:
            self._threads += 1
            threading.Thread(target=self._work, name="registry", daemon=True).start()

    def take(self, subject: str, schema: AvroSchema) -> int | None:
        """Waits for the subject's order, and raises its error. None unless that schema was ordered."""
        if (order := self._open.pop(subject, None)) is None:
            return None
        self._await([order])
        return order.schema_id.result() if order.schema == schema else None

    def await_all(self) -> None:
        self._await(self._open.values())

    def close(self) -> None:
        for order in self._open.values():
            order.schema_id.cancel()
        for _ in range(self._threads):
            self._queue.put(None)

    def _await(self, orders: Collection[_Order]) -> None:
        while wait([order.schema_id for order in orders], _PULSE_SECONDS).not_done:
            self._pulse()

    def _work(self) -> None:
        for order in iter(self._queue.get, None):
            if order.schema_id.set_running_or_notify_cancel():
                try:
                    order.schema_id.set_result(self._register(order.subject, order.schema))
                except Exception as error:
                    order.schema_id.set_exception(error)
