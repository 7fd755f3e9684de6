"""Writes data and position-delete files as Iceberg's specification has them, and describes them for a commit."""

import uuid
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bridge.spark.mirror.direct.columns import arrow_field, as_stored, field_id
from bridge.spark.mirror.direct.jobs import ContentFile, Target
from bridge.spark.mirror.direct.store import Store

# The field ids that the specification reserves for a position delete.
DELETED_PATH, _DELETED_POSITION = 2147483546, 2147483545
_DELETES = pa.schema(
    [
        arrow_field("file_path", DELETED_PATH, "string", True),
        arrow_field("pos", _DELETED_POSITION, "long", True),
    ]
)
_CONTENTS = ("DATA", "POSITION_DELETES")
# As Iceberg's default, `truncate(16)`.
_BOUND_LENGTH = 16
_GROUP_ROWS = 100_000
_EXACT = Context(prec=38)


@dataclass(frozen=True)
class FileWriter:
    target: Target
    store: Store

    def data(self, rows: pa.Table) -> ContentFile:
        columns = {field_id(field): column for field, column in zip(rows.schema, rows.columns, strict=True)}
        flat = {at: column for at, column in columns.items() if not pa.types.is_nested(column.type)}
        if any(
            column.null_count and not field.nullable
            for field, column in zip(rows.schema, rows.columns, strict=True)
        ):
            raise ValueError("a required column has a null")
        bounds = {at: _bounds(column) for at, column in flat.items()}
        return self._write(rows, "DATA") | {
            "value-counts": _by_field(dict.fromkeys(flat, rows.num_rows)),
            "null-value-counts": _by_field({at: column.null_count for at, column in flat.items()}),
            "lower-bounds": _by_field({at: low for at, (low, _) in bounds.items()}),
            "upper-bounds": _by_field({at: high for at, (_, high) in bounds.items()}),
        }

    def deletes(self, data_file: str, positions: pa.Array) -> ContentFile:
        rows = pa.Table.from_arrays([pa.repeat(data_file, len(positions)), positions], schema=_DELETES)
        # Equal bounds tell any reader that it is about one data file.
        path = _by_field({DELETED_PATH: data_file.encode()})
        return self._write(rows, "POSITION_DELETES") | {
            "referenced-data-file": data_file,
            "lower-bounds": path,
            "upper-bounds": path,
        }

    def stored(self, listed: dict[str, Any]) -> ContentFile:
        """Enough of a manifest's entry to remove the file."""
        content = _CONTENTS[listed["content"]]
        return self._described(
            content, listed["file_path"], listed["file_size_in_bytes"], listed["record_count"]
        )

    def _write(self, rows: pa.Table, content: str) -> ContentFile:
        codec = self.target.properties.get("write.parquet.compression-codec", "zstd").lower()
        sink = pa.BufferOutputStream()
        pq.write_table(
            rows,
            sink,
            row_group_size=_GROUP_ROWS,
            compression="none" if codec == "uncompressed" else codec,
            # The encodings that Iceberg's own writer uses. Its vectorized reader refuses some others.
            data_page_version="1.0",
            use_dictionary=[field.name for field in rows.schema if pa.types.is_string(field.type)],
            column_encoding={field.name: "PLAIN" for field in rows.schema if pa.types.is_boolean(field.type)},
            write_statistics=[name for name in rows.column_names if _has_true_bounds(rows[name])],
            store_decimal_as_integer=True,
            store_schema=False,
        )
        written = sink.getvalue()
        location = f"{self.target.prefix}{uuid.uuid4()}{'' if content == 'DATA' else '-deletes'}.parquet"
        self.store.write(location, written)
        return self._described(content, location, written.size, rows.num_rows)

    def _described(self, content: str, location: str, size: int, records: int) -> ContentFile:
        return {
            "spec-id": self.target.spec_id,
            "content": content,
            "file-path": location,
            "file-format": "PARQUET",
            "file-size-in-bytes": size,
            "record-count": records,
        }


def _has_true_bounds(column: pa.ChunkedArray) -> bool:
    """Arrow leaves NaN out of a footer's bounds, and a reader that trusts them would skip its row."""
    if pa.types.is_floating(column.type):
        return not pc.any(pc.is_nan(column)).as_py()
    return not pa.types.is_nested(column.type)


def _by_field(values: dict[int, Any]) -> dict[str, list[Any]]:
    known = {at: value for at, value in values.items() if value is not None}
    shown = [value.hex().upper() if isinstance(value, bytes) else value for value in known.values()]
    return {"keys": list(known), "values": shown}


def _bounds(column: pa.ChunkedArray) -> tuple[bytes | None, bytes | None]:
    """In Iceberg's binary form for a single value. Floating point gets none, which is always safe."""
    kind = column.type
    if column.null_count == len(column) or pa.types.is_floating(kind):
        return None, None
    low, high = (edge.as_py() for edge in pc.min_max(as_stored(column)).values())
    if isinstance(low, str):
        return low[:_BOUND_LENGTH].encode(), _above(high)
    if isinstance(low, bytes):
        return low[:_BOUND_LENGTH], high if len(high) <= _BOUND_LENGTH else None
    if isinstance(low, Decimal):
        return _unscaled(low, kind.scale), _unscaled(high, kind.scale)
    width = max(kind.bit_width // 8, 1)
    return int(low).to_bytes(width, "little", signed=True), int(high).to_bytes(width, "little", signed=True)


def _above(text: str) -> bytes | None:
    """A short text that is not less than `text`."""
    if len(text) <= _BOUND_LENGTH:
        return text.encode()
    for at in reversed(range(_BOUND_LENGTH)):
        # The next code point must be one that UTF-8 has.
        if ord(text[at]) not in (0xD7FF, 0x10FFFF):
            return (text[:at] + chr(ord(text[at]) + 1)).encode()
    return None


def _unscaled(value: Decimal, scale: int) -> bytes:
    number = int(value.scaleb(scale, _EXACT))
    return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, "big", signed=True)
