"""Confluent's compatibility levels, on Apache Avro's reader and writer check."""

import warnings
from collections.abc import Sequence

import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

LEVELS = (
    "NONE",
    "BACKWARD",
    "BACKWARD_TRANSITIVE",
    "FORWARD",
    "FORWARD_TRANSITIVE",
    "FULL",
    "FULL_TRANSITIVE",
)

# Unknown logical types are legal, and the parser warns of each.
warnings.filterwarnings("ignore", module="avro")


def conflicts(level: str, new: str, earlier: Sequence[str]) -> list[str]:
    """Why the schema `new` may not follow `earlier` (oldest first). Empty if it may."""
    if level == "NONE" or not earlier:
        return []
    new_schema = avro.schema.parse(new)
    for old in reversed(earlier if level.endswith("_TRANSITIVE") else earlier[-1:]):
        old_schema = avro.schema.parse(old)
        messages = []
        if level.startswith(("BACKWARD", "FULL")):
            messages += _unreadable(new_schema, old_schema, "The new schema cannot read the old")
        if level.startswith(("FORWARD", "FULL")):
            messages += _unreadable(old_schema, new_schema, "The old schema cannot read the new")
        if messages:
            return [*messages, f"{{compatibility: '{level}'}}"]
    return []


def _unreadable(reader: avro.schema.Schema, writer: avro.schema.Schema, summary: str) -> list[str]:
    result = ReaderWriterCompatibilityChecker().get_compatibility(reader, writer)  # type: ignore[no-untyped-call]
    if result.compatibility is not SchemaCompatibilityType.incompatible:
        return []
    paths, details = ", ".join(sorted(result.locations)), "; ".join(sorted(result.messages))
    return [
        f"{{errorType:'{kind}', description:'{summary} at path {paths}', additionalInfo:'{details}'}}"
        for kind in sorted({each.name.upper() for each in result.incompatibilities})
    ]
