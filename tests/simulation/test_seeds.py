"""The core keeps its promises on every seed, and the seeds reach the situations that put them at risk."""

from collections import Counter

import pytest

from tests.simulation.__main__ import main
from tests.simulation.world import World, simulate

_SEEDS = 300
_AT_LEAST = 5
_PORT_CALLS = ("read", "confirm", "send", "send_state", "flush", "commit", "mark", "open_chunk", "read_piece")
_SITUATIONS = (
    *(f"a crash at {call}" for call in _PORT_CALLS),
    "a transaction overtakes an older one",
    "a commit LSN equals the previous end",
    "a keepalive arrives inside a transaction",
    "a message outside a transaction",
    "a truncate",
    "the slot moves back",
    "the last transaction is sent again",
    "a lost slot is noticed",
    "an unknown outcome is a commit",
    "an unknown outcome is an abort",
    "a late commit arrives inside a transaction",
    "a manifest travels with its records",
    "a wrong manifest is aborted",
    "a late abort arrives inside a transaction",
    "fencing aborts records",
    "a zombie tries to commit",
    "a clean stop",
    "a change is left to the first snapshot",
    "a change of shape is found by looking",
    "a snapshot is taken up at its cursor",
    "two ranges of a table are read at once",
    "two tables are read at once",
    "two workers share a table's pages",
    "a chunk finds its table locked",
    "a chunk finds its table changed",
    "a chunk misses a commit that was streamed",
    "a change lands between a chunk and its mark",
    "an update without its TOAST value lands between a chunk and its mark",
    "a moved row is read again",
    "a watermark row, keyed",
    "a watermark row, keyed full",
    "an exported row, keyed",
    "an exported row, keyless",
    "an exported row, insert only",
    "a complete table is compared",
    "a schema is refused",
    "a row sets its table aside",
    "a table is read again after it was set aside",
    "a dead letter for a change",
    "a dead letter for a snapshot's row",
    "a row for the added output alone",
    "a table of the added output is compared",
)


def test_the_core_keeps_its_promises_in_every_risky_situation() -> None:
    seen = sum(map(simulate, range(_SEEDS)), Counter())
    assert {name: seen[name] for name in _SITUATIONS if seen[name] < _AT_LEAST} == {}


def test_a_table_that_is_refused_at_a_rebuild_loses_its_earlier_rows() -> None:
    """Seeds that are not steered seldom come here."""
    statements = {"insert": 4, "delete": 4, "switch_key": 1}
    faults = {"faults": {"slot_lost": 1}, "fault_rate": 0.02, "activity": 0.3, "slow_commits": 0, "aim": 0}
    fixed = {"by_trigger": True, "tables": {"a": "keyed"}, "statements": statements, "errors": "stop"}
    seen = sum((World(seed, **fixed, **faults).run() for seed in range(10)), Counter())
    assert seen["a table with earlier rows is refused at a rebuild"] > 0


def test_a_seed_always_gives_the_same_run() -> None:
    def outcome(seed: int) -> object:
        world = World(seed)
        return world.run(), world.broker.ends, world.broker.checkpoint()

    assert outcome(1) == outcome(1) != outcome(2)


def test_the_command_reports_success(capsys: pytest.CaptureFixture[str]) -> None:
    assert main(["--seeds", "2"]) == 0
    assert "2 seeds passed." in capsys.readouterr().out
