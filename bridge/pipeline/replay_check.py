"""The stretch of a stream that lies before the checkpoint. It must hold what was published, and no more."""

from bridge.errors import ProtocolError
from bridge.events import Begin, Commit, Event, Keepalive, Message, Relation, Startup
from bridge.lsn import format_lsn
from bridge.pipeline import recovery
from bridge.pipeline.control_events import ControlEventHandler


class ReplayCheck:
    def __init__(self, router: ControlEventHandler, checkpoint_lsn: int, replay: Begin | None) -> None:
        """`replay` is the last published transaction, if the stream starts with it."""
        self._router = router
        self._checkpoint_lsn = checkpoint_lsn
        self._replay = replay
        self._replay_began = False

    def skips(self, event: Event) -> bool:
        """False for the first event that is not behind the checkpoint."""
        if self._replay:
            self._skip_replayed(self._replay, event)
            return True
        match event:
            case Begin(commit_lsn=lsn) | Keepalive(wal_end=lsn) if lsn >= self._checkpoint_lsn:
                return False
            case Message(lsn=lsn) if lsn > self._checkpoint_lsn:
                return False
            case Begin(commit_lsn=lsn):
                raise recovery.gap(
                    f"The server has an unpublished transaction at {format_lsn(lsn)}, before the checkpoint; "
                    "it may be a restored copy"
                )
            case Startup():
                return self._router.handle(event)
            case Keepalive() | Message():
                return True
            case _:
                raise ProtocolError("The server sent part of a transaction without its beginning.")

    def _skip_replayed(self, expected: Begin, event: Event) -> None:
        match event:
            case Startup() | Relation():
                self._router.handle(event)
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
