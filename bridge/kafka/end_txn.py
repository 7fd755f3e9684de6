"""Tells whether librdkafka sent a commit's EndTxn request more than once.

It sends the request again after a disconnect or a timeout, and without KIP-890 the broker cannot tell which
transaction a copy was meant for. Neither `commit_transaction` nor `error_cb` reports every such retry. The
`eos` debug log does: it has one line for each copy that was answered or given up.
"""

DEBUG_CONTEXT = "eos"


class EndTxnLog:
    """Takes the place of the producer's logger."""

    def __init__(self) -> None:
        self._outcomes: list[str] = []

    def log(self, level: int, template: str, facility: str, client: str, text: str) -> None:
        if facility == "ENDTXN":
            self._outcomes.append(text)

    def take_resent(self) -> bool:
        """For the commit that has just succeeded. Only one clean answer proves that no copy is still on its way."""
        outcomes, self._outcomes = self._outcomes, []
        return len(outcomes) != 1 or "NO_ERROR" not in outcomes[0]
