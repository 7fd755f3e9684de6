"""Registers schemas on other threads ahead of need. A registry takes one schema a request, and may be far away."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from bridge.kafka.formats import AvroSchema

_REQUESTS_AT_ONCE = 4


class Orders:
    def __init__(self, register: Callable[[str, AvroSchema], int]) -> None:
        self._register = register
        self._threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "registry")
        self._subjects: set[str] = set()
        self._open: dict[str, tuple[AvroSchema, Future[int]]] = {}

    def place(self, subject: str, schema: AvroSchema) -> None:
        """Only a subject's first order counts, so that its versions keep their sequence."""
        if subject not in self._subjects:
            self._subjects.add(subject)
            self._open[subject] = schema, self._threads.submit(self._register, subject, schema)

    def take(self, subject: str, schema: AvroSchema) -> int | None:
        """Waits for the subject's order, and raises its error. None unless that schema was ordered."""
        if subject not in self._open:
            return None
        ordered, future = self._open.pop(subject)
        if ordered == schema:
            return future.result()
        future.exception()
        return None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
