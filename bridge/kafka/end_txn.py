"""Tells whether librdkafka may have sent an EndTxn request again while a copy was still on its way.

It does so when its connection to the transaction coordinator fails or a request on it times out, and without
KIP-890 the broker cannot tell which transaction a copy was meant for. Neither `commit_transaction` nor
`error_cb` reports all of these. The `broker` debug log does, at the price of six other lines for each commit.
"""

DEBUG_CONTEXT = "broker"

_COORDINATOR = "TxnCoordinator"
_GIVING_UP = ("FAIL", "REQTMOUT")


class EndTxnLog:
    """Takes the place of the producer's logger."""

    def __init__(self) -> None:
        self._knows_coordinator = False
        self._gave_up = False

    def log(self, level: int, template: str, facility: str, client: str, text: str) -> None:
        if _COORDINATOR in text:
            self._knows_coordinator = True
            self._gave_up |= facility in _GIVING_UP

    def start_request(self) -> None:
        self._gave_up = False

    @property
    def resent(self) -> bool:
        """A log that has never named the coordinator is not the one described above, and proves nothing."""
        return self._gave_up or not self._knows_coordinator
