"""What must hold for any input. A target returns, or raises to report a finding."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from bridge.errors import ProtocolError, TextValuesNeeded
from bridge.events import Begin, Change, Commit, Datum, Startup
from bridge.postgres.protocol import copy, pglogical
from bridge.postgres.protocol.walsender import decode_frame
from bridge.records import twin
from bridge.records.avro.encoder import avro_route
from bridge.records.avro.fields import Field
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.writer import AvroWriter
from bridge.records.routes import Route
from bridge.records.transcoder import TranscoderClass
from bridge.records.types.codec import Options, Profile
from bridge.records.types.columns import codec_for
from bridge.tables.schema import Column, PgType
from tests.fuzz.inputs import SEPARATOR, Form, Input
from tests.records.outputs import STYLES, route_for, with_modes
from tests.records.scenarios import Script, replay
from tests.records.tables import columns, plan_for
from tests.records.values import KINDS
from tests.support.frames import frame

BEGIN, COMMIT = Begin(1000, 5, 42), Commit(1000, 1048, 5)
# The table that fuzzed frames and COPY rows belong to.
TABLE = columns(id="int4!", name="text!", amount="numeric(12,2)", seen="timestamptz", list="int4[]")
_KINDS = list(KINDS)


def check_parsers(case: Input, types: Sequence[PgType]) -> None:
    """The Python decoders give a result or their typed error, and Avro can hold what they give."""
    if case.form is Form.VALUE:
        field = _field(types[case.index % len(types)], case.profile, case.encoding)
        datum = Datum(case.binary, case.payload)
        with suppress(ValueError, TextValuesNeeded):
            field.codec.text(datum)
        overflow: dict[str, str] = {}
        try:
            value = field.value(datum, overflow)
        except (ValueError, TextValuesNeeded):
            return
        assert value is not None or overflow, "a value became null without a trace"
        _writer(types[case.index % len(types)], case.profile, case.encoding).encode(value)
    elif case.form is Form.FRAMES:
        for each in case.payload.split(SEPARATOR):
            with suppress(ProtocolError):
                if isinstance(event := decode_frame(each, case.plugin, case.encoding), Startup):
                    pglogical.check_startup(event, "UTF8", case.binary)
    else:
        with suppress(ProtocolError):
            copy.decode_row(case.payload, [case.binary] * len(TABLE))
        with suppress(ProtocolError):
            copy.is_trailer(copy.strip_header(case.payload))


def check_transcoders(case: Input, compiled: TranscoderClass) -> None:
    """Both transcoders give the same records, state and typed errors."""
    if case.form is Form.VALUE:
        # With an odd index the value is also the key.
        kind = _KINDS[case.index // 2 % len(_KINDS)]
        route = _route(_value_plan(kind, bool(case.index % 2), case.profile, case.encoding), case.style)
        events = [BEGIN, Change(1, 900, (Datum(case.binary, case.payload),))]
        calls = [("bind", 1, route), ("feed", [_exact(frame(event, case.plugin)) for event in events], 5)]
    elif case.form is Form.FRAMES:
        route = _route(_table_plan(bool(case.index % 2), True, case.profile, case.encoding), case.style)
        calls = [("bind", 1, route), ("bind", 2, None)]
        calls += [("feed", [_exact(each)], 5) for each in case.payload.split(SEPARATOR)]
    else:
        route = _route(
            _table_plan(bool(case.index % 2), case.binary, case.profile, case.encoding), case.style
        )
        rows = [_exact(case.payload)]
        calls = [
            ("at_snapshot", 9, 5),
            ("copy_keys", route, rows),
            ("write_copy_rows", route, rows, "true", 5),
        ]
    script = Script(case.plugin, case.encoding, calls)
    fast, plain = replay(script, compiled), replay(script, twin.PythonTranscoder)
    assert fast == plain, f"the transcoders differ on {case}:\n{fast}\n{plain}"


def _exact(data: bytes) -> memoryview:
    """A buffer with no slack, so that reading one byte too many is seen. `bytes` has a spare NUL."""
    return memoryview(_array_type(len(data)).from_buffer_copy(data)).cast("B") if data else memoryview(b"")


@cache
def _array_type(size: int) -> type[ctypes.Array[ctypes.c_ubyte]]:
    return ctypes.c_ubyte * size


@cache
def _field(pg_type: PgType, profile: Profile, encoding: str) -> Field:
    codec = codec_for(Column("value", 1, pg_type), Options("fuzz", profile, "fuzz", encoding))
    return Field("value", "value", 0, codec)


@cache
def _writer(pg_type: PgType, profile: Profile, encoding: str) -> AvroWriter:
    return AvroWriter(_field(pg_type, profile, encoding).codec.schema)


@cache
def _route(plan: RowPlan, style: int) -> Route:
    """Style 0 is the Avro envelope. The others go through STYLES, and Debezium's modes."""
    if not style:
        return avro_route(plan)
    return route_for(plan, with_modes(STYLES[style % len(STYLES)], plan.options.profile, style))


@cache
def _value_plan(kind: str, is_key: bool, profile: Profile, encoding: str) -> RowPlan:
    table = columns(value=kind + "!" * is_key)
    return plan_for(table, ("value",) * is_key, profile=profile, encoding=encoding, partitions=7)


@cache
def _table_plan(has_key: bool, binary: bool, profile: Profile, encoding: str) -> RowPlan:
    as_text = frozenset(() if binary else (column.name for column in TABLE))
    return plan_for(
        TABLE, ("id",) * has_key, profile=profile, encoding=encoding, partitions=7, text_columns=as_text
    )
