"""The statements that walbridge may make fail. Each quotes the words of docs/postgres.md that say so."""

import re
from typing import NamedTuple


class Allowed(NamedTuple):
    name: str
    modes: tuple
    statement: str
    error: str
    documented_as: str


ALLOWED = (
    Allowed(
        "SET UNLOGGED on a published table",
        ("pgoutput", "no-trigger"),
        r"SET UNLOGGED$",
        r"error 55000 cannot change table .* to unlogged",
        "PostgreSQL itself refuses `SET UNLOGGED` on a published table",
    ),
    Allowed(
        "a write to a table that lost its identity, without the trigger",
        ("no-trigger",),
        r"^(UPDATE|DELETE) ",
        r"error 55000 cannot (update|delete from) table .* does not have a replica identity",
        "If a published table loses its replica identity, PostgreSQL refuses its updates",
    ),
)


def allowance(mode, step, outcome):
    for one in ALLOWED:
        if mode in one.modes and re.search(one.statement, step.action) and re.search(one.error, str(outcome)):
            return one
    return None
