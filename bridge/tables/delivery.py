"""What must stay true for PostgreSQL to send a relation's changes, and whether it has between two looks."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from bridge.tables.schema import TableSchema


@dataclass(frozen=True)
class Delivery:
    """How one relation stood at the last look. An empty or zero field is not known."""

    id: int
    # As `postgres/memberships.py` describes them.
    memberships: tuple[str, ...]
    filenode: int = 0
    # `VACUUM FULL` and `TRUNCATE` keep the TOAST table's id. A rewrite by `ALTER TABLE` does not.
    toast_id: int = 0
    # Differs after any DDL on the relation.
    definition: str = ""


@dataclass(frozen=True)
class Audit:
    """What a look at the catalog found. It travels in the WAL, behind all that it could see."""

    # The relations that may differ from what is stored.
    relations: tuple[Delivery, ...]
    # The format of the event triggers, and after a space their version. Empty for a bridge that has none.
    event_triggers: str = ""
    triggers_enabled: bool = True
    # Relations that hold rows which the transaction that gave them a new file wrote.
    rewritten: tuple[int, ...] = ()


class _Membership(NamedTuple):
    carries: str
    publication: str
    place: str
    truncate_trigger: str = ""


def deliveries_for(schema: TableSchema, known: tuple[Delivery, ...]) -> tuple[Delivery, ...]:
    """Those of `known` that are still the table's, and what a report says of its new relations."""
    by_id = {one.id: one for one in known}
    return tuple(
        by_id.get(part.id) or Delivery(part.id, part.memberships, part.filenode)
        for part in schema.partitions
        if part.id in by_id or part.memberships
    )


def with_last_memberships(schema: TableSchema, known: tuple[Delivery, ...]) -> TableSchema:
    """For a table under a new name: a rename does not report the relations that it leaves unlocked."""
    last = {one.id: one.memberships for one in known}
    parts = (
        replace(part, memberships=part.memberships or last.get(part.id, ())) for part in schema.partitions
    )
    return replace(schema, partitions=tuple(parts))


def triggers_lapsed(before: str, audit: Audit) -> bool:
    """Whether DDL may have gone unreported. A migration replaces the triggers within one transaction."""
    if not (before and audit.event_triggers):
        return False
    same_format = before.partition(" ")[0] == audit.event_triggers.partition(" ")[0]
    return not audit.triggers_enabled or (same_format and before != audit.event_triggers)


def may_have_been_unlogged(old: Delivery, new: Delivery) -> bool:
    """`SET UNLOGGED` and back gives a new file. PostgreSQL refuses it only for a table published by name."""
    by_name = any(one.place.startswith("table.") for one in _parse(new))
    return old.filenode not in (0, new.filenode) and not by_name


def interruption(old: Delivery | None, new: Delivery, audit: Audit, *, lapsed: bool) -> str | None:
    """Why changes between the two looks may not have been sent."""
    if lapsed and (old is None or old.definition != new.definition):
        return "it may have been altered while the event triggers were disabled"
    if old is None:
        return None
    before, now = _parse(old), _parse(new)
    # With no membership left that carries updates, the table is insert-only or refused.
    now = [one for one in now if one.carries == "all"] or now
    kept = [
        (one, other)
        for one in before
        for other in now
        if _is_same_publication(one.publication, other.publication)
    ]
    narrowed = all(one.carries == "inserts" for one in now) and any(one.carries == "all" for one in before)
    if not kept and not narrowed:
        return "its publication or replication set was altered or made again"
    if not any(one.place == other.place for one, other in kept) and not narrowed:
        return "it was out of its publication or replication set for a while, or was filtered"
    if old.filenode not in (0, new.filenode) and not _saw_truncates(before[0], now[0]):
        return "it may have been truncated while pglogical's trigger on it was disabled"
    if not audit.event_triggers and may_have_been_unlogged(old, new):
        new_toast = old.toast_id and new.toast_id and old.toast_id != new.toast_id
        if new_toast or new.id in audit.rewritten:
            return "it was rewritten, and may have been unlogged for a while"
    return None


def _parse(delivery: Delivery) -> list[_Membership]:
    return [_Membership(*text.split()) for text in delivery.memberships]


def _is_same_publication(old: str, new: str) -> bool:
    """Turning on `publish_generated_columns`, which an upgrade to PostgreSQL 18 calls for, loses nothing."""
    widened = new.endswith(".stored") and not old.endswith(".stored")
    return old == new or (widened and old.partition(".")[0] == new.partition(".")[0])


def _saw_truncates(old: _Membership, new: _Membership) -> bool:
    """Only a trigger that is enabled ALWAYS also fires under `session_replication_role = replica`."""
    version = new.truncate_trigger
    return not version or (version == old.truncate_trigger and version.endswith(".A"))
