"""The statements that walbridge may make fail. Each quotes the words of docs/reference/postgres.md that say so."""

import re
from typing import NamedTuple


class Allowed(NamedTuple):
    name: str
    modes: tuple
    statement: str
    error: str
    documented_as: str
    # The start of another statement that must be under way.
    during: str | None = None


ALLOWED = (
    Allowed(
        "SET UNLOGGED on a published table",
        ("pgoutput", "no-trigger"),
        r"SET UNLOGGED$",
        r"error 55000 cannot change table .* to unlogged",
        "`ALTER TABLE t SET UNLOGGED`, on pgoutput | It is refused for a published table",
    ),
    Allowed(
        "a write to a table that lost its identity, without the trigger",
        ("no-trigger",),
        r"^(UPDATE|DELETE) ",
        r"error 55000 cannot (update|delete from) table .* does not have a replica identity",
        "If a published table loses its replica identity, PostgreSQL refuses its updates",
    ),
    Allowed(
        "a write while the identity's index is dropped concurrently",
        ("pgoutput",),
        r"^(UPDATE|DELETE) ",
        r"error 55000 cannot (update|delete from) table .* does not have a replica identity",
        "`UPDATE` or `DELETE` during `DROP INDEX CONCURRENTLY` of the replica identity's index, on pgoutput",
        during="DROP INDEX CONCURRENTLY",
    ),
)


def allowance(mode, steps, outcomes, number):
    for one in ALLOWED:
        if (
            mode in one.modes
            and re.search(one.statement, steps[number].action)
            and re.search(one.error, str(outcomes[number]))
            and (one.during is None or _is_unfinished(one.during, steps, outcomes, number))
        ):
            return one
    return None


def _is_unfinished(statement, steps, outcomes, number):
    """Whether such a statement was still waiting at that step, or has been cancelled half way."""
    return any(
        step.action.startswith(statement)
        and (
            outcomes[earlier].result in ("waiting", "error 57014")
            or (outcomes[earlier].waited_until or 0) > number
        )
        for earlier, step in enumerate(steps[:number])
    )
