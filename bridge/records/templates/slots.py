"""What stands for a value while a template is made, and envelopes that hold such stand-ins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from bridge.events import Datum, Origin
from bridge.records.avro.fields import Field
from bridge.records.transactions import Stamp


class Source(IntEnum):
    NOTHING = 0
    # A cell of the old row or the new, and the map of what their fields could not hold.
    BEFORE = 1
    AFTER = 2
    BEFORE_OVERFLOW = 3
    OVERFLOW = 4
    # The rest come from the stamp. Those from COMMIT_MS on are the same for all rows of a transaction.
    LSN = 5
    SEQUENCE = 6
    EVENT_ID = 7
    TOTAL_ORDER = 8
    TOPIC_ORDER = 9
    COMMIT_MS = 10
    COMMIT_US = 11
    COMMIT_NS = 12
    NOW_MS = 13
    NOW_US = 14
    NOW_NS = 15
    XID = 16
    COMMIT_LSN = 17
    TRANSACTION_ID = 18
    ORIGIN = 19
    ORIGIN_LSN = 20


class NoTemplateError(Exception):
    """The records depend on a row in a way that no template can state."""


@dataclass(eq=False, slots=True)
class Slot:
    """A value that is never null."""

    source: Source


@dataclass(eq=False, slots=True)
class CellSlot(Slot):
    field: Field
    # The value for a cell that has data. It notes an overflow in the map.
    value: Callable[[Datum, dict[str, str]], object]
    # Whether a NULL can be written, and as what.
    takes_null: bool = False
    null: object = None
    # `value` does not look at the cell.
    is_masked: bool = False


OVERFLOW_SLOTS = {"overflow": Slot(Source.OVERFLOW), "before_overflow": Slot(Source.BEFORE_OVERFLOW)}


def slotted(envelope_at: Callable[[Stamp], dict[str, Any]], marker: str, has_origin: bool) -> dict[str, Any]:
    """The envelope with a slot for each value that two stamps make differently."""
    one, other = _probe(1, marker, has_origin), _probe(2, marker, has_origin)
    return _merged(envelope_at(one), envelope_at(other), _sources(one))


def some_stamp(marker: str, has_origin: bool) -> Stamp:
    return _probe(1, marker, has_origin)


def _probe(seed: int, marker: str, has_origin: bool) -> Stamp:
    """No two of its numbers are alike, in any unit."""
    return Stamp(
        commit_lsn=10 + seed,
        commit_time=seed * 1_000_001,
        xid=20 + seed,
        previous_lsn=30 + seed,
        origin=Origin(f"origin {seed}", 40 + seed) if has_origin else None,
        lsn=None if marker == "incremental" else 50 + seed,
        marker=marker,
        total_order=60 + seed,
        topic_order=70 + seed,
        now_us=seed * 3_000_003,
    )


def _sources(stamp: Stamp) -> dict[object, Source]:
    """What the compiled transcoder writes for each source, given this stamp."""
    lsn = "null" if stamp.lsn is None else f'"{stamp.lsn}"'
    sources: dict[object, Source] = {
        f'["{stamp.previous_lsn}",{lsn}]': Source.SEQUENCE,
        stamp.total_order: Source.TOTAL_ORDER,
        stamp.topic_order: Source.TOPIC_ORDER,
        stamp.commit_time // 1000: Source.COMMIT_MS,
        stamp.commit_time: Source.COMMIT_US,
        stamp.commit_time * 1000: Source.COMMIT_NS,
        stamp.now_us // 1000: Source.NOW_MS,
        stamp.now_us: Source.NOW_US,
        stamp.now_us * 1000: Source.NOW_NS,
        stamp.xid: Source.XID,
        stamp.commit_lsn: Source.COMMIT_LSN,
        f"{stamp.xid}:{stamp.commit_lsn}": Source.TRANSACTION_ID,
    }
    if stamp.lsn is not None:
        sources |= {stamp.lsn: Source.LSN, f"{stamp.xid}:{stamp.lsn}": Source.EVENT_ID}
    if stamp.origin:
        sources |= {stamp.origin.name: Source.ORIGIN, stamp.origin.lsn: Source.ORIGIN_LSN}
    return sources


def _merged(one: dict[str, Any], other: dict[str, Any], sources: Mapping[object, Source]) -> dict[str, Any]:
    def merge(value: Any, otherwise: Any) -> object:
        if value == otherwise:
            return value
        if isinstance(value, dict) and isinstance(otherwise, dict):
            return _merged(value, otherwise, sources)
        if not isinstance(value, int | str) or value not in sources:
            raise NoTemplateError
        return Slot(sources[value])

    return {name: merge(value, other[name]) for name, value in one.items()}
