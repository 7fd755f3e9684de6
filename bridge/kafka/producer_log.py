"""Learns two things from librdkafka's `broker` debug log that its API does not tell, for a few lines a commit.

One is whether it may have sent an EndTxn request again while a copy was still on its way. It does so when its
connection to the transaction coordinator fails or a request on it times out, and without KIP-890 the broker cannot
tell which transaction a copy was meant for. Neither `commit_transaction` nor `error_cb` reports all of these.

The other is when the coordinator took a transaction's first partitions.
"""

import time

DEBUG_CONTEXT = "broker"

_COORDINATOR = "TxnCoordinator"
_GIVING_UP = ("FAIL", "REQTMOUT")
_ADMITTED = "partitions added to transaction"


class ProducerLog:
    """Takes the place of the producer's logger. Lines arrive while the producer is polled or flushed."""

    def __init__(self) -> None:
        self.admitted_at: float | None = None
        self._knows_coordinator = False
        self._gave_up = False

    def log(self, level: int, template: str, facility: str, client: str, text: str) -> None:
        if _COORDINATOR in text:
            self._knows_coordinator = True
            self._gave_up |= facility in _GIVING_UP
        elif self.admitted_at is None and text.endswith(_ADMITTED):
            self.admitted_at = time.monotonic()

    def start_transaction(self) -> None:
        self.admitted_at = None

    def start_end_txn(self) -> None:
        self._gave_up = False

    @property
    def resent(self) -> bool:
        """A log that has never named the coordinator is not the one described above, and proves nothing."""
        return self._gave_up or not self._knows_coordinator
