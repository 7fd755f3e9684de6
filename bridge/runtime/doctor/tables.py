"""Checks of the selected tables: keys, identities and columns."""

from collections.abc import Iterator

from bridge.errors import BridgeError
from bridge.postgres.capture import Capture
from bridge.runtime.doctor import losses, partition_keys, rights
from bridge.runtime.doctor.findings import Finding
from bridge.runtime.preview import Preview
from bridge.tables.selection import ColumnsNotSent


def examine(capture: Capture) -> Iterator[Finding]:
    preview = Preview(capture)
    for key, pattern in preview.unmatched():
        remedy = "Correct or remove them. A partition goes by the name of its partitioned table."
        yield Finding("warning", f"Patterns in {key} match nothing", remedy, (pattern,))
    findings = [
        *_obstacles(preview),
        *_columns(preview),
        *rights.examine(capture, preview.schemas),
    ]
    yield from findings
    yield from losses.examine(capture, preview)
    yield from partition_keys.examine(capture, preview)
    unfit = {subject for finding in findings for subject in finding.subjects}
    fit = sum(str(schema.table) not in unfit for schema in preview.schemas)
    yield Finding("ok", f"{fit} of {len(preview.schemas)} selected tables can be captured.")


def _obstacles(preview: Preview) -> Iterator[Finding]:
    for schema in preview.schemas:
        if obstacle := preview.obstacle(schema):
            yield Finding(
                "failed",
                f"Cannot be captured ({obstacle.cause})",
                f"{obstacle.advice}. Or list it in postgres.exclude_tables or postgres.insert_only.",
                (str(schema.table),),
                (*obstacle.steps, *(f"-- or {step}" for step in obstacle.otherwise)),
            )


def _columns(preview: Preview) -> Iterator[Finding]:
    # One pattern can be wrong for many tables. The first of them stands for the rest.
    examples: dict[str, str] = {}
    for schema in preview.schemas:
        table = (str(schema.table),)
        try:
            preview.layout(schema)
        except ColumnsNotSent as error:
            remedy = "To publish the tables without them, add these to columns.exclude."
            yield Finding(
                "failed", "PostgreSQL does not send generated columns of", remedy, table, error.entries
            )
        except BridgeError as error:
            example = examples.setdefault(error.remedy, error.cause)
            yield Finding("failed", f"{example}\nTables with this fault", error.remedy, table)
