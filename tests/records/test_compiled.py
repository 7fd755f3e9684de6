"""Holds the compiled transcoder to its twin, byte for byte. Without a build, the import fails the tests."""

import gc
import math
import os
import struct
import subprocess
import sys
from dataclasses import replace
from itertools import product
from random import Random

import psycopg
import pytest

from bridge.events import UNCHANGED, Begin, Change, Commit, Datum, Origin, Update
from bridge.records import _compiled, twin
from bridge.records.avro.encoder import avro_route
from bridge.records.avro.plan import RowPlan
from bridge.records.routes import Route
from bridge.records.types.codec import Fast
from bridge.records.writer import RecordWriter
from bridge.tables.schema import Column
from tests.records.outputs import MODE_CHOICES, STYLES, route_for, with_modes
from tests.records.scenarios import Script, random_script, replay
from tests.records.tables import MODES, columns, plan_for
from tests.records.values import KINDS, mutated
from tests.support.frames import copy_row, frame, frames, text_row
from tests.type_mapping import oracle
from tests.type_mapping.samples import SAMPLES, SETUP

PROFILES = ["native", "debezium"]
PLUGINS = ["pglogical", "pgoutput"]
BEGIN = Begin(1000, 1_800_000_000_000_000, 42)


def assert_same(script: Script) -> None:
    assert replay(script, _compiled.CompiledTranscoder) == replay(script, twin.PythonTranscoder)


def assert_same_for_values(plan: RowPlan | Route, data: list[Datum]) -> None:
    inserts = [("feed", [frame(Change(1, 900, (datum,)), "pgoutput")], 5) for datum in data]
    assert_same(
        Script("pgoutput", "utf-8", [("bind", 1, plan), ("feed", frames([BEGIN], "pgoutput"), 5), *inserts])
    )


@pytest.mark.parametrize("damage", [0.0, 0.1])
@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_streams(first_seed, damage):
    for seed in range(first_seed, first_seed + 100):
        script = random_script(Random(seed), damage)
        assert replay(script, _compiled.CompiledTranscoder) == replay(script, twin.PythonTranscoder), (
            f"seed {seed}"
        )


@pytest.mark.parametrize("damage", [0.0, 0.05])
@pytest.mark.parametrize("first_seed", range(0, 200, 100))
def test_random_streams_into_random_outputs(first_seed, damage):
    for seed in range(first_seed, first_seed + 100):
        script = random_script(Random(seed), damage, any_outputs=True)
        assert replay(script, _compiled.CompiledTranscoder) == replay(script, twin.PythonTranscoder), (
            f"seed {seed}"
        )


def random_values(rng: Random, kind: str, count: int) -> list[Datum]:
    data = [KINDS[kind].datum(rng, binary) for binary in (False, True) for _ in range(count)]
    return data + [Datum(datum.binary, mutated(rng, datum.data)) for datum in data * 2]


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("kind", KINDS)
def test_random_and_corrupted_values(kind, profile):
    data = random_values(Random(kind + profile), kind, 60)
    assert_same_for_values(plan_for(columns(value=kind), profile=profile), data)


@pytest.mark.parametrize("kind", KINDS)
def test_values_in_every_mode_and_encoding(kind):
    rng, plan, seen = Random(kind), plan_for(columns(value=kind + "!"), ("value",)), []
    styles = [{"encoding": "json"}, {"encoding": "avro", "key_encoding": "text", "key_field": "value"}]
    for style, profile, number in product(styles, PROFILES, range(MODE_CHOICES)):
        route = route_for(plan, with_modes(style | {"shape": "flat"}, profile, number))
        codec = route.outputs[0].encoder.events.fields.fields[0].codec
        if (form := (style, profile, codec.fast, codec.schema)) not in seen:
            seen.append(form)
            assert_same_for_values(route, random_values(rng, kind, 25))


def awkward_doubles(rng: Random, count: int) -> list[float]:
    """Short decimals, fractions of few bits, which can lie midway between two last digits, and neighbours."""
    numbers = [10.0**power for power in range(-4, 9)] + [2.0**power for power in range(-11, 25)]
    for _ in range(count):
        size = 10 ** rng.uniform(-3.5, 7.5)
        steps = 2 ** rng.randrange(1, 24)
        numbers += [size, -round(size, rng.randrange(12)), round(size * steps) / steps]
    return [math.nextafter(number, to) for number in numbers for to in (0, number, math.inf)]


def test_doubles_get_the_same_digits():
    route = route_for(plan_for(columns(value="float8")), {"encoding": "json", "shape": "flat"})
    numbers = awkward_doubles(Random(1), 1000)
    assert_same_for_values(route, [Datum(True, struct.pack(">d", number)) for number in numbers])


@pytest.mark.parametrize("profile", PROFILES)
def test_long_transactions_share_nothing_with_each_other(profile):
    """After a few rows, what a transaction's rows share becomes part of a template's fixed bytes."""
    plan, rng = plan_for(columns(id="int8!", price="numeric(12,2)"), ("id",), profile=profile), Random(1)
    styles = (one | {"name": f"o{n}", "profile": profile} for n, one in enumerate(STYLES))
    route = avro_route(plan)
    route = replace(route, outputs=route.outputs + route_for(plan, *styles).outputs)
    events = []
    for number, rows in enumerate([9, 1, 9, 9, 9, 4, 3], 1):
        lsn = 10**number
        events += [Begin(lsn, lsn * 1001, number), *[Origin(f"node {number}", lsn)] * (number in (3, 4))]
        for row in range(rows):
            price = KINDS["numeric(12,2)"].datum(rng, True) if row % 3 else None
            events.append(Change(1, lsn - 9 + row, (Datum(False, b"%d" % row), price)))
        events.append(Commit(lsn, lsn + 1, lsn * 1001))
    stream = frames(events, "pgoutput")
    for size in (len(stream), 7):
        feeds = [("feed", stream[start : start + size], start) for start in range(0, len(stream), size)]
        assert_same(Script("pgoutput", "utf-8", [("bind", 1, route), *feeds]))


def test_every_type_as_a_real_server_sends_it(database):
    with psycopg.connect(database) as owner:
        owner.execute(SETUP)
    with oracle.connect(database) as connection:
        for column in oracle.create_tables(connection, SAMPLES, rows=40):
            data = [
                Datum(binary, value)
                for binary in {False, column.sample.has_binary}
                for value in oracle.raw_values(connection, column, binary=binary)[
                    : 4 if column.is_array else None
                ]
                if value is not None
            ]
            table = [Column("value", 1, oracle.describe(connection, column))]
            for profile in PROFILES:
                assert_same_for_values(plan_for(table, profile=profile), data)
                as_json = {"encoding": "json", "shape": "flat", "profile": profile}
                assert_same_for_values(route_for(plan_for(table), as_json), data[::3])


def test_the_random_values_cover_every_fast_conversion():
    plans = [plan_for(columns(value=kind), profile=profile) for kind in KINDS for profile in PROFILES]
    plans += [plan_for(columns(value=kind), profile="debezium", modes=m) for kind in KINDS for m in MODES]
    only_in_json = {Fast.INT8_TEXT, Fast.DECIMAL_NUMBER}
    assert {plan.fields[0].codec.fast for plan in plans} == set(Fast) - only_in_json


def test_utf8_is_as_strict_as_pythons():
    edges = [0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    leads = [0x80, 0xC0, 0xC1, 0xC2, 0xDF, 0xE0, 0xE1, 0xED, 0xEF, 0xF0, 0xF3, 0xF4, 0xF5, 0xFF]
    tails = [b"", b"\x80", b"\x7f", b"\xbf\xbf", b"\x80\xc0"]
    texts = [bytes([lead, second]) + tail for lead in leads for second in edges for tail in tails]
    # One bad byte at each offset of the words that are skipped as ASCII.
    texts += [b"a" * at + b"\xff" + b"a" * (80 - at) for at in range(81)]
    assert_same_for_values(plan_for(columns(value="text")), [Datum(True, text) for text in texts])


@pytest.mark.parametrize("plugin", PLUGINS)
def test_every_prefix_and_every_changed_byte_of_a_frame(plugin):
    plan = plan_for(columns(id="int4!", note="text", body="text"), ("id",))
    update = Update(1, 900, text_row(1, Datum(True, b"b"), UNCHANGED), text_row(1, None, None))
    begin, *others = frames([BEGIN, update, Commit(1000, 1048, 7)], plugin)
    for valid in [begin, *others]:
        variants = [valid[:size] for size in range(len(valid))] + [valid + b"\0"]
        variants += [
            valid[:at] + byte + valid[at + 1 :] for at in range(len(valid)) for byte in (b"\1", b"\xff")
        ]
        for variant in variants:
            stream = [variant] if valid is begin else [begin, variant]
            assert_same(Script(plugin, "utf-8", [("bind", 1, plan), ("feed", stream, 5)]))


@pytest.mark.parametrize("width", [0, 1600, 1700])
def test_narrow_and_wide_tables(width):
    plan = plan_for(columns(**{f"c{number}": "int4" for number in range(width)}))
    row = text_row(*range(width))
    stream = frames([BEGIN, Update(1, 900, row, row, old_is_whole=True)], "pglogical")
    assert_same(Script("pglogical", "utf-8", [("bind", 1, plan), ("feed", stream, 5)]))


def test_nothing_stays_allocated():
    scripts = [random_script(Random(seed), damage=0.1, any_outputs=seed % 2 == 0) for seed in range(30)]
    blocks = []
    for _ in range(6):
        for script in scripts:
            replay(script, _compiled.CompiledTranscoder)
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    # The first rounds fill caches. A leak would add an object for each of hundreds of frames.
    assert blocks[-1] - blocks[2] < 50


def test_rows_after_a_huge_one():
    plan = plan_for(columns(value="text"))
    calls = [("at_snapshot", 9, 5)]
    for size in (3_000_000, 0, 10):
        calls += [("write_copy_rows", plan, [copy_row([Datum(True, b"x" * size)])], "true", 5), ("drain",)]
    assert_same(Script("pgoutput", "utf-8", calls))


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("plugin", PLUGINS)
@pytest.mark.parametrize("binary", [False, True])
def test_ordinary_rows_need_no_python(binary, plugin, profile, monkeypatch):
    """Agreement alone would also hold if the compiled module declined everything."""
    kinds = [
        "int8!",
        "int4",
        "text",
        "numeric(12,2)",
        "timestamptz",
        "uuid",
        "bool",
        "float8",
        "jsonb",
        "date",
    ]
    table = columns(**{f"c{number}": kind for number, kind in enumerate(kinds)})
    as_text = frozenset() if binary else frozenset(column.name for column in table)
    plan = plan_for(table, ("c0",), profile=profile, text_columns=as_text)
    row = tuple(KINDS[column.type_name].datum(Random(2), binary) for column in table)
    others = route_for(
        plan, *(with_modes(one | {"name": f"o{n}"}, profile, n) for n, one in enumerate(STYLES))
    )
    for fields in (plan, *(output.encoder.events.fields for output in others.outputs)):
        for field in fields.fields:
            field.codec = replace(
                field.codec, decode=lambda _, name=field.column: pytest.fail(f"{name} was slow")
            )
    monkeypatch.setattr(twin, "decode_frame", lambda *_: pytest.fail("a frame went to the twin"))
    monkeypatch.setattr(twin, "decode_row", lambda *_: pytest.fail("a row went to the twin"))
    key, toasted = (row[0], *[None] * 9), (*row[:2], UNCHANGED, *row[3:])
    changes = [Change(1, 1, row), Update(1, 2, toasted, key), Update(1, 3, row, row, True)]
    stream = frames([BEGIN, *changes, Change(1, 4, None, key), Commit(1000, 1048, 7)], plugin)

    writer, route = RecordWriter(), avro_route(plan)
    route = replace(route, outputs=route.outputs + others.outputs)
    transcoder = _compiled.CompiledTranscoder(writer, plugin, "utf-8")
    transcoder.bind(1, route)
    assert transcoder.feed(stream, 0, 5) == len(stream)
    writer.transactions.at_snapshot(2000, 5)
    transcoder.write_copy_rows(route, [copy_row(row)], "true", 5)

    batches = writer.buffer.drain()
    assert [batch.operations for batch in batches] == [{"c": 1, "u": 2, "d": 1, "r": 1}] * len(route.outputs)
    assert transcoder.copy_keys(route, [copy_row(row)]) == batches[0].keys[:1]


@pytest.mark.parametrize(
    ("setting", "preamble", "expected"),
    [
        ("", "", "compiled bridge.records._compiled"),
        ("python", "", "python bridge.records.twin"),
        ("", "import sys; sys.modules['bridge.records._compiled'] = None;", "python bridge.records.twin"),
    ],
)
def test_the_choice_of_transcoder(setting, preamble, expected):
    code = (
        preamble + "from bridge.records.transcoder import *; print(IMPLEMENTATION, new_transcoder.__module__)"
    )
    environment = os.environ | {"WALBRIDGE_TRANSCODER": setting}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == expected
    )
