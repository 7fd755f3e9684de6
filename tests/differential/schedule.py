"""A schedule: who does what, in which order. Its text form has one `actor: action` to a line."""

from typing import NamedTuple

SESSIONS = ("A", "B", "C")
_DDL = ("CREATE", "ALTER", "DROP", "TRUNCATE", "CLUSTER", "VACUUM", "REINDEX", "COMMENT", "GRANT", "DO")
# Put around a statement that only a superuser may run.
AS_SUPERUSER = "SET ROLE NONE; {}; SET ROLE app"


class Step(NamedTuple):
    """The actor is a session, whose action is SQL, or one of these:

    - `bridge`: `init`, `start`, `stop`, `pause` (time to work), or `check` (all commit, and the topics are compared).
    - `admin`: `remove TABLE`, `narrow` or `restore`, done to the bridge's own publications or replication sets.
    """

    actor: str
    action: str

    def __str__(self):
        return f"{self.actor}: {self.action}"

    @property
    def is_ddl(self):
        return self.actor in SESSIONS and self.action.removeprefix("SET ROLE NONE; ").startswith(_DDL)


INIT, START, STOP, PAUSE, CHECK = (Step("bridge", one) for one in ("init", "start", "stop", "pause", "check"))


def parse(text):
    """A schedule that does not say when to run `init` begins with it. ` -- ` starts a comment."""
    lines = (f" {line}".partition(" -- ")[0].strip() for line in text.splitlines())
    steps = [Step(*line.split(": ", 1)) for line in lines if line]
    return steps if INIT in steps else [INIT, *steps]
