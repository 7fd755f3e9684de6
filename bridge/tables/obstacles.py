"""What keeps a table from being captured, with SQL that mends it and leaves the application's writes working."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bridge.postgres.plugins import Plugin
from bridge.tables.partitions import has_children
from bridge.tables.schema import Partition, TableName, TableSchema, quote

# A table may have hundreds of partitions, and the text is stored with its state.
_STEPS_SHOWN = 5


class Obstacle(NamedTuple):
    """`cause` and `advice` name no table, so that tables with the same obstacle can be reported together."""

    cause: str
    advice: str
    steps: tuple[str, ...] = ()
    # Another way, in place of `steps`.
    otherwise: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.steps:
            return f"{self.cause}. {self.advice}."
        otherwise = f" or {_listed(self.otherwise)}" if self.otherwise else ""
        return f"{self.cause}. {self.advice}: {_listed(self.steps)}{otherwise}"


NOT_ENROLLED = Obstacle(
    "it is not yet in the bridge's publication, because it was locked or belongs to another role",
    "If that lasts, `walbridge doctor` prints the right that is missing",
)


def no_wal(schema: TableSchema) -> Obstacle | None:
    if unlogged := [part for part in schema.partitions if not part.logged]:
        return Obstacle(
            "it is unlogged or has a foreign partition, so it writes no WAL",
            "A foreign partition cannot be mended. This rewrites an unlogged table, and blocks it meanwhile",
            tuple(f"ALTER TABLE {_name(part)} SET LOGGED;" for part in unlogged),
        )
    return None


def no_identity(schema: TableSchema, plugin: Plugin) -> Obstacle | None:
    """Of several causes, only the first partition's. The next shows once that is mended."""
    unfit = [part for part in schema.partitions if not _has_identity(schema, part, plugin)]
    if not unfit:
        return None
    first = unfit[0]
    parts = [part for part in unfit if _kind(part) == _kind(first)]
    if first.identity in ("f", "v"):
        return _without_full(schema, parts)
    if schema.key and has_children(schema) and _kind(first) == ("d", False):
        key = ", ".join(map(quote, schema.key))
        return Obstacle(
            "a child lacks the table's key",
            "If the application allows, give it that key",
            tuple(f"ALTER TABLE {_name(part)} ADD PRIMARY KEY ({key});" for part in parts),
        )
    if schema.key and (first.identity_columns or first.identity == "d"):
        return Obstacle(
            "a partition's replica identity is not the table's key",
            "Name the partition's index on that key",
            tuple(f"ALTER TABLE {_name(part)} REPLICA IDENTITY USING INDEX <index>;" for part in parts),
        )
    if first.identity != "d":
        return Obstacle("it has no replica identity", "Let the primary key serve", _default_identity(parts))
    return Obstacle(
        "it has no primary key, or a deferrable one",
        "Give it one that is not deferrable, if the application allows"
        + (", or have whole rows logged" if plugin.accepts_full_identity else ""),
        (f"ALTER TABLE {schema.table.sql} ADD PRIMARY KEY (<columns>);",),
        _full_identity(parts) if plugin.accepts_full_identity else (),
    )


def unpublished(schema: TableSchema, publication: str) -> Obstacle:
    if any(part.published == "inserts" for part in schema.partitions):
        # No statement is offered: it would reach tables that we know nothing about.
        return Obstacle(
            f"publication {quote(publication)} does not publish all of its updates, deletes and truncates",
            "List the table in postgres.insert_only, or widen the publication's option publish. "
            "That makes updates and deletes fail on any of its tables that has no replica identity",
        )
    cause = f"publication {quote(publication)} does not publish it"
    # Once a keyless table's updates are published, PostgreSQL refuses them.
    keyless = [part for part in schema.partitions if part.identity != "f" and not part.identity_columns]
    if keyless:
        return Obstacle(cause, "Before it is added, have whole rows logged", _full_identity(keyless))
    # Without ONLY, inheritance children would be added too, and they inherit no key.
    missing = [_name(part) for part in schema.partitions if part.published == "nothing"]
    add = tuple(
        f"ALTER PUBLICATION {quote(publication)} ADD TABLE ONLY {name};"
        for name in (missing if has_children(schema) else [schema.table.sql])
    )
    return Obstacle(cause, "Add it, for all who read that publication", add)


def wider_identity(schema: TableSchema, columns: Sequence[str], plugin: Plugin) -> str:
    """How to make deletes carry `columns`."""
    if plugin.accepts_full_identity:
        return f"Have whole rows logged: {_listed(_full_identity(schema.partitions))}"
    if schema.partitioned:
        return "Make a unique index on these columns and the key the replica identity of the table and its partitions."
    names = ", ".join(map(quote, dict.fromkeys([*schema.key, *columns])))
    index, table = f"message_key_{schema.id}", schema.table.sql
    return (
        "If they are NOT NULL, add them to the replica identity: "
        f"CREATE UNIQUE INDEX CONCURRENTLY {index} ON {table} ({names}); "
        f"ALTER TABLE {table} REPLICA IDENTITY USING INDEX {index};"
    )


def _has_identity(schema: TableSchema, part: Partition, plugin: Plugin) -> bool:
    if part.identity in ("f", "v"):
        return part.identity == "f" and plugin.accepts_full_identity
    return bool(schema.key) and set(part.identity_columns) == set(schema.key)


def _kind(part: Partition) -> tuple[str, bool]:
    return part.identity, bool(part.identity_columns)


def _without_full(schema: TableSchema, parts: Sequence[Partition]) -> Obstacle:
    cause = (
        "REPLICA IDENTITY FULL cannot be published with a virtual column"
        if parts[0].identity == "v"
        else "pglogical refuses REPLICA IDENTITY FULL"
    )
    advice = "Unless another reader of the WAL needs whole old rows, let the primary key serve"
    if schema.key:
        return Obstacle(cause, advice, _default_identity(parts))
    # One statement: with no key and no FULL, anyone else's publication would make its updates fail.
    keyed = f"ALTER TABLE {schema.table.sql} ADD PRIMARY KEY (<columns>), REPLICA IDENTITY DEFAULT;"
    return Obstacle(cause, advice, (keyed,))


def _default_identity(parts: Iterable[Partition]) -> tuple[str, ...]:
    return tuple(f"ALTER TABLE {_name(part)} REPLICA IDENTITY DEFAULT;" for part in parts)


def _full_identity(parts: Iterable[Partition]) -> tuple[str, ...]:
    return tuple(f"ALTER TABLE {_name(part)} REPLICA IDENTITY FULL;" for part in parts)


def _name(part: Partition) -> str:
    return TableName(part.schema, part.name).sql


def _listed(steps: Sequence[str]) -> str:
    more = len(steps) - _STEPS_SHOWN
    return " ".join(steps[:_STEPS_SHOWN]) + f" and likewise for {more} more partitions." * (more > 0)
