"""The JSON of control messages. It may have waited in the WAL since an earlier release, so none of it changes.

Every message has `to` and `kind`. The event trigger of format 2 adds `format`, and puts the rest in `body`.
That of format 1, and the bridge itself, put the rest beside them.
"""

from typing import Any

from pydantic import BaseModel, Field

from bridge.tables.describe import PartitionJson, TableJson, TypeJson


class Envelope(BaseModel):
    to: str
    kind: str
    format: int = 1
    body: dict[str, Any] | None = None


class Relation(BaseModel):
    id: int


class Relations(BaseModel):
    ids: tuple[int, ...]


class Shape(BaseModel):
    # None where the table was dropped while the trigger described it.
    table: TableJson | None
    witnessed: bool
    locked: bool = True


class Gone(Relation):
    maybe_attached: bool = False


class Mark(BaseModel):
    label: str


class Named(BaseModel):
    namespace: str = Field(alias="schema")
    name: str


class Snapshot(Named):
    where: str | None
    reset: bool
    signature: str = ""


class Delivery(Relation):
    memberships: tuple[str, ...]
    filenode: int
    toast_id: int
    definition: str


class Audit(BaseModel):
    relations: tuple[Delivery, ...]
    event_triggers: str
    triggers_enabled: bool
    rewritten: tuple[int, ...]


class Table(BaseModel):
    table: TableJson
    by_trigger: bool
    unlocked: tuple[int, ...] = ()


class Partitions(BaseModel):
    root: int
    partitions: tuple[PartitionJson, ...] | None


class Detached(Relations):
    root: int


class Types(Relations):
    types: tuple[TypeJson, ...] | None


class Schema(Relations):
    name: str
