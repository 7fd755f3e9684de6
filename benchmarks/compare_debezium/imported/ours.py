"""walbridge's side of a case: what `walbridge import` writes, run as it stands."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from benchmarks.arena import Arena, Database
from benchmarks.compare_debezium.imported import stage
from benchmarks.compare_debezium.imported.case import Case
from benchmarks.compare_debezium.imported.published import Published, Record, read_records
from benchmarks.waiting import wait_for
from bridge.config import Config, load_config
from bridge.config.connector.importing import import_connector
from bridge.runtime import admin
from bridge.runtime.process import ProcessState
from bridge.runtime.run import run_bridge


def imported(arena: Arena, settings: dict[str, str]) -> Config:
    """Only the brokers and the password are given besides, as a user would give them."""
    folder = Path(tempfile.mkdtemp(dir=arena.folder))
    (folder / "connector.json").write_text(json.dumps(settings))
    import_connector(folder / "connector.json", folder / "walbridge.toml")
    environment = {
        "WALBRIDGE_KAFKA__BOOTSTRAP_SERVERS": arena.kafka,
        "WALBRIDGE_POSTGRES__PASSWORD": settings["database.password"],
    }
    return load_config(folder / "walbridge.toml", environment)


def config_for(arena: Arena, case: Case, database: Database) -> Config:
    return imported(arena, case.local(case.settings, database.dsn, arena.registry))


def catch_up(config: Config) -> None:
    run_bridge(config, ProcessState(), until_caught_up=True)


class NewTopics:
    """Those that appear from now on. Cases use the same names, so they run one after another."""

    def __init__(self, arena: Arena, name: str) -> None:
        self._arena, self._earlier = arena, set(arena.topics(""))
        self._own = {f"{name}.{kind}" for kind in ("commits", "catalog", "dead_letters")}

    def names(self) -> set[str]:
        return set(self._arena.topics("")) - self._earlier - {"__consumer_offsets", "__transaction_state"}

    def records(self) -> list[Record]:
        return read_records(self._arena, self.names() - self._own)

    def delete(self) -> None:
        names = self.names()
        for deleted in self._arena.admin.delete_topics([*names]).values() if names else ():
            deleted.result()
        wait_for(lambda: not self.names(), "the topics to go")
        with httpx.Client(base_url=self._arena.registry, trust_env=False) as registry:
            for subject in registry.get("/subjects").json():
                if subject.rpartition("-")[0] in names:
                    registry.delete(f"/subjects/{subject}").raise_for_status()


@contextmanager
def alone(arena: Arena, case: Case) -> Iterator[tuple[Database, NewTopics]]:
    with ExitStack() as resources:
        topics = NewTopics(arena, case.prefix)
        resources.callback(topics.delete)
        yield stage.prepare(arena, case, resources), topics


def publish(arena: Arena, case: Case) -> Published:
    with alone(arena, case) as (database, topics):
        config = config_for(arena, case, database)
        admin.initialize(config)
        catch_up(config)
        xids, _ = stage.write(case, database)
        catch_up(config)
        return Published(stage.inputs(arena, case), xids, topics.records())
