"""Gives an Iceberg table the partitioning, sort order and properties that `[mirror.layout]` has for it."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import structlog
from pyspark.errors import IllegalArgumentException

from bridge.config.layout import Term
from bridge.errors import ConfigError
from bridge.spark.mirror.definition import Column, TableDefinition
from bridge.spark.mirror.lake import TABLE_PROPERTIES, Lake
from bridge.spark.mirror.stored import LAYOUT, NEXT, AppliedLayout
from bridge.spark.session import jvm
from bridge.tables.schema import TableName

log = structlog.get_logger()


class _Bound(NamedTuple):
    """A term, and the Iceberg field that it means."""

    term: Term
    name: str
    field_id: int

    @property
    def transform(self) -> str:
        """As Iceberg writes it."""
        return self.term.transform + (f"[{self.term.width}]" if self.term.width else "")


def arrange(lake: Lake, table: Any, source: TableName, definition: TableDefinition) -> None:
    """Gives the Iceberg table its layout, in one commit. Files that it has stay as they are.

    A table that never had a layout is left alone, with whatever its owner has set by hand.
    """
    layout, stored = lake.layouts.of(source), table.properties().get(LAYOUT)
    if stored is None and not (layout.partition_by or layout.sort_by or layout.properties):
        return
    before = AppliedLayout.model_validate_json(stored or "{}")
    numbered = [(column.number, column.name) for column in definition.all]
    described = f"{layout.model_dump_json()} {table.schema().schemaId()} {numbered}"
    digest = hashlib.sha256(described.encode()).hexdigest()[:12]
    if before.digest == digest:
        return
    binder = _Binder(lake, table, source, definition, before.columns)
    partition_by, sort_by = binder.bind("partition_by"), binder.bind("sort_by")
    properties = {**_distribution(partition_by, sort_by), **layout.properties}
    applied = AppliedLayout(digest=digest, columns=binder.numbers, properties=sorted(properties))
    iceberg, transaction = jvm(lake.spark).org.apache.iceberg, table.newTransaction()
    try:
        _partition(iceberg, transaction, partition_by)
    except IllegalArgumentException as error:
        raise _unfit(source, "partition_by", str(error).partition("\n")[0]) from None
    _sort(iceberg, transaction, sort_by)
    update = transaction.updateProperties()
    for key in set(before.properties) - properties.keys():
        if key in TABLE_PROPERTIES:
            update.set(key, TABLE_PROPERTIES[key])
        else:
            update.remove(key)
    for key, value in {**properties, LAYOUT: applied.model_dump_json()}.items():
        update.set(key, value)
    update.commit()
    transaction.commitTransaction()
    table.refresh()


class _Binder:
    """Finds the columns that a table's layout names.

    A name that never fitted is a mistake. One that did, and that DDL has since taken away, must not stop the mirror.
    """

    def __init__(
        self, lake: Lake, table: Any, source: TableName, definition: TableDefinition, known: dict[str, int]
    ) -> None:
        self._lake = lake
        self._schema = table.schema()
        self._source = source
        self._columns = definition.all
        self._known = known
        # The column that each term has meant, by its number.
        self.numbers: dict[str, int] = {}

    def bind(self, key: str) -> list[_Bound]:
        found = []
        for text in getattr(self._lake.layouts.of(self._source), key):
            term = Term.parse(text, ordered=key == "sort_by")
            if text in self._known:
                self.numbers[text] = self._known[text]
            if column := self._named(term) or self._renamed(text):
                field = self._schema.findField(column.name)
                bound = _Bound(term, column.name, field.fieldId())
                transforms = jvm(self._lake.spark).org.apache.iceberg.transforms.Transforms
                if transforms.fromString(bound.transform).canTransform(field.type()):
                    self.numbers[text] = column.number
                    found.append(bound)
                    continue
                problem = f"Iceberg cannot take `{text}` of the type {column.type.simpleString()}"
            else:
                names = ", ".join(map(_shown, self._columns[:30]))
                problem = f"it has no column {term.column}, only {names}"
            if text not in self._known and self._lake.layouts.names_exactly(self._source):
                raise _unfit(self._source, key, problem)
            log.warning(f"a part of {key} is left out", table=str(self._source), cause=problem)
        return found

    def _named(self, term: Term) -> Column | None:
        for fold in (str,) if term.quoted else (str, str.casefold):
            for column in self._columns:
                if fold(_shown(column)) == fold(term.column):
                    return column
        return None

    def _renamed(self, text: str) -> Column | None:
        number = self._known.get(text)
        return next((column for column in self._columns if number and column.number == number), None)


def _shown(column: Column) -> str:
    return column.source_name or column.name.removesuffix(NEXT)


def _unfit(source: TableName, key: str, problem: str) -> ConfigError:
    return ConfigError(
        f"{key} does not fit {source}: {problem.rstrip('.')}.",
        "Correct it in [mirror.layout], and start the mirror again.",
    )


def _distribution(partition_by: Sequence[_Bound], sort_by: Sequence[_Bound]) -> dict[str, str]:
    if partition_by:
        # Otherwise each task would write a file in each partition.
        return {"write.distribution-mode": "hash", "write.merge.distribution-mode": "hash"}
    # Iceberg would sample each batch for ranges. Compaction sorts across files instead.
    return {"write.distribution-mode": "none"} if sort_by else {}


def _expression(iceberg: Any, bound: _Bound) -> Any:
    term = bound.term
    make = getattr(iceberg.expressions.Expressions, "ref" if term.transform == "identity" else term.transform)
    return make(bound.name, term.width) if term.width else make(bound.name)


def _partition(iceberg: Any, transaction: Any, wanted: Sequence[_Bound]) -> None:
    fields = transaction.table().spec().fields()
    held = {(field.sourceId(), field.transform().toString()): field.name() for field in fields}
    new = {(bound.field_id, bound.transform): bound for bound in wanted}
    if held.keys() == new.keys():
        return
    update = transaction.updateSpec()
    for key, name in held.items():
        if key not in new:
            update.removeField(name)
    for key, bound in new.items():
        if key not in held:
            # Iceberg refuses a column with the name of any earlier partition field, so this is no column's name.
            name = f"{bound.name.removesuffix(NEXT)}_{bound.term.transform}{bound.term.width or ''}"
            update.addField(re.sub(r"\W", "_", f"{name}_{bound.field_id}"), _expression(iceberg, bound))
    update.commit()


def _sort(iceberg: Any, transaction: Any, wanted: Sequence[_Bound]) -> None:
    if not wanted and transaction.table().sortOrder().isUnsorted():
        return
    order = transaction.replaceSortOrder()
    for bound in wanted:
        nulls = iceberg.NullOrder.NULLS_FIRST if bound.term.nulls_first else iceberg.NullOrder.NULLS_LAST
        (order.desc if bound.term.descending else order.asc)(_expression(iceberg, bound), nulls)
    order.commit()
