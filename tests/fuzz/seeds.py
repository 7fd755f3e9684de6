"""Valid inputs, for the fuzzer to start from."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random

import psycopg

from bridge.events import (
    UNCHANGED,
    Change,
    Event,
    Keepalive,
    Message,
    Origin,
    Relation,
    RelationColumn,
    Truncate,
    TypeName,
    Update,
)
from bridge.local.stack import PostgresServer
from bridge.tables.schema import PgType
from tests.fuzz.inputs import SEPARATOR, Form, Input
from tests.fuzz.targets import BEGIN, COMMIT, TABLE
from tests.records.values import KINDS
from tests.support.frames import COPY_HEADER, copy_row, frames, startup_reply
from tests.support.stack import binaries_with_extensions, new_database
from tests.type_mapping import oracle, samples

_PROFILES = ("native", "debezium")
_SAMPLE_ROWS = 60


def message_seeds() -> Iterator[Input]:
    """Every message of both plugins, and COPY rows."""
    rng = Random(0)
    for plugin, profile, binary, index in product(
        ("pglogical", "pgoutput"), _PROFILES, (False, True), (0, 1)
    ):
        old, new = (tuple(KINDS[column.type_name].datum(rng, binary) for column in TABLE) for _ in range(2))
        key, partial = (old[0], None, None, None, None), (old[0], UNCHANGED, None, *new[3:])
        events: list[Event] = [
            Change(1, 900, new),
            Change(2, 900, new),
            Update(1, 900, partial),
            Update(1, 900, partial, old, old_is_whole=True),
            Update(1, 900, new, key),
            Change(1, 900, None, key),
            Origin("node", 7),
            Keepalive(5, True),
            Relation(
                1, "public", "items", (RelationColumn("id", True, 23), RelationColumn("name", False, 25))
            ),
        ]
        if plugin == "pglogical":
            events.append(startup_reply(binary=binary))
        else:
            events += [
                TypeName(16400, "public", "mood"),
                Truncate((1, 2), 900),
                Message(True, 900, "a", b"b"),
            ]
        for event in events:
            stream = SEPARATOR.join(frames([BEGIN, event, COMMIT], plugin))
            yield Input(Form.FRAMES, stream, index, binary, plugin, profile, style=rng.randrange(16))
        for payload in (copy_row(new), COPY_HEADER + copy_row(key)):
            yield Input(Form.COPY, payload, index, binary, plugin, profile, style=rng.randrange(16))


def compiled_value_seeds() -> Iterator[Input]:
    rng = Random(0)
    for (number, kind), profile, binary in product(enumerate(KINDS.values()), _PROFILES, (False, True)):
        for repeat in range(8):
            payload = kind.datum(rng, binary).data
            style = rng.randrange(16) if repeat > 5 else 0
            yield Input(Form.VALUE, payload, 2 * number + repeat % 2, binary, profile=profile, style=style)


def server_value_seeds(folder: Path) -> tuple[list[PgType], list[Input]]:
    """Every type that the tests know, and arrays of it, with values as a real server sends them."""
    types: list[PgType] = []
    seeds: list[Input] = []
    groups = [(samples.SETUP, samples.SAMPLES), (samples.EXTENSION_SETUP, samples.EXTENSION_SAMPLES)]
    with PostgresServer(folder, binaries=binaries_with_extensions()) as server:
        for setup, group in groups:
            with new_database(server.dsn) as dsn, oracle.connect(dsn) as connection:
                with psycopg.connect(dsn) as owner:
                    owner.execute(setup)
                for column in oracle.create_tables(connection, group, _SAMPLE_ROWS):
                    for binary, profile in product({False, column.sample.has_binary}, _PROFILES):
                        values = oracle.raw_values(connection, column, binary=binary)
                        for value in filter(None, values[:6] + values[-2:]):
                            seeds.append(Input(Form.VALUE, value, len(types), binary, profile=profile))
                    types.append(oracle.describe(connection, column))
    return types, seeds
