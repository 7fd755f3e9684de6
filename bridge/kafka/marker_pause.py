"""Learns how long to wait between two Kafka transactions.

The broker writes a commit's markers after answering, and refuses the next transaction until then. librdkafka asks
again only 20 ms later. Markers take under a millisecond on one host, and ten times that on a replicated cluster.
"""

_RETRY_SECONDS = 0.02
# A refused transaction waits for the retry and two round trips. The flush that times it may start a little late.
_REFUSED_SECONDS = 0.018
_FIRST_SECONDS = 0.001
_SHORTEST_SECONDS = 0.0002
_GROWTH = 1.25
# Each success takes a thousandth off for each millisecond of the pause. So a pause of 1 ms settles where one
# transaction in 200 is refused, and a dearer one where more are.
_DECAY_A_SECOND = 1.0
# A transaction that begins later than this after the pause says nothing about it.
_PROMPT_SECONDS = 0.005


class MarkerPause:
    def __init__(self) -> None:
        self.seconds = _FIRST_SECONDS
        self._ended_at = float("-inf")
        self._round_trip = 0.0
        self._is_on_trial = False

    def ended(self, now: float, round_trip: float) -> None:
        """The coordinator has answered a commit or an abort, in that many seconds."""
        self._ended_at, self._round_trip = now, round_trip

    def left(self, now: float) -> float:
        return max(self._ended_at + self.seconds - now, 0)

    def began(self, now: float) -> None:
        self._is_on_trial = now - self._ended_at < self.seconds + _PROMPT_SECONDS

    def registered(self, waited: float) -> None:
        """The transaction waited that long for the coordinator to take its partitions."""
        if not self._is_on_trial:
            return
        if waited > _REFUSED_SECONDS + self._round_trip:
            self.seconds = min(self.seconds * _GROWTH, _RETRY_SECONDS)
        else:
            self.seconds = max(self.seconds * (1 - self.seconds * _DECAY_A_SECOND), _SHORTEST_SECONDS)
