"""Every character of every server encoding is the one that PostgreSQL itself converts it to."""

from collections.abc import Iterator

import psycopg
import pytest

from bridge.errors import SetupError
from bridge.events import Datum
from bridge.records.types.codec import Options
from bridge.records.types.columns import codec_for
from bridge.records.types.encodings import python_encoding
from bridge.tables.schema import Column, PgType
from tests.support.stack import new_database
from tests.type_mapping import oracle

# Server encodings come first in PostgreSQL's list, and end with KOI8U.
SERVER_ENCODINGS = "SELECT pg_encoding_to_char(n) FROM generate_series(0, pg_char_to_encoding('KOI8U')) n"
WITHOUT_A_CODEC = {"EUC_TW", "MULE_INTERNAL"}
CONVERTED = """
CREATE FUNCTION converted(data bytea, encoding text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN RETURN convert_from(data, encoding); EXCEPTION WHEN data_exception THEN RETURN NULL; END $$
"""


def candidates(encoding: str) -> Iterator[bytes]:
    high = range(0xA1, 0xFF)
    yield from (bytes([byte]) for byte in range(1, 256))
    if encoding.startswith("EUC"):
        yield from (bytes([first, second]) for first in (0x8E, *high) for second in high)
    if encoding.startswith("EUC_J"):
        yield from (bytes([0x8F, first, second]) for first in high for second in high)


def test_characters_are_postgresqls(database):
    with psycopg.connect(database) as connection:
        connection.execute(CONVERTED)
        encodings = {name for (name,) in connection.execute(SERVER_ENCODINGS)} - WITHOUT_A_CODEC
        assert len(encodings) > 30
        for encoding in encodings:
            query = "SELECT data, converted(data, %s) FROM unnest(%s::bytea[]) data"
            rows = connection.execute(query, [encoding, [*candidates(encoding)]]).fetchall()
            data, characters = zip(*(row for row in rows if row[1] is not None), strict=True)
            codec, text = python_encoding(encoding), " ".join(characters)
            assert b" ".join(data).decode(codec) == text, encoding
            assert text.encode(codec).decode(codec) == text, encoding


@pytest.mark.parametrize("encoding", sorted(WITHOUT_A_CODEC))
def test_an_encoding_that_python_lacks_is_refused_by_name(encoding):
    with pytest.raises(SetupError, match=encoding):
        python_encoding(encoding)


@pytest.mark.parametrize(
    ("encoding", "data"), [("SQL_ASCII", b"\xe9"), ("WIN1252", b"\x81"), ("EUC_JP", b"\xa4")]
)
@pytest.mark.parametrize("binary", [False, True])
def test_undecodable_bytes_are_refused_and_not_quoted(encoding, data, binary):
    options = Options("test", "native", "db", python_encoding(encoding))
    codec = codec_for(Column("c", 1, PgType(25, "pg_catalog", "text")), options)
    with pytest.raises(ValueError, match=r"^its bytes are not valid (utf-8|cp1252|euc_jp)$"):
        codec.decode(Datum(binary, b"secret" + data))


def test_binary_xml_loses_the_declaration_that_another_encoding_adds(stack):
    documents = [
        "<a>é</a>",
        '<?xml version="1.1"?>\n<a/>',
        '<?xml version="1.0" standalone="no"?><a/>',
        "\n\né",
    ]
    options = Options("test", "native", "db", python_encoding("LATIN1"))
    codec = codec_for(Column("c", 1, PgType(142, "pg_catalog", "xml")), options)
    with new_database(stack.postgres, "ENCODING LATIN1") as dsn, oracle.connect(dsn, "LATIN1") as connection:
        for document in documents:
            text, binary = (
                connection.execute("SELECT %s::xml", [document], binary=binary).pgresult.get_value(0, 0)
                for binary in (False, True)
            )
            assert b"encoding=" in binary
            assert codec.decode(Datum(True, binary)) == codec.decode(Datum(False, text))
