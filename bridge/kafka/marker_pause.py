"""Learns how long to wait between two Kafka transactions.

The broker writes a commit's markers after answering, and refuses the next transaction until then. librdkafka asks
again only 20 ms later. Markers take about a millisecond on one host, and longer where they are replicated.
"""

_RETRY_SECONDS = 0.02
_FIRST_SECONDS = 0.0015
_SHORTEST_SECONDS = 0.0002
_GROWTH = 1.25
# Each success shortens the pause by the share that it is of this. So a pause of 1 ms settles where one transaction
# in 450 is refused, and a longer one where more are.
_DECAY_SCALE_SECONDS = 2.0
# A transaction that begins later than this after the pause says nothing about it.
_PROMPT_SECONDS = 0.005


class MarkerPause:
    def __init__(self) -> None:
        self.seconds = _FIRST_SECONDS
        self._ended_at = self._began_at = float("-inf")
        self._round_trip = 0.0

    def ended(self, now: float, round_trip: float) -> None:
        """The coordinator has answered a commit or an abort, in that many seconds."""
        self._ended_at, self._round_trip = now, round_trip

    def left(self, now: float) -> float:
        return max(self._ended_at + self.seconds - now, 0)

    def began(self, now: float) -> None:
        self._began_at = now

    def admitted(self, now: float, listening_since: float) -> None:
        """The coordinator has taken the transaction's first partitions. Before `listening_since`, we would not
        have heard of that."""
        is_prompt = self._began_at - self._ended_at < self.seconds + _PROMPT_SECONDS
        if not is_prompt or listening_since - self._began_at > _RETRY_SECONDS - _PROMPT_SECONDS:
            return
        if now - self._began_at > _RETRY_SECONDS + self._round_trip:
            self.seconds = min(self.seconds * _GROWTH, _RETRY_SECONDS)
        else:
            self.seconds = max(self.seconds * (1 - self.seconds / _DECAY_SCALE_SECONDS), _SHORTEST_SECONDS)
