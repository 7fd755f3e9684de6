"""A case's database."""

from contextlib import ExitStack
from typing import Any

from benchmarks.arena import Arena, Database
from benchmarks.compare_debezium.imported.case import Case
from benchmarks.compare_debezium.imported.tables import Workload


def inputs(arena: Arena, case: Case) -> dict[str, Any]:
    """All that a tool's records depend on. Avro's keys hold the ids that this registry gave."""
    workload = Workload(case)
    sql = {"tables": [*workload.prepare()], "writes": [*workload.transactions()]}
    return {"settings": case.current, "registry": arena.registry, **sql}


def prepare(arena: Arena, case: Case, resources: ExitStack) -> Database:
    """Its name is in the records, so it is the same in every run."""
    database = resources.enter_context(Database(arena, name=f"case_{case.name}"))
    for statement in Workload(case).prepare():
        database.sql(statement)
    return database


def write(case: Case, database: Database, part: slice = slice(None)) -> tuple[list[int], int]:
    """Returns the ids of the transactions, and the position before the last statement."""
    xids, position = [], 0
    for statements in list(Workload(case).transactions())[part]:
        with database.connection.transaction():
            for statement in statements:
                ((position,),) = database.sql("SELECT pg_current_wal_insert_lsn() - '0/0'")
                database.sql(statement)
            xids.append(database.sql("SELECT txid_current()")[0][0])
    return xids, int(position)
