"""From changes to rows: one schema for all versions, TOAST values filled in, and each row's lifetime.

Frames here have the definition's slots, `op`, and `_generation`, which counts how often the row's table or
partition was emptied before the change.
A row that the table already holds has the op `b`, and comes before every change.
"""

from collections.abc import Callable, Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as f
from pyspark.sql.types import MapType

from bridge.spark.mirror.definition import MIRROR, Column, TableDefinition
from bridge.spark.mirror.staging import ChangeSummary
from bridge.spark.sql import case, cast, exact_json, text
from bridge.spark.versions import SchemaVersion

# A delete that shares its position with an insert is the first half of an update.
_ORDER = "op <> 'b', _commit_lsn, _total_order, op <> 'd'"
_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_TYPES = {column.slot: column.type for column in MIRROR}


def project(
    staged: DataFrame,
    versions: Sequence[SchemaVersion],
    definition: TableDefinition,
    found: ChangeSummary,
    defaults: Mapping[int, str],
) -> DataFrame:
    """In a table without a key, an update becomes a delete and an insert.

    `defaults` has, by number, the SQL for a column's value in the versions that lack it.
    """
    changes = staged.where("op <> 't'")
    if not definition.key and "u" in found.operations:
        changes = changes.withColumn("op", f.expr("explode(IF(op = 'u', array('d', 'c'), array(op)))"))
    used = [version for version in versions if version.id in found.schema_ids]

    def value(column: Column) -> str:
        images = {
            version.id: cast(f"IF(op = 'd', before{version.id}, after{version.id}).{field.slot}", column.type)
            for version in used
            if (field := version.field(column.number))
        }
        if default := defaults.get(column.number):
            images = {version.id: cast(default, column.type) for version in used} | images
        return case("schema_id", images)

    def by_number(build: Callable[[str], str]) -> str:
        """`build` is given the expression that turns the column `name` into its number."""
        numbered = {version.id: build(_number_of_name(version, definition)) for version in used}
        return case("schema_id", numbered)

    overflow = missing = "NULL"
    if found.has_overflow:
        entries = "map_entries(IF(op = 'd', before_overflow, overflow))"
        overflow = by_number(
            lambda n: f"transform({entries}, e -> struct({n.format('e.key')} AS n, e.value))"
        )
        overflow = f"map_from_entries({or_null(f'filter({overflow}, e -> e.n IS NOT NULL)')})"
    if found.has_unchanged:
        missing = by_number(lambda n: f"transform(unchanged, name -> {n.format('name')})")
        missing = or_null(f"array_compact({missing})")
    return changes.selectExpr(
        *(f"{cast(value(column), column.type)} AS {column.slot}" for column in definition.columns),
        "_commit_lsn",
        "timestamp_micros(_micros) AS _commit_time",
        "_total_order",
        f"{cast(overflow, _TYPES['_overflow'])} AS _overflow",
        f"{cast(missing, _TYPES['_missing'])} AS _missing",
        "op",
        "0 AS _generation",
    )


def _number_of_name(version: SchemaVersion, definition: TableDefinition) -> str:
    numbers = {column.number for column in definition.columns}
    whens = [f"WHEN {text(x.name)} THEN {x.number}" for x in version.fields if x.number in numbers]
    return f"CASE {{}} {' '.join(whens)} END" if whens else "CAST(NULL AS INT)"


def or_null(array: str) -> str:
    return f"IF(size({array}) > 0, {array}, NULL)"


def as_base(stored: DataFrame, like: DataFrame) -> DataFrame:
    return stored.withColumns({"op": f.lit("b"), "_generation": f.lit(0)}).select(*like.columns)


def identity(
    definition: TableDefinition, *, exact: bool, name: Callable[[Column], str] | None = None
) -> list[str]:
    """Expressions that are equal for two images of one row.

    A key that its type cannot hold is null, with its text in `_overflow`. `exact` takes that in.
    """
    name = name or (lambda column: column.slot)
    overflow = name(next(column for column in definition.metadata if column.slot == "_overflow"))
    columns = definition.key or definition.columns
    values = [
        f"array_sort(map_entries({name(c)}))" if isinstance(c.type, MapType) else name(c) for c in columns
    ]
    if definition.key:
        return values + [f"try_element_at({overflow}, {c.number})" for c in columns if exact]
    # As text, because Spark takes -0.0 for 0.0.
    numbers = ", ".join(str(column.number) for column in columns) or "0"
    texts = f"array_sort(filter(coalesce(map_entries({overflow}), array()), e -> e.key IN ({numbers})))"
    fields = ", ".join(f"'f{at}', {value}" for at, value in enumerate([*values, texts]))
    return [f"sha2({exact_json(f'named_struct({fields})')}, 256)"]


def among(rows: DataFrame, changes: DataFrame, same: list[str], *, exact: bool) -> DataFrame:
    """The rows that one of `changes` is about."""
    keys = changes.selectExpr(*(f"{sql} AS _key{at}" for at, sql in enumerate(same)))
    equal = "<=>" if exact else "="
    condition = " AND ".join(f"{sql} {equal} _key{at}" for at, sql in enumerate(same))
    return rows.join(keys, f.expr(condition), "left_semi")


def _over(parts: Sequence[str], frame: str = "") -> str:
    return f"OVER (PARTITION BY {', '.join(parts)} ORDER BY {_ORDER} {frame})"


def latest(rows: DataFrame, same: list[str]) -> DataFrame:
    """The last change of each key."""
    following = f.expr(f"lead(op) {_over(same)}")
    return rows.withColumn("_next", following).where("_next IS NULL AND op <> 'b'").drop("_next")


def fill_unchanged(
    rows: DataFrame, definition: TableDefinition, same: list[str], *, moves: bool
) -> DataFrame:
    """Gives each change the TOAST values that it lacks, from the row's earlier images.

    A value that no image has stays listed in `_missing`.
    """
    lacking = rows.where("op <> 'b'").select(f.explode("_missing")).distinct().collect()
    columns = [column for column in definition.columns if (column.number,) in lacking]
    if not columns:
        return rows
    same = [*same, "_generation"]
    lineage = _with_origin(rows, same) if moves else rows
    over = _over(["_origin"] if moves else same, _SO_FAR)
    # In a struct, a value that was set to NULL differs from one that was not sent.
    known = {
        f"_known{c.number}": f"last(IF(op = 'd' OR array_contains(_missing, {c.number}), NULL, "
        f"named_struct('value', {c.slot}, 'text', try_element_at(_overflow, {c.number}))), true) {over}"
        for c in columns
    }
    numbers = ", ".join(str(column.number) for column in columns)
    texts = ", ".join(f"{c.number}, _known{c.number}.text" for c in columns)
    own = f"map_filter(coalesce(_overflow, map()), (n, _) -> n NOT IN ({numbers}))"
    overflow = f"map_concat({own}, map_filter(map({texts}), (_, t) -> t IS NOT NULL))"
    unknown = case("n", {c.number: f"_known{c.number} IS NULL" for c in columns})
    filled = {
        **{c.slot: f"IF(op = 'd', {c.slot}, _known{c.number}.value)" for c in columns},
        "_overflow": f"IF(op = 'd', _overflow, {or_null(overflow)})",
        "_missing": or_null(f"filter(_missing, n -> coalesce({unknown}, true))"),
    }
    return lineage.selectExpr("*", *(f"{sql} AS {name}" for name, sql in known.items())).selectExpr(
        *(f"{filled[name]} AS {name}" if name in filled else name for name in rows.columns)
    )


def _with_origin(rows: DataFrame, same: list[str]) -> DataFrame:
    """Adds `_origin`, which is the same for all images of a row, through any number of key changes."""
    here = "named_struct('generation', _generation, 'lsn', _commit_lsn, 'order', _total_order)"
    # A life is a row's time under one key, and is known by the position at which it begins.
    born = f"last(IF(op IN ('b', 'c'), {here}, NULL), true) {_over(same, _SO_FAR)}"
    lives = rows.selectExpr("*", f"coalesce({born}, first({here}) {_over(same, _SO_FAR)}) AS _life")
    # A key change is a delete, and an insert at the very next position.
    arrivals = lives.where("op = 'c' AND _missing IS NOT NULL").selectExpr(
        "_life", "_commit_lsn", "_total_order - 1 AS _total_order"
    )
    departures = lives.where("op = 'd'").selectExpr("_life AS _origin", "_commit_lsn", "_total_order")
    links = arrivals.join(departures, ["_commit_lsn", "_total_order"]).select("_life", "_origin")
    links = links.localCheckpoint()
    # Each round doubles how far back a link reaches.
    while True:
        earlier = links.selectExpr("_life AS _origin", "_origin AS _earlier")
        jumped = links.join(earlier, "_origin", "left").localCheckpoint()
        if jumped.where("_earlier IS NOT NULL").isEmpty():
            return lives.join(links, "_life", "left").withColumn("_origin", f.coalesce("_origin", "_life"))
        links = jumped.selectExpr("_life", "coalesce(_earlier, _origin) AS _origin")


def lifetimes(rows: DataFrame, definition: TableDefinition, same: list[str]) -> DataFrame:
    """Each version of a row, with the change that ended it in `_valid_to_lsn` and `_valid_to`."""
    same = [*same, "_generation"]
    ends = {"_valid_to_lsn": "_commit_lsn", "_valid_to": "_commit_time"}
    if definition.key:
        ended = rows.withColumns({end: f.expr(f"lead({start}) {_over(same)}") for end, start in ends.items()})
        return ended.where("op <> 'd'")
    # Equal rows cannot be told apart, so the nth delete ends the nth of them.
    rows = rows.withColumn("_same", f.expr(same[0]))
    same = ["_same", "_generation"]
    held = f"sum(IF(op = 'd', -1, 1)) {_over(same, _SO_FAR)}"
    earlier = _over(same, "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING")
    # A delete of a row that the mirror never had must not end a later one.
    matched = (
        rows.withColumn("_held", f.expr(held))
        .withColumn("_floor", f.expr(f"least(0, min(_held) {earlier})"))
        .where("_held >= _floor")
        .withColumn("_nth", f.expr("row_number() " + _over([*same, "op = 'd'"])))
    )
    pair = f"OVER (PARTITION BY {', '.join(same)}, _nth)"
    ended = matched.withColumns(
        {end: f.expr(f"max(IF(op = 'd', {start}, NULL)) {pair}") for end, start in ends.items()}
    )
    return ended.where("op <> 'd'").drop("_same", "_held", "_floor", "_nth")
