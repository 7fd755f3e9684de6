"""The changes of each table's columns and key, as far as the catalog topic still holds them."""

from collections import defaultdict, deque
from typing import NamedTuple

from bridge.kafka import formats
from bridge.kafka.state import TopicNews
from bridge.tables.schema import TableName

_KEPT_FOR_A_TABLE = 50


class SchemaChange(NamedTuple):
    # Seconds since 1970, when the bridge published it.
    at: float
    commit_lsn: int
    what: str
    # Lines such as `price numeric(10,2)`. A column that was renamed or retyped is in both.
    removed: list[str]
    added: list[str]


class SchemaHistory:
    """Each call reads only the records that have come since the last."""

    def __init__(self, catalog: TopicNews) -> None:
        self._catalog = catalog
        self._lines: dict[str, list[tuple[int, str]]] = {}
        self._changes: dict[str, deque[SchemaChange]] = defaultdict(lambda: deque(maxlen=_KEPT_FOR_A_TABLE))

    def of(self, table: str) -> list[SchemaChange]:
        """The latest first."""
        return list(self._changes.get(table, ()))

    def catch_up(self) -> None:
        for message in self._catalog.read():
            record = formats.decode_fixed("catalog", message.value() or b"")
            # A record with no schema is a further page of another's partitions.
            if not record["schema"]:
                continue
            table = str(TableName(record["schema"], record["table"]))
            old = self._lines.get(table)
            new = [(one["number"], f"{one['name']} {one['type']}") for one in record["columns"]]
            if new and record["key"]:
                new.append((0, f"KEY ({', '.join(record['key'])})"))
            if record["change"] == "dropped" or (old == [] and record["change"] == "refreshed"):
                new = []
            if new != (old or []):
                self._lines[table] = new
                self._changes[table].appendleft(
                    SchemaChange(
                        message.timestamp()[1] / 1000,
                        record["commit_lsn"],
                        "First seen"
                        if old is None
                        else "Altered"
                        if old and new
                        else record["change"].title(),
                        [line for number, line in old or () if (number, line) not in new],
                        [line for number, line in new if (number, line) not in (old or ())],
                    )
                )
