"""A field's default, from Avro's JSON form to Spark SQL."""

from datetime import datetime, timedelta
from typing import Any

from pyspark.sql import types as t

from bridge.spark.sql import cast, text

_EPOCH = datetime(1970, 1, 1)


def avro_literal(value: Any, kind: t.DataType) -> str:
    """`kind` is the type that Spark gives the field."""
    return cast("NULL" if value is None else _untyped(value, kind), kind)


def _untyped(value: Any, kind: t.DataType) -> str:
    match kind:
        case t.ArrayType():
            return f"array({', '.join(avro_literal(item, kind.elementType) for item in value)})"
        case t.MapType():
            pairs = (f"{text(key)}, {avro_literal(item, kind.valueType)}" for key, item in value.items())
            return f"map({', '.join(pairs)})"
        case t.StructType():
            return f"struct({', '.join(avro_literal(value[one.name], one.dataType) for one in kind)})"
        case t.BinaryType():
            return f"X'{value.encode('latin-1').hex()}'"
        case t.DecimalType():
            return f"'{int.from_bytes(value.encode('latin-1'), 'big', signed=True)}E-{kind.scale}'"
        case t.DateType():
            return f"date_from_unix_date({value})"
        case t.TimestampType():
            return f"timestamp_micros({value})"
        case t.TimestampNTZType():
            return f"'{_EPOCH + timedelta(microseconds=value)}'"
        case _:
            # As text, -0.0 keeps its sign.
            return text(str(value))
