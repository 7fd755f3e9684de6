"""Every type against PostgreSQL: text and binary agree, and what a consumer reads can be written back."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import fastavro
import psycopg
import pytest

from bridge.errors import TextValuesNeeded
from bridge.events import Datum
from bridge.records.types.codec import Codec, Options, Overflow
from bridge.records.types.columns import codec_for, has_binary
from bridge.records.types.table import ENTRIES
from bridge.tables.schema import Column
from tests.support.stack import new_database
from tests.type_mapping import oracle
from tests.type_mapping.oracle import SampleColumn
from tests.type_mapping.samples import EXTENSION_SAMPLES, EXTENSION_SETUP, SAMPLES, SETUP, Sample

ROWS = 120


@dataclass
class Loaded:
    connection: psycopg.Connection
    columns: list[SampleColumn]


def load(server_dsn: str, setup: str, samples: tuple[Sample, ...]) -> Iterator[Loaded]:
    with new_database(server_dsn) as dsn:
        with psycopg.connect(dsn) as connection:
            connection.execute(setup)
        with oracle.connect(dsn) as connection:
            yield Loaded(connection, oracle.create_tables(connection, samples, ROWS))


@pytest.fixture(scope="module")
def loaded(stack) -> Iterator[Loaded]:
    yield from load(stack.postgres, SETUP, SAMPLES)


@pytest.fixture(scope="module")
def loaded_extensions(postgres_with_extensions) -> Iterator[Loaded]:
    yield from load(postgres_with_extensions.dsn, EXTENSION_SETUP, EXTENSION_SAMPLES)


def as_a_consumer_reads(value: object, codec: Codec) -> object:
    schema = fastavro.parse_schema(codec.value_schema)
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, value)
    return fastavro.schemaless_reader(io.BytesIO(buffer.getvalue()), schema)


def check(loaded: Loaded, sample: Sample) -> None:
    for column in (column for column in loaded.columns if column.sample is sample):
        pg_type = oracle.describe(loaded.connection, column)
        assert has_binary(pg_type) == sample.has_binary
        texts = oracle.raw_values(loaded.connection, column, binary=False)[1:]
        for profile in ("native", "debezium"):
            codec = codec_for(Column("c", 1, pg_type), Options("test", profile, "db"))
            values = [codec.decode(Datum(False, text)) for text in texts]
            if sample.has_binary:
                binaries = oracle.raw_values(loaded.connection, column, binary=True)[1:]
                for text, binary, value in zip(texts, binaries, values, strict=True):
                    assert codec.text(Datum(True, binary)) == text.decode()
                    # repr tells -0.0 from 0.0, and finds NaN equal to NaN.
                    assert repr(codec.decode(Datum(True, binary))) == repr(value)
                check_damage_is_refused(codec, binaries[:20])
            else:
                with pytest.raises(TextValuesNeeded):
                    codec.decode(Datum(True, b"\0\0\0\0"))
            inputs = []
            for value in values:
                if isinstance(value, Overflow) and value.stand_in is not None:
                    as_a_consumer_reads(value.stand_in, codec)
                inputs.append(
                    value.text
                    if isinstance(value, Overflow)
                    else oracle.as_input(as_a_consumer_reads(value, codec), codec.value_schema, pg_type)
                )
            written_back = oracle.printed(loaded.connection, column.type, inputs)
            assert written_back == [text.decode() for text in texts], (column.type, profile)
            if profile == "native":
                expected = [False] * len(sample.values) + [True] * len(sample.overflowing)
                assert [isinstance(value, Overflow) for value in values[: len(expected)]] == expected


def check_damage_is_refused(codec: Codec, binaries: list[bytes]) -> None:
    """Damaged bytes give some value or the one documented error, which quotes nothing."""
    rng = Random(0)
    for binary in binaries:
        at = rng.randint(0, len(binary))
        damaged = rng.choice([binary[:at], binary + b"\0", binary[:at] + b"\xff" + binary[at + 1 :]])
        try:
            codec.decode(Datum(True, damaged))
        except ValueError as error:
            assert str(error).startswith(("it is not the binary form", "its bytes are not valid"))
        except TextValuesNeeded:
            pass


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.type)
def test_values_survive(loaded, sample):
    check(loaded, sample)


@pytest.mark.parametrize("sample", EXTENSION_SAMPLES, ids=lambda sample: sample.type)
def test_postgis_and_pgvector_values_survive(loaded_extensions, sample):
    check(loaded_extensions, sample)


def test_every_type_of_the_table_has_a_sample(loaded, loaded_extensions):
    sampled = {
        (pg_type.extension, pg_type.name)
        for source in (loaded, loaded_extensions)
        for pg_type in (oracle.describe(source.connection, c) for c in source.columns if not c.is_array)
    }
    assert {(entry.extension, name) for entry in ENTRIES for name in entry.names} <= sampled
