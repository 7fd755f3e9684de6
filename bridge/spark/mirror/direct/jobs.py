"""What the driver and the executors tell each other."""

from dataclasses import dataclass, field
from typing import Any

# A data or delete file, as Iceberg's REST specification describes one in JSON.
ContentFile = dict[str, Any]


class Declined(Exception):
    """Leaves a table's batch to Spark SQL. The reason is logged, so it holds no value of a row."""


class Unsuited(Declined):
    """The table's next batches would be declined too."""


@dataclass(frozen=True)
class WriterSchema:
    """A value schema of the table's topic."""

    # In JSON.
    avro: str
    # The name and number of the column in each field of an image.
    columns: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Expected:
    """What the manifests list for one Kafka partition."""

    start: int
    end: int
    records: int


@dataclass(frozen=True)
class Target:
    """A mirror or history table, at the snapshot that the batch is to follow."""

    is_history: bool
    # In JSON.
    schema: str
    properties: dict[str, str]
    format_version: int
    spec_id: int
    # A table without a snapshot has no manifest list, and names its metadata file instead.
    manifest_list: str | None
    metadata_file: str | None
    # How the location of each new file begins.
    prefix: str
    store_properties: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class Job:
    """One source table's part of a batch."""

    partitions: dict[int, Expected]
    schemas: dict[int, WriterSchema]
    # The numbers of the key's columns.
    key: tuple[int, ...]
    inserts_are_new: bool
    end_lsn: int
    targets: tuple[Target, ...]


@dataclass
class Delta:
    """The files that one snapshot adds and removes."""

    added: list[ContentFile] = field(default_factory=list)
    removed: list[ContentFile] = field(default_factory=list)


@dataclass(frozen=True)
class Written:
    """A job's files, which no reader sees yet, and its last change."""

    deltas: tuple[Delta, ...]
    commit_lsn: int = 0
    commit_time: int = 0
