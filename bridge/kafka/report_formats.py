"""What the mirror and `verify` leave in Kafka for those who have no Spark.

Each report is the metadata of an offset that the group `walbridge-<name>` has committed: the mirror's on the commits
topic, and that of `verify` on the catalog topic. So its writer needs no right to write a topic, and the bridge needs
no further right to read it. Times are in seconds since 1970. A new field needs a default.
"""

from pydantic import BaseModel

# Kafka's default for offset.metadata.max.bytes.
MOST_BYTES = 4096
# confluent-kafka takes the metadata for a C string, and without this would read on past its end.
_END = "\0"


class CutReport(BaseModel):
    cut: int
    # Given by `keep_cut`.
    names: tuple[str, ...] = ()
    made_at: float
    # Of the last change that it holds, if it holds any.
    commit_time: float | None
    end_lsn: int
    complete: bool


class MirrorReport(BaseModel):
    at: float
    # mirroring, or stopped where it was told to stop or had caught up.
    phase: str
    # Of the last commit record that the mirror has dealt with.
    sequence: int | None = None
    # Whatever Kafka held at these moments is in a cut, and in a complete cut.
    current_as_of: float | None = None
    complete_as_of: float | None = None
    last_complete: CutReport | None = None
    # The newest first.
    cuts: tuple[CutReport, ...] = ()
    incomplete_count: int = 0
    set_aside_count: int = 0
    # As many as there is room for.
    set_aside: tuple[str, ...] = ()

    def encode(self) -> str:
        return _fitted(self, "set_aside", "cuts")


class TableVerdict(BaseModel):
    table: str
    verdict: str
    differences: int


class VerifyReport(BaseModel):
    at: float
    compared: int
    equal: int
    # Those that are not equal first, and as many as there is room for.
    tables: tuple[TableVerdict, ...]

    def encode(self) -> str:
        return _fitted(self, "tables")


def _fitted(report: BaseModel, *lists: str) -> str:
    """Shortens the lists from their ends, one list after the other, until the report fits."""
    for name in lists:
        while len(report.model_dump_json().encode()) >= MOST_BYTES and (items := getattr(report, name)):
            report = report.model_copy(update={name: items[: len(items) * 9 // 10]})
    return report.model_dump_json() + _END
