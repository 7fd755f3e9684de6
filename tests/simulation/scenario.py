"""What a seed decides before its run starts. Each leaves some things out, so that others get their turn."""

from dataclasses import dataclass
from random import Random
from typing import Literal

from bridge.config import Config
from bridge.events import PluginName
from tests.simulation.tables import Kind

NAME = "sim"
BRIDGE_ID = "0123456789abcdef"
# The name that a table has in the middle of a swap. It is not captured.
ASIDE = "aside"
# The second output, and the prefix of its topics.
ADDED = "added"

_TABLES: dict[str, Kind] = {
    "b": "keyed",
    "log": "insert only",
    # Its records have no Kafka key, so it cannot use watermarks.
    "flat": "keyed",
    "whole": "keyed full",
    "bag": "keyless",
}
_STATEMENTS = {
    "insert": 12,
    "update": 16,
    "move": 8,
    "delete": 5,
    "truncate": 0.5,
    "add_column": 0.8,
    "drop_column": 0.4,
    "replace_column": 0.4,
    "rename_column": 0.4,
    "switch_key": 0.4,
    "switch_identity": 0.3,
    "rewrite": 0.6,
    "retype": 0.3,
    "rewrite_key": 0.3,
    "vacuum_full": 0.3,
    "recreate": 0.5,
    "swap": 0.3,
    "request_snapshot": 3,
    "message": 1.5,
}
_FAULTS = {"crash": 4, "outage": 2, "takeover": 2, "stop": 1, "server_crash": 2, "slot_lost": 0.4}


@dataclass(frozen=True)
class Scenario:
    plugin: PluginName
    # Whether the event trigger is installed.
    by_trigger: bool
    binary: bool
    tables: dict[str, Kind]
    keys: int
    chunk_rows: int
    partitions: int
    rows_per_second: int | None
    statements: dict[str, float]
    faults: dict[str, float]
    # For each call through a port: how much the application does, the chance of a fault, the seconds it takes.
    activity: float
    fault_rate: float
    latency: float
    # The chance that a commit stays invisible for a while.
    slow_commits: float
    # The chance of a write to a table just before and just after a chunk of it is read.
    aim: float
    # With a policy that goes on, some rows are too large, and under "isolate" the registry refuses schemas.
    errors: Literal["stop", "isolate", "dead_letter"]
    # A second output is added, removed and added again, each after this many statements.
    output_period: int | None = None
    # The chance that something else takes an offset before a batch of records.
    stray_offsets: float = 0.06
    # With none, each chunk of an export is read when it is asked for.
    snapshot_workers: int = 0

    @classmethod
    def draw(cls, random: Random) -> "Scenario":
        plugin: PluginName = random.choice(("pglogical", "pgoutput"))
        by_trigger = plugin == "pglogical" or random.random() < 0.65
        possible = list(_TABLES) if plugin == "pgoutput" else ["b", "log", "flat"]
        names = random.sample(possible, random.randint(0, 2))
        impossible = {"message", "switch_identity"} if plugin == "pglogical" else set()
        if not by_trigger:
            impossible = {"recreate", "switch_key"}
        statements = {
            name: weight * random.choice((0, 1, 1, 3) if weight < 5 else (1, 2))
            for name, weight in _STATEMENTS.items()
            if name not in impossible
        }
        errors = random.choice(("stop", "stop", "isolate", "dead_letter"))
        if errors != "stop":
            statements["enlarge"] = random.choice((1, 4))
        return cls(
            plugin=plugin,
            by_trigger=by_trigger,
            binary=random.random() < 0.5,
            tables={"a": "keyed"} | {name: _TABLES[name] for name in names},
            keys=random.choice((6, 12, 20)),
            chunk_rows=random.choice((1, 2, 3, 5, 50)),
            partitions=random.randint(1, 3),
            rows_per_second=random.choice((None, None, None, 20)),
            statements=statements,
            faults={name: weight * random.choice((0.1, 1, 2)) for name, weight in _FAULTS.items()},
            activity=random.choice((0.4, 0.7, 1.2)),
            fault_rate=random.choice((0.003, 0.01, 0.025)),
            latency=random.choice((0.002, 0.02, 0.15)),
            slow_commits=random.choice((0, 0.2, 0.6)),
            aim=random.choice((0.1, 0.4, 0.7)),
            errors=errors,
        )

    def config(self, *, with_added_output: bool = False) -> Config:
        return Config.model_validate(
            {
                "name": NAME,
                "postgres": {
                    "dsn": "unused",
                    "insert_only": ["public.log"],
                    "exclude_tables": [f"public.{ASIDE}"],
                    "values": "auto" if self.binary else "text",
                },
                "kafka": {"bootstrap_servers": "unused:1"},
                "format": {"message_keys": {"public.flat": []}},
                "outputs": [{"name": ADDED, "topic": ADDED + ".{schema}.{table}"}] * with_added_output,
                "errors": {"record" if self.errors == "dead_letter" else "table": self.errors},
                "registry": {"url": "http://unused"},
                "snapshot": {"chunk_rows": self.chunk_rows, "max_rows_per_second": self.rows_per_second},
            }
        )


def topic_of(table: str) -> str:
    return f"{NAME}.public.{table}"
