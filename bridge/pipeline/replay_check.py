"""The stretch of a stream that lies before the checkpoint. It must hold what was published, and no more."""

from bridge.errors import ProtocolError
from bridge.events import Begin, Commit, Event, Keepalive, Message, Relation, Startup, StrayAbort
from bridge.lsn import format_lsn
from bridge.pipeline import recovery


def starts_at_or_after(event: Event, lsn: int) -> bool:
    """For an event between transactions: whether it shows that everything before `lsn` has been sent."""
    match event:
        case Begin(commit_lsn=position) | Keepalive(wal_end=position):
            return position >= lsn
        case Message():
            # A message has the position of its end.
            return event.lsn > lsn
    return False


class ReplayCheck:
    """Tells the server that wrote the checkpoint's WAL from a restored copy, by what it sends again."""

    def __init__(self, checkpoint_lsn: int, replay: Begin | None) -> None:
        """`replay` is the last published transaction, if the stream starts with it."""
        self._checkpoint_lsn = checkpoint_lsn
        self._replay = replay
        self._replay_began = False

    @staticmethod
    def describes_stream(event: Event) -> bool:
        """Whether the event still counts behind the checkpoint, because the server will not send it again."""
        return isinstance(event, Startup | Relation)

    def is_behind_checkpoint(self, event: Event) -> bool:
        if self._replay:
            self._check_replayed(self._replay, event)
            return True
        if starts_at_or_after(event, self._checkpoint_lsn):
            return False
        if isinstance(event, Begin):
            raise recovery.gap(
                f"The server has an unpublished transaction at {format_lsn(event.commit_lsn)}, "
                "before the checkpoint; it may be a restored copy"
            )
        if not isinstance(event, Startup | Keepalive | Message | StrayAbort):
            raise ProtocolError("The server sent part of a transaction without its beginning.")
        return True

    def _check_replayed(self, expected: Begin, event: Event) -> None:
        match event:
            case Begin() if event == expected:
                self._replay_began = True
            case Commit() if self._replay_began:
                self._replay = None
            case Begin(commit_lsn=lsn) | Keepalive(wal_end=lsn) if not self._replay_began:
                if isinstance(event, Begin) or lsn > expected.commit_lsn:
                    raise recovery.gap(
                        f"The server lacks the transaction published at {format_lsn(expected.commit_lsn)}; "
                        "it may be a restored copy"
                    )
