"""The columns of a DataFrame of changes, which are the same for every encoding."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.spark.streams.columns import ResultColumn, row_type
from bridge.tables.schema import TableName

SHARED_PARTS = ("source", "transaction", "op", "ts_ms", "ts_us", "ts_ns")
FOREIGN_RECORD = (
    "the bridge did not write it, or it is corrupt. Only the bridge may write to its topics; "
    "to go on after it, start a new query with startingOffsets."
)


def checked_envelopes(
    decoded: DataFrame,
    parts: dict[str, str],
    columns: list[ResultColumn],
    complaint: str,
    only: TableName | None,
) -> DataFrame:
    """`parts` has the SQL of each field of the envelope. Where `op` is null, the query fails with `complaint`.

    With `only`, the envelopes of other tables are left out.
    """
    envelope = "named_struct(" + ", ".join(f"'{name}', {sql}" for name, sql in parts.items()) + ")"
    place = "'Cannot decode the record at ', topic, ', partition ', `partition`, ', offset ', `offset`"
    checked = f"IF({parts['op']} IS NULL, raise_error(concat({place}, ': ', {complaint})), {envelope})"
    # Spark moves no filter below a generator, so each record is decoded once and always checked.
    flat = decoded.selectExpr(f"inline(array({checked}))", "topic", "`partition`", "`offset`")
    if only:
        flat = flat.where((f.col("source.schema") == only.schema) & (f.col("source.table") == only.name))
    return flat.withColumns({image: f.col(image).cast(row_type(columns)) for image in ("before", "after")})
